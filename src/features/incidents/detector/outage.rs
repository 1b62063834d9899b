//! One outage: which devices belong to it, and when it is over. Its JSON is part of the stored format.

use serde::{Deserialize, Serialize};

use super::evidence::Strength;
use super::group::{Cause, Group};
use super::statistics::median;
use super::table::{DeviceTable, Row};
use super::{MIN_DEVICES, Millis};

/// The longest that the last devices of an outage are waited for.
const LONGEST_SETTLING: Millis = 900_000;

/// The devices of one cause that are down.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub cause: Cause,
    /// When the first of them missed a report or went offline.
    pub since: Millis,
    /// A device does not belong to it if it went offline before the first time, or still worked at the second.
    pub offline_from: Millis,
    pub worked_before: Millis,
    /// How many are down, how many of those are offline, and the most that have been down at once.
    pub count: usize,
    pub offline: usize,
    pub peak: usize,
    /// How many devices the cause describes.
    pub of: usize,
    /// The most that it has described.
    pub largest_of: usize,
    /// Every device that had failed by this time was seen to fail. Later ones may only seem to have failed, because
    /// the daemon missed their reports or their schedule has closed.
    pub observed_until: Millis,
    /// Since when most have been back, and hardly any more have come.
    pub settling_since: Option<Millis>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Back,
    /// Its devices have been deleted, disabled or moved to other groups.
    Removed,
    /// It has turned out to be part of another outage.
    MergedInto(usize),
}

impl Outage {
    /// Whether too few of its devices are offline to be sure of it.
    pub fn is_suspected(&self) -> bool {
        self.offline < MIN_DEVICES
    }

    /// Whether the device in this slot is down as part of the outage.
    pub(super) fn has(&self, group: &Group, table: &DeviceTable, slot: usize) -> bool {
        self.seems_to_have(group, table, slot) && self.is_proven(table, slot)
    }

    fn seems_to_have(&self, group: &Group, table: &DeviceTable, slot: usize) -> bool {
        let row = &table.rows[slot];
        group.contains(slot)
            && row.worked_until() < self.worked_before
            && row.offline_since().is_none_or(|since| since >= self.offline_from)
            && row.down_since(table.now).is_some()
    }

    /// Whether the device is known to have failed, and is not just silent while no report could be expected.
    fn is_proven(&self, table: &DeviceTable, slot: usize) -> bool {
        let is_failure = |strength| table.sign(slot, strength).is_some_and(|sign| sign.is_failure);
        table.rows[slot].down_since(self.observed_until).is_some_and(|since| since <= self.observed_until)
            || is_failure(Strength::Late)
            || is_failure(Strength::Down)
    }

    fn down(&self, table: &DeviceTable, rule: usize) -> Vec<usize> {
        let group = Group::new(table, rule, &self.cause);
        (0..table.rows.len()).filter(|&slot| self.has(&group, table, slot)).collect()
    }

    /// The key of each device that is down, and since when it is.
    pub fn devices<'a>(&self, table: &'a DeviceTable, rule: usize) -> Vec<(&'a str, Millis)> {
        let describe = |slot: usize| Some((table.keys[slot].as_str(), table.rows[slot].down_since(table.now)?));
        self.down(table, rule).into_iter().filter_map(describe).collect()
    }

    /// Counts its devices again, and returns those that are down.
    pub(super) fn recount(&mut self, table: &mut DeviceTable, rule: usize) -> Vec<usize> {
        let group = Group::new(table, rule, &self.cause);
        let seeming = group.slots().filter(|&slot| self.seems_to_have(&group, table, slot));
        let (down, unproven): (Vec<_>, Vec<_>) = seeming.partition(|&slot| self.is_proven(table, slot));
        if unproven.is_empty() {
            self.observed_until = table.now;
        }
        self.of = group.slots().count();
        self.largest_of = self.largest_of.max(self.of);
        // The wait for the last devices starts again while many are still coming back.
        if down.len() < self.count && down.len() * 5 > self.peak {
            self.settling_since = None;
        }
        self.offline = down.iter().filter(|&&slot| table.rows[slot].offline_since().is_some()).count();
        (self.count, self.peak) = (down.len(), self.peak.max(down.len()));
        if self.count * 5 >= self.of {
            down.iter().for_each(|&slot| table.rows[slot].is_in_outage = true);
        }
        down
    }

    /// It ends once at least half of its devices are back, and the others have had the time to send a report.
    pub(super) fn ending(&mut self, table: &DeviceTable, down: &[usize]) -> Option<Ending> {
        let are_most_back = self.count * 2 <= self.peak;
        self.settling_since = are_most_back.then(|| self.settling_since.unwrap_or(table.now));
        let next_report = |row: &Row| row.cadence.overdue_after(1).unwrap_or(row.timeout);
        let wait = median(down.iter().map(|&slot| next_report(&table.rows[slot]))).min(LONGEST_SETTLING);
        let were_removed = (self.largest_of - self.of) * 2 > self.peak - self.count;
        (self.settling_since? + wait <= table.now).then_some(if were_removed { Ending::Removed } else { Ending::Back })
    }
}
