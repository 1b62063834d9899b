//! The webhook channel: posts to a URL, signed as Standard Webhooks specifies. Scenes call webhooks through it too.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};
use utoipa::ToSchema;

use super::{ChannelKind, Content, Pace, Request, SendError, SendResult, Transport, dingtalk, feishu, slack};
use crate::engine::ingest::TopicRouter;
use crate::model;
use crate::notify::{Notification, SecretField, TemplateValues, Wording};

const MAX_HEADERS: usize = 16;
const RESERVED_HEADERS: [&str; 6] = [
    "content-length",
    "transfer-encoding",
    "connection",
    HEADER_WEBHOOK_ID,
    HEADER_WEBHOOK_SIGNATURE,
    HEADER_WEBHOOK_TIMESTAMP,
];

/// It has no `Debug`, as most of it is secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Webhook {
    /// The URL to post to. Answers hide all but its scheme, host and port.
    #[serde(rename = "webhook", skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Signs the requests: `whsec_` and then base64. Answers hide it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// Answers hide their values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// A template that replaces the standard body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    /// Fields that the JSON answer must have, for a service that answers 200 to a failure.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub expect: BTreeMap<String, Value>,
    /// The most requests in a minute, in place of the service's usual limit. Alarms that wait are merged into a digest.
    #[serde(rename = "perMinute", skip_serializing_if = "Option::is_none")]
    pub per_minute: Option<u32>,
}

struct HttpRequest {
    url: url::Url,
    headers: HeaderMap,
    body: String,
}

pub(super) struct WebhookChannel<'a>(pub &'a Webhook);

impl ChannelKind for WebhookChannel<'_> {
    fn address(&self) -> String {
        self.0.url.clone().unwrap_or_default()
    }

    fn validate(&self, sample: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        self.0.check(sample)
    }

    fn options(&self) -> &'static [&'static str] {
        &["secret", "headers", "body", "expect", "perMinute"]
    }

    fn webhook(&self) -> Option<Webhook> {
        Some(self.0.clone())
    }

    fn render(&self, notification: &Notification, wording: &Wording, _: &TopicRouter) -> Option<Request> {
        let (values, body) = (notification.values(wording), notification.standard_body(wording));
        Some(Request::Call { webhook: self.0.clone(), values, body })
    }

    /// A webhook that posts to a known chat service gets that service's rate limit.
    fn pace(&self) -> Option<Pace> {
        let services =
            [(&slack::HOSTS[..], slack::PACE), (&dingtalk::HOSTS, dingtalk::PACE), (&feishu::HOSTS, feishu::PACE)];
        let url = url::Url::parse(self.0.url.as_deref()?).ok()?;
        services
            .into_iter()
            .find(|(hosts, _)| hosts.contains(&url.host_str().unwrap_or_default()))
            .map(|(_, pace)| pace)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        Box::pin(async move {
            let HttpRequest { url, headers, body } =
                self.0.prepare(content.id, content.values, content.body).map_err(SendError::Permanent)?;
            let answer = transport.http.send(|client| client.post(url).headers(headers).body(body)).await?;
            answer.check_status("")?;
            if self.0.expect.is_empty() {
                return Ok(());
            }
            let answer = answer.json()?;
            match self.0.expect.iter().find(|(field, wanted)| answer[field] != **wanted) {
                None => Ok(()),
                Some((field, wanted)) => Err(SendError::Refused(match &answer[field] {
                    Value::Number(code) => format!("the answer's {field} is {code}, not {wanted}"),
                    _ => format!("the answer's {field} is not {wanted}"),
                })),
            }
        })
    }
}

impl Webhook {
    /// Checks the settings, filling in their templates with `sample`. An error starts with the field at fault.
    pub fn check(&self, sample: &TemplateValues) -> Result<(), String> {
        if self.url.is_some() {
            self.prepare("msg", sample, "").and(self.check_pace())
        } else if *self != Self::default() {
            Err("webhook: it is missing, and secret, headers, body, expect and perMinute belong with it".into())
        } else {
            Ok(())
        }
    }

    /// The settings that answers must mask. `path` is where the webhook stands in its rule. If the webhook has no URL
    /// of its own, `url` tells which server its secrets are meant for.
    pub fn secrets(&mut self, path: &str, url: Option<&str>) -> Vec<SecretField<'_>> {
        let server = self.url.as_deref().or(url).unwrap_or_default().to_owned();
        let headers = self.headers.iter_mut().filter(|(name, _)| !name.eq_ignore_ascii_case(CONTENT_TYPE.as_str()));
        headers
            .map(|(name, value)| SecretField::text(format!("{path}.headers.{name}"), value, &server))
            .chain(self.secret.as_mut().map(|secret| SecretField::text(format!("{path}.secret"), secret, &server)))
            .chain(self.url.as_mut().map(|url| SecretField::url(format!("{path}.webhook"), url)))
            .collect()
    }

    pub(super) fn check_pace(&self) -> Result<(), String> {
        match self.per_minute {
            Some(0 | 6001..) => Err("perMinute: use 1 to 6000".into()),
            _ => Ok(()),
        }
    }

    /// Fills in the templates, and signs with the time of this attempt, because receivers reject an old timestamp.
    fn prepare(&self, id: &str, values: &TemplateValues, standard_body: &str) -> Result<HttpRequest, String> {
        let url = values.url(self.url.as_deref().unwrap_or_default()).map_err(|why| format!("webhook: {why}"))?;
        let body = match &self.body {
            Some(template) => values.payload(template).map_err(|why| format!("body: {why}"))?,
            None => standard_body.to_owned(),
        };
        let timestamp = model::now() / 1000;
        let mut headers = self.custom_headers(values)?;
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        headers.insert(HEADER_WEBHOOK_ID, header_value(id)?);
        headers.insert(HEADER_WEBHOOK_TIMESTAMP, timestamp.into());
        if let Some(secret) = self.secret.as_deref().map(str::trim) {
            let signer = standardwebhooks::Webhook::new(secret).ok().filter(|_| !matches!(secret, "" | "whsec_"));
            let signature = signer.and_then(|signer| signer.sign(id, timestamp, body.as_bytes()).ok());
            let signature =
                signature.ok_or("secret: write whsec_ and then base64, as from `openssl rand -base64 32`")?;
            headers.insert(HEADER_WEBHOOK_SIGNATURE, header_value(&signature)?);
        }
        Ok(HttpRequest { url, headers, body })
    }

    fn custom_headers(&self, values: &TemplateValues) -> Result<HeaderMap, String> {
        if self.headers.len() > MAX_HEADERS {
            return Err(format!("headers: use at most {MAX_HEADERS}"));
        }
        let header = |(name, template): (&String, &String)| {
            // The error does not quote the name: a user may have put a whole header line there, secret included.
            let name = HeaderName::try_from(name).map_err(|_| "headers: a name has only letters, digits and -")?;
            if RESERVED_HEADERS.contains(&name.as_str()) {
                return Err(format!("headers.{name}: the daemon sets this header itself"));
            }
            let value = values.header(template.trim()).and_then(|value| header_value(&value));
            Ok((name.clone(), value.map_err(|why| format!("headers.{name}: {why}"))?))
        };
        self.headers.iter().map(header).collect()
    }
}

fn header_value(text: &str) -> Result<HeaderValue, String> {
    HeaderValue::try_from(text).map_err(|_| "a header cannot hold control characters".into())
}
