//! The Feishu channel, which is also Lark's: posts to a group's custom bot.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::BoxFuture;
use ring::hmac;
use serde_json::{Value, json};

use super::http::check_url;
use super::{ChannelKind, Content, Pace, SendError, SendResult, Transport};
use crate::engine::ingest::TopicRouter;
use crate::model;
use crate::notify::TemplateValues;

pub(super) const HOSTS: [&str; 2] = ["open.feishu.cn", "open.larksuite.com"];
/// A bot takes 5 messages a second, and 100 a minute.
pub(super) const PACE: Pace = Pace::new(3, 650);

pub(super) struct FeishuChannel<'a> {
    pub url: &'a str,
    pub secret: Option<&'a str>,
}

impl ChannelKind for FeishuChannel<'_> {
    fn address(&self) -> String {
        self.url.into()
    }

    fn validate(&self, _: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        check_url("feishu", self.url)
    }

    fn options(&self) -> &'static [&'static str] {
        &["secret", "perMinute"]
    }

    fn pace(&self) -> Option<Pace> {
        Some(PACE)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        // In a message of the type `text`, `<at>` is a mention. In a post, a mention is an element of its own.
        let text = content.text();
        let lines = text.lines.iter().map(|line| json!([{"tag": "text", "text": line}]));
        let link = json!([{"tag": "a", "text": text.link_label, "href": text.link}]);
        let post = json!({"title": text.heading, "content": Value::from_iter(lines.chain([link]))});
        let mut body = json!({"msg_type": "post", "content": {"post": {"zh_cn": post}}});
        if let Some(secret) = self.secret.map(str::trim) {
            // Unlike DingTalk, Feishu takes the time and the secret as the key, and signs nothing.
            let time = (model::now() / 1000).to_string();
            let key = hmac::Key::new(hmac::HMAC_SHA256, format!("{time}\n{secret}").as_bytes());
            (body["timestamp"], body["sign"]) = (time.into(), BASE64_STANDARD.encode(hmac::sign(&key, b"")).into());
        }
        Box::pin(async move {
            let answer = transport.http.post_json(self.url, &body).await?;
            match answer.json()?["code"].as_i64() {
                Some(11_232 | 99_991_400) => Err(SendError::Retry("Feishu is limiting the bot's rate".into())),
                Some(19_021) => {
                    Err(SendError::Refused("Feishu refused the signature; check the secret and the clock".into()))
                }
                Some(19_022 | 19_024) => {
                    Err(SendError::Refused("Feishu's security check failed; check the keyword or IP list".into()))
                }
                Some(0) => answer.check_status(""),
                Some(code) => {
                    answer.check_status("").and(Err(SendError::Refused(format!("Feishu reported the error {code}"))))
                }
                None => answer.check_status("").and(Err(SendError::Refused("the answer has no code".into()))),
            }
        })
    }
}
