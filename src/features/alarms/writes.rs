//! Turns changes to alarms into Redis writes: the alarms themselves, and the indexes that find them by state and by due
//! time.
//!
//! A device's open alarms are read and written together. Its entry in `ALARMS_OPEN` changes whenever they do, so a
//! commit that expects the entry as it was read fails if anyone else has changed them since.
//!
//! While an older release may read them, alarms are written as JSON. Afterwards a device's alarms are packed the next
//! time that one of them changes, so no migration has to run.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::index::AlarmSummary;
use super::record::Alarm;
use super::store::{DueAlarms, OpenAlarms, WAKEUP};
use super::{keys, packed};
use crate::model::Millis;
use crate::redis::UnitOfWork;
use crate::rules::once::WORK_PER_SLICE;

/// This many alarms that fall due at the same time share an entry in the index.
const MIN_DUE_TOGETHER: usize = 20;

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

/// Collects the writes for the alarms of several devices.
pub struct AlarmWriter {
    work: UnitOfWork,
    packs: bool,
    /// How many more packed alarms are firing.
    more_firing: i64,
    /// The lines for the list of changes.
    listed_anew: String,
    /// The alarms that may share an entry, by their new due time. Each has whether it had a due time before.
    newly_due: BTreeMap<Millis, Vec<(String, bool)>>,
}

impl AlarmWriter {
    pub fn new(work: UnitOfWork, packs: bool) -> Self {
        Self { work, packs, more_firing: 0, listed_anew: String::new(), newly_due: BTreeMap::new() }
    }

    /// Replaces a device's open alarms. `alarms` starts with those of `before`, at the same indexes.
    pub fn write(&mut self, device: &str, before: &OpenAlarms, alarms: &[Alarm]) {
        self.work.expect(keys::ALARMS_OPEN, device, &before.entry);
        if alarms == before.alarms {
            return;
        }
        let was_packed = packed::is_packed(&before.entry);
        let (packs, open) = (self.packs || was_packed, alarms.iter().filter(|alarm| alarm.is_open()));
        self.work.set(keys::ALARMS_OPEN, device, if packs { packed::pack_open(open) } else { entry_of_ids(open) });
        for (index, alarm) in alarms.iter().enumerate() {
            let old = before.alarms.get(index);
            if old == Some(alarm) && packs == was_packed {
                continue;
            }
            let record = match (alarm.should_be_stored(), packs) {
                (true, false) => serde_json::to_vec(alarm).expect("an alarm is plain JSON"),
                (true, true) if !alarm.is_open() => packed::pack_closed(alarm),
                _ => Vec::new(),
            };
            if !record.is_empty() || (old.is_some() && !was_packed) {
                self.work.set(keys::ALARMS, &alarm.id, record);
            }
            let (mut from, mut to) = (old.map(Alarm::index_entries).unwrap_or_default(), alarm.index_entries());
            self.more_firing -= i64::from(from.firing.take_if(|_| was_packed).is_some());
            self.more_firing += i64::from(to.firing.take_if(|_| packs).is_some());
            let member = [&alarm.id, "\t", device].concat();
            self.update_indexes(alarm, &member, &from, &to);
            // A closed alarm moves to another hash, so a scan that is under way may miss it.
            if old.and_then(AlarmSummary::of) != AlarmSummary::of(alarm) || (to.resolved.is_some() && !alarm.is_open())
            {
                self.listed_anew.extend([&member, "\n"]);
            }
        }
    }

    pub fn finish(mut self) -> UnitOfWork {
        for (due, alarms) in std::mem::take(&mut self.newly_due) {
            alarms.chunks(WORK_PER_SLICE).for_each(|slice| self.index_due_together(due, slice));
        }
        if !self.listed_anew.is_empty() {
            self.work.add("RPUSH", keys::ALARM_CHANGES, [self.listed_anew]);
            self.work.increment(keys::ALARM_STATE, "commits", 1);
        }
        if self.more_firing != 0 {
            self.work.increment(keys::ALARM_STATE, "firing", self.more_firing);
        }
        self.work
    }

    fn index_due_together(&mut self, due: Millis, alarms: &[(String, bool)]) {
        let shares = self.packs && alarms.len() >= MIN_DUE_TOGETHER;
        for (member, _) in alarms.iter().filter(|&&(_, was_due)| was_due || !shares) {
            self.work.set_score(keys::ALARMS_DUE, member, (!shares).then_some(due));
        }
        if shares {
            let lines = alarms.iter().map(|(member, _)| member).join("\n");
            self.work.set_score(keys::ALARMS_DUE_TOGETHER, &lines, Some(due));
        }
    }

    fn update_indexes(
        &mut self,
        Alarm { id, device, .. }: &Alarm,
        member: &str,
        old: &IndexEntries,
        new: &IndexEntries,
    ) {
        let work = &mut self.work;
        if new.firing != old.firing {
            work.set_score(keys::ALARMS_FIRING, member, new.firing);
        }
        if new.resolved != old.resolved {
            work.set_score(keys::ALARMS_RESOLVED, member, new.resolved);
            work.set_score(keys::ALARMS_PAST, &format!("{device}\t{id}"), new.resolved.map(|_| 0));
        }
        // A resolved alarm needs an entry of its own, by which `forget.lua` knows that it is still to be sent.
        if new.due != old.due || (new.due.is_some() && new.resolved != old.resolved) {
            match new.due.filter(|_| new.resolved.is_none()) {
                Some(due) => self.newly_due.entry(due).or_default().push((member.to_owned(), old.due.is_some())),
                None => work.set_score(keys::ALARMS_DUE, member, new.due),
            }
            work.wake(WAKEUP);
        }
        if new.covered_by != old.covered_by {
            for (cover, score) in [(&old.covered_by, None), (&new.covered_by, Some(0))] {
                cover
                    .iter()
                    .for_each(|cover| work.set_score(keys::ALARMS_COVERED, &format!("{cover}\t{member}"), score));
            }
        }
        if old.covers && !new.covers {
            work.add("SADD", keys::ALARMS_LIFTED, [id]);
            work.wake(WAKEUP);
        }
    }
}

/// A device's entry in `ALARMS_OPEN` for alarms that are stored as JSON.
fn entry_of_ids<'a>(open: impl Iterator<Item = &'a Alarm>) -> Vec<u8> {
    let ids: String = open.flat_map(|alarm| [" ", &alarm.id]).collect();
    if ids.is_empty() { ids } else { format!("{:x}{ids}", rand::random::<u64>()) }.into_bytes()
}

impl UnitOfWork {
    /// Removes from the due-time index an alarm that no longer has a record.
    pub(super) fn drop_due_alarm(&mut self, id: &str, device: &str) {
        self.set_score(keys::ALARMS_DUE, &format!("{id}\t{device}"), None);
    }

    /// Saves the unfinished notification groups for the next batch of the pass. Blank `groups` end the pass.
    ///
    /// Call it before the alarms are written, since they may be given a shared entry that equals one of the batch.
    pub(super) fn save_pass(&mut self, from: &DueAlarms, groups: &str) {
        from.shared_entries.iter().for_each(|lines| self.set_score(keys::ALARMS_DUE_TOGETHER, lines, None));
        self.expect(keys::ALARM_STATE, "drafts", &from.groups);
        self.set(keys::ALARM_STATE, "drafts", groups);
        self.set(keys::ALARM_STATE, "cutoff", if groups.is_empty() { String::new() } else { from.cutoff.to_string() });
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
