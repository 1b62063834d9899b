//! The Slack channel: posts to an incoming webhook.

use futures::future::BoxFuture;
use serde_json::json;

use super::http::check_url;
use super::{ChannelKind, Content, Pace, SendResult, Transport};
use crate::engine::ingest::TopicRouter;
use crate::notify::TemplateValues;

pub(super) const HOSTS: [&str; 1] = ["hooks.slack.com"];
/// Slack takes one message a second.
pub(super) const PACE: Pace = Pace::new(1, 1100);

pub(super) struct SlackChannel<'a> {
    pub url: &'a str,
}

impl ChannelKind for SlackChannel<'_> {
    fn address(&self) -> String {
        self.url.into()
    }

    fn validate(&self, _: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        check_url("slack", self.url)
    }

    fn pace(&self) -> Option<Pace> {
        Some(PACE)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        // Slack reads `<!channel>` as a mention everywhere but in plain text. `text` is what a phone's alert shows.
        let text = content.text();
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let link = format!("<{}|{}>", escaped(&text.link), text.link_label);
        let blocks = json!([
            {"type": "section", "text": {"type": "plain_text", "text": text.body(), "emoji": false}},
            {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": true}},
        ]);
        let body = json!({"text": escaped(&text.heading), "mrkdwn": false, "unfurl_links": false, "blocks": blocks});
        Box::pin(async move {
            let answer = transport.http.post_json(self.url, &body).await?;
            // An error's body is a code, such as `channel_is_archived`.
            let is_code = |text: &&str| text.len() < 50 && text.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
            answer.check_status(Some(answer.text()).filter(is_code).unwrap_or_default())
        })
    }
}
