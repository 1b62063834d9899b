//! Runs the checks of the broker: logs in, and sends itself messages in the way that the daemon does.

use std::time::Duration;

use tokio::time::timeout;

use super::finding::{Finding, connection_fix};
use super::intervals::Sample;
use super::{abilities, burst, permissions, traffic};
use crate::daemon::Components;
use crate::engine::ingest::{SubscriptionPlan, shared_filter, watermark_topic};
use crate::mqtt::{Abilities, Connection, Grant, Incoming, MqttError, Qos, Session, Subscription, Version};
use crate::runtime::settings::MqttSettings;

/// How long to wait for the broker. Some brokers enforce their ACL by silently dropping messages, so an answer may
/// never come.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(3);

/// What the checks of the broker share: how to connect, and how to send a test message.
pub struct BrokerTester<'a> {
    pub components: &'a Components,
    /// Unique to this run. It is our shared subscription's group, the prefix of our client ids, and the test payload.
    pub name: String,
    /// The daemon's watermark topic, which is safe for test messages because no device uses it.
    pub watermark: String,
    pub abilities: Abilities,
}

pub async fn check(components: &Components, name: &str, listen: Duration, sample: &mut Sample) -> Vec<Finding> {
    let (mqtt, instance) = (&components.settings.mqtt, &components.settings.instance);
    let name = format!("{}-{instance}-{name}", mqtt.group);
    // Ask for a session as long as the daemon's, to see whether the broker shortens it.
    let abilities = match components.broker.connect(&name, Session::Persistent(mqtt.session_expiry.duration())).await {
        Ok(connection) => {
            let abilities = *connection.abilities();
            components.broker.end_session(connection, &name).await.ok();
            abilities
        }
        Err(error) => return vec![login_failure(mqtt, &error)],
    };
    let tester = BrokerTester {
        components,
        name,
        watermark: watermark_topic(&mqtt.group, instance, abilities.version),
        abilities,
    };
    let plan = SubscriptionPlan::new(&components.router.routes(), &components.settings, &abilities);
    let mut findings = vec![Finding::ok("broker", format!("logged in to {} with {}", mqtt.url, abilities.version))];
    findings.extend(abilities::check(components, &abilities, &plan));

    let returned = tester.round_trip(&tester.watermark).await;
    findings.push(match &returned {
        Ok(()) => Finding::ok("watermark", format!("a message to {} came back", tester.watermark)),
        Err(error) => {
            let detail = format!("{error}; without it, a backlog at the broker can cause false offline events");
            Finding::failure("watermark", detail, tester.acl_intro())
                .and([format!("topic readwrite {}/watermark/+", mqtt.group)])
        }
    });
    let Ok(plan) = plan else { return findings };
    findings.push(tester.check_sharing(&plan, returned.is_ok()).await);
    if returned.is_ok() && abilities.max_qos > 0 {
        findings.push(burst::check(&tester).await);
    }
    // MQTT 3.1.1 cannot refuse a message in its acknowledgement, so there an acknowledgement proves nothing.
    let answers_offers = abilities.version == Version::V5 && abilities.max_qos == 2;
    let can_offer = returned.is_ok() && answers_offers && permissions::holds_offers(&tester).await;
    findings.push(permissions::publishing(&tester, can_offer, sample.product()).await);
    let restricted = can_offer && permissions::is_restricted(&tester).await;
    findings.push(traffic::listen(&tester, listen, restricted, sample).await);
    findings
}

impl BrokerTester<'_> {
    pub async fn connect(&self) -> Result<Connection, MqttError> {
        self.components.broker.connect(&format!("{}-{:04x}", self.name, rand::random::<u16>()), Session::Clean).await
    }

    /// The sentence that comes before suggested ACL lines in a fix.
    pub fn acl_intro(&self) -> String {
        let login = self
            .components
            .settings
            .mqtt
            .url
            .username()
            .map_or("anonymous clients".into(), |name| format!("user {name}"));
        format!("allow it in the broker's ACL; in Mosquitto's acl_file, for {login}:")
    }

    /// Opens a connection that is subscribed to `filter`, which should match the watermark topic.
    pub async fn subscriber(&self, filter: &str) -> Result<Connection, MqttError> {
        let mut connection = self.connect().await?;
        subscribe(&mut connection, filter).await.map(|()| connection)
    }

    /// Sends a message to the watermark topic and waits for it to come back. Every payload that arrives meanwhile is
    /// passed to `seen`.
    pub async fn echo(&self, connection: &mut Connection, mut seen: impl FnMut(&[u8])) -> Result<(), MqttError> {
        let what = format!("a message to {}", self.watermark);
        connection.publish(&self.watermark, self.name.clone().into(), Qos::AtLeastOnce)?;
        let refusal = wait_for(connection, &what, |incoming| match incoming {
            Incoming::Published { refusal: Some(reason), .. } => Some(Some(reason)),
            Incoming::Message(message) => {
                seen(&message.payload);
                (message.payload == self.name).then_some(None)
            }
            _ => None,
        });
        refusal.await?.map_or(Ok(()), |reason| Err(MqttError::Refused { what, reason }))
    }

    async fn round_trip(&self, filter: &str) -> Result<(), MqttError> {
        let mut connection = self.subscriber(filter).await?;
        let outcome = self.echo(&mut connection, |_| ()).await;
        disconnect(connection).await;
        outcome
    }

    async fn check_sharing(&self, plan: &SubscriptionPlan, has_watermark: bool) -> Finding {
        const CHECK: &str = "shared subscriptions";
        let unused = |reason: &dyn std::fmt::Display| {
            let consequence = "Each daemon receives every report, so a second one adds availability and no capacity";
            Finding::ok(CHECK, format!("not used: {reason}. {consequence}"))
        };
        if let Some(reason) = &plan.unshared {
            return unused(reason);
        }
        if !has_watermark {
            return Finding::unknown(CHECK, "they are tried on the watermark topic, so allow that first");
        }
        match self.round_trip(&shared_filter(&self.name, &self.watermark)).await {
            Ok(()) => Finding::ok(CHECK, "a message came through one, so several daemons split the reports"),
            Err(error) => unused(&format!("they do not work here ({error})")),
        }
    }
}

fn login_failure(mqtt: &MqttSettings, error: &MqttError) -> Finding {
    let text = error.to_string();
    let fix = match error {
        _ if text.contains("ProtocolVersion") => {
            r#"set mqtt.version = "auto", and use a broker that speaks MQTT 5 or 3.1.1"#.into()
        }
        _ if text.contains("ClientId") => format!("let the broker accept client ids that start with {}-", mqtt.group),
        MqttError::Refused { .. } | MqttError::PublishRefused { .. } => {
            "name the user in mqtt.url, as mqtt://user@host, and set mqtt.password_file".into()
        }
        MqttError::Network(_) | MqttError::ConnectionRefused(_) | MqttError::ConnectionLost => {
            connection_fix("mqtt", &text, mqtt.uses_tls())
        }
    };
    Finding::failure("broker", text, fix)
}

pub async fn subscribe(connection: &mut Connection, filter: &str) -> Result<(), MqttError> {
    connection.subscribe(&[Subscription::live(filter)])?;
    let refusal = wait_for(connection, "the subscription", |incoming| match incoming {
        Incoming::Subscribed { grant: Grant::Refused(reason), .. } => Some(Some(reason)),
        Incoming::Subscribed { .. } => Some(None),
        _ => None,
    });
    let what = format!("a subscription to {filter}");
    refusal.await?.map_or(Ok(()), |reason| Err(MqttError::Refused { what, reason }))
}

/// Waits for the broker to answer a publish to `topic`, and returns its reason for refusing it, if it does.
pub async fn publish_refusal(connection: &mut Connection, topic: &str) -> Result<Option<String>, MqttError> {
    let pick = |incoming| if let Incoming::Published { refusal, .. } = incoming { Some(refusal) } else { None };
    wait_for(connection, topic, pick).await
}

/// Reads packets until `pick` returns a value or the time limit passes. `what` names the request in the error.
pub async fn wait_for<T>(
    connection: &mut Connection,
    what: &str,
    pick: impl FnMut(Incoming) -> Option<T>,
) -> Result<T, MqttError> {
    let found = timeout(RESPONSE_TIMEOUT, connection.find(pick)).await;
    found.map_err(|_| MqttError::Network(format!("nothing came back for {what}")))?
}

/// Ignores errors: the session is a clean one, so the broker keeps nothing even if the DISCONNECT is lost.
pub async fn disconnect(connection: Connection) {
    connection.close().await.ok();
}
