//! Says of each device whether it is failing, working or undecided, and how often it usually fails.

use super::Millis;
use super::cadence::Cadence;
use super::table::{DeviceState, DeviceTable, Row};

/// How long a device is evidence of a common cause after it has gone offline, unless its timeout is longer.
const EVIDENCE_LIFETIME: Millis = 600_000;
/// Usual failures cover between once and twice this time, or as many periods if that is longer.
const USUAL_MEMORY: Millis = 6 * 3_600_000;
const USUAL_PERIODS: Millis = 128;

/// What counts as a failure. The weaker evidence comes sooner, and happens by chance more often.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    /// A regular device has missed a report.
    Late = 0,
    /// A device is offline, or has missed two reports.
    Down = 1,
}

/// The latest thing known of a device: that it was working at some time, or that it should have been heard then and
/// was not.
#[derive(Debug, Clone, Copy)]
pub struct Sign {
    pub is_failure: bool,
    pub at: Millis,
}

/// For how long a device has been failing, at each [`Strength`], of the time that it has been watched.
#[derive(Debug, Clone, Copy, Default)]
pub struct UsualFailures {
    failing: [f32; 2],
    watched_since: Millis,
}

impl UsualFailures {
    pub fn new(now: Millis) -> Self {
        Self { failing: [0.0; 2], watched_since: now }
    }

    pub fn save(&self, now: Millis) -> [f32; 3] {
        [self.failing[0], self.failing[1], (now - self.watched_since) as f32]
    }

    pub fn restored([late, down, watched]: [f32; 3], now: Millis) -> Self {
        Self { failing: [late, down], watched_since: now - watched as Millis }
    }

    pub fn add_gap(&mut self, gap: Millis, cadence: &Cadence, timeout: Millis) {
        let Some((late, down)) = cadence.overdue_after(1).zip(cadence.overdue_after(2)) else { return };
        let gap = gap.min(timeout + evidence_lifetime(timeout));
        self.failing[0] += (gap - late).max(0) as f32;
        self.failing[1] += (gap - down.min(timeout)).max(0) as f32;
    }

    /// For a device that is not regular.
    pub fn add_outage(&mut self, length: Millis, timeout: Millis) {
        self.failing[1] += length.clamp(0, evidence_lifetime(timeout)) as f32;
    }

    pub fn forget_old(&mut self, now: Millis, cadence: &Cadence) {
        let watched = now - self.watched_since;
        if watched > 2 * USUAL_MEMORY.max(USUAL_PERIODS * cadence.period().unwrap_or_default()) {
            (self.failing, self.watched_since) = (self.failing.map(|time| time / 2.0), now - watched / 2);
        }
    }

    /// The chance that the device is failing at a given moment. It is set high for one that is new, since a poor link
    /// may not have shown itself yet.
    pub fn chance(&self, strength: Strength, cadence: &Cadence, now: Millis) -> f32 {
        let period = cadence.period().unwrap_or_default() as f32;
        let per_time = 1.0 / ((now - self.watched_since).max(1000) as f32 + period);
        let late = self.failing[0] * per_time;
        let chance = match strength {
            Strength::Late => 0.005 + late + 0.6 * period * per_time,
            Strength::Down => 0.001 + late * late + (self.failing[1] + 0.01 * period) * per_time,
        };
        chance.min(0.9)
    }
}

pub fn evidence_lifetime(timeout: Millis) -> Millis {
    timeout.max(EVIDENCE_LIFETIME)
}

impl Row {
    /// The last time at which the device is known to have worked.
    pub fn worked_until(&self) -> Millis {
        match self.state {
            DeviceState::Offline { since, announced: true } => since,
            _ => self.heard,
        }
    }

    pub fn offline_since(&self) -> Option<Millis> {
        match self.state {
            DeviceState::Offline { since, .. } => Some(since),
            _ => None,
        }
    }

    /// When it went offline or missed its report, whichever was first. `None` if it has done neither.
    pub fn down_since(&self, now: Millis) -> Option<Millis> {
        let is_late = self.cadence.overdue_after(1).is_some_and(|silence| self.heard + silence <= now);
        let missed = self.cadence.period().filter(|_| is_late).map(|period| self.heard + period);
        missed.into_iter().chain(self.offline_since()).min().filter(|_| self.state != DeviceState::Ignored)
    }
}

impl DeviceTable {
    /// `None` if the device says nothing either way.
    pub(super) fn sign(&self, slot: usize, strength: Strength) -> Option<Sign> {
        let (row, opening, now) = (&self.rows[slot], self.opening(slot)?, self.now);
        let (failed, worked) = (|at| Some(Sign { is_failure: true, at }), |at| Some(Sign { is_failure: false, at }));
        if row.state == DeviceState::Ignored {
            return None;
        } else if row.worked_until() < opening.since && row.state != (DeviceState::Online { connected: true }) {
            let is_overdue = strength == Strength::Down && self.due_after_opening(slot).is_some_and(|due| due <= now);
            return failed(opening.since + row.timeout / 2).filter(|_| is_overdue);
        }
        // A device that has not been heard since a gap may have sent reports that we missed.
        let watched_from = self.resumed.max(opening.since);
        let has_missed = |reports| {
            row.cadence.overdue_after(reports).is_some_and(|silence| match row.heard < watched_from {
                true => watched_from + silence.max(self.grace.min(row.timeout)) <= now,
                false => row.heard + silence <= now,
            })
        };
        match (row.cadence.period(), row.state, strength) {
            // A disconnect can come at any moment, so it is compared with a whole period of the others' reports.
            (Some(_), DeviceState::Offline { announced: true, .. }, Strength::Down) => failed(row.heard),
            (Some(period), DeviceState::Offline { .. }, Strength::Down) => failed(row.heard + period),
            (Some(period), _, _) if has_missed(1 + strength as u8) => failed(row.heard + period),
            (Some(_), _, Strength::Down) if has_missed(1) => None,
            (Some(_), _, _) => worked(row.heard),
            (None, DeviceState::Offline { .. }, Strength::Late) => None,
            (None, DeviceState::Offline { since, announced: true }, _) => failed(since),
            // Without a period, a silence of half the timeout is the best guess at a missed report.
            (None, DeviceState::Offline { since, .. }, _) => failed(since.min(row.heard + row.timeout / 2)),
            (None, DeviceState::Online { connected: true }, _) => worked(now),
            (None, _, Strength::Down) if now - row.heard < row.timeout / 2 => worked(now),
            (None, _, _) => worked(row.heard),
        }
    }

    /// For an offline device that worked until its schedule closed, the time by which it had to be back.
    pub(super) fn due_after_opening(&self, slot: usize) -> Option<Millis> {
        let (row, opening) = (&self.rows[slot], self.opening(slot)?);
        let was_switched_off = (opening.previous_end - row.timeout..opening.since).contains(&row.worked_until());
        (was_switched_off && opening.since > 0 && row.offline_since().is_some()).then_some(opening.since + row.timeout)
    }
}
