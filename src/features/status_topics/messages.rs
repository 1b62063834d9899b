//! The topics and payloads of a device's status and of its discovery by Home Assistant.

use std::fmt::Write;

use anyhow::{anyhow, ensure};
use serde_json::json;

use crate::engine::fleet::Device;
use crate::engine::ingest::TopicRouter;
use crate::mqtt::{Outgoing, topic};
use crate::runtime::settings::{Settings, StatusTopicSettings};

pub struct Messages {
    settings: StatusTopicSettings,
    /// Tells our devices from those of another installation that uses the same Home Assistant.
    node: String,
}

impl Messages {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.status_topics.clone(), node: identifier(&settings.mqtt.group) }
    }

    /// Fails if the topics are invalid, or if the daemon would take its own messages for those of devices.
    pub fn check(&self, router: &TopicRouter) -> anyhow::Result<()> {
        let discovery = self.has_discovery().then(|| ("discovery_prefix", self.discovery("device", None).topic));
        for (setting, name) in [("topic", self.status_topic("device"))].into_iter().chain(discovery) {
            topic::check_name(&name).map_err(|cause| anyhow!("status_topics.{setting}: {cause}"))?;
            ensure!(
                !router.accepts_topic(&name),
                "status_topics.{setting}: the daemon would hear its own {name} as a device's; use another topic"
            );
        }
        Ok(())
    }

    pub fn has_discovery(&self) -> bool {
        self.settings.home_assistant
    }

    /// Without a status, the payload is empty, which makes the broker forget the topic.
    pub fn status(&self, device: &str, is_reachable: Option<bool>) -> Outgoing {
        let payload = is_reachable.map_or("", |is_reachable| if is_reachable { "online" } else { "offline" });
        Outgoing { topic: self.status_topic(device), payload: payload.into() }
    }

    /// Describes a connectivity sensor. Without a device, the payload is empty, which makes Home Assistant remove it.
    pub fn discovery(&self, key: &str, device: Option<&Device>) -> Outgoing {
        let (node, object) = (&self.node, identifier(key));
        let describe = |device: &Device| {
            let id = format!("{node}__{object}");
            let name = device.details.name.as_deref().unwrap_or(key);
            json!({
                "name": null,
                "unique_id": id,
                "device_class": "connectivity",
                "state_topic": self.status_topic(key),
                "payload_on": "online",
                "payload_off": "offline",
                "device": {"identifiers": [id], "name": name, "model": device.presence.record.product},
                "origin": {"name": "presenced"},
            })
        };
        Outgoing {
            topic: format!("{}/binary_sensor/{node}/{object}/config", self.settings.discovery_prefix),
            payload: device.map(|device| describe(device).to_string()).unwrap_or_default().into(),
        }
    }

    fn status_topic(&self, device: &str) -> String {
        self.settings.topic.replace(StatusTopicSettings::PLACEHOLDER, device)
    }
}

/// Home Assistant allows only ASCII letters, digits, `-` and `_` in the levels of a discovery topic. Any other byte, and
/// `_` itself, becomes `_` and two hex digits, so that no two keys give the same identifier.
fn identifier(key: &str) -> String {
    key.bytes().fold(String::new(), |mut text, byte| {
        match byte.is_ascii_alphanumeric() || byte == b'-' {
            true => text.push(byte.into()),
            false => _ = write!(text, "_{byte:02x}"),
        }
        text
    })
}
