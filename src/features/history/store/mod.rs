//! Stores each device's history in Redis, in two places.
//!
//! The list `deviceCacheData:<key>` holds transitions and payloads, and other programs may read it. The timeline
//! holds only transitions, so that frequent reports cannot push them out.
//!
//! No list outlives its device, although in a cluster the list and the device's record are in different slots and no
//! script can see both. A deletion removes the record first and then the list. The payload writer checks the record
//! again after it creates a list, and the hook reaches the deletion later in the event log.

mod entry;
mod lists;
mod timelines;

use bytes::BytesMut;
use foldhash::HashMap;

pub use entry::{MAX_PAYLOAD_BYTES, Report, Transition};

use crate::engine::store::{Store, values};
use crate::model::{Key, Millis, Payload};
use crate::redis::{Priority, StoreResult, Value};
use lists::{ListEntry, PushMode};
use timelines::AppendOutcome;

/// Keeps the entries for one device in a script call well below the 8,000 values that Lua's `unpack` can handle.
const MAX_PAYLOADS_PER_CALL: usize = 4000;

/// What a list keeps even past the memory budget, for the latest readings. `push.lua` has the same number.
const LATEST_ENTRIES: u32 = 4;

/// How much history may be stored for each device.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// The maximum number of entries.
    pub limit: u32,
    /// If false, a new entry replaces the device's oldest.
    pub may_grow: bool,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct HistoryStore {
    store: Store,
}

impl HistoryStore {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// Each device's transitions must be in order. A transition that is already stored is not added again. Without
    /// `to_lists` they go only to the timelines, where they take a sixth of the memory.
    pub async fn append_transitions(
        &self,
        transitions: Vec<(&Key, Transition)>,
        capacity: Capacity,
        to_lists: bool,
    ) -> StoreResult<()> {
        let transitions = group_by_device(transitions, |(device, _)| device);
        let groups: Vec<_> = transitions.chunk_by(|a, b| a.0 == b.0).collect();
        let (mut buffer, mut new, mut repeated) = (BytesMut::new(), Vec::new(), Vec::new());
        for (group, outcome) in self.extend_timelines(groups, capacity).await? {
            let entries = match outcome {
                _ if !to_lists => continue,
                AppendOutcome::New => &mut new,
                AppendOutcome::Duplicate => &mut repeated,
                AppendOutcome::DeviceDeleted => continue,
            };
            entries.extend(
                group
                    .iter()
                    .filter(|(_, one)| one.changes_status())
                    .map(|(device, one)| ListEntry { device, json: entry::encode_transition(&mut buffer, one) }),
            );
        }
        let mode = if capacity.may_grow { PushMode::Create } else { PushMode::Replace };
        self.push(&new, capacity.limit, mode, false).await?;
        self.push(&repeated, capacity.limit, mode, true).await.map(drop)
    }

    /// `payloads` must be in order of arrival. `is_retry` means that a failed call may already have stored some.
    pub async fn append_payloads(
        &self,
        payloads: &[Payload],
        Capacity { limit, may_grow }: Capacity,
        is_retry: bool,
    ) -> StoreResult<()> {
        let (mode, new_limit) =
            if may_grow { (PushMode::Extend, limit) } else { (PushMode::Shrink, limit.min(LATEST_ENTRIES)) };
        for payloads in payloads.chunks(MAX_PAYLOADS_PER_CALL) {
            let entries = entry::encode_reports(group_by_device(payloads.iter().collect(), |payload| &payload.device));
            let missed = self.push(&entries, limit, mode, is_retry).await?;
            if !missed.is_empty() {
                self.create_lists(missed, new_limit).await?;
            }
        }
        Ok(())
    }

    /// Removes each device's history up to the given time of its deletion.
    pub async fn delete(&self, deletions: &[(&str, Millis)]) -> StoreResult<()> {
        self.delete_lists(&self.delete_timelines(deletions).await?).await
    }

    async fn create_lists(&self, groups: Vec<&[ListEntry<'_>]>, limit: u32) -> StoreResult<()> {
        let devices: Vec<Key> = groups.iter().map(|group| group[0].device.clone()).collect();
        let before = self.are_registered(&devices).await?;
        let wanted = groups.into_iter().zip(&before).filter(|(_, exists)| **exists);
        let entries: Vec<_> = wanted.flat_map(|(group, _)| group).cloned().collect();
        self.push(&entries, limit, PushMode::Create, false).await?;
        let gone = devices.iter().zip(self.are_registered(&devices).await?).filter(|(_, exists)| !exists);
        self.delete_lists(&gone.map(|(device, _)| (device.as_str(), None)).collect::<Vec<_>>()).await
    }

    async fn are_registered(&self, devices: &[Key]) -> StoreResult<Vec<bool>> {
        self.store
            .read_per_device(devices, |partition, slice| async move {
                let key = self.store.partition_keys(partition).records();
                let records: Value = self.store.redis().command(Priority::High, "HMGET", key, values(&slice)).await?;
                Ok(records.into_array().iter().map(|record| !record.is_null()).collect())
            })
            .await
    }
}

/// Reorders `items` so that each device's are adjacent and keep their order. Nothing moves if no device occurs twice.
fn group_by_device<'a, T>(items: Vec<T>, device: impl Fn(&T) -> &'a Key) -> Vec<T> {
    let mut firsts = HashMap::with_capacity_and_hasher(items.len(), Default::default());
    let number = |(index, item): (usize, T)| (*firsts.entry(device(&item)).or_insert(index), item);
    let mut numbered: Vec<_> = items.into_iter().enumerate().map(number).collect();
    numbered.sort_by_key(|(first, _)| *first);
    numbered.into_iter().map(|(_, item)| item).collect()
}
