//! The task that writes the queue to Redis, one batch at a time, and retries each until it succeeds.
//!
//! Only after a commit are its messages acknowledged, its payloads passed on, and the watermark advanced.

use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::noise::NoisyDevices;
use super::queue::{Batch, Queue};
use super::side_paths::payloads::PayloadConsumers;
use super::side_paths::recent::RecentConnections;
use super::side_paths::renames;
use crate::engine::store::Store;
use crate::engine::watermark::IngestMonitor;
use crate::model::{Key, Millis, Payload, Refusal, Signal};
use crate::redis::StoreResult;
use crate::runtime::logging::LogThrottle;
use crate::runtime::{Counter, Labelled, Metrics, Retry, Task};

/// The least time between the starts of two commits, unless the broker's window of unacknowledged messages is full.
/// A single report is thus written at once, and a stream is written in batches.
pub(super) const COMMIT_INTERVAL: Duration = Duration::from_millis(20);

pub struct Committer {
    store: Store,
    queue: Queue,
    monitor: IngestMonitor,
    consumers: PayloadConsumers,
    noisy: NoisyDevices,
    ignored: Labelled<Counter>,
    full_warning: LogThrottle,
    unbound_warning: LogThrottle,
    recent: RecentConnections,
    connections_unkept: Counter,
    term: Millis,
    /// The time of the last checkpoint that was committed.
    received_until: Option<Instant>,
}

impl Committer {
    pub fn new(
        store: Store,
        queue: Queue,
        monitor: IngestMonitor,
        consumers: PayloadConsumers,
        noisy: NoisyDevices,
        metrics: &Metrics,
    ) -> Self {
        let reasons = [Refusal::Unknown, Refusal::Disabled, Refusal::Full, Refusal::Unbound].map(Refusal::name);
        let ignored =
            metrics.counters("ingest_ignored", "Signals about devices that may not send them", "reason", &reasons);
        Self {
            store,
            queue,
            monitor,
            consumers,
            noisy,
            ignored,
            full_warning: LogThrottle::default(),
            unbound_warning: LogThrottle::default(),
            recent: RecentConnections::default(),
            connections_unkept: metrics
                .counter("ingest_connections_unkept", "Connection events too many to keep for repeating after a fault"),
            term: 0,
            received_until: None,
        }
    }

    pub async fn run(mut self, task: Task) -> anyhow::Result<()> {
        let mut retry = Retry::new("write reports to Redis");
        loop {
            let Some(batch) = self.queue.pop() else {
                match task.wait(self.queue.wait_for_push()).await {
                    Some(()) => continue,
                    None => return Ok(()),
                }
            };
            let (started, had_signals) = (Instant::now(), batch.size() > 0);
            let outcome = self.commit(batch).await;
            self.monitor.set_commit_error(outcome.as_ref().err().map(ToString::to_string));
            match outcome {
                Ok(()) => {
                    retry.succeeded();
                    if had_signals {
                        task.wait(tokio::time::timeout_at(started + COMMIT_INTERVAL, self.queue.commit_requested()))
                            .await;
                    }
                }
                // The daemon is stopping. These messages were not acknowledged, so the broker sends those with QoS
                // 1 again.
                Err(error) if !retry.failed(&task, &error).await => return Ok(()),
                Err(_) => {}
            }
        }
    }

    async fn commit(&mut self, mut batch: Batch) -> StoreResult<()> {
        let lease = self.monitor.lease();
        batch.advance_term(lease.term);
        let (reports, others) = batch.take_signals();
        let others = self.with_repeats(others, lease.term);
        let until = || Some(self.monitor.lease()).filter(|now| now.term == lease.term).map_or(0, |now| now.until);
        let applied = self.store.apply_until(&until, reports, others).await;
        self.count_refusals(&applied.refused);
        let error = match applied.error {
            None => renames::apply(&self.store, &batch.renames).await.err(),
            error => error,
        };
        if let Some(error) = error {
            applied.failed.into_iter().for_each(|signal| batch.add(signal));
            self.queue.put_back(batch);
            return Err(error);
        }
        self.queue.committed(&batch);
        if let Some(checkpoint) = batch.checkpoint {
            self.received_until = Some(checkpoint.sent);
            self.monitor.set_checkpoint(checkpoint);
        }
        self.keep_payloads(batch.payloads, &applied.refused);
        Ok(())
    }

    /// Puts in front of `signals` the recent connection events that must be applied again, and remembers the new
    /// ones. See [`RecentConnections`].
    fn with_repeats(&mut self, signals: Vec<Signal>, term: Millis) -> Vec<Signal> {
        if std::mem::replace(&mut self.term, term) != term {
            self.recent.forget();
        }
        let status = self.monitor.status();
        let spans_disconnect = self.monitor.last_disconnect() > self.received_until;
        if spans_disconnect {
            self.recent.forget_disconnects();
        }
        let mut repeats = self.recent.due(&status);
        if status.live.len() > 1 || self.store.redis().can_fail_over() {
            self.connections_unkept.inc_by(self.recent.note(&signals, &status));
        } else {
            self.recent.forget();
        }
        if spans_disconnect {
            self.recent.forget_disconnects();
        }
        repeats.extend(signals);
        repeats
    }

    fn count_refusals(&mut self, refused: &[(Key, Refusal)]) {
        for (device, refusal) in refused {
            self.ignored.with(refusal.name()).inc();
            if *refusal == Refusal::Full
                && let Some(refusals) = self.full_warning.should_log()
            {
                tracing::warn!(?device, refusals, "ignoring new devices: the fleet has reached presence.max_devices");
            } else if *refusal == Refusal::Unbound
                && let Some(refusals) = self.unbound_warning.should_log()
            {
                tracing::warn!(?device, refusals, "ignoring a gateway that speaks for a device which is not its child");
            }
        }
    }

    fn keep_payloads(&self, mut payloads: Vec<Payload>, refused: &[(Key, Refusal)]) {
        if !refused.is_empty() {
            let refused: HashSet<&Key> = refused.iter().map(|(device, _)| device).collect();
            payloads.retain(|payload| !refused.contains(&payload.device));
        }
        self.queue.count_dropped(self.noisy.merge(&mut payloads));
        if !payloads.is_empty() {
            self.queue.count_dropped(self.consumers.send(payloads));
        }
    }
}
