//! Presence in Redis: device records, deadlines, the event log and the list of daemons.
//!
//! Presence changes only inside the scripts in `lua/`. Each writes a record and its event in one step and is safe to
//! run twice, so any call that fails may be repeated.
//!
//! This file has the [`Store`] handle, which maps devices to partitions and runs scripts on them. Each of the other
//! files adds the operations for one subject.

mod activity;
mod activity_journal;
pub mod codec;
mod deadlines;
mod devices;
mod diagnostics;
mod durability;
mod keys;
mod log;
mod members;
mod memory;
mod open;
mod products;
#[cfg(test)]
mod properties;
mod recent_entries;
mod registry;
mod report_tap;
mod reports;
mod rhythms;
#[cfg(test)]
mod shortcut_tests;
mod signals;
mod transfer;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

pub use deadlines::{Expiry, NextDeadlines, RetimeCursor};
pub use devices::StoredDevice;
pub use keys::{CANARY_PREFIX, Partition};
pub use log::{LogCursor, LogRead, LogVersion, Position};
pub use members::{Absence, HeartbeatReply, Identity, MemberStatus, MembershipLease, WatermarkState};
pub use memory::MemoryPressure;
pub use registry::{Registered, values};
pub use report_tap::{ReportTap, TappedReports};
pub use transfer::FleetStamp;

use crate::model::{Key, Millis};
use crate::redis::{FromValue, Priority, Redis, RedisKey, Script, StoreError, StoreResult, Value};
use crate::runtime::settings::PresenceSettings;
use crate::runtime::{Counter, lock};
use activity_journal::ActivityJournal;
use keys::{Keys, PartitionKeys};
use log::Heads;
use recent_entries::RecentEntries;
use reports::LearningHints;

/// How many devices one script call takes, which keeps it to a few milliseconds.
pub const SLICE: usize = 125;

/// The Lua libraries that the scripts are built from. Each may use those listed before it, and the model's learner.
const PARTITION: &str = include_str!("lua/lib/partition.lua");
const RHYTHM: &str = include_str!("lua/lib/rhythm.lua");
const RECORD: &str = include_str!("lua/lib/record.lua");
const TIMEOUTS: &str = include_str!("lua/lib/timeouts.lua");
const TIMING: &str = include_str!("lua/lib/timing.lua");
const CHANGES: &str = include_str!("lua/lib/changes.lua");
const SHORTCUTS: &str = include_str!("lua/lib/shortcuts.lua");
const ENTRY: &str = include_str!("lua/lib/entry.lua");
const NEXT_DEADLINES: &str = include_str!("lua/lib/outlook.lua");
const RULES: &str = include_str!("lua/lib/rules.lua");

/// Builds a script that works on the devices of a partition, with the given libraries after those that all such
/// scripts need.
macro_rules! device_script {
    ([$($library:expr),*], $path:literal) => {{
        use $crate::engine::store::{PARTITION, RECORD, RHYTHM, TIMEOUTS, TIMING};
        use $crate::{model::LEARNER, redis::CLOCK};
        $crate::redis::script!([CLOCK, PARTITION, LEARNER, RHYTHM, RECORD, TIMEOUTS, TIMING $(, $library)*], $path)
    }};
}
use device_script;

/// Removes what a feature keeps about devices that were deleted at the given time.
pub type Cleanup = for<'a> fn(&'a Store, &'a [Key], Millis) -> BoxFuture<'a, StoreResult<()>>;

/// Reads and writes presence in Redis: device records, products, deadlines and the event log. Queries that memory can
/// answer go to [`Fleet`](crate::engine::fleet::Fleet) instead. Cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    redis: Redis,
    keys: Keys,
    presence: PresenceSettings,
    cleanups: Mutex<Vec<Cleanup>>,
    hooks: Vec<&'static str>,
    heads: Heads,
    recent: RecentEntries,
    /// The number of devices in each partition, as the last script reported it.
    sizes: Vec<AtomicU64>,
    /// For each partition, the number of calls by this daemon that may have changed a deadline.
    deadline_changes: Vec<AtomicU64>,
    /// Held by a call that could take the fleet past `presence.max_devices`.
    capacity_lock: tokio::sync::Mutex<()>,
    /// Held while the partitions are recreated after a loss of data.
    preparing: tokio::sync::Mutex<()>,
    /// Held for reading by each running [`Store::retime_all`].
    retiming: tokio::sync::RwLock<()>,
    data_losses: Counter,
    /// As the last heartbeat read them.
    watermarks: Mutex<WatermarkState>,
    learning_hints: LearningHints,
    report_tap: ReportTap,
    activity_journal: ActivityJournal,
    memory: memory::MemoryGauge,
    /// The count of interruptions at which the data was last found to be in the newest format.
    newest_format_at: Mutex<Option<u64>>,
}

impl Store {
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = Partition> + Clone + use<> {
        self.0.keys.partitions()
    }

    pub fn partition_of(&self, device: &str) -> Partition {
        self.0.keys.partition_of(device)
    }

    pub fn partition_keys(&self, partition: Partition) -> &PartitionKeys {
        self.0.keys.of(partition)
    }

    /// Registers `cleanup` to run after devices are deleted and before the deletion returns. The daemon can crash
    /// between the two, so a feature must also handle the delete events in the log.
    pub fn on_deletion(&self, cleanup: Cleanup) {
        lock(&self.0.cleanups).push(cleanup);
    }

    /// The hooks that have a position in the log.
    pub fn hooks(&self) -> &[&'static str] {
        &self.0.hooks
    }

    pub fn settings(&self) -> &PresenceSettings {
        &self.0.presence
    }

    pub fn report_tap(&self) -> &ReportTap {
        &self.0.report_tap
    }

    pub fn redis(&self) -> &Redis {
        &self.0.redis
    }

    /// Rises whenever Redis may have lost writes: at every reconnect, and when it is found empty.
    pub fn interruptions(&self) -> u64 {
        self.0.redis.reconnects() + self.0.data_losses.get()
    }

    /// Groups `items` by the partition of their device, keeping their order. Partitions with no items are left out.
    pub fn by_partition<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        device: fn(&T) -> &str,
    ) -> Vec<(Partition, Vec<T>)> {
        let mut groups: Vec<_> = self.partitions().map(|partition| (partition, Vec::new())).collect();
        for item in items {
            groups[self.partition_of(device(&item)).index()].1.push(item);
        }
        groups.retain(|(_, items)| !items.is_empty());
        groups
    }

    /// A number that rises whenever this daemon may have given the partition an earlier deadline, or Redis may have
    /// lost writes. While it stays the same, a daemon with no peers need not read the deadlines again.
    pub fn deadline_changes(&self, partition: Partition) -> u64 {
        self.0.deadline_changes[partition.index()].load(Ordering::Relaxed) + self.interruptions()
    }

    fn count_deadline_change(&self, partition: Partition) -> CountOnDrop<'_> {
        CountOnDrop(&self.0.deadline_changes[partition.index()])
    }

    /// Runs a script that is built on [`PARTITION`], passing the partition's keys and then the status keys of
    /// `devices`.
    async fn eval_on_partition<T: FromValue>(
        &self,
        priority: Priority,
        script: &Script,
        partition: Partition,
        devices: &[&str],
        arguments: Vec<Value>,
    ) -> StoreResult<T> {
        let mut keys = self.0.keys.of(partition).core().to_vec();
        keys.extend(self.0.keys.statuses(devices.iter().copied()));
        let _counted = (!devices.is_empty()).then(|| self.count_deadline_change(partition));
        self.eval_with_head(priority, script, partition, keys, arguments).await
    }

    /// Runs a script that answers with the head of a partition's log. If that is a new one, this wakes the log's readers.
    async fn eval_with_head<T: FromValue>(
        &self,
        priority: Priority,
        script: &Script,
        partition: Partition,
        keys: Vec<RedisKey>,
        arguments: Vec<Value>,
    ) -> StoreResult<T> {
        let interruptions = self.interruptions();
        let (logged, result): (String, Value) = self.eval(priority, script, keys, arguments).await?;
        self.note_head(partition, &logged, interruptions)?;
        Ok(result.convert()?)
    }

    /// Takes the first part of a script's answer. `interruptions` is the count from before the call.
    fn note_head(&self, partition: Partition, logged: &str, interruptions: u64) -> StoreResult<()> {
        self.0.heads.observe(partition, self.0.recent.add(partition, logged, interruptions)?);
        Ok(())
    }

    /// The argument with which a script finds the devices' names in their status keys.
    fn prefix_length(&self, partition: Partition) -> Value {
        (self.0.keys.of(partition).status_prefix_length() as i64).into()
    }

    /// Runs a script. If the script finds that Redis has lost its data, this recreates the partitions and still
    /// returns the error.
    pub async fn eval<T: FromValue>(
        &self,
        priority: Priority,
        script: &Script,
        keys: Vec<RedisKey>,
        arguments: Vec<Value>,
    ) -> StoreResult<T> {
        let losses_before = self.0.data_losses.get();
        let outcome = self.0.redis.eval(priority, script, keys, arguments).await;
        if let Err(StoreError::DataLost) = outcome {
            Box::pin(self.recreate_partitions(losses_before)).await?;
        }
        outcome
    }
}

/// Increments a counter when dropped, so that a call is counted even if it fails or is cancelled.
struct CountOnDrop<'a>(&'a AtomicU64);

impl Drop for CountOnDrop<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}
