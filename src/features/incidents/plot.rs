//! The course of an incident: its group's reports and failures in steps of equal length.

use serde::{Deserialize, Serialize};

use super::detector::{Group, Outage};
use crate::model::Millis;

/// With more points than this, each two become one.
const MAX_POINTS: usize = 120;
/// How many steps before the failure are shown, if their reports are still known.
const LEAD_IN: Millis = 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plot {
    pub from: Millis,
    pub step: Millis,
    /// How many reports the group's regular devices send in an hour.
    pub expected_per_hour: u64,
    /// The reports in each step, if they are known, and how many devices were down and offline at its end.
    pub points: Vec<(Option<u64>, usize, usize)>,
}

impl Plot {
    /// Starts the plot some time before the outage. `down_since` has a time for each device that is down.
    pub fn new(group: &Group, outage: &Outage, down_since: &[Millis], now: Millis) -> Self {
        let rate = group.expected_rate();
        // A step is long enough to hold about ten reports, and short enough for the time so far to fit.
        let for_reports = if rate > 0.0 { (10.0 / rate).min(600.0) as Millis } else { 0 };
        let step = 1000 * for_reports.max((now - outage.since) / 1000 / LEAD_IN).max(1);
        let from = (outage.since - LEAD_IN * step).max(group.reports_known_from().min(outage.since));
        let mut plot = Self { from, step, expected_per_hour: (rate * 3600.0) as u64, points: Vec::new() };
        plot.add_steps(group, now, |end| (down_since.iter().filter(|&&since| since <= end).count(), 0));
        plot
    }

    /// Adds the steps that have ended since the last call.
    pub fn extend(&mut self, group: &Group, outage: &Outage, now: Millis) {
        while (now - self.from) / self.step > MAX_POINTS as Millis {
            let merged = |[(reports, ..), (more, down, offline)]: &[(Option<u64>, _, _); 2]| {
                (reports.zip(*more).map(|(reports, more)| reports + more), *down, *offline)
            };
            (self.points, self.step) = (self.points.as_chunks().0.iter().map(merged).collect(), 2 * self.step);
        }
        self.add_steps(group, now, |_| (outage.count, outage.offline));
    }

    fn add_steps(&mut self, group: &Group, now: Millis, failures_at: impl Fn(Millis) -> (usize, usize)) {
        let start = self.from + self.step * self.points.len() as Millis;
        let steps = (now - start).max(0) / self.step;
        for (number, reports) in (0..).zip(group.reports(start..start + steps * self.step, self.step)) {
            let step_start = start + number * self.step;
            let (down, offline) = failures_at(step_start + self.step);
            self.points.push(((step_start >= group.reports_known_from()).then_some(reports), down, offline));
        }
    }
}
