//! A channel as users write it, and the list of all kinds of channel.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::alertmanager::AlertmanagerChannel;
use super::dingtalk::DingTalkChannel;
use super::email::EmailChannel;
use super::feishu::FeishuChannel;
use super::mqtt::MqttChannel;
use super::pagerduty::PagerDutyChannel;
use super::slack::SlackChannel;
use super::teams::TeamsChannel;
use super::telegram::TelegramChannel;
use super::webhook::WebhookChannel;
use super::{AnyChannel, Receiver, Request, Transport, Webhook, boxed};
use crate::engine::ingest::TopicRouter;
use crate::model::{Key, Language, flattened};
use crate::notify::{Notification, SecretField, TemplateValues};

/// Where notifications are sent. Exactly one of `webhook`, `mqtt`, `alertmanager`, `email`, `pagerduty`, `slack`,
/// `teams`, `telegram`, `dingtalk`, `feishu` and `contact` is set. Answers hide keys and tokens, and all of a URL but its
/// scheme, host and port.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Channel {
    #[serde(flatten, deserialize_with = "flattened")]
    pub(super) webhook: Webhook,
    /// A topic to publish to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) mqtt: Option<String>,
    /// The URL of an Alertmanager.
    #[serde(skip_serializing_if = "Option::is_none")]
    alertmanager: Option<String>,
    /// An e-mail address.
    #[serde(skip_serializing_if = "Option::is_none")]
    email: Option<String>,
    /// The routing key of an Events API v2 integration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pagerduty: Option<String>,
    /// The URL of an incoming webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    slack: Option<String>,
    /// The URL of a workflow or an incoming webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    teams: Option<String>,
    /// A bot's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    telegram: Option<String>,
    /// The URL of a robot. `secret` signs its requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    dingtalk: Option<String>,
    /// The URL of a Feishu or Lark bot. `secret` signs its requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    feishu: Option<String>,
    /// The name of a contact, which stands for all its channels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contact: Option<Key>,
    /// With `telegram`: the id of a chat, or `@name` for a public channel.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "text_or_whole_number")]
    chat: Option<String>,
    /// With `pagerduty` or `telegram`: an address in place of the service's usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// In place of the setting `alarms.language`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) language: Option<Language>,
    /// Its id, if that is not the one that its address gives. It is stored, and neither shown nor taken from users.
    #[serde(rename = "keptId", skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub(super) kept_id: Option<String>,
}

fn text_or_whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Number(number) => Ok(Some(number.to_string())),
        _ => Err(serde::de::Error::custom("use text or a number")),
    }
}

impl Channel {
    /// The list of channels: the field that selects each, and its settings if that field is given.
    fn kinds(&self) -> [(&'static str, Option<AnyChannel<'_>>); 10] {
        let (http, url, secret) = (&self.webhook, self.url.as_deref(), self.webhook.secret.as_deref());
        let chat = self.chat.as_deref().unwrap_or_default();
        [
            ("webhook", http.url.as_ref().map(|_| boxed(WebhookChannel(http)))),
            ("mqtt", self.mqtt.as_deref().map(|topic| boxed(MqttChannel { topic }))),
            ("alertmanager", self.alertmanager.as_deref().map(|url| boxed(AlertmanagerChannel { url, http }))),
            ("email", self.email.as_deref().map(|address| boxed(EmailChannel { address }))),
            ("pagerduty", self.pagerduty.as_deref().map(|key| boxed(PagerDutyChannel { key, url }))),
            ("slack", self.slack.as_deref().map(|url| boxed(SlackChannel { url }))),
            ("teams", self.teams.as_deref().map(|url| boxed(TeamsChannel { url }))),
            ("telegram", self.telegram.as_deref().map(|token| boxed(TelegramChannel { token, chat, url }))),
            ("dingtalk", self.dingtalk.as_deref().map(|url| boxed(DingTalkChannel { url, secret }))),
            ("feishu", self.feishu.as_deref().map(|url| boxed(FeishuChannel { url, secret }))),
        ]
    }

    /// The settings that answers must mask. `path` is where the channel stands in its rule, such as `notify[0]`.
    pub fn secrets(&mut self, path: &str) -> Vec<SecretField<'_>> {
        // Every field is named, so that a new channel does not compile until its secrets have been considered.
        let Self {
            webhook,
            alertmanager,
            pagerduty,
            slack,
            teams,
            telegram,
            dingtalk,
            feishu,
            url,
            mqtt: _,
            email: _,
            contact: _,
            chat: _,
            language: _,
            kept_id: _,
        } = self;
        let urls = [
            ("alertmanager", alertmanager),
            ("slack", slack),
            ("teams", teams),
            ("dingtalk", dingtalk),
            ("feishu", feishu),
            ("url", url),
        ];
        let server = urls.iter().find_map(|(_, url)| (**url).clone());
        let mut secrets = webhook.secrets(path, server.as_deref());
        for (name, key, usual) in
            [("pagerduty", pagerduty, super::pagerduty::URL), ("telegram", telegram, super::telegram::URL)]
        {
            let server = server.as_deref().unwrap_or(usual);
            secrets.extend(key.as_mut().map(|key| SecretField::text(format!("{path}.{name}"), key, server)));
        }
        secrets.extend(
            urls.into_iter().filter_map(|(name, url)| Some(SecretField::url(format!("{path}.{name}"), url.as_mut()?))),
        );
        secrets
    }

    /// Checks the settings, filling in their templates with `sample`. An error starts with the field at fault.
    pub fn check(&self, sample: &TemplateValues, router: &TopicRouter) -> Result<(), String> {
        let given = Vec::from_iter(self.kinds().into_iter().filter_map(|(name, kind)| Some((name, kind?))));
        let (name, kind) = match (&given[..], &self.contact) {
            ([(name, kind)], None) => (name, kind),
            ([], Some(_)) if *self == (Self { contact: self.contact.clone(), ..Self::default() }) => return Ok(()),
            ([], Some(_)) => return Err("contact: it takes no other field; set those on the contact's channels".into()),
            _ => {
                let names = self.kinds().map(|(name, _)| name).join(", ");
                return Err(format!("webhook: a channel has exactly one of {names} and contact"));
            }
        };
        let Webhook { url: _, secret, headers, body, expect, per_minute } = &self.webhook;
        let options = [
            ("secret", secret.is_some()),
            ("headers", !headers.is_empty()),
            ("body", body.is_some()),
            ("expect", !expect.is_empty()),
            ("perMinute", per_minute.is_some()),
            ("chat", self.chat.is_some()),
            ("url", self.url.is_some()),
        ];
        if let Some((option, _)) =
            options.iter().find(|(option, is_given)| *is_given && !kind.options().contains(option))
        {
            return Err(format!("{name}: this channel takes no {option}"));
        }
        self.webhook.check_pace()?;
        kind.validate(sample, router)
    }

    /// The field that selects it, such as `email`.
    pub fn kind_name(&self) -> &'static str {
        self.kinds().into_iter().find_map(|(name, kind)| kind.map(|_| name)).unwrap_or("contact")
    }

    pub fn receiver(&self) -> Receiver {
        self.kind().receiver()
    }

    /// Whether the level is part of where an alarm went, as in the topic `alarms/{level}` or in Alertmanager's labels.
    /// What follows must then go under the same level, even if the rule has a new one.
    pub fn is_addressed_by_level(&self) -> bool {
        self.receiver() == Receiver::TracksAlarms || self.mqtt.as_ref().is_some_and(|topic| topic.contains("{level}"))
    }

    pub fn render(&self, notification: Notification, transport: &Transport) -> Request {
        let rendered =
            self.kind().render(&notification, &transport.wording.with_language(self.language), &transport.router);
        rendered
            .unwrap_or_else(|| Request::Notices { channel: Box::new(self.clone()), notices: vec![notification.notice] })
    }

    /// A checked channel has exactly one kind. One that has none gets a blank topic, so its deliveries are parked.
    pub(super) fn kind(&self) -> AnyChannel<'_> {
        self.kinds().into_iter().find_map(|(_, kind)| kind).unwrap_or_else(|| boxed(MqttChannel { topic: "" }))
    }
}

impl From<Webhook> for Channel {
    fn from(webhook: Webhook) -> Self {
        Self { webhook, ..Self::default() }
    }
}
