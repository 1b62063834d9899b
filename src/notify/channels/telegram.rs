//! The Telegram channel: sends a message as a bot.

use futures::future::BoxFuture;
use serde_json::json;

use super::http::check_url;
use super::{ChannelKind, Content, Pace, SendError, SendResult, Transport};
use crate::engine::ingest::TopicRouter;
use crate::model::DurationMs;
use crate::notify::TemplateValues;
use crate::notify::wording::one_line;

pub(super) const URL: &str = "https://api.telegram.org";
/// Telegram takes 20 messages a minute for a group.
const PACE: Pace = Pace::new(1, 3200);

pub(super) struct TelegramChannel<'a> {
    pub token: &'a str,
    pub chat: &'a str,
    pub url: Option<&'a str>,
}

impl TelegramChannel<'_> {
    fn method_url(&self) -> String {
        format!("{}/bot{}/sendMessage", self.url.unwrap_or(URL).trim_end_matches('/'), self.token)
    }
}

impl ChannelKind for TelegramChannel<'_> {
    fn address(&self) -> String {
        format!("{} {}", self.method_url(), self.chat)
    }

    fn validate(&self, _: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let is_token =
            |(bot, key): (&str, &str)| bot.parse::<u64>().is_ok() && !key.is_empty() && key.chars().all(is_allowed);
        if !self.token.split_once(':').is_some_and(is_token) {
            return Err("telegram: give the bot's token, which is a number, a colon and then letters".into());
        } else if self.chat.parse::<i64>().is_err()
            && !self.chat.strip_prefix('@').is_some_and(|name| name.chars().all(is_allowed))
        {
            return Err("chat: give the id of a chat, such as -1001234567890, or @name for a public channel".into());
        }
        check_url("url", &self.method_url())
    }

    fn options(&self) -> &'static [&'static str] {
        &["chat", "url", "perMinute"]
    }

    fn target(&self) -> String {
        format!("telegram:{}", self.chat)
    }

    fn pace(&self) -> Option<Pace> {
        Some(PACE)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        // Even without markup, Telegram finds mentions, commands and links in text, unless it is marked as code.
        let text = content.text();
        let code = json!({"type": "code", "offset": 0, "length": text.body().encode_utf16().count()});
        let body = json!({
            "chat_id": self.chat, "text": text.with_link(), "entities": [code], "link_preview_options": {"is_disabled": true},
        });
        Box::pin(async move {
            let answer = transport.http.post_json(&self.method_url(), &body).await?;
            let json = answer.json()?;
            if let Some(seconds) = json["parameters"]["retry_after"].as_u64() {
                return Err(SendError::RetryAfter(
                    "Telegram asked for a pause".into(),
                    DurationMs::seconds(seconds.min(86_400)),
                ));
            }
            let description = json["description"].as_str().unwrap_or_default().replace(self.token, "");
            answer.check_status(&one_line(&description, 100))?;
            if json["ok"] == true { Ok(()) } else { Err(SendError::Refused("the answer is not Telegram's ok".into())) }
        })
    }
}
