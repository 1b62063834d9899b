//! Takes and renews the leases that decide which partitions this daemon works on.
//!
//! Partitions are assigned round robin to the live daemons, sorted by name. The holder of a partition sweeps it and
//! feeds its log to the hooks. The holder of the first also does the work that is done once for the whole fleet.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::engine::store::{Identity, Partition, Store};
use crate::engine::watermark::IngestMonitor;
use crate::runtime::{Gauge, Metrics, Task};

const LEASE_DURATION: Duration = Duration::from_secs(3);
const RENEWAL_ALONE: Duration = Duration::from_secs(1);
/// Shorter, because a renewal also returns the head of the log, which is how events written by a peer are noticed.
const RENEWAL_WITH_PEERS: Duration = Duration::from_millis(200);

/// A view of the leases that we hold. Cheap to clone.
#[derive(Clone)]
pub struct Leases {
    store: Store,
    held: watch::Receiver<Vec<bool>>,
    ends: watch::Receiver<Vec<Instant>>,
    taken: Arc<AtomicU64>,
    identity: Identity,
}

impl Leases {
    pub fn new(store: Store, identity: Identity, monitor: IngestMonitor, metrics: &Metrics) -> (Self, LeaseKeeper) {
        let (sender, held) = watch::channel(vec![false; store.partitions().len()]);
        let gauge = metrics.gauge("partitions_held", "Partitions that this daemon holds the lease on");
        let ends = watch::Sender::new(vec![Instant::now(); store.partitions().len()]);
        let taken = Arc::<AtomicU64>::default();
        (
            Self {
                store: store.clone(),
                held,
                ends: ends.subscribe(),
                taken: taken.clone(),
                identity: identity.clone(),
            },
            LeaseKeeper { store, identity, monitor, held: sender, ends, taken, gauge },
        )
    }

    /// The identity to pass to a write that only the holder of a lease may make.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn holds(&self, partition: Partition) -> bool {
        self.held.borrow()[partition.index()]
    }

    pub fn holds_device(&self, device: &str) -> bool {
        self.holds(self.store.partition_of(device))
    }

    /// Rises whenever we get a lease that another daemon may have held just before.
    pub fn taken(&self) -> u64 {
        self.taken.load(Ordering::SeqCst)
    }

    /// Resolves as soon as we hold the partition.
    pub async fn holding(&mut self, partition: Partition) {
        if self.held.wait_for(|held| held[partition.index()]).await.is_err() {
            std::future::pending().await
        }
    }

    /// Resolves once another daemon could hold one of `partitions`. It compares the leases' end times with the clock,
    /// so it is right even just after this process resumes from a pause.
    pub async fn ended(&self, partitions: &[Partition]) {
        let mut ends = self.ends.clone();
        loop {
            let first = partitions.iter().map(|partition| ends.borrow()[partition.index()]).min();
            let Some(end) = first.filter(|&end| end > Instant::now()) else { return };
            if let Ok(Err(_)) = tokio::time::timeout_at(end, ends.changed()).await {
                return;
            }
        }
    }

    /// Resolves when a lease has been gained or lost, or Redis may have lost writes. Safe to cancel.
    pub async fn changed(&mut self) {
        if self.held.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

/// The task that renews and releases leases, and publishes the result to [`Leases`].
pub struct LeaseKeeper {
    store: Store,
    identity: Identity,
    monitor: IngestMonitor,
    held: watch::Sender<Vec<bool>>,
    ends: watch::Sender<Vec<Instant>>,
    taken: Arc<AtomicU64>,
    gauge: Gauge,
}

impl LeaseKeeper {
    pub async fn run(self, task: Task) -> anyhow::Result<()> {
        let mut status = self.monitor.watch();
        let (mut ends, mut interruptions) = (self.ends.borrow().clone(), self.store.interruptions());
        loop {
            let live = status.borrow().live.clone();
            let rank = live.iter().position(|name| *name == self.identity.instance);
            let is_ours = |partition: Partition| rank == Some(partition.index() % live.len().max(1));

            // A partition that is no longer assigned to us is renewed for one more round, so that work on it can
            // finish.
            let held = self.held.borrow().clone();
            let asked = Instant::now();
            let wanted = |partition: Partition| is_ours(partition) || held[partition.index()];
            // End our own view of a lease before releasing it in Redis, so that unfinished work is cancelled before
            // another daemon can start on it.
            self.store.partitions().filter(|&p| !wanted(p)).for_each(|p| ends[p.index()] = asked);
            self.ends.send_replace(ends.clone());
            let outcomes = self.renew(wanted).await;
            for (end, outcome) in ends.iter_mut().zip(outcomes) {
                self.taken.fetch_add((outcome == Some(true) && *end <= Instant::now()).into(), Ordering::SeqCst);
                *end = outcome.map_or(*end, |held| if held { asked + LEASE_DURATION } else { asked });
            }
            self.ends.send_replace(ends.clone());
            let now = Instant::now();
            self.publish(self.store.partitions().map(|p| is_ours(p) && ends[p.index()] > now).collect());
            // Redis may have kept an event and lost a hook's work on it. No head moves then, so only this makes the
            // hooks read their partitions again.
            let current = self.store.interruptions();
            self.held.send_if_modified(|_| std::mem::replace(&mut interruptions, current) != current);

            let holds_all_alone = live.len() == 1 && self.gauge.get() as usize == ends.len();
            let pause = if holds_all_alone { RENEWAL_ALONE } else { RENEWAL_WITH_PEERS };
            let members_changed = async { drop(status.wait_for(|status| status.live != live).await) };
            if task.wait(tokio::time::timeout(pause, members_changed)).await.is_none() {
                self.renew(|_| false).await;
                return Ok(());
            }
        }
    }

    /// Renews the wanted leases and releases the others. Returns whether we now hold each partition, or `None` where
    /// Redis did not answer.
    async fn renew(&self, wanted: impl Fn(Partition) -> bool) -> Vec<Option<bool>> {
        let length = |partition| if wanted(partition) { LEASE_DURATION } else { Duration::ZERO };
        let calls: Vec<_> = self.store.partitions().map(|p| self.store.lease(p, &self.identity, length(p))).collect();
        join_all(calls).await.into_iter().map(Result::ok).collect()
    }

    fn publish(&self, held: Vec<bool>) {
        self.gauge.set(held.iter().filter(|&&held| held).count() as i64);
        self.held.send_if_modified(|current| std::mem::replace(current, held.clone()) != held);
    }
}
