//! A message about some of a rule's alarms. It counts them and lists their devices, and gives the channels its facts.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::{Alarm, Resolution};
use super::trigger::AlarmTrigger;
use crate::model::{self, Key, Millis};
use crate::notify::{
    AlarmDetails, DeviceDescription, DeviceState, MAX_DESCRIBED_DEVICES, News, Notice, Notification, Subject,
    TEST_DEVICE, Wording,
};

pub const MAX_LISTED_DEVICES: usize = 100;
const MAX_THREADS: usize = 50;

/// What all the alarms in one message have in common.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    pub news: News,
    pub rule: Key,
    pub level: String,
    pub trigger: AlarmTrigger,
    #[serde(default)]
    pub is_escalated: bool,
    /// In an acknowledgement: who made it, and the comment.
    #[serde(default)]
    pub ack: (Option<String>, Option<String>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    /// The id that its delivery will have.
    pub id: String,
    #[serde(flatten)]
    pub heading: Heading,
    at: Millis,
    pub count: u64,
    /// How many alarms of devices behind gateways are covered by the alarms in this message.
    covered: u64,
    devices: BTreeSet<Key>,
    since: Option<Millis>,
    /// How many of its alarms were acknowledged, and how many ended other than by their device's recovery.
    #[serde(default)]
    pub acknowledged: u64,
    #[serde(default)]
    closed: u64,
    /// Why the daemon is blind.
    cause: Option<String>,
    /// The ids of the messages that first told the channel of its alarms.
    #[serde(default)]
    pub threads: BTreeSet<String>,
    /// Only for a channel that tracks each alarm. They are never stored.
    #[serde(skip)]
    pub details: Vec<AlarmDetails>,
}

impl Heading {
    pub fn of(alarm: &Alarm, news: News, level: &str, is_escalated: bool) -> Self {
        let ack = alarm.lifecycle.ack.as_ref().filter(|_| news == News::Acknowledged);
        let ack = ack.map(|ack| (ack.by.clone(), ack.comment.clone())).unwrap_or_default();
        Self { news, rule: alarm.rule.clone(), level: level.to_owned(), trigger: alarm.trigger, is_escalated, ack }
    }
}

impl Message {
    pub fn new(heading: Heading, at: Millis) -> Self {
        let (count, covered, devices, since, acknowledged, closed, cause, threads, details) = Default::default();
        let id = heading.news.new_id();
        Self { id, heading, at, count, covered, devices, since, acknowledged, closed, cause, threads, details }
    }

    /// `what` is the kind and the name of the rule or contact that is tested.
    pub fn test((noun, name): (&str, &Key), level: &str, trigger: Option<AlarmTrigger>) -> Notification {
        let (trigger, level) = (trigger.unwrap_or(AlarmTrigger::Offline), level.to_owned());
        let heading =
            Heading { news: News::Test, rule: name.clone(), level, trigger, is_escalated: false, ack: (None, None) };
        let device = Key::trusted(TEST_DEVICE);
        let mut notification =
            Self { count: 1, devices: [device.clone()].into(), ..Self::new(heading, model::now()) }.into_notification();
        notification.notice.devices = vec![DeviceDescription::of_key(device)];
        notification.data["summary"] = format!("This is a test of the {noun} {name}").into();
        notification
    }

    /// `thread` is the id of the message that first told the channel of the alarm.
    pub fn add(&mut self, alarm: &Alarm, covered: u64, thread: Option<&String>) {
        let lifecycle = &alarm.lifecycle;
        self.count += 1;
        self.covered += covered;
        self.since = Some(self.since.map_or(alarm.since, |since| since.min(alarm.since)));
        self.acknowledged += u64::from(lifecycle.ack.is_some() && !lifecycle.paging.is_ack_untold);
        self.closed += u64::from(lifecycle.ended.is_some_and(|(_, how)| how != Resolution::Recovered));
        self.threads.extend(thread.filter(|_| self.threads.len() < MAX_THREADS).cloned());
        match alarm.trigger {
            AlarmTrigger::Blind => self.cause.clone_from(&lifecycle.cause),
            _ if self.devices.len() == MAX_LISTED_DEVICES && self.devices.last() < Some(&alarm.device) => {}
            _ => _ = self.devices.insert(alarm.device.clone()),
        }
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
            resolved_at: alarm.lifecycle.ended.filter(|_| self.heading.news == News::Resolved).map(|(at, _)| at),
        });
    }

    pub fn into_notification(self) -> Notification {
        let Heading { news, rule, level, trigger, is_escalated, ack: (by, comment) } = self.heading.clone();
        let devices = |state| Subject::Devices { state, covered: self.covered, have_recovered: self.closed == 0 };
        let subject = match trigger {
            AlarmTrigger::Online => devices(DeviceState::Online),
            AlarmTrigger::Offline => devices(DeviceState::Offline),
            AlarmTrigger::Unstable => devices(DeviceState::Unstable),
            AlarmTrigger::NeverSeen => devices(DeviceState::NeverSeen),
            AlarmTrigger::Blind => {
                Subject::Blind { cause: self.cause.clone().unwrap_or_default(), is_withdrawn: self.closed > 0 }
            }
        };
        let notice = Notice {
            since: self.since.unwrap_or(self.at),
            count: self.count,
            is_escalated,
            acknowledged_by: by,
            comment,
            threads: self.threads.iter().cloned().collect(),
            ..Notice::new(news, &rule, &level, self.at, subject)
        };
        let data = json!({
            "rule": rule, "level": level, "trigger": trigger, "count": self.count,
            "deviceKeys": self.devices, "covered": self.covered, "summary": self.summary(&notice),
        });
        Notification { notice, device_keys: self.devices.into_iter().collect(), data, alarms: self.details }
    }

    fn summary(&self, notice: &Notice) -> String {
        let subject = if self.count == 1 { "1 device is".to_owned() } else { format!("{} devices are", self.count) };
        let (device_list, status) = (named_devices(&self.devices, self.count), self.heading.trigger.description());
        let behind = if self.covered > 0 { format!(", with {} behind them", self.covered) } else { String::new() };
        match notice.news {
            _ if self.heading.trigger == AlarmTrigger::Blind => Wording::english().sentence(notice),
            News::Resolved => format!("{subject} no longer in alarm for being {status}: {device_list}"),
            News::Acknowledged => {
                format!(
                    "{subject} {status}, and {} is handling it: {device_list}",
                    notice.acknowledged_by.as_deref().unwrap_or("someone")
                )
            }
            _ => format!("{subject} {status}: {device_list}{behind}"),
        }
    }
}

/// The first few of `count` devices, as in `a, b and 7 more`.
pub fn named_devices<'a>(devices: impl IntoIterator<Item = &'a Key>, count: u64) -> String {
    let named = devices.into_iter().take(MAX_DESCRIBED_DEVICES).join(", ");
    match count.saturating_sub(MAX_DESCRIBED_DEVICES as u64) {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}
