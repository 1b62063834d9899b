//! The MQTT channel: publishes to a topic on the daemon's own broker.

use futures::future::BoxFuture;

use super::{ChannelKind, Content, Request, SendError, SendResult, Transport};
use crate::engine::ingest::TopicRouter;
use crate::mqtt::{MqttError, Outgoing};
use crate::notify::template::check_topic;
use crate::notify::{Notification, TemplateValues, Wording};

/// All MQTT messages share one queue, so they reach the broker in the order that they were made.
pub const ENDPOINT: &str = "mqtt";
/// The connection to the broker keeps messages in order, so many can be sent without waiting for each.
pub(super) const MAX_IN_FLIGHT: usize = 200;

pub(super) struct MqttChannel<'a> {
    /// A template in a rule. In a stored request it has been filled in.
    pub topic: &'a str,
}

impl ChannelKind for MqttChannel<'_> {
    fn address(&self) -> String {
        self.topic.into()
    }

    fn validate(&self, sample: &TemplateValues, router: &TopicRouter) -> Result<(), String> {
        sample.topic(self.topic, router).map(drop).map_err(|why| format!("mqtt: {why}"))
    }

    fn options(&self) -> &'static [&'static str] {
        &[]
    }

    fn render(&self, notification: &Notification, wording: &Wording, router: &TopicRouter) -> Option<Request> {
        // A topic that cannot be filled in is left blank. The delivery is then parked, where users can see it.
        let values = notification.values(wording);
        let topic = values.topic(self.topic, router).unwrap_or_default();
        Some(Request::Publish { topic, payload: notification.standard_body(wording), values: Some(values) })
    }

    fn endpoint(&self) -> String {
        ENDPOINT.to_owned()
    }

    fn target(&self) -> String {
        format!("mqtt:{}", self.topic)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        Box::pin(async move { send_all(&[(self.topic, content.body)], transport).await.remove(0) })
    }
}

/// Publishes each payload on its topic, in order.
pub(super) async fn send_all(messages: &[(&str, &str)], transport: &Transport) -> Vec<SendResult> {
    let checks = messages.iter().map(|(topic, _)| check_topic(topic, &transport.router).map_err(SendError::Permanent));
    let mut results = Vec::from_iter(checks);
    let valid = messages.iter().zip(&results).filter(|(_, check)| check.is_ok());
    let valid =
        valid.map(|(&(topic, payload), _)| Outgoing { topic: topic.into(), payload: payload.to_owned().into() });
    let outcomes = transport.publisher.attempt_each(valid.collect()).await;
    for (result, outcome) in results.iter_mut().filter(|check| check.is_ok()).zip(outcomes) {
        *result = outcome.map_err(classify);
    }
    results
}

fn classify(error: MqttError) -> SendError {
    match error {
        MqttError::PublishRefused { is_over_quota: false, .. } => SendError::Permanent(error.to_string()),
        // A quota frees up again, and a lost connection or a refused login is no fault of this message.
        _ => SendError::Retry(error.to_string()),
    }
}
