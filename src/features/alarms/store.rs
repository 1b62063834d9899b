//! Alarms in Redis: their JSON records, and the indexes that find them by device, by state and by due time.
//!
//! A device's open alarms are read and written together. Its entry in `ALARMS_OPEN` changes with every write, so a
//! commit that expects the entry as it was read fails if anyone else has written since.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;

use super::keys;
use crate::engine::store::SLICE;
use crate::model::{DurationMs, Key, Millis};
use crate::redis::{CLOCK, Priority, Redis, Script, StoreResult, UnitOfWork, Value, Wakeup, script, script_delay};

pub const WAKEUP: Wakeup = Wakeup("alarms");

static OPEN: Script = script!([CLOCK], "lua/open.lua");
static GROUP: Script = script!([CLOCK], "lua/group.lua");
static DUE: Script = script!([CLOCK], "lua/due.lua");
static CHANGES: Script = script!([], "lua/changes.lua");
static FORGET: Script = script!([CLOCK], "lua/forget.lua");

/// An alarm's entries in the indexes: its score in each sorted set, or `None` if it is not in that set.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct IndexEntries {
    pub firing: Option<Millis>,
    pub resolved: Option<Millis>,
    pub due: Option<Millis>,
    /// The id of the gateway's alarm that covers it.
    pub covered_by: Option<String>,
    /// It is a gateway's alarm that covers others. When this turns false, they become due.
    pub covers: bool,
}

/// One batch of the alarms that are due. A *pass* of the timer takes as many batches as it needs to handle all that
/// were due at its `cutoff`.
pub struct DueAlarms {
    /// Ids and devices.
    pub alarms: Vec<(String, Key)>,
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

/// What has changed since a reader of the list of changes last looked.
pub struct ListedChanges {
    pub commits: i64,
    /// How many alarms are firing or resolved.
    pub listed: usize,
    /// `None` if the list no longer reaches back that far.
    pub ids: Option<Vec<String>>,
}

impl UnitOfWork {
    /// Makes the commit fail if the device's alarms have changed since they were read. `entry` is the first line that
    /// [`AlarmStore::open_alarms`] returned for the device.
    pub(super) fn expect_alarms(&mut self, device: &str, entry: &str) {
        self.expect(keys::ALARMS_OPEN, device, entry);
    }

    pub(super) fn set_open_alarms<'a>(&mut self, device: &str, ids: impl Iterator<Item = &'a str>) {
        let ids: String = ids.flat_map(|id| [" ", id]).collect();
        let entry = if ids.is_empty() { ids } else { format!("{:x}{ids}", rand::random::<u64>()) };
        self.set(keys::ALARMS_OPEN, device, &entry);
    }

    /// Writes an alarm's record and updates the indexes. Blank JSON deletes the record.
    pub(super) fn write_alarm(&mut self, id: &str, device: &str, json: &str, old: &IndexEntries, new: &IndexEntries) {
        let member = format!("{id}\t{device}");
        self.set(keys::ALARMS, id, json);
        if new.firing != old.firing {
            self.set_score(keys::ALARMS_FIRING, &member, new.firing);
        }
        if new.resolved != old.resolved {
            self.set_score(keys::ALARMS_RESOLVED, &member, new.resolved);
            self.set_score(keys::ALARMS_PAST, &format!("{device}\t{id}"), new.resolved.map(|_| 0));
        }
        if new.due != old.due {
            self.set_score(keys::ALARMS_DUE, &member, new.due);
            self.wake(WAKEUP);
        }
        if new.covered_by != old.covered_by {
            for (cover, score) in [(&old.covered_by, None), (&new.covered_by, Some(0))] {
                cover
                    .iter()
                    .for_each(|cover| self.set_score(keys::ALARMS_COVERED, &format!("{cover}\t{member}"), score));
            }
        }
        if old.covers && !new.covers {
            self.add("SADD", keys::ALARMS_LIFTED, [id.into()]);
            self.wake(WAKEUP);
        }
    }

    pub(super) fn list_changed_alarms(&mut self, ids: &[&str]) {
        if !ids.is_empty() {
            self.add("RPUSH", keys::ALARM_CHANGES, [ids.join(" ").into()]);
            self.add("COUNT", keys::ALARM_STATE, ["commits".into(), 1.into()]);
        }
    }

    /// Removes from the due-time index an alarm that no longer has a record.
    pub(super) fn drop_due_alarm(&mut self, id: &str, device: &str) {
        self.set_score(keys::ALARMS_DUE, &format!("{id}\t{device}"), None);
    }

    /// Saves the unfinished notification groups for the next batch of the pass. Blank `groups` end the pass.
    pub(super) fn save_pass(&mut self, from: &DueAlarms, groups: &str) {
        self.expect(keys::ALARM_STATE, "drafts", &from.groups);
        self.set(keys::ALARM_STATE, "drafts", groups);
        self.set(keys::ALARM_STATE, "cutoff", &if groups.is_empty() { String::new() } else { from.cutoff.to_string() });
    }

    pub(super) fn expect_backfill(&mut self, rule: &str, progress: &str) {
        self.expect(keys::ALARM_BACKFILLS, rule, progress);
    }

    /// Blank `progress` ends the rule's backfill.
    pub(super) fn set_backfill(&mut self, rule: &str, progress: &str) {
        self.set(keys::ALARM_BACKFILLS, rule, progress);
        self.wake(WAKEUP);
    }

    pub(super) fn set_alarm_revisions(&mut self, revisions: &str) {
        self.set(keys::ALARM_STATE, "revisions", revisions);
    }
}

#[derive(Clone)]
pub struct AlarmStore {
    redis: Redis,
}

impl AlarmStore {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    /// Redis's time, and a text for each device: its entry in `ALARMS_OPEN`, then the JSON of each open alarm, one per
    /// line.
    pub async fn open_alarms(&self, devices: &[Key]) -> StoreResult<(Millis, Vec<String>)> {
        let devices = devices.iter().map(|device| device.as_str().into()).collect();
        self.redis.eval(Priority::Bulk, &OPEN, vec![keys::ALARMS_OPEN, keys::ALARMS], devices).await
    }

    pub async fn devices_with_open_alarms(&self) -> StoreResult<Vec<Key>> {
        let mut devices = Vec::new();
        let keep = |device: &str, _: &str| {
            devices.push(Key::trusted(device));
            Ok(())
        };
        self.redis.scan(keys::ALARMS_OPEN, keep).await?;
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
        ];
        let (cutoff, next_in, firing, groups, revisions, members, backfills): (
            _,
            _,
            _,
            _,
            _,
            Vec<String>,
            Vec<String>,
        ) = self.redis.eval(Priority::High, &DUE, names.into(), vec![(limit as i64).into()]).await?;
        let alarms = members.iter().filter_map(|member| member.split_once('\t'));
        let alarms = alarms.map(|(id, device)| (id.to_owned(), Key::trusted(device))).collect();
        let backfills = backfills.into_iter().skip(1).tuples().collect();
        Ok(DueAlarms { alarms, cutoff, groups, revisions, backfills, next_in: script_delay(next_in), firing })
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
        let (commits, listed, ids): (_, _, Option<String>) =
            self.redis.eval(Priority::Bulk, &CHANGES, names, vec![commits.unwrap_or(-1).into()]).await?;
        let ids = ids.map(|ids| ids.split_whitespace().unique().map(str::to_owned).collect());
        Ok(ListedChanges { commits, listed, ids })
    }

    /// Visits the JSON of every alarm.
    pub async fn scan_records(&self, mut visit: impl FnMut(&str) -> StoreResult<()>) -> StoreResult<()> {
        self.redis.scan(keys::ALARMS, |_, json| visit(json)).await
    }

    /// The JSON of the alarms among `ids` that exist, in the same order.
    pub async fn records(&self, ids: &[String]) -> StoreResult<Vec<String>> {
        let mut found = Vec::new();
        for slice in ids.chunks(SLICE) {
            let ids = slice.iter().map(Value::from).collect::<Vec<_>>();
            let records: Vec<Value> = self.redis.command(Priority::Bulk, "HMGET", keys::ALARMS, ids).await?;
            found.extend(records.into_iter().filter_map(Value::into_string));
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
