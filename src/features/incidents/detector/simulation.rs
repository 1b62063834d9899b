//! A generated fleet that reports to the detector in simulated time, with lost reports, devices that die by chance,
//! and failures that a test injects. The same plan always gives the same run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{
    Cause, Decision, DeviceFacts, DeviceState, DeviceTable, EndedOutage, Group, Millis, Outage, RuleView, Tracker,
    key_hash,
};

pub const ATTRIBUTES: [&str; 5] = ["site", "region", "carrier", "model", "firmware"];
const START: Millis = 1_800_000_000_000;
const DAY: Millis = 86_400_000;
const CHANCE_OUTAGE: Millis = 1_800_000;
/// As in the daemon: how long an alarm waits for an incident.
const ALARM_WAIT: Millis = 5000;

#[derive(Clone, Copy)]
pub struct Plan {
    pub devices: usize,
    /// How many values each attribute has. A site's devices are all in one region.
    pub values: [usize; 5],
    pub period: Millis,
    pub timeout: Millis,
    pub step: Millis,
    /// The part of the period over which the fleet's reports are spread.
    pub spread: Millis,
    /// The share of reports that are lost: on the first carrier, and on the others.
    pub loss: [f64; 2],
    /// How many outages of half an hour a device has in a day by chance.
    pub outages_a_day: f64,
    pub seed: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Happening {
    Opened(Cause),
    Renamed(Cause),
    Grown(Cause),
    Ended(Cause),
    /// A device went offline. The flag says that no outage held its alarm.
    Alarm(usize, bool),
}

struct Device {
    key: String,
    values: [usize; 5],
    heard: Millis,
    dead_until: Millis,
    is_online: bool,
}

pub struct Simulation {
    pub plan: Plan,
    pub now: Millis,
    pub table: DeviceTable,
    pub open: Vec<Outage>,
    pub happenings: Vec<(Millis, Happening)>,
    pub longest_examination: Duration,
    pub is_silenced: bool,
    pub rng: SmallRng,
    tracker: Tracker,
    ended: Vec<EndedOutage>,
    devices: Vec<Device>,
    /// For each step of the period, the devices that report in it, with the hashes of their keys.
    turns: Vec<Vec<(usize, u64)>>,
    deadlines: BinaryHeap<Reverse<(Millis, usize)>>,
    waiting_alarms: BinaryHeap<Reverse<(Millis, usize)>>,
}

pub fn cause(terms: &[(usize, usize)]) -> Cause {
    terms.iter().map(|&(attribute, value)| (ATTRIBUTES[attribute].to_owned(), value.to_string())).collect()
}

impl Simulation {
    pub fn new(plan: Plan) -> Self {
        let (mut rng, mut table) = (SmallRng::seed_from_u64(plan.seed), DeviceTable::new(START));
        table.set_layout(&ATTRIBUTES.map(String::from), 1);
        let mut turns = vec![Vec::new(); (plan.period / plan.step) as usize];
        let devices = Vec::from_iter((0..plan.devices).map(|number| {
            let (key, mut values) = (format!("device-{number}"), plan.values.map(|count| rng.random_range(0..count)));
            values[1] = values[0] % plan.values[1];
            turns[(rng.random_range(0..plan.spread) / plan.step) as usize].push((number, key_hash(&key)));
            Device { key, values, heard: 0, dead_until: 0, is_online: false }
        }));
        let (open, happenings, longest_examination, tracker, ended, deadlines, waiting_alarms) = Default::default();
        Self {
            plan,
            now: START,
            is_silenced: false,
            table,
            open,
            happenings,
            longest_examination,
            rng,
            tracker,
            ended,
            devices,
            turns,
            deadlines,
            waiting_alarms,
        }
    }

    pub fn value_of(&self, device: usize, attribute: usize) -> usize {
        self.devices[device].values[attribute]
    }

    /// Silences a share of the devices that have these values, and returns them.
    pub fn fail(&mut self, terms: &[(usize, usize)], share: f64, length: Millis) -> Vec<usize> {
        let has_values = |device: &Device| terms.iter().all(|&(attribute, value)| device.values[attribute] == value);
        let failed = (0..self.devices.len()).filter(|&number| has_values(&self.devices[number]));
        let failed = Vec::from_iter(failed.filter(|_| self.rng.random_bool(share)));
        failed.iter().for_each(|&number| self.silence_device(number, length));
        failed
    }

    pub fn silence_device(&mut self, number: usize, length: Millis) {
        self.devices[number].dead_until = self.devices[number].dead_until.max(self.now + length);
    }

    /// Runs for this long, and takes what has happened.
    pub fn run(&mut self, length: Millis) -> Vec<(Millis, Happening)> {
        for _ in 0..length / self.plan.step {
            self.now += self.plan.step;
            self.send_reports();
            self.time_out();
            let is_due = self.table.advance(self.now) || self.tracker.is_undecided();
            if is_due || (!self.open.is_empty() && self.now % (self.plan.period / 20).max(1) < self.plan.step) {
                self.examine();
            }
            self.raise_alarms();
        }
        std::mem::take(&mut self.happenings)
    }

    fn send_reports(&mut self) {
        let Plan { period, step, timeout, loss, outages_a_day, .. } = self.plan;
        let (mut hashes, mut returned) = (Vec::new(), Vec::new());
        for &(number, hash) in &self.turns[(self.now % period / step) as usize] {
            let (device, draw) = (&mut self.devices[number], self.rng.random::<f64>());
            if 1.0 - draw < outages_a_day * period as f64 / DAY as f64 {
                device.dead_until = device.dead_until.max(self.now + CHANCE_OUTAGE);
            }
            if device.dead_until <= self.now && draw >= loss[usize::from(device.values[2] > 0)] {
                device.heard = self.now;
                hashes.push(hash);
                returned.extend((!std::mem::replace(&mut device.is_online, true)).then_some(number));
            } else if device.heard == self.now - period {
                self.deadlines.push(Reverse((device.heard + timeout, number)));
            }
        }
        self.table.record_reports(self.now, &hashes);
        returned.into_iter().for_each(|number| self.set(number, DeviceState::Online { connected: false }));
    }

    fn time_out(&mut self) {
        while let Some(number) = pop_due(&mut self.deadlines, self.now) {
            let device = &mut self.devices[number];
            if device.heard + self.plan.timeout <= self.now && std::mem::take(&mut device.is_online) {
                self.set(number, DeviceState::Offline { since: self.now, announced: false });
                self.waiting_alarms.push(Reverse((self.now + ALARM_WAIT, number)));
            }
        }
    }

    fn raise_alarms(&mut self) {
        while let Some(number) = pop_due(&mut self.waiting_alarms, self.now) {
            let Device { key, heard, .. } = &self.devices[number];
            let slot = self.table.slot_of(key).unwrap();
            let holds = |it: &Outage| *heard < it.worked_before && Group::new(&self.table, 0, &it.cause).contains(slot);
            self.happenings.push((self.now, Happening::Alarm(number, !self.open.iter().any(holds))));
        }
    }

    fn set(&mut self, number: usize, state: DeviceState) {
        let Device { key, values, heard, .. } = &self.devices[number];
        let (texts, timeout) = (values.map(|value| value.to_string()), self.plan.timeout);
        let values = texts.iter().map(String::as_str).collect();
        let facts = DeviceFacts { state, last_seen: Some(*heard), timeout, schedule: "", values, selected: vec![true] };
        self.table.set(key, &facts);
    }

    fn examine(&mut self) {
        let (group_by, started, is_silenced) = (ATTRIBUTES.map(String::from), Instant::now(), self.is_silenced);
        let rule = RuleView { index: 0, group_by: &group_by, pending_for: 0, is_silenced: &|_| is_silenced };
        let decisions = self.tracker.step(&mut self.table, &rule, &mut self.open, &self.ended);
        self.table.mark_examined();
        self.longest_examination = self.longest_examination.max(started.elapsed());
        let mut closed = Vec::new();
        for decision in decisions {
            let happening = match decision {
                Decision::Open(outage) => {
                    self.open.push(outage.clone());
                    Happening::Opened(outage.cause)
                }
                Decision::Renamed(index) => Happening::Renamed(self.open[index].cause.clone()),
                Decision::Grown(index) => Happening::Grown(self.open[index].cause.clone()),
                Decision::End(index, _) => {
                    closed.push(index);
                    Happening::Ended(self.open[index].cause.clone())
                }
            };
            self.happenings.push((self.now, happening));
        }
        closed.sort_unstable();
        for index in closed.into_iter().rev() {
            self.ended.push(EndedOutage { outage: self.open.remove(index), at: self.now });
        }
    }
}

fn pop_due(heap: &mut BinaryHeap<Reverse<(Millis, usize)>>, now: Millis) -> Option<usize> {
    heap.peek().filter(|Reverse((at, _))| *at <= now)?;
    heap.pop().map(|Reverse((_, number))| number)
}
