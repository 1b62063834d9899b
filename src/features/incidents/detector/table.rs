//! Every device with what the detector needs to know of it: its state, its cadence, how often it is usually late, and
//! its values of the attributes that rules group by.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::{Buf, BufMut};
use compact_str::CompactString;
use foldhash::HashMap;

use super::cadence::Cadence;
use super::column::{Column, NO_VALUE, ValueId};
use super::evidence::UsualFailures;
use super::{Millis, key_hash};

/// What has been learned is saved in this many parts, so that each write is small.
pub const SAVED_BUCKETS: usize = 64;
const SAVED_BYTES: usize = 28;
const SCANNED_TO_SAVE: usize = 100_000;
/// Recent reports are kept for the plot of an incident that has yet to open, within both of these limits.
const RECENT_REPORTS: usize = 2_000_000;
const RECENT_TIME: Millis = 3_600_000;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum DeviceState {
    /// It can raise no offline alarm: it is disabled, unstable or has never been heard.
    #[default]
    Ignored,
    Online {
        connected: bool,
    },
    /// `announced` means that a disconnect or a snapshot said so. Otherwise a silence did.
    Offline {
        since: Millis,
        announced: bool,
    },
}

#[derive(Default)]
pub struct DeviceFacts<'a> {
    pub state: DeviceState,
    pub last_seen: Option<Millis>,
    pub timeout: Millis,
    /// Empty if it has none.
    pub schedule: &'a str,
    /// One for each of the table's attributes.
    pub values: Vec<&'a str>,
    /// For each rule, whether it selects the device.
    pub selected: Vec<bool>,
}

/// The opening of a schedule that is under way.
#[derive(Debug, Clone, Copy, Default)]
pub struct Opening {
    pub since: Millis,
    /// When the opening before this one ended.
    pub previous_end: Millis,
}

#[derive(Default)]
pub(super) struct Row {
    pub state: DeviceState,
    /// When it last reported.
    pub heard: Millis,
    pub timeout: Millis,
    pub cadence: Cadence,
    pub usual: UsualFailures,
    /// It is down in a large outage, which says nothing about how it usually behaves.
    pub is_in_outage: bool,
}

#[derive(Default)]
pub struct DeviceTable {
    /// These and the columns are indexed by a device's *slot*.
    pub(super) rows: Vec<Row>,
    pub(super) keys: Vec<CompactString>,
    hashes: Vec<u64>,
    /// When each regular device becomes late. It is kept apart from the rows because it is scanned at every step.
    late_at: Vec<Millis>,
    pub(super) selected: Vec<Vec<bool>>,
    pub(super) columns: Vec<Column>,
    schedules: Column,
    /// Indexed like the schedules' names. `None` while a schedule is closed.
    openings: Vec<Option<Opening>>,
    slots: HashMap<u64, u32>,
    free_slots: Vec<u32>,
    pub(super) now: Millis,
    /// When the last period ended in which reports may have been missed, and how long devices get to report after it.
    pub(super) resumed: Millis,
    pub(super) grace: Millis,
    recent: VecDeque<(Millis, Vec<u32>)>,
    recent_count: usize,
    /// The time from which `recent` has every report.
    pub(super) recent_from: Millis,
    /// One bit for each saved bucket in which a device has become regular.
    unsaved: u64,
    last_saved: usize,
    changes: Changes,
}

/// What has happened since the devices were last examined.
#[derive(Default)]
struct Changes {
    examined_at: Millis,
    reports: usize,
    late: usize,
    late_by_value: HashMap<(usize, ValueId), u32>,
    is_urgent: bool,
}

impl DeviceTable {
    pub fn new(now: Millis) -> Self {
        Self { now, recent_from: now, ..Self::default() }
    }

    /// Sets the attributes and the number of rules. It keeps what has been learned, and every device must then be
    /// [`set`](Self::set) again.
    pub fn set_layout(&mut self, attributes: &[String], rules: usize) {
        self.columns = attributes.iter().map(|name| Column::new(name)).collect();
        self.columns.iter_mut().for_each(|column| column.values.resize(self.rows.len(), NO_VALUE));
        self.selected = vec![vec![false; self.rows.len()]; rules];
        self.changes = Changes { is_urgent: true, ..Changes::default() };
    }

    /// Whether an attribute has had so many values that the layout should be set again to drop the unused ones.
    pub fn has_many_unused_values(&self) -> bool {
        self.columns.iter().any(|column| column.texts().len() > 2 * self.rows.len() + 1000)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.slots.values().map(|&slot| self.keys[slot as usize].as_str())
    }

    pub(super) fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub(super) fn slot_of(&self, key: &str) -> Option<usize> {
        self.slots.get(&key_hash(key)).map(|&slot| slot as usize)
    }

    /// Adds a device or updates it.
    pub fn set(&mut self, key: &str, facts: &DeviceFacts) {
        let slot = self.slot_of(key).unwrap_or_else(|| self.add(key));
        self.columns.iter_mut().zip(&facts.values).for_each(|(column, value)| column.set(slot, value));
        self.selected.iter_mut().zip(&facts.selected).for_each(|(rule, &is_selected)| rule[slot] = is_selected);
        self.schedules.set(slot, facts.schedule);
        let watched_from = self.watched_from(slot);
        let row = &mut self.rows[slot];
        row.timeout = facts.timeout;
        match (std::mem::replace(&mut row.state, facts.state), facts.state) {
            (DeviceState::Offline { since, .. }, DeviceState::Online { .. }) if row.cadence.period().is_none() => {
                let is_in_outage = std::mem::take(&mut row.is_in_outage);
                if !is_in_outage && since >= watched_from {
                    row.usual.add_outage(self.now - since, row.timeout);
                }
            }
            // A timeout is no news if the last examination was late enough to see the whole of a group that failed with
            // the device.
            (old, new @ DeviceState::Offline { announced, .. }) if old != new => {
                let was_seen =
                    row.cadence.overdue_after(3).is_some_and(|it| row.heard + it <= self.changes.examined_at);
                self.changes.is_urgent |= announced || !was_seen;
            }
            _ => {}
        }
        // Redis dates a report a little later than the daemon that received it, which must not count as a second one.
        let is_new = |&at: &Millis| row.heard == 0 || (row.offline_since().is_none() && at > row.heard + 1000);
        if let Some(at) = facts.last_seen.filter(is_new) {
            self.record_report(slot, at);
        }
    }

    pub fn remove(&mut self, key: &str) {
        let Some(slot) = self.slots.remove(&key_hash(key)) else { return };
        self.free_slots.push(slot);
        let slot = slot as usize;
        (self.rows[slot], self.late_at[slot]) = (Row::default(), Millis::MAX);
        self.columns.iter_mut().for_each(|column| column.set(slot, ""));
        self.selected.iter_mut().for_each(|rule| rule[slot] = false);
    }

    fn add(&mut self, key: &str) -> usize {
        let slot = self.free_slots.pop().map_or(self.rows.len(), |slot| slot as usize);
        if slot == self.rows.len() {
            self.rows.push(Row::default());
            self.keys.push(CompactString::default());
            self.hashes.push(0);
            self.late_at.push(Millis::MAX);
            self.selected.iter_mut().for_each(|rule| rule.push(false));
        }
        (self.keys[slot], self.hashes[slot]) = (key.into(), key_hash(key));
        self.rows[slot].usual = UsualFailures::new(self.now);
        self.slots.insert(self.hashes[slot], slot as u32);
        slot
    }

    /// Records that the devices with these hashes of their keys reported at that time.
    pub fn record_reports(&mut self, at: Millis, hashes: &[u64]) {
        let slots: Vec<u32> = hashes.iter().filter_map(|hash| self.slots.get(hash).copied()).collect();
        slots.iter().for_each(|&slot| self.record_report(slot as usize, at));
        self.changes.reports += slots.len();
        self.recent_count += slots.len();
        self.recent.push_back((at, slots));
        while let Some((then, old)) =
            self.recent.pop_front_if(|(then, _)| self.recent_count > RECENT_REPORTS || *then < at - RECENT_TIME)
        {
            (self.recent_count, self.recent_from) = (self.recent_count - old.len(), then);
        }
    }

    fn record_report(&mut self, slot: usize, at: Millis) {
        let watched_from = self.watched_from(slot).max(1);
        let row = &mut self.rows[slot];
        if at <= row.heard {
            return;
        }
        let is_in_outage = std::mem::take(&mut row.is_in_outage);
        if row.heard >= watched_from {
            let (gap, was_regular) = (at - row.heard, row.cadence.period().is_some());
            if !is_in_outage {
                row.usual.add_gap(gap, &row.cadence, row.timeout);
            }
            row.cadence.learn(gap);
            if !was_regular && row.cadence.period().is_some() {
                self.unsaved |= 1 << bucket_of(self.hashes[slot]);
            }
        }
        row.heard = at;
        self.late_at[slot] = row.cadence.overdue_after(1).map_or(Millis::MAX, |silence| at + silence);
    }

    /// Calls `visit` with the time and the slot of each recent report within `period`.
    pub(super) fn for_each_report(&self, period: Range<Millis>, mut visit: impl FnMut(Millis, usize)) {
        for (at, slots) in self.recent.iter().filter(|(at, _)| period.contains(at)) {
            slots.iter().for_each(|&slot| visit(*at, slot as usize));
        }
    }

    /// All reports up to this time have been recorded.
    pub fn now(&self) -> Millis {
        self.now
    }

    /// Notes that reports may have been missed up to `resumed`. Devices get `grace` after that to be heard.
    pub fn note_gap(&mut self, resumed: Millis, grace: Millis) {
        (self.resumed, self.grace) = (self.resumed.max(resumed), grace);
    }

    /// `opening` is given the name of each schedule that devices have, and returns `None` if that is closed.
    pub fn set_openings(&mut self, mut opening: impl FnMut(&str) -> Option<Opening>) {
        let names = self.schedules.texts().iter();
        self.openings =
            names.map(|name| if name.is_empty() { Some(Opening::default()) } else { opening(name) }).collect();
    }

    pub(super) fn opening(&self, slot: usize) -> Option<Opening> {
        match self.schedules.values[slot] {
            NO_VALUE => Some(Opening::default()),
            schedule => self.openings.get(schedule as usize).copied().flatten(),
        }
    }

    /// The time from which every report of the device was both expected and received.
    fn watched_from(&self, slot: usize) -> Millis {
        self.opening(slot).map_or(Millis::MAX, |opening| opening.since.max(self.resumed))
    }

    /// Moves the time on, and returns whether enough has happened to examine the devices again. An examination reads
    /// every device, so in a quiet fleet it waits until there have been enough reports to share its cost.
    pub fn advance(&mut self, now: Millis) -> bool {
        const LONGEST_PAUSE: Millis = 120_000;
        let stands_out = |late: usize, of: usize| late >= 5 + of / 20;
        let (passed, changes) = (self.now + 1..=now, &mut self.changes);
        self.now = self.now.max(now);
        for (slot, _) in self.late_at.iter().enumerate().filter(|(_, at)| passed.contains(at)) {
            changes.late += 1;
            for (number, column) in self.columns.iter().enumerate().filter(|(_, it)| it.values[slot] != NO_VALUE) {
                let late = changes.late_by_value.entry((number, column.values[slot])).or_default();
                *late += 1;
                changes.is_urgent |= stands_out(*late as usize, column.size(column.values[slot]) as usize);
            }
        }
        changes.is_urgent
            || stands_out(changes.late, self.slots.len())
            || changes.reports > self.slots.len() / 2
            || self.now - changes.examined_at >= LONGEST_PAUSE
    }

    /// To be called after all rules have examined the devices.
    pub fn mark_examined(&mut self) {
        let now = self.now;
        if now / RECENT_TIME != self.changes.examined_at / RECENT_TIME {
            self.rows.iter_mut().for_each(|row| row.usual.forget_old(now, &row.cadence));
        }
        self.changes = Changes { examined_at: now, ..Changes::default() };
    }

    /// Takes the numbers of some buckets in which a device has become regular since they were last taken. Saving one
    /// scans the whole table, so a large fleet gets few at a time, in turn.
    pub fn take_unsaved_buckets(&mut self) -> Vec<usize> {
        let most = (SCANNED_TO_SAVE / self.rows.len().max(1)).max(1);
        let in_turn = (1..=SAVED_BUCKETS).map(|step| (self.last_saved + step) % SAVED_BUCKETS);
        let buckets = Vec::from_iter(in_turn.filter(|bucket| self.unsaved & (1 << bucket) != 0).take(most));
        for &bucket in &buckets {
            (self.unsaved, self.last_saved) = (self.unsaved & !(1 << bucket), bucket);
        }
        buckets
    }

    /// What has been learned about the regular devices of one bucket, for [`DeviceTable::restore`].
    pub fn save(&self, bucket: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (&hash, row) in self.hashes.iter().zip(&self.rows).filter(|(hash, _)| bucket_of(**hash) == bucket) {
            if let Some(period) = row.cadence.period() {
                bytes.put_u64(hash);
                let numbers = [period as f32, row.cadence.jitter()].into_iter().chain(row.usual.save(self.now));
                numbers.for_each(|number| bytes.put_f32(number));
            }
        }
        bytes
    }

    pub fn restore(&mut self, saved: &[u8]) {
        for mut entry in saved.chunks_exact(SAVED_BYTES) {
            let Some(slot) = self.slots.get(&entry.get_u64()).map(|&slot| slot as usize) else { continue };
            let [period, jitter, usual @ ..] = [(); 5].map(|()| entry.get_f32());
            let row = &mut self.rows[slot];
            (row.cadence, row.usual) = (Cadence::restored(period, jitter), UsualFailures::restored(usual, self.now));
            self.late_at[slot] = row.heard + row.cadence.overdue_after(1).unwrap_or_default();
        }
    }
}

fn bucket_of(hash: u64) -> usize {
    (hash >> 32) as usize % SAVED_BUCKETS
}
