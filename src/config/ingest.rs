//! The section that says which MQTT messages mean what.

use anyhow::ensure;
use serde::Deserialize;

use super::load::{choices, list};
use crate::presence::Key;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct IngestSettings {
    #[serde(deserialize_with = "choices")]
    pub presets: Vec<Preset>,
    #[serde(deserialize_with = "list")]
    pub topics: Vec<TopicSettings>,
    #[serde(deserialize_with = "choices")]
    pub connections: Vec<ConnectionSource>,
    /// How many signals may wait for Redis before we stop reading from the broker.
    pub max_pending: usize,
}

impl Default for IngestSettings {
    fn default() -> Self {
        Self { presets: vec![Preset::Sagoo], topics: Vec::new(), connections: Vec::new(), max_pending: 1_000_000 }
    }
}

impl IngestSettings {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.max_pending > 0, "ingest.max_pending: use 1 or more");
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

/// One of the user's own topics.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopicSettings {
    pub pattern: String,
    pub product: Option<Key>,
}
