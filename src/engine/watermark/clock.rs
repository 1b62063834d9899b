//! Follows Redis's clock with this process's monotonic one, and notices when the former is stepped.

use std::time::Duration;

use tokio::time::Instant;

use crate::model::Millis;

/// Two readings may disagree with the monotonic clock by this much without counting as a step.
const TOLERANCE: Duration = Duration::from_millis(100);

/// One reading of Redis's clock, which Redis took at some moment between `asked` and `answered`.
#[derive(Clone, Copy)]
pub struct ClockReading {
    pub time: Millis,
    pub asked: Instant,
    pub answered: Instant,
}

impl ClockReading {
    /// Converts a local instant to Redis's clock. The result is never too late, because Redis read its clock before
    /// its answer reached us.
    pub fn time_at(self, instant: Instant) -> Millis {
        match instant.checked_duration_since(self.answered) {
            Some(later) => self.time + millis(later),
            None => self.time - millis(self.answered - instant) - 1,
        }
    }

    /// By how much at least Redis's clock has been stepped since an `earlier` reading. A step back is negative.
    pub fn step_since(self, earlier: Self) -> Option<Millis> {
        let (least, most) = (millis(self.asked - earlier.answered), millis(self.answered - earlier.asked));
        let passed = self.time - earlier.time;
        Some(passed - passed.clamp(least, most)).filter(|step| step.abs() > millis(TOLERANCE))
    }
}

fn millis(duration: Duration) -> Millis {
    duration.as_millis() as Millis
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_is_no_step() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let reading = |time, asked, answered| ClockReading { time, asked: at(asked), answered: at(answered) };
        let step = |time, answered| reading(time, 300, answered).step_since(reading(50_000, 0, 10));
        assert_eq!(step(50_300, 310), None);
        assert_eq!(step(52_000, 2500), None);
        assert_eq!(step(52_000, 310), Some(1690));
        assert_eq!(step(49_000, 2500), Some(-1290));
    }
}
