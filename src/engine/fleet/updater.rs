//! The task that loads the index and the alias table, and keeps them and the cache current from the event log.
//!
//! It reads the heads of the log, scans Redis, and then replays the log from those heads. Each event carries the
//! whole record, so even if a device changed during the scan, the replay leaves its latest state in the index.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use compact_str::CompactString;
use futures::future::{join_all, try_join_all};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::Fleet;
use super::aliases::AliasTable;
use super::index::Index;
use crate::engine::store::{LogRead, Partition, Position};
use crate::model::{Details, EventKind, Labels, Status};
use crate::redis::StoreResult;
use crate::runtime::{Counter, Gauge, Labelled, Metrics, Retry, Task, lock};

/// Several, so that Redis scans one partition while we index another.
const CONCURRENT_SCANS: usize = 3;

pub struct IndexUpdater {
    fleet: Fleet,
    devices: Labelled<Gauge>,
    loads: Counter,
}

type Tables = (Index, AliasTable);

/// The log does not continue from our position: it was trimmed, or Redis lost writes.
struct LogGap;

impl IndexUpdater {
    pub fn new(fleet: Fleet, metrics: &Metrics) -> Self {
        let devices = metrics.gauges("devices", "Devices by status", "status");
        Self { fleet, devices, loads: metrics.counter("index_loads", "Times that the index was loaded from Redis") }
    }

    pub async fn run(self, task: Task) -> anyhow::Result<()> {
        let mut retry = Retry::new("read the fleet from Redis");
        while let Some(loaded) = task.wait(self.load()).await {
            match loaded {
                Ok(positions) => match self.follow(positions, &task, &mut retry).await {
                    Some(LogGap) => {
                        tracing::warn!("the log does not continue where it left off; loading the index again")
                    }
                    None => break,
                },
                Err(error) => drop(retry.failed(&task, error).await),
            }
        }
        Ok(())
    }

    /// Builds a new index, and returns the positions from which to replay the log. The old index answers queries
    /// until the new one is complete.
    async fn load(&self) -> StoreResult<Vec<Position>> {
        let Fleet(shared) = &self.fleet;
        let positions =
            try_join_all(shared.store.partitions().map(|partition| shared.store.log_head(partition))).await?;
        self.fleet.refresh_copy_rules().await?;
        let tables = Mutex::default();
        let scans: Vec<_> = shared.store.partitions().map(|partition| self.scan(partition, &tables)).collect();
        stream::iter(scans).buffer_unordered(CONCURRENT_SCANS).try_collect::<()>().await?;
        let (index, aliases) = std::mem::take(&mut *lock(&tables));
        *shared.index.write().unwrap_or_else(PoisonError::into_inner) = index;
        shared.has_aliases.store(!aliases.is_empty(), Ordering::Release);
        *shared.aliases.write().unwrap_or_else(PoisonError::into_inner) = aliases;
        shared.cache.invalidate_all();
        lock(&shared.trackers).iter().for_each(|tracker| tracker.record_all());
        self.loads.inc();
        Ok(positions)
    }

    async fn scan(&self, partition: Partition, tables: &Mutex<Tables>) -> StoreResult<()> {
        let (store, mut records, mut details) = (&self.fleet.0.store, Vec::new(), Vec::new());
        store.scan_records(partition, |device, record| records.push((device.into(), record))).await?;
        let add = |(index, aliases): &mut Tables, device: &str, record| {
            index.put(device, &record);
            aliases.add_device(device);
        };
        fill(tables, records, add).await;
        store.scan_details(partition, |device, found| details.push((device.into(), found))).await?;
        let describe = |(index, aliases): &mut Tables, device: &str, details: Details| {
            aliases.set_aliases(device, details.aliases());
            index.set_labels(device, Labels::from(&details));
        };
        fill(tables, details, describe).await;
        Ok(())
    }

    /// Applies new events until the log has a gap. Returns `None` at shutdown.
    async fn follow(&self, mut positions: Vec<Position>, task: &Task, retry: &mut Retry) -> Option<LogGap> {
        let store = &self.fleet.0.store;
        let (mut log, mut unread) = (store.watch_log(), BTreeSet::new());
        loop {
            // Newly changed partitions are added only between passes, so that each pass ends even under constant
            // writes, and releases the callers that wait for the index to catch up.
            unread.extend(log.take());
            while !unread.is_empty() {
                let read = |partition: Partition| store.follow_log(partition, positions[partition.index()]);
                let mut failure = None;
                for outcome in join_all(unread.iter().copied().map(read)).await {
                    match outcome {
                        Ok(read) if read.follows != read.from => return Some(LogGap),
                        Ok(read) => {
                            positions[read.partition.index()] = read.to;
                            if !read.more {
                                unread.remove(&read.partition);
                            }
                            self.apply(read);
                        }
                        Err(error) => failure = Some(error),
                    }
                }
                task.progress();
                // Entries that are already in memory are read without a pause.
                tokio::task::coop::consume_budget().await;
                if let Some(error) = failure {
                    retry.failed(task, error).await.then_some(())?;
                    unread.extend(log.take());
                }
            }
            retry.succeeded();
            let counts = self.fleet.index().counts(None);
            for status in Status::ALL {
                self.devices.with(status.name()).set(counts.of(status) as i64);
            }
            self.fleet.0.applied.send_replace(Some(log.taken()));
            task.wait(log.moved()).await?;
        }
    }

    fn apply(&self, read: LogRead) {
        let Fleet(shared) = &self.fleet;
        let mut index = shared.index.write().unwrap_or_else(PoisonError::into_inner);
        let mut aliases = shared.aliases.write().unwrap_or_else(PoisonError::into_inner);
        let changed = read.events.iter().filter(|event| event.kind != EventKind::Note).map(|event| &event.device);
        lock(&shared.trackers).iter().for_each(|tracker| tracker.record(changed.clone()));
        for event in read.events {
            let deleted = event.kind == EventKind::Delete;
            shared.cache.invalidate(&event.device);
            if deleted {
                index.remove(&event.device);
                aliases.remove_device(&event.device);
                continue;
            }
            index.put(&event.device, &event.record);
            aliases.add_device(&event.device);
            if let Some(details) = event.details {
                aliases.set_aliases(&event.device, details.aliases());
                index.set_labels(&event.device, Labels::from(&*details));
            }
        }
        shared.has_aliases.store(!aliases.is_empty(), Ordering::Release);
    }
}

/// Inserts devices in key order. In the order of Redis's scan, nearly every insert into a large index would miss the
/// CPU's caches.
async fn fill<T>(tables: &Mutex<Tables>, mut devices: Vec<(CompactString, T)>, put: impl Fn(&mut Tables, &str, T)) {
    devices.sort_by_cached_key(|(device, _)| device.clone());
    for (device, value) in devices {
        put(&mut lock(tables), &device, value);
        // Lets the other scans go on.
        tokio::task::coop::consume_budget().await;
    }
}
