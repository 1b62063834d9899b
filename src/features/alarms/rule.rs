//! An alarm rule, as users write it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::message::Message;
use super::trigger::AlarmTrigger;
use crate::engine::fleet::Grouping;
use crate::engine::ingest::TopicRouter;
use crate::model::{ATTRIBUTE_PREFIX, DurationMs, Key, Selector, flattened, is_unprintable};
use crate::notify::{Channel, SecretField};
use crate::rules::{Rule, RuleKind};

const MAX_CHANNELS: usize = 16;
const MAX_GROUP_BY: usize = 8;
const MAX_LEVEL: usize = 32;
const LONGEST_FOR: DurationMs = DurationMs::seconds(400 * 86_400);
const LONGEST_GROUP_WAIT: DurationMs = DurationMs::seconds(3600);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AlarmRule {
    pub trigger: Cause,
    #[serde(flatten, deserialize_with = "flattened")]
    pub selector: Selector,
    /// Any word. `info`, `warning` and `critical` are usual.
    pub level: String,
    /// How long the device must stay in the triggering state before the alarm is raised.
    #[serde(rename = "for", default)]
    pub pending_for: DurationMs,
    /// How long alarms are collected before they are sent together in one message.
    #[serde(default = "default_group_wait")]
    pub group_wait: DurationMs,
    /// What may explain a failure: attributes, `product` or `gateway`. It turns on incidents, and needs the trigger
    /// `offline`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub group_by: Vec<String>,
    #[serde(default)]
    pub notify: Vec<Channel>,
}

/// What raises a rule's alarms.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    Online,
    Offline,
    Unstable,
    /// A device has not been heard by the time that `for` has passed since its registration.
    NeverSeen,
    /// Only the `alarm` action of a scene.
    Scene,
}

impl Cause {
    pub fn trigger(self) -> Option<AlarmTrigger> {
        match self {
            Self::Online => Some(AlarmTrigger::Online),
            Self::Offline => Some(AlarmTrigger::Offline),
            Self::Unstable => Some(AlarmTrigger::Unstable),
            Self::NeverSeen => Some(AlarmTrigger::NeverSeen),
            Self::Scene => None,
        }
    }
}

fn default_group_wait() -> DurationMs {
    DurationMs::seconds(2)
}

impl AlarmRule {
    pub(super) fn channel(&self, id: &str) -> Option<&Channel> {
        self.notify.iter().find(|channel| channel.id() == id)
    }

    fn check_group_by(&self) -> Result<(), String> {
        if !self.group_by.is_empty() && self.trigger != Cause::Offline {
            return Err("only a rule whose trigger is offline can have it".into());
        } else if self.group_by.len() > MAX_GROUP_BY {
            return Err(format!("use at most {MAX_GROUP_BY} attributes"));
        } else if let Some(name) = self.group_by.iter().duplicates().next() {
            return Err(format!("{name:.100} is given twice"));
        } else if let Some(name) = self.group_by.iter().find_map(|name| name.strip_prefix(ATTRIBUTE_PREFIX)) {
            return Err(format!("write the attribute's name alone, as {name:.100}"));
        }
        self.group_by.iter().try_for_each(|name| Grouping::new(name).map(drop))
    }
}

/// Validates the selector of an alarm rule or a silence.
pub(super) fn check_selector(selector: &Selector) -> Result<(), String> {
    match selector.enabled {
        Some(false) => Err("enabled: a disabled device has no alarms; leave it out".into()),
        _ => selector.check(),
    }
}

impl Rule for AlarmRule {
    const KIND: RuleKind = RuleKind { noun: "alarm rule", limit: 1000 };

    fn check(&self, router: &TopicRouter) -> Result<(), String> {
        check_selector(&self.selector)?;
        self.trigger.trigger().map_or(Ok(()), |trigger| trigger.change().check_status(&self.selector))?;
        if self.level.trim().is_empty() || self.level.chars().count() > MAX_LEVEL || self.level.contains(is_unprintable)
        {
            return Err(format!("level: use a word of up to {MAX_LEVEL} characters, such as warning or critical"));
        } else if self.pending_for > LONGEST_FOR {
            return Err(format!("for: use at most {LONGEST_FOR}"));
        } else if self.group_wait > LONGEST_GROUP_WAIT {
            return Err(format!("groupWait: use at most {LONGEST_GROUP_WAIT}"));
        } else if self.notify.len() > MAX_CHANNELS {
            return Err(format!("notify: use at most {MAX_CHANNELS} channels"));
        }
        self.check_group_by().map_err(|why| format!("groupBy: {why}"))?;
        let sample = Message::test(&Key::trusted("rule"), &self.level, None).values();
        for (index, channel) in self.notify.iter().enumerate() {
            channel.check(&sample, router).map_err(|why| format!("notify[{index}].{why}"))?;
            if let Some(first) = self.notify[..index].iter().position(|other| other.id() == channel.id()) {
                return Err(format!("notify[{index}]: it has the same address as notify[{first}]"));
            }
        }
        Ok(())
    }

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        let channels = self.notify.iter_mut().enumerate();
        channels.flat_map(|(index, channel)| channel.secrets(&format!("notify[{index}]"))).collect()
    }
}
