//! Registers and deletes devices in Redis.

use std::time::Duration;

use futures::future::try_join_all;

use super::keys::Partition;
use super::{CHANGES, ENTRY, SLICE, Store, StoredDevice, codec, device_script, keys};
use crate::model::{EntryVersion, Key, Millis, Registration, Timeout, now};
use crate::redis::{Priority, Script, StoreError, StoreResult, Value, script};
use crate::runtime::lock;

static REGISTER: Script = device_script!([CHANGES, ENTRY], "lua/register.lua");
static REMOVE: Script = device_script!([CHANGES, ENTRY], "lua/remove.lua");
static LOCK: Script = script!([], "lua/lock.lua");

/// The outcome of writing registry entries.
#[derive(Debug, Default)]
pub struct Registered {
    /// How many devices were new.
    pub added: u64,
    /// The devices that were skipped, because their stored entry did not have the expected version.
    pub stale: Vec<Key>,
    /// If there was just one entry, the device as the write left it.
    pub written: Option<StoredDevice>,
}

impl Store {
    /// Writes registry entries, which must be for distinct devices.
    pub async fn register(&self, entries: &[Registration]) -> StoreResult<Registered> {
        self.raise_format_for(entries.iter().filter_map(|entry| entry.timeout)).await?;
        let groups = self.by_partition(entries, |entry| &entry.device);
        let calls: Vec<_> = groups.iter().map(|(partition, entries)| self.register_in(*partition, entries)).collect();
        let mut total = Registered::default();
        for Registered { added, stale, written } in try_join_all(calls).await? {
            (total.added, total.written) = (total.added + added, written.filter(|_| entries.len() == 1));
            total.stale.extend(stale);
        }
        Ok(total)
    }

    async fn register_in(&self, partition: Partition, entries: &[&Registration]) -> StoreResult<Registered> {
        let mut total = Registered::default();
        for slice in entries.chunks(SLICE) {
            let devices: Vec<&str> = slice.iter().map(|entry| entry.device.as_str()).collect();
            let (remaining, _guard) = self.capacity().await;
            let arguments = std::iter::once(remaining.into()).chain(slice.iter().map(|entry| encode(entry))).collect();
            let (size, added, refused, stale, written): (u64, u64, u64, String, String) =
                self.eval_on_partition(Priority::Bulk, &REGISTER, partition, &devices, arguments).await?;
            self.set_partition_size(partition, size);
            if refused > 0 {
                return Err(self.fleet_is_full());
            }
            total.added += added;
            total.stale.extend(codec::keys(&stale));
            total.written = (!written.is_empty()).then(|| codec::inspected(&written)).transpose()?;
        }
        Ok(total)
    }

    /// Tries to take the fleet-wide lock under which aliases are checked and written. Returns false if another writer
    /// holds it. The lock expires after `lifetime`, in case its holder dies.
    pub async fn lock_aliases(&self, token: &str, lifetime: Duration) -> StoreResult<bool> {
        self.eval(
            Priority::High,
            &LOCK,
            vec![keys::ALIAS_LOCK],
            vec![token.into(), (lifetime.as_millis() as i64).into()],
        )
        .await
    }

    pub async fn unlock_aliases(&self, token: &str) -> StoreResult<()> {
        self.lock_aliases(token, Duration::ZERO).await.map(drop)
    }

    /// Fails unless the fleet has room for this many new devices.
    pub async fn check_capacity(&self, new_devices: usize) -> StoreResult<()> {
        if new_devices as i64 > self.capacity().await.0 { Err(self.fleet_is_full()) } else { Ok(()) }
    }

    fn fleet_is_full(&self) -> StoreError {
        StoreError::Limit(format!(
            "the fleet is limited to {} devices; raise presence.max_devices",
            self.0.presence.max_devices
        ))
    }

    /// Deletes devices with their history, and returns how many existed.
    pub async fn remove(&self, devices: &[Key]) -> StoreResult<u64> {
        let groups = self.by_partition(devices.iter().map(Key::as_str), |device| device);
        let calls: Vec<_> = groups.iter().map(|(partition, devices)| self.remove_in(*partition, devices, "")).collect();
        let (at, deleted) = (now(), try_join_all(calls).await?.iter().sum());
        self.clean_up_after(devices, at).await.map(|()| deleted)
    }

    /// Deletes a device with its history if its entry has this version, and returns whether it did.
    pub async fn remove_unchanged(&self, device: &Key, version: &EntryVersion) -> StoreResult<bool> {
        let (at, deleted) = (now(), self.remove_in(self.partition_of(device), &[device], &version.0).await? > 0);
        if deleted {
            self.clean_up_after(std::slice::from_ref(device), at).await?;
        }
        Ok(deleted)
    }

    async fn remove_in(&self, partition: Partition, devices: &[&str], version: &str) -> StoreResult<u64> {
        let mut total = 0;
        for slice in devices.chunks(SLICE) {
            let arguments = [vec![version.into()], values(slice)].concat();
            let (size, deleted): (u64, u64) =
                self.eval_on_partition(Priority::Bulk, &REMOVE, partition, slice, arguments).await?;
            self.set_partition_size(partition, size);
            total += deleted;
        }
        Ok(total)
    }

    async fn clean_up_after(&self, deleted: &[Key], at: Millis) -> StoreResult<()> {
        let cleanups = lock(&self.0.cleanups).clone();
        for cleanup in cleanups {
            cleanup(self, deleted, at).await?;
        }
        Ok(())
    }
}

/// Converts device keys to arguments of a command or script.
pub fn values(devices: &[&str]) -> Vec<Value> {
    devices.iter().map(|&device| device.into()).collect()
}

/// Encodes an entry as one argument of `register.lua`.
fn encode(entry: &Registration) -> Value {
    let timeout = entry.timeout.map(Timeout::to_stored).unwrap_or_default();
    let enabled = u8::from(entry.enabled);
    let gateway = entry.gateway.as_ref().map_or("", |gateway| gateway.as_deref().unwrap_or("#"));
    let details = serde_json::to_string(&entry.details).expect("details are plain JSON");
    let expected = entry.expected.as_ref().map(|version| format!("\n{}", version.0)).unwrap_or_default();
    format!("{}\t{}\t{timeout}\t{enabled}\t{gateway}\t{details}{expected}", entry.device, entry.product).into()
}
