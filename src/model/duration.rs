//! Lengths of time as users write them: `90s`, `2h` or a number of seconds.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::serde_helpers::{text_or_number, text_or_number_schema};

/// A length of time with millisecond precision, up to [`DurationMs::NEVER`], as used in settings, rules and the API. It
/// is read from text such as `90s` or from a number of seconds, and serializes as seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DurationMs(u64);

impl DurationMs {
    /// What users write as `never`: about 31 years, so that it needs no special case in arithmetic.
    pub const NEVER: Self = Self::seconds(1_000_000_000);

    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds * 1000)
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    pub const fn millis(self) -> i64 {
        self.0 as i64
    }

    pub const fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl FromStr for DurationMs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let duration = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) if text.eq_ignore_ascii_case("never") => Some(Self::NEVER.duration()),
            // humantime reads a capital M as months, which nobody means by `5M`.
            Err(_) => humantime::parse_duration(&with_english_units(&text.to_lowercase())).ok(),
        };
        duration
            .filter(|&duration| duration <= Self::NEVER.duration())
            .map(|duration| Self((duration.as_secs_f64() * 1000.0).round() as u64))
            .ok_or_else(|| format!("{text:.40} is not a duration; write 90s, 2h or a number of seconds"))
    }
}

/// The console shows lengths of time in Chinese too, so people type them that way.
fn with_english_units(text: &str) -> String {
    let units = [
        ("毫秒", "ms"),
        ("秒钟", "s"),
        ("秒", "s"),
        ("分钟", "m"),
        ("分", "m"),
        ("小时", "h"),
        ("时", "h"),
        ("天", "d"),
    ];
    units.iter().fold(text.to_owned(), |text, (chinese, english)| text.replace(chinese, english))
}

impl fmt::Display for DurationMs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAY: u64 = 86_400_000;
        match (self.0 / DAY, self.0 % DAY) {
            _ if *self == Self::NEVER => f.write_str("never"),
            (0, _) => humantime::format_duration(self.duration()).fmt(f),
            (days, 0) => write!(f, "{days}d"),
            (days, rest) => write!(f, "{days}d {}", Self(rest)),
        }
    }
}

impl Serialize for DurationMs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % 1000 {
            0 => serializer.serialize_u64(self.0 / 1000),
            _ => serializer.serialize_f64(self.0 as f64 / 1000.0),
        }
    }
}

impl<'de> Deserialize<'de> for DurationMs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text_or_number(deserializer, "a duration such as \"90s\" or \"2h\", or a number of seconds")
    }
}

impl PartialSchema for DurationMs {
    fn schema() -> RefOr<Schema> {
        text_or_number_schema("A number of seconds, or text such as `90s` or `2h`. Answers give seconds.")
    }
}

impl ToSchema for DurationMs {
    /// The name under which it was released in the OpenAPI document.
    fn name() -> std::borrow::Cow<'static, str> {
        "Span".into()
    }
}

/// How long an open connection keeps a device online without any report: at least 1 s, or `never`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "DurationMs")]
#[schema(as = Lease)]
pub struct ConnectionLease(pub DurationMs);

impl TryFrom<DurationMs> for ConnectionLease {
    type Error = String;

    fn try_from(duration: DurationMs) -> Result<Self, String> {
        match duration >= DurationMs::seconds(1) {
            true => Ok(Self(duration)),
            false => Err(format!("a lease of {duration} is too short; use 1s or more, or never")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, String> {
        serde_json::from_str(json).map_err(|error| error.to_string())
    }

    #[test]
    fn every_spelling_gives_the_same_duration() {
        for json in ["90", "90.0", r#""90""#, r#"" 90s ""#, r#""1m 30s""#, r#""1M30S""#, r#""1.5m""#] {
            assert_eq!(read(json), Ok(DurationMs::seconds(90)), "{json}");
        }
    }

    #[test]
    fn nonsense_names_the_fix() {
        for json in ["-1", "1e30", r#""soon""#, r#""NaN""#, r#""""#] {
            assert!(read::<DurationMs>(json).unwrap_err().contains("write 90s"), "{json}");
        }
    }

    #[test]
    fn what_is_shown_reads_back() {
        for duration in [
            DurationMs::from_millis(1500),
            DurationMs::seconds(400 * 86_400),
            DurationMs::seconds(90_061),
            DurationMs::NEVER,
        ] {
            assert_eq!(duration.to_string().parse(), Ok(duration));
        }
    }
}
