//! An alarm rule, as users write it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::message::Message;
use super::trigger::AlarmTrigger;
use crate::engine::fleet::Grouping;
use crate::engine::ingest::TopicRouter;
use crate::model::{ATTRIBUTE_PREFIX, DurationMs, Key, Selector, flattened, is_unprintable};
use crate::notify::{Channel, SecretField, Wording};
use crate::rules::{Rule, RuleKind};

const MAX_CHANNELS: usize = 16;
const MAX_GROUP_BY: usize = 8;
const MAX_STEPS: usize = 8;
const SHORTEST_REPEAT: DurationMs = DurationMs::seconds(1);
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
    /// Further steps, which are paged in turn until somebody acknowledges the alarm.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub escalate: Vec<EscalationStep>,
    /// How often those who were paged are reminded, until somebody acknowledges the alarm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<DurationMs>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EscalationStep {
    /// The time since the first notification.
    pub after: DurationMs,
    pub notify: Vec<Channel>,
    /// The step is paged only while this schedule is open. At an opening, it is told what nobody has acknowledged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Key>,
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
    /// The daemon has not heard the fleet for `for`.
    Blind,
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
            Self::Blind => Some(AlarmTrigger::Blind),
            Self::Scene => None,
        }
    }
}

fn default_group_wait() -> DurationMs {
    DurationMs::seconds(2)
}

impl AlarmRule {
    /// `notify`, and then that of each step.
    pub(super) fn channel_lists(&self) -> impl Iterator<Item = &Vec<Channel>> {
        std::iter::once(&self.notify).chain(self.escalate.iter().map(|step| &step.notify))
    }

    fn channel_lists_mut(&mut self) -> impl Iterator<Item = &mut Vec<Channel>> {
        std::iter::once(&mut self.notify).chain(self.escalate.iter_mut().map(|step| &mut step.notify))
    }

    /// The field of one of the [`AlarmRule::channel_lists`].
    pub(super) fn list_field(number: usize) -> String {
        number.checked_sub(1).map_or("notify".into(), |step| format!("escalate[{step}].notify"))
    }

    fn check_paging(&self) -> Result<(), String> {
        if self.trigger == Cause::Online && (!self.escalate.is_empty() || self.repeat.is_some()) {
            let field = if self.escalate.is_empty() { "repeat" } else { "escalate" };
            return Err(format!("{field}: an online alarm is only a notice, which nobody has to acknowledge"));
        } else if self.escalate.len() > MAX_STEPS {
            return Err(format!("escalate: use at most {MAX_STEPS} steps"));
        } else if self.repeat.is_some_and(|repeat| !(SHORTEST_REPEAT..=LONGEST_FOR).contains(&repeat)) {
            return Err(format!("repeat: use {SHORTEST_REPEAT} to {LONGEST_FOR}"));
        }
        for (index, step) in self.escalate.iter().enumerate() {
            if step.after > LONGEST_FOR {
                return Err(format!("escalate[{index}].after: use at most {LONGEST_FOR}"));
            } else if self.escalate[..index].last().is_some_and(|before| before.after > step.after) {
                return Err(format!(
                    "escalate[{index}].after: it counts from the first notification, so it cannot be less than the step before"
                ));
            } else if step.notify.is_empty() {
                return Err(format!("escalate[{index}].notify: a step needs a channel or a contact"));
            }
        }
        Ok(())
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

/// Validates the list of channels in `field`.
pub(super) fn check_channels(
    field: &str,
    channels: &[Channel],
    level: &str,
    router: &TopicRouter,
) -> Result<(), String> {
    if channels.len() > MAX_CHANNELS {
        return Err(format!("{field}: use at most {MAX_CHANNELS} channels"));
    }
    let sample = Message::test(("rule", &Key::trusted("rule")), level, None).values(&Wording::english());
    for (index, channel) in channels.iter().enumerate() {
        channel.check(&sample, router).map_err(|why| format!("{field}[{index}].{why}"))?;
        if let Some(first) = channels[..index].iter().position(|other| other.address_id() == channel.address_id()) {
            return Err(format!("{field}[{index}]: it has the same address as {field}[{first}]"));
        }
    }
    Ok(())
}

impl Rule for AlarmRule {
    const KIND: RuleKind = RuleKind { noun: "alarm rule", limit: 1000 };
    const KEEPS_DELETED: bool = true;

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
        } else if self.trigger == Cause::Blind && !self.selector.is_empty() {
            return Err("trigger: blind is about the daemon, so the rule selects no devices".into());
        }
        self.check_group_by().map_err(|why| format!("groupBy: {why}"))?;
        self.check_paging()?;
        let mut lists = self.channel_lists().enumerate();
        lists
            .try_for_each(|(number, channels)| check_channels(&Self::list_field(number), channels, &self.level, router))
    }

    fn inherit(&mut self, old: Option<&Self>) {
        Channel::inherit_ids(
            self.channel_lists_mut().collect(),
            old.into_iter().flat_map(Self::channel_lists).collect(),
        );
    }

    fn hide_internals(&mut self) {
        self.channel_lists_mut().flatten().for_each(Channel::hide_id);
    }

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        let mut secrets = Vec::new();
        for (number, channels) in self.channel_lists_mut().enumerate() {
            for (index, channel) in channels.iter_mut().enumerate() {
                secrets.extend(channel.secrets(&format!("{}[{index}]", Self::list_field(number))));
            }
        }
        secrets
    }
}
