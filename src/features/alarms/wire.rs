//! The JSON of the alarm routes. The server and the CLI both use these types.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::record::{Ack, Alarm, AlarmLifecycle, Resolution};
use super::silence::Silence;
use super::trigger::AlarmTrigger;
use crate::http::{Caller, Problem};
use crate::model::{DurationMs, Key, Millis, Reason};

pub const MAX_COMMENT: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AlarmState {
    Firing,
    Resolved,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AlarmView {
    pub id: String,
    pub rule: Key,
    pub trigger: AlarmTrigger,
    pub level: String,
    pub device_key: Key,
    pub product_key: Key,
    pub state: AlarmState,
    pub reason: Reason,
    /// When the device entered the state that triggered the alarm.
    #[schema(value_type = i64)]
    pub since: Millis,
    #[schema(value_type = i64)]
    pub raised_at: Millis,
    /// When it was handed to the outbox.
    #[schema(value_type = Option<i64>)]
    pub notified_at: Option<Millis>,
    #[schema(value_type = Option<i64>)]
    pub resolved_at: Option<Millis>,
    pub resolution: Option<Resolution>,
    pub acknowledged: bool,
    #[schema(value_type = Option<i64>)]
    pub acknowledged_at: Option<Millis>,
    pub acknowledged_by: Option<String>,
    pub comment: Option<String>,
    /// A silence that selects it, and holds it back unless it has been sent.
    pub silenced_by: Option<Key>,
    /// For a gateway's alarm, how many alarms of devices behind the gateway it covers.
    pub covered: u64,
    /// The scene that raised it.
    pub scene: Option<Key>,
    /// For the trigger `blind`, why the daemon cannot hear.
    pub cause: Option<String>,
}

/// The result of a test on one channel.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Trial)]
pub struct ChannelTestResult {
    pub target: String,
    pub delivered: bool,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Trials)]
pub struct ChannelTestResults {
    /// One for each channel, in order.
    pub results: Vec<ChannelTestResult>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Backfill)]
pub struct BackfillView {
    pub rule: Key,
    /// How many of the rule's devices are offline and have no alarm under it. Those that are disabled, unstable or have
    /// never been heard do not count.
    pub devices: u64,
}

#[derive(Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AlarmQuery {
    pub state: Option<AlarmState>,
    /// Only those of this device.
    #[serde(alias = "deviceKey")]
    pub device: Option<Key>,
    pub rule: Option<Key>,
    /// In any case.
    pub level: Option<String>,
    pub acknowledged: Option<bool>,
    /// Only those raised at or after this time.
    #[param(value_type = Option<i64>)]
    pub from: Option<Millis>,
    /// Only those raised before this time.
    #[param(value_type = Option<i64>)]
    pub to: Option<Millis>,
}

/// How firing alarms are sorted. Resolved ones follow them, the latest first.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AlarmOrder {
    /// The unacknowledged first, then the severe, then the newest.
    #[default]
    Urgent,
    Newest,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AlarmCounts {
    /// The 1,000 largest, the largest first.
    pub groups: Vec<AlarmGroup>,
    pub group_count: usize,
    /// How many alarms match.
    pub total: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AlarmGroup {
    /// Null for the alarms whose devices have no value.
    pub value: Option<String>,
    pub total: u64,
    pub unacknowledged: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Acknowledged {
    /// How many alarms had not been acknowledged before.
    pub acknowledged: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SilenceRequest {
    pub duration: DurationMs,
    pub comment: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledgement {
    /// Who is handling the alarm. For a user it is their name, and for a key it is its name unless given.
    pub by: Option<String>,
    pub comment: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SilenceView {
    pub id: Key,
    #[serde(flatten)]
    pub silence: Silence,
}

impl Acknowledgement {
    /// Validates it, and names the caller in it.
    pub fn signed_by(self, caller: &Caller) -> Result<Self, Problem> {
        let is_too_long = |text: &Option<String>| text.as_ref().is_some_and(|text| text.chars().count() > MAX_COMMENT);
        let fields = [("by", is_too_long(&self.by)), ("comment", is_too_long(&self.comment))];
        match fields.into_iter().find(|&(_, is_too_long)| is_too_long) {
            Some((field, _)) => Err(Problem::invalid(format!("{field}: use at most {MAX_COMMENT} characters"))),
            None => Ok(Self { by: caller.sign(self.by), ..self }),
        }
    }

    pub fn made_at(&self, at: Millis) -> Ack {
        Ack { at, by: self.by.clone(), comment: self.comment.clone() }
    }
}

impl AlarmState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Firing => "firing",
            Self::Resolved => "resolved",
        }
    }
}

impl AlarmView {
    /// `None` for an alarm that was never raised, which users do not see.
    pub fn new(alarm: Alarm, covered: u64) -> Option<Self> {
        let AlarmLifecycle { raised_at, ended, ack, notified, silence, cause, .. } = alarm.lifecycle;
        Some(Self {
            id: alarm.id,
            rule: alarm.rule,
            trigger: alarm.trigger,
            level: alarm.level,
            device_key: alarm.device,
            product_key: alarm.product,
            state: if ended.is_some() { AlarmState::Resolved } else { AlarmState::Firing },
            reason: alarm.reason,
            since: alarm.since,
            raised_at: raised_at?,
            notified_at: notified.filter(|(_, deliveries)| !deliveries.is_empty()).map(|(at, _)| at),
            resolved_at: ended.map(|(at, _)| at),
            resolution: ended.map(|(_, resolution)| resolution),
            acknowledged: ack.is_some(),
            acknowledged_at: ack.as_ref().map(|ack| ack.at),
            acknowledged_by: ack.as_ref().and_then(|ack| ack.by.clone()),
            comment: ack.and_then(|ack| ack.comment),
            silenced_by: silence,
            scene: alarm.scene,
            covered,
            cause,
        })
    }
}
