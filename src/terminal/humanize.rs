//! Formats times, durations and counts for people to read.

use std::sync::LazyLock;

use indicatif::HumanCount;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::{self, DurationMs, Millis};

static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);

/// The date and time in this machine's time zone.
pub fn time(at: Millis) -> String {
    time_in(&ZONE, at)
}

pub fn time_in(zone: &TimeZone, at: Millis) -> String {
    let local = |at: Timestamp| at.to_zoned_datetime(zone.clone()).strftime("%F %T").to_string();
    Timestamp::from_millisecond(at).map_or_else(|_| at.to_string(), local)
}

/// `3m 20s ago` or `in 2h 5m`.
pub fn relative(at: Millis) -> String {
    let ahead = at - model::now();
    match ahead {
        -999..=999 => "just now".into(),
        1000.. => format!("in {}", rough_duration(ahead.unsigned_abs())),
        _ => format!("{} ago", rough_duration(ahead.unsigned_abs())),
    }
}

pub fn time_and_relative(at: Millis) -> String {
    format!("{} ({})", time(at), relative(at))
}

/// A duration, rounded down to its two largest units.
pub fn rough_duration(millis: u64) -> String {
    let seconds = millis / 1000;
    let unit = match seconds {
        ..3600 => 1,
        3600..86_400 => 60,
        _ => 3600,
    };
    DurationMs::seconds(seconds - seconds % unit).to_string()
}

/// `1 device` or `300,000 devices`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// A measured duration, rounded to two or three significant digits.
pub fn approximate(duration: DurationMs) -> String {
    let step = match duration.millis() {
        ..10_000 => 100,
        10_000..300_000 => 1000,
        300_000..3_000_000 => 10_000,
        3_000_000..86_400_000 => 60_000,
        _ => 3_600_000,
    };
    DurationMs::from_millis((duration.millis() as u64 + step / 2) / step * step).to_string()
}

/// A share from 0 to 1, as a whole percentage.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A share from 0 to 1 as a percentage, rounded down so that what was ever offline does not show 100%.
pub fn availability(share: f64, decimals: u8) -> String {
    let scale = 10f64.powi(decimals.into());
    // The addend keeps a share such as 0.57, which is slightly less as a float, from losing its last digit.
    format!("{:.*}%", decimals.into(), (share * 100.0 * scale + 1e-7).floor() / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn availability_is_rounded_down_but_an_exact_share_is_kept() {
        assert_eq!(
            [availability(0.999_999, 2), availability(0.57, 2), availability(1.0, 3)],
            ["99.99%", "57.00%", "100.000%"]
        );
    }
}
