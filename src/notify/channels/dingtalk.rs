//! The DingTalk channel: posts to a group's robot.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::BoxFuture;
use ring::hmac;
use serde_json::json;

use super::http::check_url;
use super::{ChannelKind, Content, Pace, SendError, SendResult, Transport};
use crate::engine::ingest::TopicRouter;
use crate::model::{self, DurationMs};
use crate::notify::TemplateValues;
use crate::notify::template::parse_url;

pub(super) const HOSTS: [&str; 1] = ["oapi.dingtalk.com"];
/// A robot takes 20 messages a minute, and is blocked for 10 minutes after more. This leaves room for two tests.
pub(super) const PACE: Pace = Pace::new(3, 4000);

pub(super) struct DingTalkChannel<'a> {
    pub url: &'a str,
    pub secret: Option<&'a str>,
}

impl ChannelKind for DingTalkChannel<'_> {
    fn address(&self) -> String {
        self.url.into()
    }

    fn validate(&self, _: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        check_url("dingtalk", self.url)
    }

    fn options(&self) -> &'static [&'static str] {
        &["secret", "perMinute"]
    }

    fn pace(&self) -> Option<Pace> {
        Some(PACE)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        // A text message has no markup, and mentions only those in a field `at`.
        let body = json!({"msgtype": "text", "text": {"content": content.text().with_link() + "\n(presenced)"}});
        Box::pin(async move {
            let mut url = parse_url(self.url).map_err(SendError::Permanent)?;
            if let Some(secret) = self.secret.map(str::trim) {
                let (time, key) = (model::now().to_string(), hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()));
                let signature = BASE64_STANDARD.encode(hmac::sign(&key, format!("{time}\n{secret}").as_bytes()));
                url.query_pairs_mut().append_pair("timestamp", &time).append_pair("sign", &signature);
            }
            let answer = transport.http.post_json(url.as_str(), &body).await?;
            answer.check_status("")?;
            match answer.json()?["errcode"].as_i64() {
                Some(0) => Ok(()),
                Some(-1) => Err(SendError::Retry("DingTalk is busy".into())),
                Some(130_101 | 410_100) => Err(SendError::RetryAfter(
                    "DingTalk has blocked the robot for sending too fast".into(),
                    DurationMs::seconds(60),
                )),
                Some(310_000) => Err(SendError::Refused(
                    "DingTalk's security check failed; check the secret, keyword or IP list".into(),
                )),
                Some(code) => Err(SendError::Refused(format!("DingTalk reported the error {code}"))),
                None => Err(SendError::Refused("the answer has no errcode".into())),
            }
        })
    }
}
