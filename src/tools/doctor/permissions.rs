//! Checks whether the broker's ACL lets us publish to a topic, without any subscriber receiving a message.
//!
//! It sends an "offer": the first half of a QoS 2 publish, which is never completed. The broker's answer says whether
//! it accepts the message. MQTT lets a broker deliver after either half, so an offer is first tried on the watermark
//! topic, and no other topic is tried if the broker delivers that one.

use super::broker::{BrokerTester, disconnect, publish_refusal};
use super::finding::{Finding, Verdict};
use crate::engine::ingest::PUBLISHED_TOPICS;
use crate::mqtt::MqttError;

const CHECK: &str = "publishing";
/// A placeholder for the device or the service in a topic.
const PLACEHOLDER: &str = "presenced-doctor";

/// Whether the broker leaves an offered message undelivered, even after its sender has disconnected.
pub async fn holds_offers(tester: &BrokerTester<'_>) -> bool {
    let Ok(mut subscriber) = tester.subscriber(&tester.watermark).await else { return false };
    let mut delivered = false;
    let accepted = matches!(offer(tester, &tester.watermark).await, Ok(None));
    let echoed = tester.echo(&mut subscriber, |payload| delivered |= payload.is_empty()).await.is_ok();
    disconnect(subscriber).await;
    accepted && echoed && !delivered
}

/// Whether an ACL is in force for our login. Call it only if the broker [`holds_offers`].
pub async fn is_restricted(tester: &BrokerTester<'_>) -> bool {
    !matches!(offer(tester, &tester.name).await, Ok(None))
}

/// Checks every topic that the daemon publishes to. `product` should be a real product, since an ACL may name products.
pub async fn publishing(tester: &BrokerTester<'_>, can_offer: bool, product: Option<&str>) -> Finding {
    let rule = |filter: &&str| format!("topic write {filter}");
    if !can_offer {
        let detail = "it cannot be tried here without sending false messages";
        return Finding::unknown(CHECK, detail).and([tester.acl_intro()]).and(PUBLISHED_TOPICS.iter().map(rule));
    }
    let mut refused = Vec::new();
    for filter in PUBLISHED_TOPICS {
        let topic = filter.replacen('+', product.unwrap_or(PLACEHOLDER), 1).replace('+', PLACEHOLDER);
        // An error counts as a refusal, since some brokers refuse by closing the connection.
        if !matches!(offer(tester, &topic).await, Ok(None)) {
            refused.push(filter);
        }
    }
    if refused.is_empty() {
        return Finding::ok(CHECK, format!("all {} topics are allowed", PUBLISHED_TOPICS.len()));
    }
    // Topics that name a device carry commands and firmware offers, which not every site uses.
    let verdict = if refused.iter().all(|filter| filter.contains('+')) { Verdict::Warning } else { Verdict::Failure };
    let finding = Finding::failure(CHECK, format!("the broker refuses {}", refused.join(", ")), tester.acl_intro());
    Finding { verdict, ..finding.and(refused.iter().map(rule)) }
}

/// Returns the broker's reason for refusing, if it does. Each offer has its own connection, because an unfinished
/// publish keeps its slot in the window of unacknowledged messages.
async fn offer(tester: &BrokerTester<'_>, topic: &str) -> Result<Option<String>, MqttError> {
    let mut connection = tester.connect().await?;
    connection.test_publish(topic)?;
    let refusal = publish_refusal(&mut connection, topic).await;
    disconnect(connection).await;
    refusal
}
