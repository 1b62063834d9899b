//! Adds up timelines into the figures of a report, and finds its outages. It does no I/O.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::exclusions::{Excluded, Exclusions};
use super::figures::Figures;
use super::timeline::{Profile, State, Stretch, Timeline};
use super::wire::Outage;
use crate::features::availability::intervals::overlap;
use crate::model::{Key, Millis, Selector};

/// With more groups than this, none gets figures for each day.
const MAX_GROUPS_WITH_DAYS: usize = 5000;
/// The number of the row for all selected devices together.
const TOTAL: usize = 0;

#[derive(Default)]
pub struct Question {
    pub period: Range<Millis>,
    /// It is tested against each device as it was at each moment.
    pub selector: Selector,
    /// Only these devices, if it is given.
    pub only: Option<HashSet<Key>>,
    /// `device`, `product`, `gateway` or the name of an attribute.
    pub by: Option<String>,
    /// The days of the period in order, if figures are wanted for each.
    pub days: Vec<Range<Millis>>,
    /// How many of the longest outages to keep.
    pub outages: usize,
}

#[derive(Default)]
pub struct Row {
    /// Empty for the devices that have no value.
    pub value: CompactString,
    pub figures: Figures,
    /// The online and the offline time of each day.
    pub days: Vec<[i64; 2]>,
}

pub struct Calculation {
    question: Question,
    exclusions: Exclusions,
    /// The total, and then each group.
    rows: Vec<Row>,
    numbers: HashMap<CompactString, usize>,
    outages: Vec<Outage>,
}

/// A time for which a device belongs to a row.
struct Membership {
    during: Range<Millis>,
    excluded: Arc<Excluded>,
}

impl Calculation {
    pub fn new(question: Question, exclusions: Exclusions) -> Self {
        let total = Row { days: vec![[0; 2]; question.days.len()], ..Row::default() };
        Self { question, exclusions, rows: vec![total], numbers: HashMap::default(), outages: Vec::new() }
    }

    pub fn add(&mut self, device: &str, timeline: &Timeline) {
        if self.question.only.as_ref().is_some_and(|only| !only.contains(device)) {
            return;
        }
        let mut memberships = Vec::new();
        for (during, profile) in timeline.profiles() {
            if let Some(during) = overlap(&during, &self.question.period)
                && self.question.selector.matches(profile.candidate(device))
            {
                memberships.push((
                    self.row_of(device, profile),
                    Membership { during, excluded: self.exclusions.of(device, profile) },
                ));
            }
        }
        self.add_to_row(TOTAL, device, timeline, &memberships);
        memberships.sort_by_key(|&(row, _)| row);
        for of_group in memberships.chunk_by(|one, other| one.0 == other.0).filter(|it| it[0].0 != TOTAL) {
            self.add_to_row(of_group[0].0, device, timeline, of_group);
        }
    }

    /// The total, the groups in no order, and the longest outages from the longest down.
    pub fn finish(mut self, target: Option<f64>) -> (Row, Vec<Row>, Vec<Outage>) {
        self.keep_longest_outages();
        self.rows.iter_mut().for_each(|row| row.figures = row.figures.finish(target));
        let total = self.rows.swap_remove(TOTAL);
        self.rows.retain(|row| row.figures.total_ms > 0);
        (total, self.rows, self.outages)
    }

    fn row_of(&mut self, device: &str, profile: &Profile) -> usize {
        let value = match self.question.by.as_deref() {
            None => return TOTAL,
            Some("device") => device,
            Some("product") => &profile.product,
            Some("gateway") => profile.gateway.as_deref().unwrap_or_default(),
            Some(name) => profile.labels.attributes.get(name),
        };
        if let Some(&number) = self.numbers.get(value) {
            return number;
        } else if self.numbers.len() == MAX_GROUPS_WITH_DAYS {
            self.rows[1..].iter_mut().for_each(|row| row.days = Vec::new());
        }
        let days = if self.numbers.len() < MAX_GROUPS_WITH_DAYS { self.question.days.len() } else { 0 };
        self.numbers.insert(value.into(), self.rows.len());
        self.rows.push(Row { value: value.into(), days: vec![[0; 2]; days], ..Row::default() });
        self.rows.len() - 1
    }

    fn add_to_row(&mut self, number: usize, device: &str, timeline: &Timeline, memberships: &[(usize, Membership)]) {
        let (row, mut was_heard, mut was_there) = (&mut self.rows[number], false, false);
        for Stretch { during, state, next } in timeline.stretches().filter(|it| it.state != State::Absent) {
            let (offline_before, mut seen) = (row.figures.offline_ms, None::<Range<Millis>>);
            for (_, membership) in memberships {
                let Some(piece) = overlap(&during, &membership.during) else { continue };
                row.add_time(state, &piece, &membership.excluded, &self.question.days);
                (was_there, was_heard) = (true, was_heard || state != State::NeverHeard);
                seen = Some(seen.map_or(piece.start, |seen| seen.start)..piece.end);
            }
            let (offline_ms, figures) = (row.figures.offline_ms - offline_before, &mut row.figures);
            let Some(seen) = seen.filter(|_| offline_ms > 0) else { continue };
            let has_recovered = next == Some(State::Online) && seen.end == during.end;
            figures.outages += 1;
            figures.longest_outage_ms = figures.longest_outage_ms.max(offline_ms);
            if has_recovered {
                figures.recoveries = (figures.recoveries.0 + 1, figures.recoveries.1 + offline_ms);
            }
            if number == TOTAL && self.question.outages > 0 {
                self.outages.push(Outage {
                    device_key: Key::trusted(device),
                    from: seen.start,
                    to: seen.end,
                    offline_ms,
                    recovered: has_recovered,
                });
            }
        }
        row.figures.devices += u64::from(was_heard);
        row.figures.never_heard += u64::from(was_there && !was_heard);
        if self.outages.len() / 2 > self.question.outages {
            self.keep_longest_outages();
        }
    }

    fn keep_longest_outages(&mut self) {
        self.outages.sort_by(|a, b| {
            (Reverse(a.offline_ms), &a.device_key, a.from).cmp(&(Reverse(b.offline_ms), &b.device_key, b.from))
        });
        self.outages.truncate(self.question.outages);
    }
}

impl Row {
    fn add_time(&mut self, state: State, piece: &Range<Millis>, excluded: &Excluded, days: &[Range<Millis>]) {
        let (figures, length) = (&mut self.figures, piece.end - piece.start);
        let counted = match state {
            State::Absent => return,
            State::NeverHeard => return figures.never_heard_ms += length,
            State::Disabled => return figures.disabled_ms += length,
            State::Online => &mut figures.online_ms,
            State::Offline => &mut figures.offline_ms,
        };
        let left_out = excluded.all.length_within(piece.clone());
        *counted += length - left_out;
        if left_out > 0 {
            figures.blind_ms += excluded.blind.length_within(piece.clone());
            figures.maintenance_ms += excluded.maintenance.length_within(piece.clone());
            figures.off_schedule_ms += excluded.off_schedule.length_within(piece.clone());
        }
        for (day, times) in days.iter().zip(&mut self.days).skip(days.partition_point(|day| day.end <= piece.start)) {
            let Some(part) = overlap(day, piece) else { break };
            let left_out = if left_out > 0 { excluded.all.length_within(part.clone()) } else { 0 };
            times[usize::from(state == State::Offline)] += part.end - part.start - left_out;
        }
    }
}
