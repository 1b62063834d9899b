//! The Alertmanager channel: posts one alert for each alarm to Prometheus Alertmanager's API.
//!
//! It is a webhook with a fixed path and body, and its requests are stored, queued and sent as a webhook's.

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::webhook::WebhookChannel;
use super::{ChannelKind, Content, Receiver, Request, SendResult, Transport, Webhook};
use crate::engine::ingest::TopicRouter;
use crate::notify::{AlarmDetails, News, Notice, Notification, TEST_DEVICE, TemplateValues, Wording, rfc3339};

const ALERTS_PATH: &str = "/api/v2/alerts";

pub(super) struct AlertmanagerChannel<'a> {
    /// With or without [`ALERTS_PATH`].
    pub url: &'a str,
    /// The webhook settings that were given beside the URL. Only `headers` is allowed.
    pub http: &'a Webhook,
}

impl AlertmanagerChannel<'_> {
    fn alerts_webhook(&self) -> Webhook {
        let root = self.url.trim_end_matches('/').trim_end_matches(ALERTS_PATH);
        Webhook { url: Some([root, ALERTS_PATH].concat()), ..self.http.clone() }
    }
}

impl ChannelKind for AlertmanagerChannel<'_> {
    fn address(&self) -> String {
        self.url.into()
    }

    fn validate(&self, sample: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        if self.url.contains(['?', '#']) {
            return Err("alertmanager: give its address with no query, such as http://localhost:9093".into());
        }
        sample.url(self.url).map_err(|why| format!("alertmanager: {why}"))?;
        self.alerts_webhook().check(sample)
    }

    fn options(&self) -> &'static [&'static str] {
        &["headers"]
    }

    fn receiver(&self) -> Receiver {
        Receiver::TracksAlarms
    }

    fn webhook(&self) -> Option<Webhook> {
        Some(self.alerts_webhook())
    }

    fn render(&self, notification: &Notification, wording: &Wording, _: &TopicRouter) -> Option<Request> {
        let alerts: Value = match notification.notice.news {
            News::Test => json!([test_alert(notification)]),
            _ => notification.alarms.iter().map(|alarm| alert(&notification.notice, alarm)).collect(),
        };
        let (webhook, values) = (self.alerts_webhook(), notification.values(wording));
        Some(Request::Call { webhook, values, body: alerts.to_string() })
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        Box::pin(async move { WebhookChannel(&self.alerts_webhook()).send(content, transport).await })
    }
}

/// A firing alert has no `endsAt`, so Alertmanager counts its `resolve_timeout` from when it arrives, however late.
fn alert(Notice { rule, level, .. }: &Notice, alarm: &AlarmDetails) -> Value {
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

fn test_alert(Notification { notice, data, .. }: &Notification) -> Value {
    json!({
        "labels": {"alertname": notice.rule, "severity": notice.level, "device": TEST_DEVICE, "test": "true"},
        "annotations": {"summary": data["summary"]},
    })
}
