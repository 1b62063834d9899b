//! Follows the outages under one rule: it opens one for each new finding, counts its devices, renames it when a better
//! description appears, and ends it when its devices are back.

use foldhash::HashMap;

use super::evidence::{Strength, evidence_lifetime};
use super::group::{Cause, GATEWAY, Group, gateways_from};
use super::outage::{Ending, Outage};
use super::search::{self, Finding, Observation, Search};
use super::statistics::{age_step, median};
use super::table::{DeviceTable, Row};
use super::{MIN_DEVICES, Millis};

/// The most outages that are open under one rule. Devices that fail beyond those alarm by themselves.
const MAX_OPEN: usize = 20;
/// How long a finding must keep its description before it opens or renames an outage.
const CONFIRMATION: Millis = 2000;
/// A device that stops working within this time of an outage's opening, or of its last growth, belongs to it.
const SPREAD: Millis = 60_000;
/// Failures that began within this time of each other may be one event under two names.
const SAME_EVENT: Millis = 30_000;

pub struct EndedOutage {
    pub outage: Outage,
    pub at: Millis,
}

pub struct RuleView<'a> {
    /// Its position among the table's rules.
    pub index: usize,
    pub group_by: &'a [String],
    /// How long devices must be down before anything opens.
    pub pending_for: Millis,
    pub is_silenced: &'a dyn Fn(&str) -> bool,
}

/// A `usize` is an index into the open outages.
#[derive(Debug, PartialEq)]
pub enum Decision {
    Open(Outage),
    /// The outage has been given a new cause.
    Renamed(usize),
    /// Many more of its devices have failed, too late to be part of what was paged for.
    Grown(usize),
    End(usize, Ending),
}

#[derive(Default)]
pub struct Tracker {
    /// The causes that wait for confirmation, with the time at which each was first found.
    candidates: HashMap<Cause, Millis>,
    /// For each failing device that has been under a silence, when it last was.
    silenced_at: HashMap<usize, Millis>,
}

/// A finding under its final description.
struct Suspect {
    cause: Cause,
    failing: Vec<usize>,
    observed: usize,
}

impl Tracker {
    /// Whether a cause waits for confirmation, so that the devices should be examined again soon.
    pub fn is_undecided(&self) -> bool {
        !self.candidates.is_empty()
    }

    /// Examines the devices, updates the `open` outages, and returns what else is to be done about them.
    pub fn step(
        &mut self,
        table: &mut DeviceTable,
        rule: &RuleView,
        open: &mut [Outage],
        ended: &[EndedOutage],
    ) -> Vec<Decision> {
        let down = Vec::from_iter(open.iter_mut().map(|outage| outage.recount(table, rule.index)));
        let mut decisions = Vec::new();
        let mut room = MAX_OPEN.saturating_sub(open.len());
        let earlier = std::mem::take(&mut self.candidates);
        let mut is_handled = vec![false; open.len()];
        for suspect in self.suspects(table, rule, ended) {
            let groups = Vec::from_iter(open.iter().map(|outage| Group::new(table, rule.index, &outage.cause)));
            let is_new = |slot: usize| !open.iter().zip(&groups).any(|(outage, group)| outage.has(group, table, slot));
            let new = suspect.failing.iter().filter(|&&slot| is_new(slot)).count();
            let same = open.iter().position(|outage| outage.cause == suspect.cause);
            let is_replaced =
                |&index: &usize| !is_handled[index] && suspect.replaces(&open[index], &down[index], table, rule);
            let replaced = Vec::from_iter((0..open.len()).filter(is_replaced).filter(|_| same.is_none()));
            if let Some(index) = same {
                is_handled[index] = true;
                let is_late = open[index].worked_before <= table.now;
                if new >= MIN_DEVICES.max(open[index].count / if is_late { 2 } else { 10 }) {
                    open[index].worked_before = table.now + SPREAD;
                    open[index].recount(table, rule.index);
                    decisions.extend(is_late.then_some(Decision::Grown(index)));
                }
                continue;
            } else if replaced.is_empty() && (new < MIN_DEVICES.max(suspect.failing.len() / 5) || room == 0) {
                continue;
            }
            let (mut outage, third_failure) = suspect.to_outage(table);
            if third_failure + rule.pending_for > table.now + CONFIRMATION {
                continue;
            }
            let found_at = earlier.get(&outage.cause).copied().unwrap_or(table.now);
            if found_at + CONFIRMATION > table.now {
                self.candidates.insert(outage.cause, found_at);
            } else if let [kept, merged @ ..] = &replaced[..] {
                replaced.iter().for_each(|&index| is_handled[index] = true);
                let old = &open[*kept];
                (outage.since, outage.offline_from) =
                    (outage.since.min(old.since), outage.offline_from.min(old.offline_from));
                outage.recount(table, rule.index);
                open[*kept] = outage;
                decisions.push(Decision::Renamed(*kept));
                decisions.extend(merged.iter().map(|&index| Decision::End(index, Ending::MergedInto(*kept))));
            } else {
                room -= 1;
                outage.recount(table, rule.index);
                decisions.push(Decision::Open(outage));
            }
        }
        for (index, outage) in open.iter_mut().enumerate() {
            let is_decided = |decision: &Decision| match decision {
                Decision::Open(_) => false,
                Decision::Renamed(of) | Decision::Grown(of) | Decision::End(of, _) => *of == index,
            };
            if !decisions.iter().any(is_decided) {
                decisions.extend(outage.ending(table, &down[index]).map(|ending| Decision::End(index, ending)));
            }
        }
        decisions
    }

    /// Searches first among the devices that are late, and then among the rest for those that are down.
    fn suspects(&mut self, table: &DeviceTable, rule: &RuleView, ended: &[EndedOutage]) -> Vec<Suspect> {
        let columns = Vec::from_iter(rule.group_by.iter().filter_map(|name| table.column(name)));
        let ended = Vec::from_iter(ended.iter().map(|it| (it, Group::new(table, rule.index, &it.outage.cause))));
        let left_down_at =
            |slot| ended.iter().find(|(it, group)| it.outage.has(group, table, slot)).map(|(it, _)| it.at);
        self.silenced_at.retain(|&slot, _| table.rows[slot].down_since(table.now).is_some());

        let mut findings = Vec::<Finding>::new();
        for strength in [Strength::Late, Strength::Down] {
            let is_explained = |slot| findings.iter().any(|finding| search::matches(&columns, &finding.terms, slot));
            let slots = (0..table.rows.len()).filter(|&slot| table.selected[rule.index][slot] && !is_explained(slot));
            let observations =
                Vec::from_iter(slots.filter_map(|slot| self.observe(table, rule, slot, strength, left_down_at)));
            if observations.iter().filter(|it| it.is_failure).count() >= MIN_DEVICES {
                findings.extend(Search::new(&columns, strength, observations).run(2 * MAX_OPEN));
            }
        }
        let mut suspects = Vec::<Suspect>::new();
        for Finding { terms, failing, observed } in findings {
            let cause =
                terms.iter().map(|&(column, value)| (columns[column].name.clone(), columns[column].text(value).into()));
            let mut suspect = Suspect { cause: cause.collect(), failing, observed };
            suspect.blame_gateway(table, rule);
            // The devices that an outage left down alarm by themselves, unless they are most of some smaller group.
            let left_down = suspect.failing.iter().filter(|&&slot| left_down_at(slot).is_some()).count();
            if left_down * 2 < suspect.failing.len() || suspect.failing.len() * 2 >= suspect.observed {
                suspects.push(suspect);
            }
        }
        without_nested(suspects, table, rule.index)
    }

    /// Leaves out a failing device that is under a silence, or that failed too long ago.
    fn observe(
        &mut self,
        table: &DeviceTable,
        rule: &RuleView,
        slot: usize,
        strength: Strength,
        left_down_at: impl Fn(usize) -> Option<Millis>,
    ) -> Option<Observation> {
        let (row, sign) = (&table.rows[slot], table.sign(slot, strength)?);
        if sign.is_failure {
            let is_recent = |at: Millis| table.now - at <= evidence_lifetime(row.timeout) + rule.pending_for;
            let is_news = is_recent(row.offline_since().unwrap_or(row.heard + row.timeout))
                || table.due_after_opening(slot).is_some_and(is_recent)
                || self.silenced_at.get(&slot).copied().is_some_and(is_recent)
                || left_down_at(slot).is_some_and(is_recent);
            if !is_news {
                return None;
            } else if (rule.is_silenced)(&table.keys[slot]) {
                self.silenced_at.insert(slot, table.now);
                return None;
            }
        }
        Some(Observation {
            slot: slot as u32,
            usual: row.usual.chance(strength, &row.cadence, table.now),
            age: age_step(table.now - sign.at),
            is_failure: sign.is_failure,
            is_offline: sign.is_failure && row.offline_since().is_some(),
        })
    }
}

impl Suspect {
    /// Names the highest gateway that is down above the one that was found. If the whole fleet is behind one gateway,
    /// it names that.
    fn blame_gateway(&mut self, table: &DeviceTable, rule: &RuleView) {
        let column = table.column(GATEWAY).filter(|column| rule.group_by.contains(&column.name));
        let Some(column) = column else { return };
        let is_down =
            |gateway: &str| table.slot_of(gateway).is_some_and(|slot| table.rows[slot].down_since(table.now).is_some());
        let named = |gateway: &str| Cause::from([(GATEWAY.into(), gateway.into())]);
        if let Some(found) = self.cause.get(GATEWAY).and_then(|gateway| column.find(gateway)) {
            let above = gateways_from(table, column, found).map(|id| column.text(id));
            if let Some(highest) = above.filter(|gateway| is_down(gateway)).last() {
                self.cause = named(highest);
            }
        } else if self.cause.is_empty() {
            let first = self.failing.iter().map(|&slot| column.values[slot]).max().unwrap_or_default();
            let highest = gateways_from(table, column, first).last().map(|id| named(column.text(id)));
            let has_all = |cause: &Cause| self.share_in(&Group::new(table, rule.index, cause)) == 1.0;
            self.cause = highest.filter(has_all).unwrap_or_default();
        }
    }

    fn share_in(&self, group: &Group) -> f64 {
        self.failing.iter().filter(|&&slot| group.contains(slot)).count() as f64 / self.failing.len() as f64
    }

    /// Whether this is a better name for an outage: it has nearly all of its devices, and its own failed at the same
    /// time. An outage whose devices are coming back keeps its name.
    fn replaces(&self, outage: &Outage, down: &[usize], table: &DeviceTable, rule: &RuleView) -> bool {
        let group = Group::new(table, rule.index, &self.cause);
        let covered = down.iter().filter(|&&slot| group.contains(slot)).count();
        let stopped_at = median(self.failing.iter().map(|&slot| table.rows[slot].worked_until()));
        covered * 5 >= outage.peak * 4 && stopped_at < outage.since + SAME_EVENT
    }

    /// The outage, with no devices counted yet, and the time at which enough of them were down to make one.
    fn to_outage(&self, table: &DeviceTable) -> (Outage, Millis) {
        let rows = || self.failing.iter().map(|&slot| &table.rows[slot]);
        // Devices that died by chance some time before must not move its start.
        let earliest = median(rows().map(Row::worked_until)) - SPREAD;
        let is_part = |&&slot: &&usize| table.rows[slot].down_since(table.now) >= Some(earliest);
        let down_since = |&slot: &usize| table.due_after_opening(slot).or(table.rows[slot].down_since(table.now));
        let mut times = Vec::from_iter(self.failing.iter().filter(is_part).filter_map(down_since));
        times.sort_unstable();
        let outage = Outage {
            cause: self.cause.clone(),
            since: times.first().copied().unwrap_or(table.now),
            offline_from: earliest,
            worked_before: table.now + SPREAD,
            ..Outage::default()
        };
        (outage, times.get(MIN_DEVICES - 1).or(times.last()).copied().unwrap_or(table.now))
    }
}

/// Drops each suspect whose devices another one describes too, as those behind a gateway behind a failed gateway.
fn without_nested(mut suspects: Vec<Suspect>, table: &DeviceTable, rule: usize) -> Vec<Suspect> {
    for index in (0..suspects.len()).rev() {
        let contains_it =
            |other: &usize| suspects[index].share_in(&Group::new(table, rule, &suspects[*other].cause)) >= 0.8;
        if let Some(other) = (0..suspects.len()).filter(|&other| other != index).find(contains_it) {
            let failing = std::mem::take(&mut suspects[index].failing);
            suspects[other].failing.extend(failing);
            suspects.remove(index);
        }
    }
    suspects
}
