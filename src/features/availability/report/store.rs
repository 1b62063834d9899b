//! Keeps the timelines in Redis, in one hash for each partition.

use bytes::Bytes;
use foldhash::HashSet;

use super::timeline::{Timeline, VERSION_BYTES};
use crate::engine::store::{Partition, Store};
use crate::model::{DurationMs, Millis, key_hash};
use crate::redis::{Packed, Priority, RedisKey, Script, StoreError, StoreResult, Value, script};

static WRITE: Script = script!([], "lua/write.lua");

/// How many devices one call reads or writes.
pub const SLICE: usize = 250;
/// A hash of how far the upkeep has got.
const PROGRESS: RedisKey = RedisKey::from_static_str("presenced:{fleet}:availability");
/// The field of [`PROGRESS`] with the last device that has been given a timeline, or [`ALL_SEEDED`].
pub const SEEDED: &str = "seeded";
/// No key has a `#`.
pub const ALL_SEEDED: &str = "#";

/// Cheap to clone.
#[derive(Clone)]
pub struct TimelineStore {
    pub store: Store,
    pub retention: DurationMs,
}

/// The stored form of a timeline as it was read, which is empty if there is none.
#[derive(Default)]
pub struct Stored(Bytes);

/// `None` deletes the timeline.
pub type Write<'a> = (&'a str, Stored, Option<Timeline>);

impl Stored {
    pub fn decode(&self) -> StoreResult<Option<Timeline>> {
        (!self.0.is_empty()).then(|| decode(&self.0, Millis::MIN)).transpose()
    }
}

impl TimelineStore {
    pub fn new(store: Store, retention: DurationMs) -> Self {
        Self { store, retention }
    }

    /// The earliest time that reports cover.
    pub fn cutoff(&self) -> Millis {
        crate::model::now() - self.retention.millis()
    }

    pub async fn read(&self, partition: Partition, devices: &[&str]) -> StoreResult<Vec<Stored>> {
        let fields = Vec::from_iter(devices.iter().map(|&device| Value::from(device)));
        let found: Value = self.store.redis().command(Priority::Bulk, "HMGET", self.key(partition), fields).await?;
        let mut found = found.into_array().into_iter().map(|value| Stored(value.into_bytes().unwrap_or_default()));
        Ok(devices.iter().map(|_| found.next().unwrap_or_default()).collect())
    }

    /// Fails with [`StoreError::Stale`], and writes nothing, if one of them has changed since it was read.
    pub async fn write(&self, partition: Partition, writes: Vec<Write<'_>>) -> StoreResult<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let [mut devices, mut versions, mut written, mut deleted]: [Packed; 4] = Default::default();
        for (device, Stored(old), new) in writes {
            devices.push(device);
            versions.push(&old[..old.len().min(VERSION_BYTES)]);
            match new {
                Some(timeline) => written.extend([device.as_bytes(), &timeline.encode()]),
                None => deleted.push(device),
            }
        }
        let arguments = [devices, versions, written, deleted].map(Value::from).into();
        let is_written = self.store.redis().eval(Priority::Bulk, &WRITE, vec![self.key(partition)], arguments).await?;
        if is_written { Ok(()) } else { Err(StoreError::Stale) }
    }

    /// Visits each timeline of a partition once, from the change that holds at `since`.
    pub async fn scan(
        &self,
        partition: Partition,
        since: Millis,
        mut visit: impl FnMut(&str, Timeline),
    ) -> StoreResult<()> {
        // Redis may give a field twice while it resizes the hash.
        let mut seen = HashSet::default();
        let read = |device: &str, bytes: &[u8]| match seen.insert(key_hash(device)) {
            true => decode(bytes, since).map(|timeline| visit(device, timeline)),
            false => Ok(()),
        };
        self.store.redis().scan_bytes(self.key(partition), read).await
    }

    pub async fn progress(&self, field: &str) -> StoreResult<String> {
        let value: Option<String> =
            self.store.redis().command(Priority::High, "HGET", PROGRESS, [field.into()]).await?;
        Ok(value.unwrap_or_default())
    }

    pub async fn set_progress(&self, field: &str, value: &str) -> StoreResult<()> {
        self.store
            .redis()
            .command::<Value>(Priority::High, "HSET", PROGRESS, [field.into(), value.into()])
            .await
            .map(drop)
    }

    fn key(&self, partition: Partition) -> RedisKey {
        self.store.partition_keys(partition).named("availability")
    }
}

fn decode(bytes: &[u8], since: Millis) -> StoreResult<Timeline> {
    Timeline::decode(bytes, since).ok_or_else(|| StoreError::malformed("timeline"))
}
