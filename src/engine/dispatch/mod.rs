//! Delivers the event log to the hooks, in a loop for each hook: read events, handle them, advance the position.
//!
//! Each hook has its own task and its own position in every partition, so a failing one delays no other. A position
//! advances only after the hook has succeeded, so delivery is at least once.

mod batch_size;
mod hook_watermark;
pub mod timer;
mod trimmer;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

pub use hook_watermark::HookWatermark;
pub use trimmer::Trimmer;

use crate::engine::leases::Leases;
use crate::engine::store::{LogCursor, LogRead, Partition, Position, Store};
use crate::model::Event;
use crate::redis::StoreResult;
use crate::runtime::{Counter, Labelled, Metrics, Retry, Task};
use batch_size::AdaptiveBatchSize;

/// A consumer of the event log.
pub trait Hook: Send + 'static {
    /// Names the hook's position in Redis, so it is part of the stored format.
    const NAME: &'static str;

    /// The least time from one call to the next, for a hook that can wait for larger batches.
    const SPACING: Duration = Duration::ZERO;

    /// Events arrive in order for each device. After an error or a crash they arrive again, perhaps batched
    /// differently, so handling one twice must do no harm. A call must end within about 30 seconds, and is cancelled
    /// at any await point if the lease on one of its partitions ends.
    fn handle(&mut self, events: &[Event]) -> impl Future<Output = anyhow::Result<()>> + Send;
}

/// Runs hooks. Each hook's task has its own clone.
#[derive(Clone)]
pub struct Dispatcher {
    store: Store,
    leases: Leases,
    handled: Labelled<Counter>,
    failures: Labelled<Counter>,
    lost: Labelled<Counter>,
}

/// A hook's positions as this daemon last stored them, which saves reading them back.
#[derive(Default)]
struct KnownPositions {
    positions: BTreeMap<Partition, Position>,
    /// The counts of interruptions and of leases taken. If one rises, Redis may have other positions.
    valid_for: (u64, u64),
}

impl Dispatcher {
    pub fn new(store: Store, leases: Leases, metrics: &Metrics) -> Self {
        let counters = |name, help| metrics.counters(name, help, "hook", store.hooks());
        Self {
            handled: counters("hook_events", "Events that a hook has handled"),
            failures: counters("hook_failures", "Attempts of a hook that failed and will be repeated"),
            lost: counters("hook_events_lost", "Events trimmed at events.limit before a hook had handled them"),
            store,
            leases,
        }
    }

    /// Feeds events to `hook`. At shutdown it keeps going until it has handled every event, or an attempt fails.
    pub async fn run<H: Hook>(mut self, mut hook: H, task: Task) -> anyhow::Result<()> {
        let (mut log, mut unread, mut batch_size) =
            (self.store.watch_log(), BTreeSet::new(), AdaptiveBatchSize::default());
        let mut known = KnownPositions::default();
        let mut retry = Retry::new(format!("deliver events to the {} hook", H::NAME));
        loop {
            unread.extend(log.take());
            let ours =
                batch_size.choose(unread.iter().copied().filter(|&partition| self.leases.holds(partition)).collect());
            if ours.is_empty() {
                if task.is_stopping() {
                    return Ok(());
                }
                let more_to_read = async {
                    tokio::select! {
                        () = log.moved() => {}
                        () = self.leases.changed() => unread.extend(self.store.partitions()),
                    }
                };
                task.wait(more_to_read).await;
                continue;
            }
            let started = Instant::now();
            let outcome = self.round(&mut hook, &ours, &mut unread, &mut known).await;
            batch_size.adapt(ours.len(), started.elapsed());
            match outcome {
                Ok(()) => {
                    retry.succeeded();
                    let caught_up = !unread.iter().any(|&partition| self.leases.holds(partition));
                    if caught_up && !H::SPACING.is_zero() {
                        task.wait(tokio::time::sleep_until(started + H::SPACING)).await;
                    }
                    task.progress();
                    tokio::task::coop::consume_budget().await;
                }
                Err(error) => {
                    self.failures.with(H::NAME).inc();
                    if !retry.failed(&task, error).await {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Reads and handles one batch of events from each partition, and removes from `unread` the partitions that have
    /// no more. A partition that cannot be read does not hold up the others.
    async fn round<H: Hook>(
        &self,
        hook: &mut H,
        ours: &[Partition],
        unread: &mut BTreeSet<Partition>,
        known: &mut KnownPositions,
    ) -> anyhow::Result<()> {
        let (mut reads, mut outcome, interruptions) = (Vec::new(), Ok(()), self.store.interruptions());
        let valid_for = (interruptions, self.leases.taken());
        if known.valid_for != valid_for {
            *known = KnownPositions { valid_for, ..KnownPositions::default() };
        }
        let read = |&partition: &Partition| {
            let position = known.positions.remove(&partition);
            async move {
                match position {
                    Some(position) => self.store.follow_log(partition, position).await,
                    None => self.store.read_log(partition, LogCursor::Hook(H::NAME)).await,
                }
            }
        };
        for read in join_all(Vec::from_iter(ours.iter().map(read))).await {
            match read {
                Ok(read) => reads.push(read),
                Err(error) => outcome = Err(error.into()),
            }
        }
        let with_events: Vec<_> =
            reads.iter().filter(|read| !read.events.is_empty()).map(|read| read.partition).collect();
        let events = take_in_order(&mut reads);
        if !events.is_empty() {
            self.store.wait_until_durable(&with_events, interruptions).await?;
            // Stop when a lease ends. The next holder delivers these events again and goes on to later ones, and our
            // copies must not arrive after those.
            tokio::select! {
                biased;
                () = self.leases.ended(&with_events) => anyhow::bail!("a lease has ended"),
                // A lease has ended and been taken again since the positions were known, so read them anew.
                () = std::future::ready(()), if self.leases.taken() != valid_for.1 => return Ok(()),
                handled = hook.handle(&events) => handled?,
            }
            self.handled.with(H::NAME).inc_by(events.len() as u64);
        }
        let moves = reads.iter().filter(|read| read.to != read.from).map(|read| (read.partition, read.to));
        let mut stored = self.store.advance(H::NAME, &Vec::from_iter(moves), self.leases.identity()).await.into_iter();
        for read in &reads {
            let advanced = match (read.to != read.from).then(|| stored.next()).flatten() {
                Some(stored) => self.check_advance(H::NAME, read, stored),
                None => Ok(()),
            };
            match advanced {
                Ok(()) => {
                    known.positions.insert(read.partition, read.to);
                    if !read.more {
                        unread.remove(&read.partition);
                    }
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Fails unless the hook's new position was `stored`, and counts the events that the hook has missed before it.
    fn check_advance(&self, hook: &'static str, read: &LogRead, stored: StoreResult<bool>) -> anyhow::Result<()> {
        anyhow::ensure!(stored?, "partition {} has passed to another daemon", read.partition);
        let lost = read.follows.count.saturating_sub(read.from.count);
        if lost > 0 {
            self.lost.with(hook).inc_by(lost);
            tracing::error!(hook, lost, partition = %read.partition, "a hook fell behind events.limit and has lost events");
        }
        Ok(())
    }
}

/// Takes the events of all reads, in the order of their ids. Those of one log entry stay together, so only the entries
/// are sorted.
fn take_in_order(reads: &mut [LogRead]) -> Vec<Event> {
    let mut entries = Vec::new();
    for (number, read) in reads.iter().enumerate() {
        let of_read = read.events.chunk_by(|one, next| one.id.micros == next.id.micros);
        entries.extend(of_read.map(|entry| (entry[0].id, number, entry.len())));
    }
    entries.sort_unstable();
    let mut events = Vec::with_capacity(reads.iter().map(|read| read.events.len()).sum());
    let mut sources = Vec::from_iter(reads.iter_mut().map(|read| std::mem::take(&mut read.events).into_iter()));
    for (_, number, length) in entries {
        events.extend(sources[number].by_ref().take(length));
    }
    events
}
