//! A message about some of a rule's alarms. It counts them and lists their devices, and gives the channels its summary,
//! its standard body and the values for templates.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::Alarm;
use super::trigger::AlarmTrigger;
use crate::model::{self, Key, Millis};
use crate::notify::{AlarmDetails, Notification, TEST_DEVICE, TemplateValues, envelope, new_id, rfc3339};

pub const MAX_LISTED_DEVICES: usize = 100;
/// Ten keys of the greatest length still fit within Slack's limit of 3,000 characters for a block.
const MAX_DEVICES_IN_SUMMARY: usize = 10;

/// Messages are sent in the order of these variants, so that a device's old alarm resolves before its new one is
/// raised.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NotificationKind {
    Resolved,
    Raised,
    /// Reminds a channel that tracks each alarm, such as Alertmanager, that the alarm still fires.
    Repeated,
    Test,
}

impl NotificationKind {
    fn name(self) -> &'static str {
        match self {
            Self::Resolved => "resolved",
            Self::Raised => "raised",
            Self::Repeated => "repeated",
            Self::Test => "test",
        }
    }

    pub fn event_type(self) -> String {
        format!("alarm.{}", self.name())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    /// The id that its delivery will have.
    pub id: String,
    #[serde(rename = "news")]
    pub kind: NotificationKind,
    pub rule: Key,
    pub at: Millis,
    level: String,
    trigger: AlarmTrigger,
    count: u64,
    /// How many alarms of devices behind gateways are covered by the alarms in this message.
    covered: u64,
    devices: BTreeSet<Key>,
    /// Only for a channel that tracks each alarm. They are never stored.
    #[serde(skip)]
    pub details: Vec<AlarmDetails>,
}

impl Message {
    pub fn about(alarm: &Alarm, kind: NotificationKind, at: Millis) -> Self {
        Self::empty(kind, &alarm.rule, &alarm.level, alarm.trigger, at)
    }

    pub fn test(rule: &Key, level: &str, trigger: Option<AlarmTrigger>) -> Self {
        let mut message =
            Self::empty(NotificationKind::Test, rule, level, trigger.unwrap_or(AlarmTrigger::Offline), model::now());
        (message.count, message.devices) = (1, [Key::trusted(TEST_DEVICE)].into());
        message
    }

    fn empty(kind: NotificationKind, rule: &Key, level: &str, trigger: AlarmTrigger, at: Millis) -> Self {
        let (id, rule, level) = (new_id(kind == NotificationKind::Repeated), rule.clone(), level.to_owned());
        Self { id, kind, rule, at, level, trigger, count: 0, covered: 0, devices: BTreeSet::new(), details: Vec::new() }
    }

    pub fn matches(&self, alarm: &Alarm, kind: NotificationKind) -> bool {
        (self.kind, &self.rule, &self.level, self.trigger) == (kind, &alarm.rule, &alarm.level, alarm.trigger)
    }

    pub fn add(&mut self, alarm: &Alarm, covered: u64) {
        self.count += 1;
        self.covered += covered;
        self.devices.insert(alarm.device.clone());
        if self.devices.len() > MAX_LISTED_DEVICES {
            self.devices.pop_last();
        }
    }

    pub fn add_details(&mut self, alarm: &Alarm) {
        self.details.push(AlarmDetails {
            id: alarm.id.clone(),
            labels: vec![("device", alarm.device.to_string()), ("product", alarm.product.to_string())],
            summary: format!("{} is {}", alarm.device, alarm.trigger.description()),
            reason: alarm.reason.name(),
            raised_at: alarm.lifecycle.raised_at.unwrap_or(alarm.since),
            resolved_at: alarm.lifecycle.ended.filter(|_| self.kind == NotificationKind::Resolved).map(|(at, _)| at),
        });
    }

    pub fn notification(&self) -> Notification<'_> {
        Notification {
            rule: &self.rule,
            level: &self.level,
            is_test: self.kind == NotificationKind::Test,
            summary: self.summary(),
            standard_body: self.standard_body(),
            values: self.values(),
            alarms: &self.details,
        }
    }

    fn standard_body(&self) -> String {
        let data = json!({
            "rule": self.rule, "level": self.level, "trigger": self.trigger, "count": self.count,
            "deviceKeys": self.devices, "covered": self.covered, "summary": self.summary(),
        });
        envelope(&self.kind.event_type(), self.at, data)
    }

    pub fn values(&self) -> TemplateValues {
        [
            ("type", self.kind.event_type()),
            ("state", self.kind.name().to_owned()),
            ("rule", self.rule.to_string()),
            ("level", self.level.clone()),
            ("trigger", self.trigger.name().to_owned()),
            ("count", self.count.to_string()),
            ("covered", self.covered.to_string()),
            ("deviceKeys", self.devices.iter().join(", ")),
            ("summary", self.summary()),
            ("timestamp", rfc3339(self.at)),
        ]
        .into()
    }

    fn summary(&self) -> String {
        let subject = if self.count == 1 { "1 device is".to_owned() } else { format!("{} devices are", self.count) };
        let (device_list, status) = (named_devices(&self.devices, self.count), self.trigger.description());
        let behind = if self.covered > 0 { format!(", with {} behind them", self.covered) } else { String::new() };
        match self.kind {
            NotificationKind::Test => format!("This is a test of the alarm rule {}", self.rule),
            NotificationKind::Resolved => {
                format!("{subject} no longer in alarm for being {status}: {device_list}")
            }
            NotificationKind::Raised | NotificationKind::Repeated => {
                format!("{subject} {status}: {device_list}{behind}")
            }
        }
    }
}

/// The first few of `count` devices, as in `a, b and 7 more`.
pub fn named_devices<'a>(devices: impl IntoIterator<Item = &'a Key>, count: u64) -> String {
    let named = devices.into_iter().take(MAX_DEVICES_IN_SUMMARY).join(", ");
    match count.saturating_sub(MAX_DEVICES_IN_SUMMARY as u64) {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}
