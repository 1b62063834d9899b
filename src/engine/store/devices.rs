//! Reads devices from Redis.

use futures::future::try_join_all;

use super::keys::Partition;
use super::{ENTRY, SLICE, Store, codec, device_script};
use crate::model::{Details, EntryVersion, Key, Millis, Presence, Record};
use crate::redis::{Priority, Script, StoreError, StoreResult};

static INSPECT: Script = device_script!([ENTRY], "lua/inspect.lua");

/// A device as it was read from Redis at one moment.
#[derive(Debug, Clone)]
pub struct StoredDevice {
    pub presence: Presence,
    pub details: Details,
    pub version: EntryVersion,
}

impl Store {
    /// The presence of each device, in the order asked.
    pub async fn inspect(&self, devices: &[Key]) -> StoreResult<Vec<Option<Presence>>> {
        Ok(self.read(devices, false).await?.into_iter().map(|found| found.map(|device| device.presence)).collect())
    }

    /// The presence and the details of each device, in the order asked.
    pub async fn inspect_fully(&self, devices: &[Key]) -> StoreResult<Vec<Option<StoredDevice>>> {
        self.read(devices, true).await
    }

    async fn read(&self, devices: &[Key], with_details: bool) -> StoreResult<Vec<Option<StoredDevice>>> {
        let mut sorted = Vec::from_iter(devices.iter().enumerate().map(|(at, device)| (self.partition_of(device), at)));
        sorted.sort_unstable();
        // A call costs as much as reading twenty devices, so one covers several partitions where Redis allows that.
        let slots = sorted.chunk_by(|one, next| one.0 == next.0 || !self.0.redis.is_cluster());
        let calls =
            slots.flat_map(|slot| slot.chunks(SLICE)).map(|slice| self.read_slice(devices, slice, with_details));
        let (answers, mut found) = (try_join_all(Vec::from_iter(calls)).await?, vec![None; devices.len()]);
        let lines = answers.iter().flat_map(|(lines, now, ttls)| lines.split('\n').zip(ttls).map(|it| (it, *now)));
        for (&(_, at), ((line, &ttl), now)) in sorted.iter().zip(lines) {
            found[at] = (!line.is_empty()).then(|| codec::inspected_at(line, now, ttl)).transpose()?;
        }
        Ok(found)
    }

    /// `slice` has partitions in order, each with an index into `devices`. Returns the result of `lua/inspect.lua`.
    async fn read_slice(
        &self,
        devices: &[Key],
        slice: &[(Partition, usize)],
        with_details: bool,
    ) -> StoreResult<(String, Millis, Vec<Millis>)> {
        let first = slice[0].0;
        let mut keys = self.0.keys.of(first).core().to_vec();
        let mut arguments = vec![i64::from(with_details).into(), self.prefix_length(first)];
        let mut statuses = self.0.keys.statuses(slice.iter().map(|&(_, at)| devices[at].as_str()));
        for group in slice.chunk_by(|one, next| one.0 == next.0) {
            let names = self.0.keys.of(group[0].0);
            keys.extend([names.records(), names.details(), names.deadlines()]);
            keys.extend(statuses.by_ref().take(group.len()));
            arguments.push((group.len() as i64).into());
        }
        self.eval_with_head(Priority::High, &INSPECT, first, keys, arguments).await
    }

    /// Reads one value for each device, and returns the values in the order of `devices`. `read` is called with up to
    /// [`SLICE`] devices of one partition at a time.
    pub async fn read_per_device<'a, T, F>(
        &self,
        devices: &'a [Key],
        read: impl Fn(Partition, Vec<&'a str>) -> F,
    ) -> StoreResult<Vec<T>>
    where
        T: Default + Clone,
        F: Future<Output = StoreResult<Vec<T>>>,
    {
        let groups = self.by_partition(devices.iter().enumerate(), |(_, device)| device);
        let (mut positions, mut calls) = (Vec::new(), Vec::new());
        for (partition, group) in &groups {
            for slice in group.chunks(SLICE) {
                positions.extend(slice.iter().map(|(position, _)| *position));
                calls.push(read(*partition, slice.iter().map(|(_, device)| device.as_str()).collect()));
            }
        }
        let mut ordered = vec![T::default(); devices.len()];
        for (position, value) in positions.into_iter().zip(try_join_all(calls).await?.into_iter().flatten()) {
            ordered[position] = value;
        }
        Ok(ordered)
    }

    /// Visits every record of a partition. A record that changes during the scan may be seen in either state, or
    /// twice.
    pub async fn scan_records(&self, partition: Partition, mut visit: impl FnMut(&str, Record)) -> StoreResult<()> {
        let key = self.0.keys.of(partition).records();
        self.redis()
            .scan_bytes(key, |device, stored| codec::stored_record(stored).map(|record| visit(device, record)))
            .await
    }

    pub async fn scan_details(&self, partition: Partition, mut visit: impl FnMut(&str, Details)) -> StoreResult<()> {
        let key = self.0.keys.of(partition).details();
        self.redis().scan(key, |device, json| details(json).map(|details| visit(device, details))).await
    }
}

fn details(json: &str) -> StoreResult<Details> {
    serde_json::from_str(json).map_err(|_| StoreError::malformed("device"))
}
