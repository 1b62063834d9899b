//! One alarm, as it is stored.
//!
//! An alarm is *pending* until `raised_at` is set, and then *firing* until `ended` is set. It is *open* until it has
//! ended and the timer has nothing more to do for it, such as sending its resolution.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::holds::INCIDENT_PREFIX;
use super::route::{PagingProgress, Told, is_default};
use super::rule::AlarmRule;
use super::trigger::AlarmTrigger;
use super::writes::IndexEntries;
use crate::model::{Candidate, Key, Labels, Millis, Reason, Record};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub id: String,
    pub rule: Key,
    pub level: String,
    pub trigger: AlarmTrigger,
    pub device: Key,
    pub product: Key,
    pub reason: Reason,
    /// When the device entered the triggering state, and its `seq` at that time.
    pub since: Millis,
    pub seq: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<Key>,
    #[serde(flatten)]
    pub lifecycle: AlarmLifecycle,
}

/// The part of an alarm that changes as it is raised, sent, acknowledged and resolved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlarmLifecycle {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raised_at: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<(Millis, Resolution)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ack: Option<Ack>,
    /// When it was sent, and for each recipient's id the id of the delivery that first told it.
    #[serde(rename = "told", skip_serializing_if = "Option::is_none")]
    pub notified: Option<(Millis, Told)>,
    #[serde(skip_serializing_if = "is_default")]
    pub paging: PagingProgress,
    /// For the trigger `blind`, why the daemon cannot hear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The silence that keeps it from being sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silence: Option<Key>,
    /// The id of the gateway's alarm, or of the incident's hold, that covers this one and keeps it pending.
    #[serde(rename = "cover", skip_serializing_if = "Option::is_none")]
    pub covered_by: Option<String>,
    /// It is a gateway's alarm that covers alarms of devices behind the gateway.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub covers: bool,
    /// The device has until this time to be heard before the alarm is raised, as after its gateway has recovered. The
    /// watermark must pass it too.
    #[serde(rename = "grace", skip_serializing_if = "Option::is_none")]
    pub grace_until: Option<Millis>,
    /// Its device's schedule keeps it from being raised before this time.
    #[serde(rename = "held", skip_serializing_if = "Option::is_none")]
    pub held_until: Option<Millis>,
    /// When it began to wait for an incident that might hold it.
    #[serde(rename = "waits", skip_serializing_if = "Option::is_none")]
    pub awaits_incident_since: Option<Millis>,
    /// When the timer must next look at it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<Millis>,
    /// It should become due when its rule next sends a notification. `AlarmChanges::close` looks up that time and sets
    /// `due`.
    #[serde(skip)]
    pub awaits_notification: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Resolution {
    /// The device came back, was heard for the first time, or became stable.
    Recovered,
    /// It reported a device coming online. Such an alarm resolves as soon as it is raised.
    Notice,
    Disabled,
    Deleted,
    /// Its rule was deleted, or no longer selects the device.
    Withdrawn,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ack {
    pub at: Millis,
    pub by: Option<String>,
    pub comment: Option<String>,
}

impl Resolution {
    pub fn name(self) -> &'static str {
        match self {
            Self::Recovered => "recovered",
            Self::Notice => "notice",
            Self::Disabled => "disabled",
            Self::Deleted => "deleted",
            Self::Withdrawn => "withdrawn",
        }
    }

    pub fn explanation(self, trigger: AlarmTrigger) -> String {
        match self {
            Self::Recovered if trigger == AlarmTrigger::NeverSeen => "the device was heard".into(),
            Self::Recovered if trigger == AlarmTrigger::Blind => "the fleet is heard again".into(),
            Self::Recovered | Self::Notice => format!("the device is no longer {}", trigger.name()),
            Self::Disabled => "the device was disabled".into(),
            Self::Deleted => "the device was deleted".into(),
            Self::Withdrawn => "the rule no longer applies to the device".into(),
        }
    }
}

impl Alarm {
    /// A pending alarm, begun `at` that time, about the state that the device's last transition left it in.
    pub(super) fn new(
        at: Millis,
        (name, rule): (&Key, &AlarmRule),
        trigger: AlarmTrigger,
        device: &Key,
        record: &Record,
        tags: Vec<CompactString>,
    ) -> Self {
        Self {
            id: Self::new_id(at),
            rule: name.clone(),
            level: rule.level.clone(),
            device: device.clone(),
            product: record.product.clone(),
            reason: record.reason,
            since: record.since,
            seq: record.seq,
            gateway: record.gateway.clone(),
            scene: None,
            lifecycle: AlarmLifecycle::default(),
            trigger,
            tags,
        }
    }

    /// Ids sort by time.
    pub fn new_id(at: Millis) -> String {
        format!("{at:011x}{:011x}", rand::random::<u64>() >> 20)
    }

    pub(super) fn is_pending(&self) -> bool {
        self.lifecycle.raised_at.is_none() && self.lifecycle.ended.is_none()
    }

    pub(super) fn is_firing(&self) -> bool {
        self.lifecycle.raised_at.is_some() && self.lifecycle.ended.is_none()
    }

    /// Whether it waits for its device's schedule.
    pub(super) fn is_held(&self, now: Millis) -> bool {
        self.is_pending() && self.lifecycle.held_until > Some(now)
    }

    /// The id of the incident's hold that covers it.
    pub(super) fn hold(&self) -> Option<&str> {
        self.lifecycle.covered_by.as_deref().filter(|id| id.starts_with(INCIDENT_PREFIX))
    }

    /// Whether it is pending or firing under this rule.
    pub(super) fn is_active_under(&self, rule: &Key) -> bool {
        self.rule == *rule && self.lifecycle.ended.is_none()
    }

    pub(super) fn is_open(&self) -> bool {
        self.lifecycle.ended.is_none() || self.lifecycle.due.is_some()
    }

    pub(super) fn is_of_deleted_device(&self) -> bool {
        matches!(self.lifecycle.ended, Some((_, Resolution::Deleted)))
    }

    pub(super) fn should_be_stored(&self) -> bool {
        self.is_open() || (self.lifecycle.raised_at.is_some() && !self.is_of_deleted_device())
    }

    pub(super) fn needs_resolution_notice(&self) -> bool {
        self.lifecycle.ended.is_some() && self.trigger != AlarmTrigger::Online
    }

    /// The earliest time at which a pending alarm may be raised.
    pub(super) fn earliest_raise(&self, rule: &AlarmRule) -> Millis {
        let AlarmLifecycle { grace_until, held_until, .. } = self.lifecycle;
        (self.since + rule.pending_for.millis()).max(grace_until.max(held_until).unwrap_or_default())
    }

    /// Whether it claims a silence that goes beyond what its event said, so that the watermark must confirm it.
    pub(super) fn needs_watermark(&self, rule: &AlarmRule) -> bool {
        self.earliest_raise(rule) > self.since || self.trigger == AlarmTrigger::NeverSeen
    }

    /// Why the alarm must end now that its device has this record, or `None` if it goes on.
    pub(super) fn resolution(&self, record: &Record) -> Option<Resolution> {
        if !record.enabled {
            return Some(Resolution::Disabled);
        }
        let has_flipped = self.trigger != AlarmTrigger::Unstable && self.scene.is_none() && record.since != self.since;
        (has_flipped || !self.trigger.holds(record)).then_some(Resolution::Recovered)
    }

    /// The alarm's device as selectors see it. Its status is the one that triggered the alarm.
    pub(super) fn device<'a>(&'a self, labels: &'a Labels) -> Candidate<'a> {
        let (status, gateway) = (Some(self.trigger.status()), self.gateway.as_ref());
        Candidate { key: &self.device, product: &self.product, status, enabled: true, gateway, labels }
    }

    pub(super) fn is_selected_by(&self, rule: &AlarmRule, product: &Key, labels: &Labels) -> bool {
        let trigger = self.scene.is_none().then_some(self.trigger);
        rule.trigger.trigger() == trigger && rule.selector.matches(Candidate { product, ..self.device(labels) })
    }

    pub(super) fn index_entries(&self) -> IndexEntries {
        let AlarmLifecycle { raised_at, ended, due, covered_by, covers, .. } = &self.lifecycle;
        IndexEntries {
            firing: raised_at.filter(|_| self.is_firing()),
            resolved: ended.filter(|_| raised_at.is_some() && self.should_be_stored()).map(|(at, _)| at),
            due: *due,
            covered_by: covered_by.clone(),
            covers: *covers && ended.is_none(),
        }
    }
}
