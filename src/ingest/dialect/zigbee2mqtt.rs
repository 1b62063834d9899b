//! Zigbee2MQTT: the bridge is a gateway, and speaks for every device.

use super::json::Json;
use super::letter::says;
use super::{Dialect, Letter, Route};
use crate::presence::Key;

const BRIDGE: &str = "bridge";

pub struct Zigbee2mqtt {
    pub trust_retained: bool,
}

enum Kind {
    Report,
    Availability,
}

impl Dialect for Zigbee2mqtt {
    fn routes(&self) -> Vec<Route> {
        vec![
            Route::shared("zigbee2mqtt/+"),
            Route::ordered("zigbee2mqtt/+/availability", self.trust_retained),
            Route::ordered("zigbee2mqtt/bridge/state", self.trust_retained),
            // A name such as `hall/lamp` is no key. It is heard so that the log can say so.
            Route::shared("zigbee2mqtt/+/+/availability"),
        ]
    }

    fn hears(&self, topic: &str) -> bool {
        subject(topic).is_some()
    }

    fn read(&self, letter: &mut Letter<'_>) -> Option<()> {
        let (device, kind) = subject(letter.topic)?;
        let mut sender = letter.sender(device, "zigbee2mqtt")?;
        sender.via = (device != BRIDGE).then(|| Key::trusted(BRIDGE));
        match kind {
            Kind::Report if letter.is_empty() => {}
            Kind::Report => letter.report(sender),
            Kind::Availability => {
                let text = letter.text().unwrap_or_default();
                let member = Json::parse(&text).and_then(|body| body.get("state")?.text());
                let state = member.as_deref().unwrap_or(&text);
                if says(state, "online") {
                    letter.birth(sender, self.trust_retained);
                } else if says(state, "offline") {
                    letter.will(sender);
                }
            }
        }
        Some(())
    }
}

fn subject(topic: &str) -> Option<(&str, Kind)> {
    match topic.strip_prefix("zigbee2mqtt/")? {
        "bridge/state" => Some((BRIDGE, Kind::Availability)),
        rest if rest.split('/').next() == Some(BRIDGE) => None,
        rest if rest.contains('/') => Some((rest.strip_suffix("/availability")?, Kind::Availability)),
        device => Some((device, Kind::Report)),
    }
}

#[cfg(test)]
mod tests {
    use crate::ingest::dialect::testing::router;
    use crate::presence::InvalidKey;

    #[test]
    fn the_bridge_is_the_gateway_of_every_device() {
        let router = router("presets = ['zigbee2mqtt']");
        for (topic, payload, heard) in [
            ("bridge/state", r#"{"state":"online"}"#, "bridge birth birth;"),
            ("bridge/state", "offline", "bridge disconnect"),
            ("Hall lamp/availability", "online", "Hall lamp via bridge birth birth;"),
            ("Hall lamp/availability", r#"{ "state": "offline" }"#, "Hall lamp via bridge disconnect"),
            ("Hall lamp", r#"{"state":"offline"}"#, "Hall lamp via bridge report"),
        ] {
            assert_eq!(router.say(&format!("zigbee2mqtt/{topic}"), payload), [format!("zigbee2mqtt/{heard}")]);
        }
    }

    #[test]
    fn commands_and_housekeeping_are_no_evidence() {
        let router = router("presets = ['zigbee2mqtt']");
        for topic in ["lamp/set", "lamp/get", "lamp/set/state", "bridge", "bridge/devices", "bridge/availability"] {
            assert!(!router.hears(&format!("zigbee2mqtt/{topic}")), "{topic}");
        }
        assert!(router.say("zigbee2mqtt/removed", "").is_empty());
        assert_eq!(router.invalid("zigbee2mqtt/hall/lamp/availability", "online"), Some(InvalidKey::Forbidden('/')));
    }
}
