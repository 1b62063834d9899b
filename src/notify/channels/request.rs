//! What a delivery sends and where, as the outbox stores it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::mqtt::{self, MqttChannel};
use super::webhook::WebhookChannel;
use super::{AnyChannel, Channel, Content, Pace, Receiver, SendResult, Transport, Webhook, boxed};
use crate::notify::standard::{DIGEST_LINES, digest_of};
use crate::notify::wording::MAX_LENGTH;
use crate::notify::{News, Notice, TemplateValues, Wording};

/// It holds all that an attempt needs, so it outlives its rule.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    /// The webhook's templates are filled in at each attempt, so that corrected settings can be used.
    Call { webhook: Webhook, values: TemplateValues, body: String },
    Publish {
        topic: String,
        payload: String,
        /// What an alarm rule's topic was filled in with.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        values: Option<TemplateValues>,
    },
    /// It is stored with one notice. Several make a digest.
    Notices { channel: Box<Channel>, notices: Vec<Notice> },
}

impl Request {
    pub fn publish(topic: String, payload: String) -> Self {
        Self::Publish { topic, payload, values: None }
    }

    fn kind(&self) -> AnyChannel<'_> {
        match self {
            Self::Call { webhook, .. } => boxed(WebhookChannel(webhook)),
            Self::Publish { topic, .. } => boxed(MqttChannel { topic }),
            Self::Notices { channel, .. } => channel.kind(),
        }
    }

    /// Makes one attempt. `id` is the delivery's.
    pub async fn send(&self, id: &str, transport: &Transport) -> SendResult {
        let (values, notices, language) = match self {
            Self::Call { values, .. } => (values, &[][..], None),
            Self::Publish { .. } => (TemplateValues::none(), &[][..], None),
            Self::Notices { channel, notices } => (TemplateValues::none(), &notices[..], channel.language),
        };
        let wording = transport.wording.with_language(language);
        self.kind().send(Content { id, body: self.stored_body(), values, notices, wording }, transport).await
    }

    /// Updates it to the current settings of the channel that it was made for.
    pub fn follow(&mut self, current: &Channel, transport: &Transport) {
        match self {
            Self::Call { webhook, .. } => {
                if let Some(current) = current.kind().webhook() {
                    *webhook = current;
                }
            }
            Self::Publish { topic, values, .. } => {
                if let (Some(values), Some(template)) = (values, &current.mqtt)
                    && let Ok(filled) = values.topic(template, &transport.router)
                {
                    *topic = filled;
                }
            }
            Self::Notices { channel, .. } => **channel = current.clone(),
        }
    }

    /// Makes one attempt at each of some requests for one endpoint, in order. Each comes with its delivery's id.
    pub(in crate::notify) async fn send_all(requests: &[(&str, &Self)], transport: &Transport) -> Vec<SendResult> {
        let messages = requests.iter().map(|&(_, request)| match request {
            Self::Publish { topic, payload, .. } => Some((topic.as_str(), payload.as_str())),
            _ => None,
        });
        if let Some(messages) = messages.collect::<Option<Vec<_>>>() {
            return mqtt::send_all(&messages, transport).await;
        }
        let mut results = Vec::new();
        for (id, request) in requests {
            results.push(request.send(id, transport).await);
        }
        results
    }

    /// Whether it is a call to the URL that the channel posts to.
    pub fn calls(&self, channel: &Channel) -> bool {
        matches!(self, Self::Call { webhook, .. } if channel.kind().webhook().is_some_and(|it| it.url == webhook.url))
    }

    /// Whether it goes to the channel's address.
    pub fn goes_to(&self, channel: &Channel, transport: &Transport) -> bool {
        match self {
            Self::Call { .. } => self.calls(channel),
            Self::Publish { topic, values, .. } => (values.as_ref().zip(channel.mqtt.as_ref()))
                .is_some_and(|(values, template)| values.topic(template, &transport.router).as_ref() == Ok(topic)),
            Self::Notices { channel: own, .. } => own.address_id() == channel.address_id(),
        }
    }

    /// Whether it resolves or acknowledges an alert that its receiver keeps open.
    pub fn answers_alert(&self) -> bool {
        matches!(self, Self::Notices { channel, notices } if channel.receiver() == Receiver::TracksMessages
            && notices.iter().all(|notice| matches!(notice.news, News::Resolved | News::Acknowledged)))
    }

    /// Where it goes, without any secret.
    pub fn target(&self) -> String {
        self.kind().target()
    }

    /// The name of the outbox queue that it waits in.
    pub fn endpoint(&self) -> String {
        self.kind().endpoint()
    }

    pub(in crate::notify) fn pace(&self) -> Option<Pace> {
        let chosen = match self {
            Self::Call { webhook, .. } => webhook.per_minute,
            Self::Notices { channel, .. } => channel.webhook.per_minute,
            Self::Publish { .. } => None,
        };
        chosen.map(Pace::per_minute).or_else(|| self.kind().pace())
    }

    /// Whether the two can be sent as one digest.
    pub(in crate::notify) fn merges_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Notices { channel, .. }, Self::Notices { channel: same, .. }) => {
                channel.language == same.language && channel.receiver() == Receiver::Stateless
            }
            // Only an alarm rule's calls have a summary.
            (Self::Call { webhook, values, .. }, Self::Call { webhook: same, values: more, .. }) => {
                webhook == same
                    && self.pace().is_some()
                    && [values, more].iter().all(|it| !it.get("summary").is_empty())
            }
            _ => false,
        }
    }

    /// The fraction of a digest's length limit that its line takes up.
    pub(in crate::notify) fn share_of_digest(&self) -> f64 {
        // This allows for the line's time, and for the digest's heading.
        const MARGIN: usize = 16;
        match self {
            Self::Notices { .. } => (self.summary().encode_utf16().count() + MARGIN) as f64 / MAX_LENGTH as f64,
            _ => 1.0 / (DIGEST_LINES as f64 + 0.5),
        }
    }

    /// Whether it follows up a PagerDuty alert that was opened under another routing key than the channel has now.
    pub fn answers_other_key(&self, current: &Channel) -> bool {
        matches!(self, Self::Notices { channel, notices }
            if channel.pagerduty != current.pagerduty && notices.iter().all(|notice| !notice.threads.is_empty()))
    }

    /// One request for all of these, which [merge with](Self::merges_with) the first.
    pub(in crate::notify) fn digest(requests: &[&Self]) -> Option<Self> {
        let (mut notices, mut calls) = (Vec::new(), Vec::new());
        for request in requests {
            match request {
                Self::Notices { notices: more, .. } => notices.extend(more.iter().cloned()),
                Self::Call { values, body, .. } => calls.push((body.as_str(), values)),
                Self::Publish { .. } => {}
            }
        }
        match requests.first()? {
            Self::Notices { channel, .. } => Some(Self::Notices { channel: channel.clone(), notices }),
            Self::Call { webhook, .. } => {
                digest_of(&calls).map(|(body, values)| Self::Call { webhook: webhook.clone(), values, body })
            }
            Self::Publish { .. } => None,
        }
    }

    fn stored_body(&self) -> &str {
        match self {
            Self::Call { body, .. } | Self::Publish { payload: body, .. } => body,
            Self::Notices { .. } => "",
        }
    }

    /// The message, before any template of the channel is applied.
    pub(in crate::notify) fn body(&self) -> String {
        match self {
            Self::Notices { channel, notices } => {
                Wording::english().with_language(channel.language).text(notices).body()
            }
            _ => self.stored_body().to_owned(),
        }
    }

    /// One line that says what it is about.
    pub(in crate::notify) fn summary(&self) -> String {
        match self {
            Self::Notices { .. } => self.body().lines().next().unwrap_or_default().to_owned(),
            Self::Call { values, .. } | Self::Publish { values: Some(values), .. } => match values.get("summary") {
                "" => format!("{} is {}", values.get("deviceKey"), values.get("type")),
                summary => summary.to_owned(),
            },
            Self::Publish { topic, payload, .. } => {
                let body: Value = serde_json::from_str(payload).unwrap_or_default();
                body["data"]["summary"].as_str().unwrap_or(topic).to_owned()
            }
        }
    }
}
