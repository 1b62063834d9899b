//! Each device's activity log, which says what hooks did for it. The latest entries are kept until a week after the
//! last one was written.
//!
//! Each device has a key for them, unless it has been deleted. When entries come faster than usual, they go to the
//! journal in `activity_journal.rs` instead.

use futures::{StreamExt, TryStreamExt, stream};

use super::{MemoryPressure, SLICE, Store};
use crate::model::{Activity, DurationMs, Key, Millis};
use crate::redis::{BULK_CALLS, Priority, Script, StoreError, StoreResult, Value, script};

static ACTIVITY: Script = script!([], "lua/activity.lua");

const ENTRIES: i64 = 50;
pub(super) const LIFETIME: DurationMs = DurationMs::seconds(7 * 86_400);

impl Store {
    pub async fn record_activity(&self, entries: Vec<(Key, Activity)>) -> StoreResult<()> {
        let journal = &self.0.activity_journal;
        if entries.is_empty() || self.memory_pressure() >= MemoryPressure::High {
            journal.dropped.inc_by(entries.len() as u64);
        } else if journal.leaves_to_devices(entries.len()) {
            let encode = |(device, entry): (Key, Activity)| (device, entry.at, entry.encode());
            self.write_activity(entries.into_iter().map(encode).collect()).await?;
        } else {
            journal.add(entries.iter().map(|(device, entry)| (self.partition_of(device), device, entry)));
        }
        Ok(())
    }

    /// Deletes each device's entries up to the time given with it.
    pub async fn forget_activity(&self, devices: Vec<(Key, Millis)>) -> StoreResult<()> {
        self.hide_in_journal(&devices).await?;
        self.write_activity(devices.into_iter().map(|(device, at)| (device, at, String::new())).collect()).await
    }

    /// Newest first.
    pub async fn activity(&self, device: &str) -> StoreResult<Vec<Activity>> {
        let key = self.0.keys.of(self.partition_of(device)).activity(device);
        let own = self.0.redis.command::<Vec<String>>(Priority::High, "ZREVRANGE", key, [0.into(), (-1).into()]);
        let (own, mut entries) = tokio::try_join!(own, self.activity_in_journal(device))?;
        for json in own {
            entries.push(serde_json::from_str(&json).map_err(|_| StoreError::malformed("activity"))?);
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.at));
        entries.truncate(ENTRIES as usize);
        Ok(entries)
    }

    /// The time up to which a hook has handled the events of a device.
    pub async fn handled_until(&self, hook: &str, device: &str) -> StoreResult<Millis> {
        let (position, _) = self.hook_progress(self.partition_of(device), hook).await?;
        Ok((position.micros / 1000) as Millis)
    }

    async fn write_activity(&self, entries: Vec<(Key, Millis, String)>) -> StoreResult<()> {
        let mut calls = Vec::new();
        for (partition, entries) in self.by_partition(entries, |(device, ..)| device) {
            let names = self.0.keys.of(partition);
            for slice in entries.chunks(SLICE) {
                let (mut keys, mut arguments) = (vec![names.records()], vec![ENTRIES.into(), LIFETIME.millis().into()]);
                for (device, at, entry) in slice {
                    keys.push(names.activity(device));
                    arguments.extend([Value::from(device.as_str()), (*at).into(), entry.as_str().into()]);
                }
                calls.push(self.eval::<()>(Priority::Bulk, &ACTIVITY, keys, arguments));
            }
        }
        stream::iter(calls).buffer_unordered(BULK_CALLS / 2).try_collect().await
    }
}
