//! The PagerDuty channel, for its Events API v2. Each first message opens one alert, whose `dedup_key` is that
//! message's id.

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::http::check_url;
use super::{ChannelKind, Content, Pace, Receiver, SendResult, Transport};
use crate::engine::ingest::TopicRouter;
use crate::notify::wording::one_line;
use crate::notify::{News, Notice, TemplateValues, origin, rfc3339, severity};

pub(super) const URL: &str = "https://events.pagerduty.com/v2/enqueue";
/// An integration takes about 120 events a minute.
const PACE: Pace = Pace::new(10, 550);
const KEY_LENGTH: usize = 32;
const MAX_SUMMARY: usize = 1000;

pub(super) struct PagerDutyChannel<'a> {
    pub key: &'a str,
    pub url: Option<&'a str>,
}

impl PagerDutyChannel<'_> {
    /// The API events for a notice. An alert that no resolution will follow is resolved at once.
    fn events(&self, notice: &Notice, content: &Content) -> Vec<Value> {
        let dedup_key = notice.threads.first().map_or(content.id, String::as_str);
        let event = |action: &str| json!({"routing_key": self.key, "event_action": action, "dedup_key": dedup_key});
        match notice.news {
            News::Resolved => return vec![event("resolve")],
            News::Acknowledged => return vec![event("acknowledge")],
            _ => {}
        }
        let (text, mut trigger) = (content.text(), event("trigger"));
        let source =
            notice.devices.first().filter(|_| notice.count == 1).map_or("presenced", |it| it.device_key.as_str());
        trigger["payload"] = json!({
            "summary": one_line(&content.wording.sentence(notice), MAX_SUMMARY),
            "source": source,
            "severity": (["info", "warning", "error", "critical"][usize::from(severity(&notice.level))]),
            "timestamp": rfc3339(notice.since),
            "class": notice.rule,
            "custom_details": {"details": text.lines.join("\n"), "count": notice.count, "devices": notice.devices},
        });
        (trigger["client"], trigger["client_url"]) = ("presenced".into(), text.link.as_str().into());
        trigger["links"] = json!([{"href": text.link, "text": text.link_label}]);
        std::iter::once(trigger).chain(notice.is_final().then(|| event("resolve"))).collect()
    }
}

impl ChannelKind for PagerDutyChannel<'_> {
    fn address(&self) -> String {
        format!("{} {}", self.url.unwrap_or(URL), self.key)
    }

    fn validate(&self, _: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        // Other services speak the same API, with keys of their own.
        let is_pagerduty = origin(self.url.unwrap_or(URL)).ends_with(".pagerduty.com");
        let has_length = if is_pagerduty { self.key.len() == KEY_LENGTH } else { !self.key.is_empty() };
        if !has_length || !self.key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "pagerduty: give the integration key, which has {KEY_LENGTH} characters and no spaces"
            ));
        }
        check_url("url", self.url.unwrap_or(URL))
    }

    fn options(&self) -> &'static [&'static str] {
        &["url", "perMinute"]
    }

    fn receiver(&self) -> Receiver {
        Receiver::TracksMessages
    }

    fn target(&self) -> String {
        origin(self.url.unwrap_or(URL))
    }

    fn pace(&self) -> Option<Pace> {
        Some(PACE)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        let events = Vec::from_iter(content.notices.iter().flat_map(|notice| self.events(notice, &content)));
        Box::pin(async move {
            for event in events {
                transport.http.post_json(self.url.unwrap_or(URL), &event).await?.check_status("")?;
            }
            Ok(())
        })
    }
}
