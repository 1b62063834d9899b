//! Tests what the broker really supports, by sending messages over a separate, short-lived connection.
//!
//! A broker without shared subscriptions may treat `$share/…` as an ordinary filter, grant it, and deliver nothing.
//! On the ingest connection that looks the same as a long backlog. A new connection has no backlog, so it can tell
//! the two apart.

use std::time::Duration;

use tokio::time::timeout;

use super::plan::shared_filter;
use crate::mqtt::{Broker, Connection, Grant, Incoming, Message, MqttError, Qos, Retained, Session, Subscription};

/// How long a message has to come back once the broker has confirmed it.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(1);
/// A subscription may take a moment to reach every node of a cluster, so the message is sent several times.
const SENDS: u32 = 4;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// What a trial found. The default means that nothing is known, as when the ACL forbids the trial's client id or
/// topic.
#[derive(Debug, Clone, Copy, Default)]
pub struct Trial {
    /// A message to a watermark topic came back through a plain subscription.
    pub watermark_returns: bool,
    /// Whether a message came back through a shared subscription. `None` if that was not tested.
    pub sharing_works: Option<bool>,
    /// Subscribing again to a filter does not change its Retain As Published option, as in Mosquitto 2.0.
    pub keeps_retain_option: bool,
}

/// What to try, and under which names.
pub struct TrialSetup<'a> {
    pub client_id: String,
    pub topic: String,
    /// The share group, if shared subscriptions are to be tried.
    pub group: Option<&'a str>,
    pub tries_retain_option: bool,
}

impl Trial {
    /// Never fails: if the trial ends early, it returns what was found until then.
    pub async fn run(broker: &Broker, setup: &TrialSetup<'_>) -> Self {
        let mut trial = Self::default();
        let outcome = async {
            let mut connection = broker.connect(&setup.client_id, Session::Clean).await?;
            trial.examine(&mut connection, setup).await?;
            connection.close().await
        };
        if let Err(error) = outcome.await {
            tracing::debug!("the trial of the broker's subscriptions ended early: {error}");
        }
        trial
    }

    async fn examine(&mut self, connection: &mut Connection, setup: &TrialSetup<'_>) -> Result<(), MqttError> {
        let topic = &setup.topic;
        let retained = if setup.tries_retain_option { Retained::Tracked } else { Retained::Never };
        let plain = Subscription { filter: topic.clone(), retained };
        self.watermark_returns = subscribe(connection, plain).await? && round_trip(connection, topic, "plain").await?;
        if !self.watermark_returns {
            return Ok(());
        }
        if let Some(group) = setup.group {
            unsubscribe(connection, topic).await?;
            let shared = shared_filter(group, topic);
            // Some brokers refuse `$share` by closing the connection.
            self.sharing_works = Some(false);
            if subscribe(connection, Subscription::live(&shared)).await? {
                self.sharing_works = Some(round_trip(connection, topic, "shared").await?);
                unsubscribe(connection, &shared).await?;
            }
        }
        if setup.tries_retain_option {
            for retained in [Retained::Tracked, Retained::Replay] {
                subscribe(connection, Subscription { filter: topic.clone(), retained }).await?;
            }
            connection.clear_retained(topic)?;
            let is_ours = |incoming| message(incoming).filter(|message| message.payload.is_empty());
            self.keeps_retain_option = await_answer(connection, is_ours).await?.retained;
        }
        Ok(())
    }
}

/// The broker's uptime as it last published it. Only Mosquitto and brokers that imitate its `$SYS` topics do so.
pub async fn uptime(broker: &Broker, client_id: &str) -> Option<Duration> {
    const TOPIC: &str = "$SYS/broker/uptime";
    let mut connection = broker.connect(client_id, Session::Clean).await.ok()?;
    connection.subscribe(&[Subscription { filter: TOPIC.into(), retained: Retained::Replay }]).ok()?;
    // A retained message arrives before the UNSUBACK, so the UNSUBACK shows without a timeout that there is none.
    connection.unsubscribe(TOPIC).ok()?;
    let uptime = await_answer(&mut connection, |incoming| match incoming {
        Incoming::Message(message) => Some(Some(message.payload)),
        Incoming::Unsubscribed { .. } => Some(None),
        _ => None,
    });
    let payload = uptime.await.ok()?;
    connection.close().await.ok();
    str::from_utf8(&payload?).ok()?.strip_suffix(" seconds")?.parse().ok().map(Duration::from_secs)
}

/// Returns whether the broker granted the subscription.
async fn subscribe(connection: &mut Connection, subscription: Subscription) -> Result<bool, MqttError> {
    connection.subscribe(&[subscription])?;
    await_answer(connection, |incoming| match incoming {
        Incoming::Subscribed { grant, .. } => Some(matches!(grant, Grant::Accepted(_))),
        _ => None,
    })
    .await
}

async fn unsubscribe(connection: &mut Connection, filter: &str) -> Result<(), MqttError> {
    connection.unsubscribe(filter)?;
    await_answer(connection, |incoming| matches!(incoming, Incoming::Unsubscribed { .. }).then_some(())).await
}

/// Publishes `payload`, and returns whether the broker delivers it back to us.
async fn round_trip(connection: &mut Connection, topic: &str, payload: &'static str) -> Result<bool, MqttError> {
    let is_ours = |message: &Message| message.payload == payload;
    for _ in 0..SENDS {
        let (sent, mut returned) = (connection.publish(topic, payload.into(), Qos::AtLeastOnce)?, false);
        let refusal = await_answer(connection, |incoming| match incoming {
            Incoming::Published { id, refusal } if id == sent => Some(refusal),
            other => {
                returned |= message(other).as_ref().is_some_and(is_ours);
                None
            }
        });
        if refusal.await?.is_some() || returned {
            return Ok(returned);
        }
        let arrival = connection.find(|incoming| message(incoming).filter(is_ours));
        if let Ok(arrived) = timeout(DELIVERY_TIMEOUT / SENDS, arrival).await {
            return arrived.map(|_| true);
        }
    }
    Ok(false)
}

fn message(incoming: Incoming) -> Option<Message> {
    match incoming {
        Incoming::Message(message) => Some(message),
        _ => None,
    }
}

async fn await_answer<T>(connection: &mut Connection, pick: impl FnMut(Incoming) -> Option<T>) -> Result<T, MqttError> {
    timeout(ANSWER_TIMEOUT, connection.find(pick)).await.map_err(|_| MqttError::Network("no answer".into()))?
}
