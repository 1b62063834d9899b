//! The timeout that users set on a device, on a product or as the default: a fixed length, or `auto`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::duration::DurationMs;
use super::serde_helpers::{text_or_number, text_or_number_schema};

const SHORTEST: DurationMs = DurationMs::seconds(1);
const LONGEST_FIXED: DurationMs = DurationMs::seconds(400 * 86_400);
const AUTO: &str = "auto";

/// How long a device may stay silent before it goes offline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timeout {
    Fixed(DurationMs),
    /// Learned from the gaps between the device's reports.
    Auto(AutoTimeout),
}

/// The parts that may follow `auto`, as in `auto min=1m max=6h sensitivity=low initial=30m`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AutoTimeout {
    pub min: Option<DurationMs>,
    pub max: Option<DurationMs>,
    pub sensitivity: Option<Sensitivity>,
    /// The timeout while nothing has been learned from the device or its product.
    pub initial: Option<DurationMs>,
}

/// A higher sensitivity notices a dead device sooner, and calls a live one offline more often.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sensitivity {
    Low,
    #[default]
    Normal,
    High,
}

impl Sensitivity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
        }
    }
}

impl AutoTimeout {
    /// The bounds where none are given, and the range of those that are. `lua/lib/timeouts.lua` has them too.
    pub const MIN: DurationMs = SHORTEST;
    pub const MAX: DurationMs = DurationMs::seconds(30 * 86_400);

    /// Parses what follows the word `auto`. A value runs up to the next name, so it may hold spaces.
    fn parse(text: &str) -> Result<Self, String> {
        let is_separator = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | '，');
        let (mut auto, mut rest) = (Self::default(), text);
        while let Some((before, value)) = rest.rsplit_once('=') {
            let before = before.trim_end();
            let (earlier, name) = before.rsplit_once(is_separator).unwrap_or(("", before));
            auto.set(name, value.trim_matches(is_separator))?;
            rest = earlier;
        }
        if !rest.trim_matches(is_separator).is_empty() {
            return Err("write auto alone, or with parts such as min=1m max=6h sensitivity=low initial=30m".into());
        }
        let (min, max) = auto.bounds();
        if min > max { Err(format!("min={min} is longer than max={max}")) } else { Ok(auto) }
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let duration = || match value.parse()? {
            duration if (Self::MIN..=Self::MAX).contains(&duration) => Ok(duration),
            duration => Err(format!("{name}={duration} is out of range; use {} to {}", Self::MIN, Self::MAX)),
        };
        let is_repeated = match name {
            "min" => self.min.replace(duration()?).is_some(),
            "max" => self.max.replace(duration()?).is_some(),
            "initial" => self.initial.replace(duration()?).is_some(),
            "sensitivity" => {
                let all = [Sensitivity::Low, Sensitivity::Normal, Sensitivity::High];
                let found = all.into_iter().find(|sensitivity| sensitivity.name() == value);
                self.sensitivity.replace(found.ok_or("write sensitivity=low, normal or high")?).is_some()
            }
            _ => return Err(format!("auto has no part {name:.40?}; use min, max, sensitivity or initial")),
        };
        if is_repeated { Err(format!("{name} is given twice")) } else { Ok(()) }
    }

    pub fn bounds(&self) -> (DurationMs, DurationMs) {
        (self.min.unwrap_or(Self::MIN), self.max.unwrap_or(Self::MAX))
    }

    /// `auto` and the parts that were given, with `separator` between them.
    fn text(&self, separator: &str, duration: fn(DurationMs) -> String) -> String {
        let parts = [
            ("min", self.min.map(duration)),
            ("max", self.max.map(duration)),
            ("sensitivity", self.sensitivity.map(|sensitivity| sensitivity.name().to_owned())),
            ("initial", self.initial.map(duration)),
        ];
        let given = parts.into_iter().filter_map(|(name, value)| Some(format!("{separator}{name}={}", value?)));
        std::iter::once(AUTO.to_owned()).chain(given).collect()
    }
}

impl Timeout {
    pub fn is_auto(&self) -> bool {
        matches!(self, Self::Auto(_))
    }

    /// The form in which Redis stores it, which has no spaces and gives times in ms.
    pub fn to_stored(self) -> String {
        match self {
            Self::Fixed(duration) => duration.millis().to_string(),
            Self::Auto(auto) => auto.text(",", |duration| format!("{}ms", duration.millis())),
        }
    }

    pub fn from_stored(text: &str) -> Option<Self> {
        match text.strip_prefix(AUTO) {
            Some(parts) => AutoTimeout::parse(parts).ok().map(Self::Auto),
            None => text.parse().ok().map(|millis| Self::Fixed(DurationMs::from_millis(millis))),
        }
    }

    fn fixed(duration: DurationMs) -> Result<Self, String> {
        match (SHORTEST..=LONGEST_FIXED).contains(&duration) {
            true => Ok(Self::Fixed(duration)),
            false => Err(format!("a timeout of {duration} is out of range; use {SHORTEST} to {LONGEST_FIXED}")),
        }
    }
}

impl FromStr for Timeout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        // The console shows the word in Chinese too.
        match lower.strip_prefix(AUTO).or(lower.strip_prefix("自动")) {
            Some(parts) => AutoTimeout::parse(parts).map(Self::Auto),
            None => Self::fixed(text.parse().map_err(|cause| format!("{cause}, or auto"))?),
        }
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(duration) => duration.fmt(f),
            Self::Auto(auto) => f.write_str(&auto.text(" ", |duration| duration.to_string().replace(' ', ""))),
        }
    }
}

impl Serialize for Timeout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Fixed(duration) => duration.serialize(serializer),
            Self::Auto(_) => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "a duration such as \"90s\" or \"2h\", a number of seconds, or text such as \"auto max=6h\"";
        text_or_number(deserializer, expected)
    }
}

impl PartialSchema for Timeout {
    fn schema() -> RefOr<Schema> {
        text_or_number_schema(
            "How long a device may stay silent before it goes offline: a number of seconds or text such as `90s`, \
             from 1 s to 400 days. `auto` learns it from the device's reports, and may be followed by any of \
             `min=1m max=6h sensitivity=low initial=30m`.",
        )
    }
}

impl ToSchema for Timeout {}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Result<Timeout, String> {
        serde_json::from_str(json).map_err(|error| error.to_string())
    }

    #[test]
    fn a_timeout_runs_from_a_second_to_400_days() {
        assert!(read("1").is_ok() && read("1.5").is_ok() && read(r#""400d""#).is_ok());
        for json in ["0", r#""999ms""#, r#""401d""#, r#""never""#] {
            assert!(read(json).unwrap_err().contains("1s to 400d"), "{json}");
        }
    }

    #[test]
    fn every_spelling_of_auto_gives_the_same_setting() {
        let clean = "auto min=1m30s max=6h sensitivity=low";
        for text in [clean, " Auto, MAX = 6h; sensitivity=Low,min=90 ", "自动 min=1m 30s sensitivity=low max=6小时"]
        {
            let timeout: Timeout = text.parse().unwrap();
            assert_eq!(timeout.to_string(), clean);
            assert_eq!(Timeout::from_stored(&timeout.to_stored()), Some(timeout));
        }
    }

    #[test]
    fn a_wrong_part_of_auto_is_named() {
        for (text, cause) in [
            ("automatic", "write auto alone"),
            ("auto 5m", "write auto alone"),
            ("auto mn=5m", "no part \"mn\""),
            ("auto min=2h max=1h", "min=2h is longer than max=1h"),
            ("auto max=31d", "1s to 30d"),
            ("auto max=1h max=2h", "max is given twice"),
            ("auto sensitivity=7", "low, normal or high"),
            ("atuo", "or auto"),
        ] {
            assert!(text.parse::<Timeout>().unwrap_err().contains(cause), "{text}");
        }
    }
}
