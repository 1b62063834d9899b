//! The section that says which MQTT messages mean what.

use std::fmt;

use anyhow::ensure;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::load::{choices, list};
use crate::presence::Key;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct IngestSettings {
    #[serde(deserialize_with = "choices")]
    pub presets: Vec<Preset>,
    /// The presets whose retained births may give a device its first status.
    #[serde(deserialize_with = "choices")]
    pub trust_retained: Vec<Preset>,
    #[serde(deserialize_with = "list")]
    pub topics: Vec<TopicSettings>,
    #[serde(deserialize_with = "choices")]
    pub connections: Vec<ConnectionSource>,
    /// How many signals may wait for Redis before we stop reading from the broker.
    pub max_pending: usize,
}

impl Default for IngestSettings {
    fn default() -> Self {
        Self {
            presets: vec![Preset::Sagoo],
            trust_retained: Vec::new(),
            topics: Vec::new(),
            connections: Vec::new(),
            max_pending: 1_000_000,
        }
    }
}

impl IngestSettings {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.max_pending > 0, "ingest.max_pending: use 1 or more");
        ensure!(
            self.trust_retained.iter().all(|preset| *preset != Preset::Sagoo && self.presets.contains(preset)),
            "ingest.trust_retained: name only presets that are in ingest.presets, and not sagoo, which has no birth message"
        );
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    Sagoo,
    Tasmota,
    Zigbee2mqtt,
    Homie,
    Sparkplug,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionSource {
    Emqx,
    Mosquitto,
}

/// One of the user's own topics: a table, or just its pattern. Ingest checks that it makes sense.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct TopicSettings {
    pub pattern: String,
    /// The product of a device whose message names none.
    pub product: Option<Key>,
    /// Where a JSON payload holds the device key, such as `meta.serial`.
    pub device_path: Option<String>,
    pub product_path: Option<String>,
    /// Where a JSON payload holds the text to compare with `birth` and `will`.
    pub state_path: Option<String>,
    pub birth: Option<String>,
    pub will: Option<String>,
    #[serde(default)]
    pub trust_retained: bool,
}

impl<'de> Deserialize<'de> for TopicSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TopicVisitor)
    }
}

/// An untagged enum would hide which setting of the table is wrong.
struct TopicVisitor;

impl<'de> Visitor<'de> for TopicVisitor {
    type Value = TopicSettings;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a pattern such as \"plant/{device}/up\", or a table with a `pattern`")
    }

    fn visit_str<E: de::Error>(self, pattern: &str) -> Result<TopicSettings, E> {
        Ok(TopicSettings { pattern: pattern.into(), ..TopicSettings::default() })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<TopicSettings, A::Error> {
        TopicSettings::deserialize(MapAccessDeserializer::new(table))
    }
}

#[cfg(test)]
mod tests {
    use crate::config::load::parse;

    #[test]
    fn topics_are_strings_or_tables() {
        let file = "[ingest]\ntopics = ['a/{device}', { pattern = 'b/{device}', birth = 1, will = false }]";
        let topics = parse(file, [].into_iter()).unwrap().ingest.topics;
        assert_eq!(topics[0].pattern, "a/{device}");
        assert_eq!((topics[1].birth.as_deref(), topics[1].will.as_deref()), (Some("1"), Some("false")));

        let variable = ("PRESENCED_INGEST__TOPICS".into(), "a/{device}, b/{device}/#".into());
        let topics = parse("", [variable].into_iter()).unwrap().ingest.topics;
        assert_eq!([&topics[0].pattern, &topics[1].pattern], ["a/{device}", "b/{device}/#"]);
    }

    #[test]
    fn an_error_names_the_setting_and_the_fix() {
        for (line, setting, fix) in [
            ("topics = [{ pattern = 'a', wil = 'x' }]", "ingest.topics[0].wil", "`will`"),
            ("topics = [{ product = 'p' }]", "ingest.topics[0]", "pattern"),
            ("topics = [7]", "ingest.topics[0]", "plant/{device}/up"),
            ("trust_retained = ['homie']", "ingest.trust_retained", "ingest.presets"),
            ("trust_retained = true", "ingest.trust_retained", "a list"),
        ] {
            let error = parse(&format!("[ingest]\n{line}"), [].into_iter()).unwrap_err().to_string();
            assert!(error.starts_with(setting) && error.contains(fix), "{error}");
        }
    }
}
