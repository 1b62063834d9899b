//! The `[status_topics]` and `[metrics]` sections: what other systems are given besides events.

use anyhow::{anyhow, ensure};
use serde::Deserialize;

use super::fields::list;
use crate::model::Attributes;

const MAX_ATTRIBUTES: usize = 10;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct StatusTopicSettings {
    pub enabled: bool,
    pub topic: String,
    pub home_assistant: bool,
    pub discovery_prefix: String,
}

impl Default for StatusTopicSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            topic: "presenced/devices/{deviceKey}/status".into(),
            home_assistant: false,
            discovery_prefix: "homeassistant".into(),
        }
    }
}

impl StatusTopicSettings {
    pub const PLACEHOLDER: &str = "{deviceKey}";

    pub(super) fn check(&self) -> anyhow::Result<()> {
        let rest = self.topic.replace(Self::PLACEHOLDER, "");
        ensure!(
            rest != self.topic && !rest.contains(['{', '}']),
            "status_topics.topic: it must have {}, and no other placeholder",
            Self::PLACEHOLDER
        );
        ensure!(self.enabled || !self.home_assistant, "status_topics.home_assistant: it needs status_topics.enabled");
        Ok(())
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct MetricSettings {
    /// The attributes by which devices are counted.
    #[serde(deserialize_with = "list")]
    pub attributes: Vec<String>,
    /// The most products, and the most values of each attribute, that have series of their own. 0 turns these off.
    pub max_groups: usize,
}

impl Default for MetricSettings {
    fn default() -> Self {
        Self { attributes: Vec::new(), max_groups: 100 }
    }
}

impl MetricSettings {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.attributes.len() <= MAX_ATTRIBUTES, "metrics.attributes: name at most {MAX_ATTRIBUTES}");
        ensure!(self.max_groups <= 10_000, "metrics.max_groups: use 0 to 10000");
        let mut names = self.attributes.iter();
        names.try_for_each(|name| Attributes::check_name(name)).map_err(|cause| anyhow!("metrics.attributes: {cause}"))
    }
}
