//! Writes and reads the lists `deviceCacheData:<key>`.

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};

use super::HistoryStore;
use super::entry::Report;
use crate::engine::store::SLICE;
use crate::features::history::keys;
use crate::model::{Key, Millis};
use crate::redis::{BULK_CALLS, Priority, Script, StoreResult, Value, script};

static PUSH: Script = script!([], "../lua/push.lua");
static FORGET: Script = script!([], "../lua/forget.lua");

const BYTES_PER_CALL: usize = 512 << 10;
/// Keeps an answer to a few megabytes even if every payload is of the largest size. A much larger one can take longer
/// to read than a call may, and that ends the connection which reports are written on.
const ENTRIES_PER_READ: usize = 200;

/// An encoded entry that is to be pushed to a device's list.
#[derive(Clone)]
pub(super) struct ListEntry<'a> {
    pub device: &'a Key,
    pub json: Bytes,
}

/// Whether a push may create a list or make it longer. `lua/push.lua` describes the modes.
#[derive(Clone, Copy)]
pub(super) enum PushMode {
    Create,
    Extend,
    Replace,
    Shrink,
}

/// How work on many lists is split into Redis calls.
struct CallLimits {
    priority: Priority,
    lists_per_call: usize,
    concurrency: usize,
}

impl HistoryStore {
    /// Calls `visit` with each report among a device's newest `depth` entries, newest first. Transitions and entries
    /// in an unknown format are skipped.
    pub async fn for_each_report(&self, device: &str, depth: usize, mut visit: impl FnMut(Report)) -> StoreResult<()> {
        let key = keys::list(&mut BytesMut::new(), device);
        let mut last = None;
        // New entries shift the indexes between reads. Each read therefore overlaps the previous one, and skips up to
        // the last entry that was seen.
        for start in (0..depth).step_by(ENTRIES_PER_READ) {
            let bounds =
                [start.saturating_sub(1), depth.min(start + ENTRIES_PER_READ) - 1].map(|at| (at as i64).into());
            let entries: Value = self.store.redis().command(Priority::Bulk, "LRANGE", key.clone(), bounds).await?;
            let mut entries = entries.into_array();
            let seen = entries.iter().position(|entry| Some(entry) == last.as_ref()).map_or(0, |index| index + 1);
            let report = |entry: &Value| serde_json::from_slice(entry.as_bytes()?).ok();
            entries[seen..].iter().filter_map(report).for_each(&mut visit);
            if entries.len() < ENTRIES_PER_READ + usize::from(start > 0) {
                break;
            }
            last = entries.pop();
        }
        Ok(())
    }

    /// Each device's entries must be adjacent, oldest first. Returns the groups of entries that were not stored,
    /// because the device's key is missing or is not a list.
    pub(super) async fn push<'l, 'a>(
        &self,
        entries: &'l [ListEntry<'a>],
        limit: u32,
        mode: PushMode,
        is_retry: bool,
    ) -> StoreResult<Vec<&'l [ListEntry<'a>]>> {
        let limits = self.call_limits();
        let groups: Vec<_> = entries.chunk_by(|a, b| a.device == b.device).collect();
        let (mut slices, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (end, group) in (1..).zip(&groups) {
            bytes += group.iter().map(|entry| entry.json.len()).sum::<usize>();
            if end - start == limits.lists_per_call || bytes >= BYTES_PER_CALL || end == groups.len() {
                slices.push(start..end);
                (start, bytes) = (end, 0);
            }
        }
        let calls =
            stream::iter(slices).map(|slice| self.push_slice(limits.priority, &groups[slice], limit, mode, is_retry));
        calls.buffer_unordered(limits.concurrency).try_concat().await
    }

    async fn push_slice<'l, 'a>(
        &self,
        priority: Priority,
        groups: &[&'l [ListEntry<'a>]],
        limit: u32,
        mode: PushMode,
        is_retry: bool,
    ) -> StoreResult<Vec<&'l [ListEntry<'a>]>> {
        let mode = match mode {
            PushMode::Create => "create",
            PushMode::Extend => "extend",
            PushMode::Replace => "replace",
            PushMode::Shrink => "shrink",
        };
        let mut names = BytesMut::with_capacity(groups.len() * 48);
        let keys = groups.iter().map(|group| keys::list(&mut names, group[0].device)).collect();
        let counts: Bytes = groups.iter().flat_map(|group| (group.len() as u16).to_be_bytes()).collect();
        let mut arguments: Vec<Value> = Vec::with_capacity(4 + groups.len());
        arguments.extend([limit.into(), mode.into(), i64::from(is_retry).into(), Value::Bytes(counts)]);
        arguments.extend(groups.iter().copied().flatten().map(|entry| Value::Bytes(entry.json.clone())));
        let missed: Vec<usize> = self.store.eval(priority, &PUSH, keys, arguments).await?;
        Ok(missed.into_iter().filter_map(|index| groups.get(index).copied()).collect())
    }

    /// Removes each device's whole list or, if a time is given, only its entries up to that time.
    pub(super) async fn delete_lists(&self, devices: &[(&str, Option<Millis>)]) -> StoreResult<()> {
        let (limits, mut names) = (self.call_limits(), BytesMut::new());
        // Freeing a full list costs more than adding to it.
        let size = limits.lists_per_call.div_ceil(4);
        let calls = stream::iter((0..devices.len()).step_by(size)).map(|start| {
            let slice = &devices[start..devices.len().min(start + size)];
            let keys = slice.iter().map(|(device, _)| keys::list(&mut names, device)).collect();
            let times = slice.iter().map(|(_, until)| until.map_or("".into(), Value::from)).collect();
            self.store.eval::<()>(limits.priority, &FORGET, keys, times)
        });
        calls.buffer_unordered(limits.concurrency).try_collect().await
    }

    /// On a single server, history uses only a quarter of the concurrent bulk calls and leaves the rest to presence.
    /// In a cluster a call can name only one list, so calls are small and many must run at once.
    fn call_limits(&self) -> CallLimits {
        match self.store.redis().is_cluster() {
            true => CallLimits { priority: Priority::High, lists_per_call: 1, concurrency: 128 },
            false => CallLimits { priority: Priority::Bulk, lists_per_call: 4 * SLICE, concurrency: BULK_CALLS / 4 },
        }
    }
}
