//! The Microsoft Teams channel: posts an Adaptive Card to a workflow, or to an older incoming webhook.

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::http::check_url;
use super::{ChannelKind, Content, Pace, SendError, SendResult, Transport};
use crate::engine::ingest::TopicRouter;
use crate::notify::TemplateValues;

/// Teams takes four requests a second.
const PACE: Pace = Pace::new(2, 1000);
/// An incoming webhook answers 200 even if it has failed, with these words and the real status in the body.
const HIDDEN_ERROR: &str = "returned HTTP error ";

pub(super) struct TeamsChannel<'a> {
    pub url: &'a str,
}

impl ChannelKind for TeamsChannel<'_> {
    fn address(&self) -> String {
        self.url.into()
    }

    fn validate(&self, _: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        check_url("teams", self.url)
    }

    fn pace(&self) -> Option<Pace> {
        Some(PACE)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        // A TextBlock is read as Markdown, and a TextRun is not.
        let text = content.text();
        let block = |line: &str, weight: &str| json!({"type": "RichTextBlock", "spacing": "None", "inlines": [{"type": "TextRun", "text": line, "weight": weight}]});
        let lines = text.lines.iter().map(|line| block(line, "Default"));
        let card = json!({
            "type": "AdaptiveCard",
            "version": "1.2",
            "body": Value::from_iter(std::iter::once(block(&text.heading, "Bolder")).chain(lines)),
            "actions": [{"type": "Action.OpenUrl", "title": text.link_label, "url": text.link}],
        });
        let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
        let body = json!({"type": "message", "attachments": [attachment]});
        Box::pin(async move {
            let answer = transport.http.post_json(self.url, &body).await?;
            answer.check_status("")?;
            let status =
                answer.text().split_once(HIDDEN_ERROR).and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
            match status {
                None => Ok(()),
                Some(status @ (429 | 500..)) => Err(SendError::Retry(format!("Teams reported the error {status}"))),
                Some(status) => Err(SendError::Refused(format!("Teams reported the error {status}"))),
            }
        })
    }
}
