//! The Alertmanager channel: posts one alert for each alarm to Prometheus Alertmanager's API.
//!
//! It is a webhook with a fixed path and body, and its requests are stored, queued and sent as a webhook's.

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::webhook::WebhookChannel;
use super::{ChannelKind, Content, Request, SendResult, Transport, Webhook};
use crate::engine::ingest::TopicRouter;
use crate::notify::{AlarmDetails, Notification, SecretField, TEST_DEVICE, TemplateValues, rfc3339};

const ALERTS_PATH: &str = "/api/v2/alerts";

pub(super) struct AlertmanagerChannel<'a> {
    /// With or without [`ALERTS_PATH`].
    pub url: &'a str,
    /// The webhook settings that were given beside the URL. Only `headers` is allowed.
    pub http: &'a Webhook,
}

/// The URL may hold a password or a token.
pub(super) fn secret<'a>(path: &str, url: &'a mut String) -> SecretField<'a> {
    SecretField::url(format!("{path}.alertmanager"), url)
}

impl AlertmanagerChannel<'_> {
    fn alerts_webhook(&self) -> Webhook {
        let root = self.url.trim_end_matches('/').trim_end_matches(ALERTS_PATH);
        Webhook { url: Some([root, ALERTS_PATH].concat()), ..self.http.clone() }
    }
}

impl ChannelKind for AlertmanagerChannel<'_> {
    fn address(&self) -> &str {
        self.url
    }

    fn validate(&self, sample: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        if *self.http != (Webhook { headers: self.http.headers.clone(), ..Webhook::default() }) {
            return Err("alertmanager: it takes headers, but no secret, body or expect".into());
        } else if self.url.contains(['?', '#']) {
            return Err("alertmanager: give its address with no query, such as http://localhost:9093".into());
        }
        sample.url(self.url).map_err(|why| format!("alertmanager: {why}"))?;
        self.alerts_webhook().check(sample)
    }

    fn tracks_each_alarm(&self) -> bool {
        true
    }

    fn webhook(&self) -> Option<Webhook> {
        Some(self.alerts_webhook())
    }

    fn render(&self, notification: Notification, _: &TopicRouter) -> Request {
        let alerts: Value = match notification.is_test {
            true => json!([test_alert(&notification)]),
            false => notification.alarms.iter().map(|alarm| alert(&notification, alarm)).collect(),
        };
        Request::Call { webhook: self.alerts_webhook(), values: notification.values, body: alerts.to_string() }
    }

    fn endpoint(&self) -> String {
        WebhookChannel(&self.alerts_webhook()).endpoint()
    }

    fn target(&self) -> String {
        WebhookChannel(&self.alerts_webhook()).target()
    }

    fn send<'a>(&'a self, id: &'a str, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        Box::pin(async move { WebhookChannel(&self.alerts_webhook()).send(id, content, transport).await })
    }
}

/// A firing alert has no `endsAt`, so Alertmanager counts its `resolve_timeout` from when it arrives, however late.
fn alert(Notification { rule, level, .. }: &Notification, alarm: &AlarmDetails) -> Value {
    let mut alert = json!({
        "labels": {"alertname": rule, "severity": level},
        "annotations": {"summary": alarm.summary, "reason": alarm.reason, "alarm": alarm.id},
        "startsAt": rfc3339(alarm.raised_at),
    });
    alarm.labels.iter().for_each(|(name, value)| alert["labels"][name] = value.as_str().into());
    if let Some(at) = alarm.resolved_at {
        alert["endsAt"] = rfc3339(at).into();
    }
    alert
}

fn test_alert(Notification { rule, level, summary, .. }: &Notification) -> Value {
    json!({
        "labels": {"alertname": rule, "severity": level, "device": TEST_DEVICE, "test": "true"},
        "annotations": {"summary": summary},
    })
}
