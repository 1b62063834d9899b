//! Reads alarms from Redis, and deletes old ones. `writes.rs` has the changes that are made in a unit of work.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use itertools::Itertools;

use super::record::Alarm;
use super::{keys, packed};
use crate::engine::store::SLICE;
use crate::model::{DurationMs, Key, Millis};
use crate::redis::{CLOCK, Packed, Priority, Redis, Script, StoreResult, Value, Wakeup, script, script_delay};

pub const WAKEUP: Wakeup = Wakeup("alarms");

static OPEN: Script = script!([CLOCK], "lua/open.lua");
static FIND: Script = script!([], "lua/find.lua");
static GROUP: Script = script!([CLOCK], "lua/group.lua");
static DUE: Script = script!([CLOCK], "lua/due.lua");
static CHANGES: Script = script!([], "lua/changes.lua");
static FORGET: Script = script!([CLOCK], "lua/forget.lua");

/// One batch of the alarms that are due. A *pass* of the timer takes as many batches as it needs to handle all that
/// were due at its `cutoff`.
pub struct DueAlarms {
    /// Ids and devices.
    pub alarms: Vec<(String, Key)>,
    /// Members of `ALARMS_DUE_TOGETHER`.
    pub shared_entries: Vec<String>,
    /// More alarms are due at the cutoff.
    pub has_more: bool,
    pub cutoff: Millis,
    /// The JSON of the notification groups that the pass has built so far. Blank at its start.
    pub groups: String,
    /// The revisions of the rules and silences that all open alarms have been checked against.
    pub revisions: String,
    /// The stored progress of each rule's backfill.
    pub backfills: BTreeMap<String, String>,
    pub next_in: Duration,
    pub firing: i64,
}

impl DueAlarms {
    /// The ids and devices of the alarms in the shared entries.
    pub fn in_shared_entries(&self) -> impl Iterator<Item = (&str, Key)> {
        self.shared_entries.iter().flat_map(|lines| lines.split('\n')).filter_map(id_and_device)
    }
}

fn id_and_device(member: &str) -> Option<(&str, Key)> {
    member.split_once('\t').map(|(id, device)| (id, Key::trusted(device)))
}

/// What has changed since a reader of the list of changes last looked.
pub struct ListedChanges {
    pub commits: i64,
    /// How many alarms are firing or resolved.
    pub listed: usize,
    /// The device and the id of each changed alarm. `None` if the list no longer reaches back that far.
    pub alarms: Option<Vec<(Key, String)>>,
}

/// One device's open alarms as they were read.
#[derive(Default)]
pub struct OpenAlarms {
    pub alarms: Vec<Alarm>,
    /// The device's entry in `ALARMS_OPEN`.
    pub entry: Bytes,
}

#[derive(Clone)]
pub struct AlarmStore {
    redis: Redis,
}

impl AlarmStore {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    /// Redis's time, and the open alarms of each device.
    pub async fn open_alarms(&self, devices: &[Key]) -> StoreResult<(Millis, Vec<OpenAlarms>)> {
        let (names, hashes) =
            (Packed::from_iter(devices.iter().map(Key::as_str)), vec![keys::ALARMS_OPEN, keys::ALARMS]);
        let (now, found): (Millis, Value) = self.redis.eval(Priority::Bulk, &OPEN, hashes, vec![names.into()]).await?;
        let decode = |(device, stored): (&Key, Value)| {
            let stored = stored.into_bytes().unwrap_or_default();
            if packed::is_packed(&stored) {
                return Ok(OpenAlarms { alarms: packed::unpack_open(device, &stored)?, entry: stored });
            }
            let mut lines = stored.split(|&byte| byte == b'\n');
            let entry = stored.slice(..lines.next().map_or(0, <[u8]>::len));
            Ok(OpenAlarms { alarms: lines.map(packed::unpack_record).collect::<StoreResult<_>>()?, entry })
        };
        Ok((now, devices.iter().zip(found.into_array()).map(decode).collect::<StoreResult<_>>()?))
    }

    pub async fn devices_with_open_alarms(&self) -> StoreResult<Vec<Key>> {
        let mut devices = Vec::new();
        let keep = |device: &str, _: &[u8]| {
            devices.push(Key::trusted(device));
            Ok(())
        };
        self.redis.scan_bytes(keys::ALARMS_OPEN, keep).await?;
        Ok(devices)
    }

    /// When each rule sends its next notification, which has as many more alarms as are given. For a rule with none
    /// scheduled, this schedules one after the given wait, or a longer one during a storm.
    pub async fn next_notification_times(&self, rules: &[(&Key, DurationMs, usize)]) -> StoreResult<Vec<Millis>> {
        let arguments = rules
            .iter()
            .flat_map(|(rule, wait, count)| [rule.as_str().into(), wait.millis().into(), (*count as i64).into()]);
        self.redis.eval(Priority::High, &GROUP, vec![keys::ALARM_GROUPS, keys::ALARM_STORMS], arguments.collect()).await
    }

    pub async fn due_alarms(&self, limit: usize) -> StoreResult<DueAlarms> {
        let names = [
            keys::ALARM_STATE,
            keys::ALARMS_DUE,
            keys::ALARMS_LIFTED,
            keys::ALARMS_COVERED,
            keys::ALARMS_FIRING,
            keys::ALARM_BACKFILLS,
            keys::ALARM_CHANGES,
            keys::ALARMS_DUE_TOGETHER,
        ];
        let (cutoff, next_in, firing, groups, revisions, has_more, lists): (_, _, _, _, _, _, Value) =
            self.redis.eval(Priority::High, &DUE, names.into(), vec![(limit as i64).into()]).await?;
        let (members, shared_entries, backfills): (Vec<String>, _, Vec<String>) = lists.convert()?;
        let alarms = members.iter().filter_map(|member| id_and_device(member));
        Ok(DueAlarms {
            alarms: alarms.map(|(id, device)| (id.to_owned(), device)).collect(),
            backfills: backfills.into_iter().skip(1).tuples().collect(),
            next_in: script_delay(next_in),
            shared_entries,
            has_more,
            cutoff,
            groups,
            revisions,
            firing,
        })
    }

    /// How many alarms each of these covers.
    pub async fn covered_counts(&self, ids: &[String]) -> StoreResult<Vec<u64>> {
        let mut counts = Vec::new();
        for slice in ids.chunks(SLICE) {
            let range = |id: &String| [format!("[{id}\t").into(), format!("({id}\n").into()];
            let count = |id| self.redis.command::<u64>(Priority::High, "ZLEXCOUNT", keys::ALARMS_COVERED, range(id));
            counts.extend(try_join_all(slice.iter().map(count).collect::<Vec<_>>()).await?);
        }
        Ok(counts)
    }

    /// The changes made after the first `commits` commits.
    pub async fn changes_after(&self, commits: Option<i64>) -> StoreResult<ListedChanges> {
        let names = vec![keys::ALARM_STATE, keys::ALARM_CHANGES, keys::ALARMS_FIRING, keys::ALARMS_RESOLVED];
        let (commits, listed, lines): (_, _, Option<String>) =
            self.redis.eval(Priority::Bulk, &CHANGES, names, vec![commits.unwrap_or(-1).into()]).await?;
        let alarm = |line: &str| id_and_device(line).map(|(id, device)| (device, id.to_owned()));
        let alarms = lines.map(|lines| lines.split('\n').unique().filter_map(alarm).collect());
        Ok(ListedChanges { commits, listed, alarms })
    }

    /// Visits every alarm. One that changes meanwhile may be seen twice, and one that is closed meanwhile may be missed.
    pub async fn scan(&self, mut visit: impl FnMut(Alarm)) -> StoreResult<()> {
        // The records come first, since an alarm moves from there to its device's entry when it is first packed.
        self.redis.scan_bytes(keys::ALARMS, |_, stored| packed::unpack_record(stored).map(&mut visit)).await?;
        let visit_entry = |device: &str, stored: &[u8]| {
            if packed::is_packed(stored) {
                packed::unpack_open(&Key::trusted(device), stored)?.into_iter().for_each(&mut visit);
            }
            Ok(())
        };
        self.redis.scan_bytes(keys::ALARMS_OPEN, visit_entry).await
    }

    /// The alarm that is stored under this id, which is any but a packed one that is open.
    pub async fn record(&self, id: &str) -> StoreResult<Option<Alarm>> {
        let stored: Value = self.redis.command(Priority::High, "HGET", keys::ALARMS, [id.into()]).await?;
        stored.as_bytes().map(packed::unpack_record).transpose()
    }

    /// Those alarms that exist, in the same order. Each is given by its device and its id.
    pub async fn find(&self, alarms: &[(Key, String)]) -> StoreResult<Vec<Alarm>> {
        let mut found = Vec::new();
        for slice in alarms.chunks(SLICE) {
            let arguments = slice.iter().flat_map(|(device, id)| [Value::from(device.as_str()), id.into()]).collect();
            let (records, entries): (Value, Value) =
                self.redis.eval(Priority::Bulk, &FIND, vec![keys::ALARMS, keys::ALARMS_OPEN], arguments).await?;
            for ((device, id), (record, entry)) in
                slice.iter().zip(records.into_array().iter().zip(entries.into_array()))
            {
                match (record.as_bytes(), entry.as_bytes().filter(|entry| packed::is_packed(entry))) {
                    (Some(record), _) => found.push(packed::unpack_record(record)?),
                    (_, Some(entry)) => {
                        found.extend(packed::unpack_open(device, entry)?.into_iter().find(|it| it.id == *id))
                    }
                    (None, None) => {}
                }
            }
        }
        Ok(found)
    }

    /// Deletes resolved alarms that are older than `retention`, or not among the latest `limit`.
    pub async fn forget_old_alarms(&self, retention: DurationMs, limit: u32) -> StoreResult<()> {
        self.forget_alarms(vec!["old".into(), retention.millis().into(), limit.into()]).await
    }

    /// Deletes each device's alarms that were resolved at or before the time given with it.
    pub async fn forget_past_alarms(&self, devices: &[(Key, Millis)]) -> StoreResult<()> {
        for slice in devices.chunks(SLICE) {
            let pairs = slice.iter().flat_map(|(device, at)| [device.as_str().into(), (*at).into()]);
            self.forget_alarms(std::iter::once("devices".into()).chain(pairs).collect()).await?;
        }
        Ok(())
    }

    async fn forget_alarms(&self, mut arguments: Vec<Value>) -> StoreResult<()> {
        arguments.insert(0, (SLICE as i64).into());
        let names = vec![
            keys::ALARMS,
            keys::ALARMS_RESOLVED,
            keys::ALARMS_PAST,
            keys::ALARMS_DUE,
            keys::ALARM_STATE,
            keys::ALARM_CHANGES,
        ];
        while self.redis.eval::<usize>(Priority::Bulk, &FORGET, names.clone(), arguments.clone()).await? == SLICE {}
        Ok(())
    }
}
