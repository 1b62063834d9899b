//! The task that empties the outbox. It claims the endpoints that have deliveries due, starts a worker for each, and
//! renews their leases. Every daemon runs one.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::{Id, JoinSet};

use super::channels::Transport;
use super::outbox::Outbox;
use super::store::{Claim, WAKEUP};
use super::worker::Worker;
use crate::engine::dispatch::timer::sleep_until_woken;
use crate::engine::watermark::IngestMonitor;
use crate::model::DurationMs;
use crate::redis::StoreResult;
use crate::runtime::{Counter, Gauge, Metrics, Retry, Task};

/// After a daemon dies, this is how long it takes until another can claim its endpoints.
const LEASE: DurationMs = DurationMs::seconds(4);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_WORKERS: usize = 512;
/// How long attempts in flight may continue at shutdown. One that is cut off is repeated later.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub struct Sender {
    worker: Worker,
    workers: JoinSet<StoreResult<()>>,
    claims: HashMap<Id, Claim>,
    waiting: Gauge,
    parked: Gauge,
    given_up: Counter,
    dropped: Counter,
}

impl Sender {
    pub fn new(outbox: Outbox, transport: Transport, metrics: &Metrics) -> Self {
        let attempts =
            metrics.counters("delivery_attempts", "Attempts to deliver", "outcome", &["delivered", "failed"]);
        Self {
            worker: Worker { outbox, transport, attempts, stop: Default::default() },
            workers: JoinSet::new(),
            claims: HashMap::new(),
            waiting: metrics.gauge("deliveries_waiting", "Deliveries in the outbox that are still being tried"),
            parked: metrics.gauge("deliveries_parked", "Deliveries that have failed for long, or cannot be sent"),
            given_up: metrics.counter("deliveries_given_up", "Deliveries that were parked"),
            dropped: metrics.counter("deliveries_dropped", "Parked deliveries lost to delivery.parked_limit"),
        }
    }

    pub async fn run(mut self, monitor: IngestMonitor, task: Task) -> anyhow::Result<()> {
        let mut retry = Retry::new("work through the outbox");
        while !task.is_stopping() {
            let pause =
                self.claim().await.inspect(|_| retry.succeeded()).unwrap_or_else(|error| retry.delay_after(error));
            let (store, workers) = (&self.worker.outbox.store, &mut self.workers);
            let worker_or_wakeup = async {
                tokio::select! {
                    Some(ended) = workers.join_next_with_id() => Some(ended),
                    () = sleep_until_woken(store, WAKEUP, &monitor, pause) => None,
                }
            };
            if let Some(ended) = task.wait(worker_or_wakeup).await.flatten() {
                let (id, outcome) = ended?;
                self.claims.remove(&id);
                // No delay is needed after a worker's error: its endpoint is not claimed again until the lease expires.
                outcome.map_or_else(|error| _ = retry.delay_after(error), drop);
            }
        }
        self.worker.stop.cancel();
        tokio::time::timeout(SHUTDOWN_GRACE, self.workers.join_all()).await.ok();
        Ok(())
    }

    async fn claim(&mut self) -> StoreResult<Duration> {
        let held: Vec<_> = self.claims.values().cloned().collect();
        let found = self.worker.outbox.claim_endpoints(&held, LEASE, MAX_WORKERS - held.len()).await?;
        self.waiting.set(found.waiting);
        self.parked.set(found.parked);
        self.given_up.inc_by(found.newly_parked);
        self.dropped.inc_by(found.newly_dropped);
        if found.newly_parked > 0 {
            let (count, lost) = (found.newly_parked, found.newly_dropped);
            tracing::error!(count, lost, "deliveries were parked; `presenced deliveries list` says why");
        }
        for claim in found.taken {
            let id = self.workers.spawn(self.worker.clone().drain(claim.clone())).id();
            self.claims.insert(id, claim);
        }
        Ok(match self.claims.len() {
            0 => found.next_in,
            MAX_WORKERS => RENEWAL_INTERVAL,
            _ => found.next_in.min(RENEWAL_INTERVAL),
        })
    }
}
