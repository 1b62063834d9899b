//! Sending at a rate, in slices that are large enough to be cheap and small enough to be smooth.

use std::time::Duration;

use tokio::time::Instant;

const SLICES_A_SECOND: f64 = 20.0;
const LARGEST_SLICE: usize = 400;
const RATES: std::ops::RangeInclusive<f64> = 0.001..=100_000.0;

/// Messages a second.
#[derive(Debug, Clone, Copy)]
pub struct Pace(pub f64);

impl Pace {
    pub fn slice(self) -> usize {
        ((self.0 / SLICES_A_SECOND) as usize).clamp(1, LARGEST_SLICE)
    }

    /// How long `count` messages use the rate up for.
    pub fn time_for(self, count: usize) -> Duration {
        Duration::from_secs_f64(count as f64 / self.0)
    }

    /// The turn after one that was `due` and `started` a little or much later. A little is made up for,
    /// and much is not, so no burst follows a pause.
    pub fn next_turn(self, due: Instant, started: Instant, count: usize) -> Instant {
        let made_up = started.saturating_duration_since(due).min(Duration::from_millis(10));
        started - made_up + self.time_for(count)
    }
}

/// For a field called `rate`.
pub fn check_rate(rate: f64) -> Result<(), String> {
    match RATES.contains(&rate) {
        true => Ok(()),
        false => Err(format!("rate: use {} to {} a second", RATES.start(), RATES.end())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_timer_is_made_up_for_and_a_pause_is_not() {
        let (pace, due, millis) = (Pace(1000.0), Instant::now(), Duration::from_millis);
        assert_eq!((pace.slice(), Pace(0.5).slice(), Pace(1e5).slice()), (50, 1, 400));
        assert_eq!(pace.next_turn(due, due + millis(2), 50), due + millis(50));
        assert_eq!(pace.next_turn(due, due + millis(9000), 50), due + millis(9040));
    }
}
