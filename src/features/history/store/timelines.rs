//! Stores timelines. A timeline is one device's transitions, oldest first, packed into one field of its partition's
//! hash.
//!
//! A transition takes 12 bytes, big-endian: 6 for the time, 4 for `seq`, 1 for the kind's code times two (plus one if
//! the device was reachable afterwards), and 1 for the reason's code.

use futures::{StreamExt, TryStreamExt, stream};

use super::entry::Transition;
use super::{Capacity, HistoryStore};
use crate::engine::store::{Partition, SLICE, codec, values};
use crate::model::{Key, Millis, Reason, Record};
use crate::redis::{BULK_CALLS, Packed, Priority, RedisKey, Script, StoreResult, Value, script};

/// The name of each partition's hash from device keys to timelines.
const TIMELINES: &str = "timelines";

static EXTEND: Script = script!([], "../lua/timeline_extend.lua");
static FORGET: Script = script!([], "../lua/timeline_forget.lua");

const TRANSITION_SIZE: usize = 12;
/// Every append rewrites the whole timeline, so it must stay short whatever `history.limit` is.
const MAX_LENGTH: u32 = 1000;
/// The length that a timeline may reach even while history is over its memory budget.
const GUARANTEED_LENGTH: u32 = 10;
/// Small enough that a script call stays brief even if every timeline is full.
const TIMELINES_PER_CALL: usize = SLICE / 2;

/// A reason's index here is its stored code, so add new reasons at the end.
const REASONS: [Reason; 13] = {
    use Reason::*;
    [
        Registered, Deleted, Disabled, Report, Connect, Retained, Snapshot, Timeout, Lease, Disconnect, Gateway,
        Flapping, Settled,
    ]
};

/// The result of appending one device's transitions.
pub(super) enum AppendOutcome {
    New,
    /// Some had been written before.
    Duplicate,
    DeviceDeleted,
}

type DeviceTransitions<'a> = &'a [(&'a Key, Transition)];

impl HistoryStore {
    /// Returns each device's record and its transitions, oldest first, in the order of `devices`. An unknown device
    /// gives `None`.
    pub async fn timelines(&self, devices: &[Key]) -> StoreResult<Vec<Option<(Record, Vec<Transition>)>>> {
        self.store
            .read_per_device(devices, |partition, slice| async move {
                let keys = self.store.partition_keys(partition);
                let read = |hash| self.store.redis().command::<Value>(Priority::High, "HMGET", hash, values(&slice));
                let (records, timelines) = tokio::try_join!(read(keys.records()), read(keys.named(TIMELINES)))?;
                let decode = |(record, timeline): (Value, Value)| {
                    let transitions = unpack(timeline.as_bytes().unwrap_or_default());
                    record.as_bytes().map(|stored| Ok((codec::stored_record(stored)?, transitions))).transpose()
                };
                records.into_array().into_iter().zip(timelines.into_array()).map(decode).collect()
            })
            .await
    }

    pub(super) async fn extend_timelines<'a>(
        &self,
        groups: Vec<DeviceTransitions<'a>>,
        capacity: Capacity,
    ) -> StoreResult<Vec<(DeviceTransitions<'a>, AppendOutcome)>> {
        let (partitions, mut calls) = (self.store.by_partition(groups, |group| group[0].0), Vec::new());
        for (partition, groups) in &partitions {
            calls.extend(groups.chunks(TIMELINES_PER_CALL).map(|slice| self.extend_slice(*partition, slice, capacity)));
        }
        stream::iter(calls).buffer_unordered(BULK_CALLS / 4).try_concat().await
    }

    async fn extend_slice<'a>(
        &self,
        partition: Partition,
        groups: &[DeviceTransitions<'a>],
        capacity: Capacity,
    ) -> StoreResult<Vec<(DeviceTransitions<'a>, AppendOutcome)>> {
        let growth = if capacity.may_grow { MAX_LENGTH } else { GUARANTEED_LENGTH };
        let (mut added, mut bytes) = (Packed::default(), Vec::new());
        for group in groups {
            bytes.clear();
            bytes.extend(group.iter().flat_map(|(_, transition)| pack(transition)));
            added.push(&bytes);
        }
        let devices = Packed::from_iter(groups.iter().map(|group| group[0].0.as_str()));
        let arguments = vec![capacity.limit.min(MAX_LENGTH).into(), growth.into(), devices.into(), added.into()];
        let letters: String =
            self.store.eval(Priority::Bulk, &EXTEND, self.timeline_keys(partition), arguments).await?;
        let outcome = |letter| match letter {
            b'n' => AppendOutcome::New,
            b'r' => AppendOutcome::Duplicate,
            _ => AppendOutcome::DeviceDeleted,
        };
        Ok(groups.iter().copied().zip(letters.bytes().map(outcome)).collect())
    }

    /// Returns each device, with the time of its deletion if it has been registered again since. In that case only
    /// the history up to that time may be removed.
    pub(super) async fn delete_timelines<'a>(
        &self,
        deletions: &[(&'a str, Millis)],
    ) -> StoreResult<Vec<(&'a str, Option<Millis>)>> {
        let mut deleted = Vec::with_capacity(deletions.len());
        for (partition, deletions) in self.store.by_partition(deletions.iter().copied(), |(device, _)| device) {
            for slice in deletions.chunks(SLICE) {
                let arguments = slice.iter().flat_map(|&(device, at)| [Value::from(device), at.into()]).collect();
                let registered_again: Vec<i64> =
                    self.store.eval(Priority::Bulk, &FORGET, self.timeline_keys(partition), arguments).await?;
                deleted.extend(
                    slice.iter().zip(registered_again).map(|(&(device, at), is)| (device, (is == 1).then_some(at))),
                );
            }
        }
        Ok(deleted)
    }

    fn timeline_keys(&self, partition: Partition) -> Vec<RedisKey> {
        let keys = self.store.partition_keys(partition);
        vec![keys.records(), keys.named(TIMELINES)]
    }
}

fn pack(transition: &Transition) -> [u8; TRANSITION_SIZE] {
    let kind = Transition::KINDS.iter().position(|&kind| kind == transition.kind).unwrap_or_default();
    let reason = REASONS.iter().position(|&reason| reason == transition.reason);
    debug_assert!(reason.is_some(), "{:?} has no code", transition.reason);
    let mut packed = [0; TRANSITION_SIZE];
    packed[..6].copy_from_slice(&transition.at.to_be_bytes()[2..]);
    packed[6..10].copy_from_slice(&(transition.seq as u32).to_be_bytes());
    packed[10] = kind as u8 * 2 + u8::from(transition.reachable);
    packed[11] = reason.map_or(u8::MAX, |code| code as u8);
    packed
}

/// Skips transitions with unknown codes, which a newer release may have written.
fn unpack(timeline: &[u8]) -> Vec<Transition> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let transition = |packed: &[u8]| {
        Some(Transition {
            at: number(&packed[..6]) as Millis,
            seq: number(&packed[6..10]),
            kind: *Transition::KINDS.get(usize::from(packed[10] / 2))?,
            reachable: packed[10] % 2 == 1,
            reason: *REASONS.get(usize::from(packed[11]))?,
        })
    };
    timeline.chunks_exact(TRANSITION_SIZE).filter_map(transition).collect()
}
