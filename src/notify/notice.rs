//! What an alarm rule has to say, in a form that every channel can render in its own way.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Attributes, Key, Millis};

/// The made-up device that a test notification is about.
pub const TEST_DEVICE: &str = "test-device";
/// How many of a notice's devices are described by name. Ten keys of the greatest length still fit within Slack's
/// limit of 3,000 characters for a block.
pub const MAX_DESCRIBED_DEVICES: usize = 10;

/// What has happened. Messages are sent in the order of these variants, so that a device's old alarm resolves before
/// its new one is raised.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum News {
    Resolved,
    Raised,
    /// An incident has been given a better description.
    Renamed,
    /// Many more of its devices have failed, long after it opened.
    Grown,
    /// Nobody has acknowledged it yet.
    Reminder,
    Acknowledged,
    /// Tells a channel that tracks each alarm, such as Alertmanager, that it still fires.
    Repeated,
    Test,
}

/// The facts of one message. The outbox stores them for the channels that people read, and they are put into words at
/// each attempt, together with those of other waiting messages.
#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    pub news: News,
    pub rule: Key,
    pub level: String,
    pub at: Millis,
    /// When the first device entered the state.
    pub since: Millis,
    pub subject: Subject,
    /// How many devices it is about, and the first of them.
    pub count: u64,
    pub devices: Vec<DeviceDescription>,
    /// It goes to a later step, because nobody has acknowledged it.
    pub is_escalated: bool,
    pub acknowledged_by: Option<String>,
    pub comment: Option<String>,
    /// The ids of the messages that first told this channel of it. Empty in such a first message.
    pub threads: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Devices {
        state: DeviceState,
        /// How many devices behind these gateways are covered by their alarms.
        covered: u64,
        /// In a resolution: every device has left the state. Otherwise some alarms were withdrawn or the like.
        have_recovered: bool,
    },
    Incident {
        id: String,
        cause: BTreeMap<String, String>,
        /// The rule's selector in words, which is empty if it selects every device.
        scope: String,
        of: u64,
        stage: IncidentStage,
    },
    /// The daemon cannot hear the fleet.
    Blind {
        cause: String,
        /// In a resolution: the rule no longer applies, and the daemon may still be blind.
        #[serde(default)]
        is_withdrawn: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeviceState {
    Online,
    Offline,
    Unstable,
    NeverSeen,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IncidentStage {
    Suspected,
    Confirmed,
    /// With the number of devices that are still down.
    Recovered(u64),
    Passed,
    Merged,
    Withdrawn,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceDescription {
    pub device_key: Key,
    pub name: Option<String>,
    pub attributes: Attributes,
    pub last_seen: Option<Millis>,
}

/// A notice, with the extra data that webhooks, MQTT and Alertmanager need.
#[derive(Clone)]
pub struct Notification {
    pub notice: Notice,
    /// Up to 100 of its devices.
    pub device_keys: Vec<Key>,
    /// The fields of the standard body's `data`. Its `summary` is one sentence in English.
    pub data: Value,
    /// For a channel that [tracks each alarm](super::Receiver::TracksAlarms).
    pub alarms: Vec<AlarmDetails>,
}

/// One of the alarms in a notification, or its incident.
#[derive(Clone)]
pub struct AlarmDetails {
    pub id: String,
    /// The labels that identify it among the rule's alarms. They never change.
    pub labels: Vec<(&'static str, String)>,
    pub summary: String,
    pub reason: &'static str,
    pub raised_at: Millis,
    /// Set only in the notification of its resolution.
    pub resolved_at: Option<Millis>,
}

impl News {
    pub fn name(self) -> &'static str {
        match self {
            Self::Resolved => "resolved",
            Self::Raised => "raised",
            Self::Renamed => "renamed",
            Self::Grown => "grown",
            Self::Reminder => "reminder",
            Self::Acknowledged => "acknowledged",
            Self::Repeated => "repeated",
            Self::Test => "test",
        }
    }
}

impl DeviceDescription {
    /// A device of which nothing but the key is known.
    pub fn of_key(device_key: Key) -> Self {
        Self { device_key, name: None, attributes: Attributes::default(), last_seen: None }
    }
}

impl Notice {
    /// A notice with no devices, no acknowledgement and no earlier message.
    pub fn new(news: News, rule: &Key, level: &str, at: Millis, subject: Subject) -> Self {
        Self {
            news,
            rule: rule.clone(),
            level: level.to_owned(),
            at,
            since: at,
            subject,
            count: 0,
            devices: Vec::new(),
            is_escalated: false,
            acknowledged_by: None,
            comment: None,
            threads: Vec::new(),
        }
    }

    /// Such as `alarm.raised`.
    pub fn event_type(&self) -> String {
        match (&self.subject, self.news) {
            (Subject::Incident { .. }, News::Raised) => "incident.opened".into(),
            (Subject::Incident { .. }, news) => format!("incident.{}", news.name()),
            (_, news) => format!("alarm.{}", news.name()),
        }
    }

    /// Whether no resolution will follow it.
    pub fn is_final(&self) -> bool {
        self.news == News::Test || matches!(self.subject, Subject::Devices { state: DeviceState::Online, .. })
    }
}

/// Ranks a level, which may be any word, from 0 for `info` to 3 for `critical`. One that is not known here ranks with
/// `warning`.
pub fn severity(level: &str) -> u8 {
    match level.to_ascii_lowercase().as_str() {
        "critical" | "emergency" | "fatal" | "disaster" | "page" => 3,
        "error" | "major" | "high" => 2,
        "info" | "notice" | "low" | "debug" => 0,
        _ => 1,
    }
}
