//! Learns a device's period from the gaps between its reports.
//!
//! It is much simpler than the learner of timeouts, because it runs on every report of every device and may be wrong
//! often: only many late devices together mean anything. A device that keeps to no period, such as a door sensor, is
//! never called late.

use super::Millis;

/// Gaps shorter than this are within one burst of messages, whatever the period.
const SHORTEST_PERIOD: f32 = 150.0;
/// The least time that a report may be late.
const MIN_SLACK: f32 = 1500.0;
/// A gap *fits* if it is this close, as a share of the period, to a whole number of periods.
const TOLERANCE: f32 = 0.25;
const MOST_PERIODS_IN_A_GAP: f32 = 3.0;
/// The averages cover about this many gaps.
const MEMORY: u8 = 16;
/// With fewer gaps than this, only a device with almost no jitter counts as regular.
const FEW_GAPS: u8 = 6;

#[derive(Debug, Clone, Copy, Default)]
pub struct Cadence {
    /// The latest gaps, newest first. Zero where there is none yet.
    gaps: [f32; 6],
    period: f32,
    /// The mean distance of a fitting gap from the period.
    jitter: f32,
    /// The share of recent gaps that fitted.
    regularity: f32,
    /// How many gaps have been compared with a period, up to [`MEMORY`].
    compared: u8,
    short_gaps_in_a_row: u8,
    is_regular: bool,
}

impl Cadence {
    /// The cadence of a regular device, from what [`Cadence::period`] and [`Cadence::jitter`] gave earlier.
    pub fn restored(period: f32, jitter: f32) -> Self {
        let (gaps, compared) = ([period; 6], FEW_GAPS);
        Self { gaps, period, jitter, regularity: 1.0, compared, short_gaps_in_a_row: 0, is_regular: true }
    }

    /// `None` unless the device is regular.
    pub fn period(&self) -> Option<Millis> {
        self.is_regular.then_some(self.period as Millis)
    }

    pub fn jitter(&self) -> f32 {
        self.jitter
    }

    /// The silence after which a regular device has missed this many reports.
    pub fn overdue_after(&self, missed: u8) -> Option<Millis> {
        let slack = (3.0 * self.jitter).max(self.period / 50.0).max(MIN_SLACK);
        self.is_regular.then_some((self.period * f32::from(missed) + slack) as Millis)
    }

    pub fn learn(&mut self, gap: Millis) {
        let gap = gap as f32;
        // A long run of short gaps is no burst: the device has been given a shorter period.
        let is_short = gap < self.period / 8.0;
        self.short_gaps_in_a_row = if is_short { self.short_gaps_in_a_row.saturating_add(1) } else { 0 };
        if gap < SHORTEST_PERIOD || (is_short && self.short_gaps_in_a_row <= MEMORY) {
            return;
        }
        self.gaps.copy_within(..5, 1);
        self.gaps[0] = gap;
        if self.period == 0.0 {
            self.period = gap;
            return;
        }
        let periods = ((gap / self.period + 0.5) as u32 as f32).clamp(1.0, MOST_PERIODS_IN_A_GAP);
        let error = gap - periods * self.period;
        let fits = error.abs() <= TOLERANCE * self.period;
        self.compared = (self.compared + 1).min(MEMORY);
        let weight = 1.0 / f32::from(self.compared);
        self.regularity += (f32::from(fits) - self.regularity) * weight;
        if fits {
            self.jitter += (error.abs() - self.jitter) * weight;
        }
        if fits && periods == 1.0 {
            self.period += error * weight / 2.0;
        } else {
            self.period = self.typical_gap();
        }
        // After a gap that was too long, the device may have a new period. It is not judged until a gap fits again.
        let is_proven = self.compared >= FEW_GAPS || self.jitter <= (self.period / 20.0).max(100.0);
        self.is_regular = self.regularity >= 0.5 && is_proven && (fits || (error < 0.0 && self.is_regular));
    }

    /// The median of the latest gaps, each weighted by its length so that bursts do not count. The longest is left
    /// out, since it may be an outage.
    fn typical_gap(&self) -> f32 {
        let mut gaps = self.gaps;
        gaps.sort_unstable_by(f32::total_cmp);
        let gaps = &gaps[..gaps.len() - 1];
        let mut rest = gaps.iter().sum::<f32>() / 2.0;
        let is_median = |gap: &f32| {
            rest -= gap;
            rest <= 0.0
        };
        gaps.iter().copied().find(is_median).unwrap_or(self.period)
    }
}
