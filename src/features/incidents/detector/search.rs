//! Finds the shortest descriptions, such as `site=s7`, that explain which devices are failing.
//!
//! The search goes down and then up. It takes the attribute value in which the failures gather most, and narrows
//! that by further values for as long as they gather further. Then it drops each value that the evidence does not call
//! for. What remains is a finding if chance cannot explain it. Its devices are set aside, and the search starts again.
//!
//! A site's devices fail one by one as their reports fall due. So a description is judged only by the devices that
//! were heard, or should have been, within a recent *window*, and the window that speaks most clearly is used.

use super::MIN_DEVICES;
use super::column::{Column, NO_VALUE, ValueId};
use super::evidence::Strength;
use super::statistics::{AGES, Tally};

/// The most descriptions that one search tries.
const MAX_TRIES: usize = 60;
const MAX_TERMS: usize = 3;
/// The score at which failures count as gathered in a value, after allowing for the number of values.
const GATHERED: f64 = 5.0;
/// A description is narrowed only if the devices that it leaves out fail at less than this share of its rate.
const CLEARLY_FEWER: f64 = 0.6;
/// The score that a finding needs at each [`Strength`], after allowing for the number of descriptions. Devices are
/// late far more often than down, so chance gets many more tries at that.
const SIGNIFICANT: [f64; 2] = [20.0, 14.0];
/// The least share of a group that must fail beyond the usual: before any of it is offline, and after.
const LEAST_EXCESS: [f64; 2] = [0.25, 0.05];
/// The share of all devices that must fail for the empty description, which means the whole fleet.
const WHOLE_FLEET: f64 = 0.8;

#[derive(Debug, Clone, Copy)]
pub struct Observation {
    pub slot: u32,
    /// The chance that it is failing at any moment.
    pub usual: f32,
    /// The step of its sign's age.
    pub age: u8,
    pub is_failure: bool,
    pub is_offline: bool,
}

/// The index of a column among those searched, and one of its values.
pub type Term = (usize, ValueId);

pub struct Finding {
    pub terms: Vec<Term>,
    /// The slots of its failing devices.
    pub failing: Vec<usize>,
    /// How many of its devices were observed.
    pub observed: usize,
}

pub struct Search<'a> {
    columns: &'a [&'a Column],
    strength: Strength,
    /// The devices that no finding has explained.
    observations: Vec<Observation>,
    breakdown: Breakdown,
    /// For each column, the score that one of its values may reach by chance alone, since there are many.
    allowances: Vec<f64>,
}

/// Tallies of some devices: in all, by the age of their signs, and by each value of each column.
struct Breakdown {
    total: Tally,
    by_age: [Tally; AGES],
    by_value: Vec<Vec<Tally>>,
}

/// The signs of some devices that are no older than `age`.
#[derive(Clone, Copy, Default)]
struct Window {
    age: usize,
    tally: Tally,
    /// The rate of failures that is usual for them, plus whatever the rest of the fleet has beyond its own.
    expected_rate: f64,
    score: f64,
}

impl Observation {
    fn tally(&self) -> Tally {
        Tally { devices: 1.0, failing: f64::from(u8::from(self.is_failure)), usual: self.usual.into() }
    }
}

impl Breakdown {
    fn new(columns: &[&Column], observations: &[Observation]) -> Self {
        let by_age = by_age(observations);
        let by_value = columns.iter().map(|column| {
            let mut tallies = vec![Tally::default(); column.texts().len()];
            observations.iter().for_each(|it| tallies[column.values[it.slot as usize] as usize] += it.tally());
            tallies
        });
        Self { total: up_to(&by_age, AGES - 1), by_age, by_value: by_value.collect() }
    }
}

impl<'a> Search<'a> {
    pub fn new(columns: &'a [&'a Column], strength: Strength, observations: Vec<Observation>) -> Self {
        let breakdown = Breakdown::new(columns, &observations);
        let values = |tallies: &Vec<Tally>| tallies.iter().filter(|tally| tally.devices > 0.0).count().max(2) as f64;
        let allowances = breakdown.by_value.iter().map(|tallies| values(tallies).ln()).collect();
        Self { columns, strength, observations, breakdown, allowances }
    }

    /// Up to `limit` findings, the clearest first.
    pub fn run(mut self, limit: usize) -> Vec<Finding> {
        let (mut findings, mut tried) = (Vec::new(), Vec::new());
        while findings.len() < limit && tried.len() < MAX_TRIES && self.breakdown.total.failing >= MIN_DEVICES as f64 {
            let is_even = self.best_term(&self.breakdown, &[], true).is_none();
            let finding = match is_even.then(|| self.judge(Vec::new())).flatten() {
                Some(whole_fleet) => Some(whole_fleet),
                None => {
                    let Some(first) = self.best_term(&self.breakdown, &tried, false) else { break };
                    let finding = self.judge(self.simplify(self.narrow(first)));
                    tried.extend(finding.is_none().then_some(first));
                    finding
                }
            };
            if let Some(finding) = finding {
                let columns = self.columns;
                self.observations.retain(|it| !matches(columns, &finding.terms, it.slot as usize));
                self.breakdown = Breakdown::new(columns, &self.observations);
                findings.push(finding);
            }
        }
        findings
    }

    fn members(&self, terms: &[Term]) -> Vec<Observation> {
        self.observations.iter().filter(|it| matches(self.columns, terms, it.slot as usize)).copied().collect()
    }

    /// The value in which the failures gather most, if they do in any. Of equal ones, the earlier column wins.
    fn best_term(&self, devices: &Breakdown, skipped: &[Term], must_be_clear: bool) -> Option<Term> {
        let mut best = (GATHERED, None);
        for (column, tallies) in devices.by_value.iter().enumerate() {
            for (value, &part) in (0..).zip(tallies).filter(|(_, part)| part.failing >= MIN_DEVICES as f64) {
                let score = devices.total.concentration_in(part) - self.allowances[column];
                let is_clear = !must_be_clear || (devices.total - part).excess() < CLEARLY_FEWER * part.excess();
                if score > best.0 && is_clear && value != NO_VALUE && !skipped.contains(&(column, value)) {
                    best = (score, Some((column, value)));
                }
            }
        }
        best.1
    }

    fn narrow(&self, first: Term) -> Vec<Term> {
        let mut terms = vec![first];
        while terms.len() < MAX_TERMS
            && let Some(term) = self.best_term(&Breakdown::new(self.columns, &self.members(&terms)), &[], true)
        {
            terms.push(term);
        }
        terms
    }

    /// Drops each term unless the devices that this would add are known to do better. The last term is dropped only if
    /// they are known to do as badly.
    fn simplify(&self, mut terms: Vec<Term>) -> Vec<Term> {
        while !terms.is_empty() {
            let window = self.best_window(&terms, &self.members(&terms));
            let rate = window.tally.rate().min(0.95);
            let without = |index: usize| {
                let wider = [&terms[..index], &terms[index + 1..]].concat();
                let members = self.members(&wider);
                let tally = up_to(&by_age(&members), window.age);
                let added = tally - window.tally;
                let is_better = added.rate() < CLEARLY_FEWER * rate;
                let may_drop = match wider.is_empty() {
                    true => !is_better && added.failing >= MIN_DEVICES as f64 && tally.rate() >= WHOLE_FLEET,
                    false => !is_better || added.score(rate) < 2.5,
                };
                may_drop.then_some((members.len(), wider))
            };
            match (0..terms.len()).rev().filter_map(without).min_by_key(|(size, _)| *size) {
                Some((_, wider)) => terms = wider,
                None => break,
            }
        }
        terms
    }

    /// How much of the fleet's excess of failures is spread over it. The rest is gathered in values of one column, as
    /// when many sites fail at once, and must not make each of those look ordinary.
    fn spread_share(&self, column: usize) -> f64 {
        let total = self.breakdown.total;
        let high_rate = (2.0 * total.rate()).min((1.0 + total.rate()) / 2.0);
        let gathered = self.breakdown.by_value[column]
            .iter()
            .filter(|it| it.failing >= MIN_DEVICES as f64 && it.rate() >= high_rate);
        let rest = gathered.fold(total, |rest, &part| rest - part);
        if total.excess() > 0.0 { (rest.excess() / total.excess()).clamp(0.0, 1.0) } else { 1.0 }
    }

    fn best_window(&self, terms: &[Term], members: &[Observation]) -> Window {
        let (by_age, spread_share) =
            (by_age(members), terms.first().map_or(1.0, |&(column, _)| self.spread_share(column)));
        let (mut best, mut tally, mut everyone) = (Window::default(), Tally::default(), Tally::default());
        for (age, (&own, &all)) in by_age.iter().zip(&self.breakdown.by_age).enumerate() {
            (tally, everyone) = (tally + own, everyone + all);
            // The added devices keep a rest of very few from counting for much.
            let rest = everyone - tally + Tally { devices: 10.0, ..Tally::default() };
            let usual = tally.usual / tally.devices.max(1.0);
            let expected_rate = usual + spread_share * rest.excess().max(0.0) * (1.0 - usual);
            if tally.rate() > expected_rate && tally.score(expected_rate) > best.score {
                best = Window { age, tally, expected_rate, score: tally.score(expected_rate) };
            }
        }
        best
    }

    /// Makes a finding of a description if its failures are both too many for chance and enough to matter.
    fn judge(&self, terms: Vec<Term>) -> Option<Finding> {
        let members = self.members(&terms);
        let Window { tally, expected_rate, score, .. } = self.best_window(&terms, &members);
        let allowance: f64 = terms.iter().map(|&(column, _)| self.allowances[column]).sum();
        let is_confirmed =
            self.strength == Strength::Down && members.iter().filter(|it| it.is_offline).count() >= MIN_DEVICES;
        let excess = (tally.rate() - expected_rate) / (1.0 - expected_rate);
        let is_enough = match terms.is_empty() {
            true => tally.rate() >= WHOLE_FLEET && tally.failing >= (members.len() as f64 / 20.0).min(50.0),
            false => {
                excess >= LEAST_EXCESS[usize::from(is_confirmed)]
                    && (tally.rate() >= 3.0 * expected_rate || excess >= 0.5)
            }
        };
        let is_significant = score - allowance >= SIGNIFICANT[self.strength as usize];
        (is_significant && is_enough && tally.failing >= MIN_DEVICES as f64).then(|| {
            let failing = members.iter().filter(|it| it.is_failure).map(|it| it.slot as usize).collect();
            Finding { terms, failing, observed: members.len() }
        })
    }
}

pub fn matches(columns: &[&Column], terms: &[Term], slot: usize) -> bool {
    terms.iter().all(|&(column, value)| columns[column].values[slot] == value)
}

fn by_age(observations: &[Observation]) -> [Tally; AGES] {
    let mut tallies = [Tally::default(); AGES];
    observations.iter().for_each(|it| tallies[usize::from(it.age)] += it.tally());
    tallies
}

fn up_to(by_age: &[Tally; AGES], age: usize) -> Tally {
    by_age[..=age].iter().fold(Tally::default(), |sum, &tally| sum + tally)
}
