//! Stand-ins for paging and chat services. Each enforces the shape, size, rate and signature that the service documents,
//! and reports errors in its way.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use serde_json::{Value, json};

use super::{Delivery, Receiver, until};

const ROUTING_KEY: &str = "0123456789abcdef0123456789abcdef";
const BOT_TOKEN: &str = "123456:bot-token";
const SECRET: &str = "SEC-signing-secret";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Service {
    PagerDuty,
    Slack,
    Teams,
    Telegram,
    DingTalk,
    Feishu,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Shape,
    Signature,
    Rate,
}

pub struct StandIn {
    pub service: Service,
    receiver: Receiver,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    accepted: Vec<(Instant, Value)>,
    faults: Vec<Fault>,
    /// So many of the next requests are treated as too fast.
    to_throttle: usize,
}

impl StandIn {
    pub fn start(service: Service) -> Self {
        let (receiver, record) = (Receiver::start(), Arc::new(Mutex::new(Record::default())));
        let shared = record.clone();
        receiver.respond_with(move |request| {
            let mut record = shared.lock().unwrap();
            let is_full = |&(most, seconds): &(usize, u64)| {
                record.accepted.iter().filter(|(at, _)| at.elapsed() < Duration::from_secs(seconds)).count() >= most
            };
            let is_too_fast = record.to_throttle > 0 || service.rates().iter().any(is_full);
            record.to_throttle = record.to_throttle.saturating_sub(1);
            let fault = [
                (!service.is_well_formed(request), Fault::Shape),
                (!service.is_signed(request), Fault::Signature),
                (is_too_fast, Fault::Rate),
            ];
            let fault = fault.into_iter().find_map(|(applies, fault)| applies.then_some(fault));
            match fault {
                Some(fault) => record.faults.push(fault),
                None => record.accepted.push((Instant::now(), request.json.clone())),
            }
            service.answer(fault)
        });
        Self { service, receiver, record }
    }

    /// The channel that sends to it.
    pub fn channel(&self) -> Value {
        let url = &self.receiver.url;
        match self.service {
            Service::PagerDuty => json!({"pagerduty": ROUTING_KEY, "url": url}),
            Service::Slack => json!({"slack": url}),
            Service::Teams => json!({"teams": url}),
            Service::Telegram => json!({"telegram": BOT_TOKEN, "chat": -100_123, "url": url.trim_end_matches("/hook")}),
            Service::DingTalk => json!({"dingtalk": format!("{url}?access_token=robot-token"), "secret": SECRET}),
            Service::Feishu => json!({"feishu": url, "secret": SECRET}),
        }
    }

    pub fn throttle(&self, requests: usize) {
        self.record.lock().unwrap().to_throttle = requests;
    }

    pub fn accepted(&self) -> Vec<Value> {
        self.record.lock().unwrap().accepted.iter().map(|(_, body)| body.clone()).collect()
    }

    pub fn faults(&self) -> Vec<Fault> {
        self.record.lock().unwrap().faults.clone()
    }

    /// Waits for at least `count` accepted bodies.
    #[track_caller]
    pub fn until(&self, count: usize) -> Vec<Value> {
        until(&format!("{:?} has {count} messages", self.service), || self.accepted().len() >= count);
        self.accepted()
    }
}

impl Service {
    pub const ALL: [Self; 6] =
        [Self::PagerDuty, Self::Slack, Self::Teams, Self::Telegram, Self::DingTalk, Self::Feishu];

    /// Each limit is a number of requests in a number of seconds.
    fn rates(self) -> &'static [(usize, u64)] {
        match self {
            Self::PagerDuty => &[(120, 60)],
            Self::Slack => &[(1, 1)],
            Self::Teams => &[(4, 1)],
            Self::Telegram => &[(1, 1), (20, 60)],
            Self::DingTalk => &[(20, 60)],
            Self::Feishu => &[(5, 1), (100, 60)],
        }
    }

    fn is_well_formed(self, Delivery { json, body, path, .. }: &Delivery) -> bool {
        let fits = |text: &Value, most| text.as_str().is_some_and(|it| (1..=most).contains(&it.encode_utf16().count()));
        let is_one_of = |text: &Value, words: &[&str]| words.iter().any(|word| text == word);
        match self {
            Self::PagerDuty => {
                let payload = &json["payload"];
                let is_trigger = json["event_action"] == "trigger"
                    && fits(&payload["summary"], 1024)
                    && payload["source"].is_string()
                    && is_one_of(&payload["severity"], &["critical", "error", "warning", "info"]);
                (is_trigger || is_one_of(&json["event_action"], &["acknowledge", "resolve"]))
                    && json["routing_key"] == ROUTING_KEY
                    && fits(&json["dedup_key"], 255)
                    && body.len() <= 512 * 1024
            }
            Self::Slack => {
                let is_section = |block: &Value| block["type"] == "section" && fits(&block["text"]["text"], 3000);
                fits(&json["text"], 40_000) && json["blocks"].as_array().is_some_and(|it| it.iter().all(is_section))
            }
            Self::Teams => {
                json["type"] == "message"
                    && json["attachments"][0]["contentType"] == "application/vnd.microsoft.card.adaptive"
                    && json["attachments"][0]["content"]["type"] == "AdaptiveCard"
                    && body.len() <= 28_000
            }
            Self::Telegram => {
                *path == format!("/bot{BOT_TOKEN}/sendMessage")
                    && json["chat_id"] == "-100123"
                    && fits(&json["text"], 4096)
            }
            Self::DingTalk => json["msgtype"] == "text" && json["text"]["content"].is_string() && body.len() <= 20_000,
            Self::Feishu => json["msg_type"] == "post" && json["content"]["post"].is_object() && body.len() <= 20_000,
        }
    }

    fn is_signed(self, Delivery { json, path, .. }: &Delivery) -> bool {
        let is_recent = |time: &str, per_second: u64| {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
            time.parse::<u64>().is_ok_and(|time| now.abs_diff(time / per_second) < 3600)
        };
        match self {
            Self::DingTalk => {
                let query = || url::form_urlencoded::parse(path.split_once('?').unwrap_or_default().1.as_bytes());
                let [time, sign] =
                    ["timestamp", "sign"].map(|name| query().find(|(key, _)| key == name).unwrap_or_default().1);
                is_recent(&time, 1000) && sign == signature(SECRET, &format!("{time}\n{SECRET}"))
            }
            Self::Feishu => {
                let time = json["timestamp"].as_str().unwrap_or_default();
                is_recent(time, 1) && json["sign"] == signature(&format!("{time}\n{SECRET}"), "")
            }
            _ => true,
        }
    }

    fn answer(self, fault: Option<Fault>) -> (u16, String) {
        let (status, body) = match (self, fault) {
            (Self::PagerDuty, None) => (202, r#"{"status":"success"}"#),
            (Self::PagerDuty | Self::Slack, Some(Fault::Rate)) => (429, "rate_limited"),
            (Self::PagerDuty, _) => (400, r#"{"status":"invalid event"}"#),
            (Self::Slack, None) => (200, "ok"),
            (Self::Slack, _) => (400, "invalid_payload"),
            (Self::Teams, None) => (200, "1"),
            (Self::Teams, Some(Fault::Rate)) => {
                (200, "Microsoft Teams endpoint returned HTTP error 429 with ContextId")
            }
            (Self::Teams, _) => (200, "Microsoft Teams endpoint returned HTTP error 413 with ContextId"),
            (Self::Telegram, None) => (200, r#"{"ok":true}"#),
            (Self::Telegram, Some(Fault::Rate)) => (429, r#"{"ok":false,"parameters":{"retry_after":1}}"#),
            (Self::Telegram, _) => (400, r#"{"ok":false,"description":"Bad Request"}"#),
            (Self::DingTalk, None) => (200, r#"{"errcode":0}"#),
            (Self::DingTalk, Some(Fault::Rate)) => (200, r#"{"errcode":410100}"#),
            (Self::DingTalk, Some(Fault::Signature)) => (200, r#"{"errcode":310000}"#),
            (Self::DingTalk, _) => (200, r#"{"errcode":40035}"#),
            (Self::Feishu, None) => (200, r#"{"code":0}"#),
            (Self::Feishu, Some(Fault::Rate)) => (200, r#"{"code":11232}"#),
            (Self::Feishu, Some(Fault::Signature)) => (200, r#"{"code":19021}"#),
            (Self::Feishu, _) => (400, r#"{"code":9499}"#),
        };
        (status, body.into())
    }
}

fn signature(key: &str, text: &str) -> String {
    BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), text.as_bytes()))
}
