//! Checks whether the broker queues a burst of messages for a subscriber that is disconnected or slow.

use std::time::Duration;

use super::broker::{BrokerTester, disconnect, publish_refusal, subscribe, wait_for};
use super::finding::Finding;
use crate::engine::ingest::watermark_topic;
use crate::mqtt::{Connection, Incoming, MqttError, Qos, Session};

const CHECK: &str = "queueing";
/// More than the 1,000 messages that Mosquitto and EMQX queue by default, but still a negligible load.
const BURST_SIZE: usize = 1500;
/// The session expires after a minute, so that an interrupted run leaves nothing at the broker.
const SESSION: Session = Session::Persistent(Duration::from_secs(60));

pub async fn check(tester: &BrokerTester<'_>) -> Finding {
    match count_kept(tester).await {
        Ok(BURST_SIZE..) => {
            Finding::ok(CHECK, format!("all {BURST_SIZE} messages were kept for a subscriber that was away"))
        }
        Ok(kept) => Finding::warning(
            CHECK,
            format!(
                "the broker kept {kept} of {BURST_SIZE} messages for a subscriber, so a burst loses reports and events"
            ),
            "raise the broker's queue limit; in mosquitto.conf:",
        )
        .and(["max_queued_messages 10000000", "max_queued_bytes 536870912"]),
        Err(error) => Finding::unknown(CHECK, error),
    }
}

async fn count_kept(tester: &BrokerTester<'_>) -> Result<usize, MqttError> {
    // A sibling of the daemons' watermark topics: the same ACL line allows it, and no daemon receives it.
    let topic = watermark_topic(&tester.components.settings.mqtt.group, &tester.name, tester.abilities.version);
    let resume = || tester.components.broker.connect(&tester.name, SESSION);
    let mut subscriber = resume().await?;
    subscribe(&mut subscriber, &topic).await?;
    subscriber.close().await?;

    let mut sender = tester.connect().await?;
    let sent = send(&mut sender, &topic).await;
    disconnect(sender).await;

    let mut subscriber = resume().await?;
    let counted = match sent {
        Ok(()) => count(&mut subscriber).await,
        Err(error) => Err(error),
    };
    tester.components.broker.end_session(subscriber, &tester.name).await.ok();
    counted
}

async fn send(connection: &mut Connection, topic: &str) -> Result<(), MqttError> {
    let mut sent = 0;
    for answered in 0..BURST_SIZE {
        while sent < BURST_SIZE.min(answered + connection.window()) {
            connection.publish(topic, "burst".into(), Qos::AtLeastOnce)?;
            sent += 1;
        }
        let refusal = publish_refusal(connection, topic).await?;
        // A broker may report that its queue is full. That is no failure here, since the count will show it.
        if let Some(reason) = refusal.filter(|reason| reason != "QuotaExceeded") {
            return Err(MqttError::Refused { what: format!("a message to {topic}"), reason });
        }
    }
    Ok(())
}

/// Counts the queued messages. The broker does not say that it dropped some, so counting ends when no more arrive.
async fn count(connection: &mut Connection) -> Result<usize, MqttError> {
    for kept in 0..BURST_SIZE {
        match wait_for(connection, "the burst", |incoming| matches!(incoming, Incoming::Message(_)).then_some(())).await
        {
            Ok(()) => {}
            Err(_) if kept > 0 => return Ok(kept),
            Err(error) => return Err(error),
        }
    }
    Ok(BURST_SIZE)
}
