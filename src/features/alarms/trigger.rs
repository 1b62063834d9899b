//! The states of a device that an alarm can be about.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Reason, Record, Status};
use crate::rules::Trigger;

/// What an alarm says of its device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum AlarmTrigger {
    Online,
    Offline,
    Unstable,
    /// It was registered, and has never been heard.
    NeverSeen,
    /// The daemon cannot hear the fleet. The alarm's device is a made-up one.
    Blind,
}

impl From<Trigger> for AlarmTrigger {
    fn from(trigger: Trigger) -> Self {
        match trigger {
            Trigger::Online => Self::Online,
            Trigger::Offline => Self::Offline,
            Trigger::Unstable => Self::Unstable,
        }
    }
}

impl AlarmTrigger {
    pub fn name(self) -> &'static str {
        match self {
            Self::NeverSeen => "neverSeen",
            Self::Blind => "blind",
            _ => self.change().name(),
        }
    }

    /// Completes "the device is …".
    pub fn description(self) -> &'static str {
        match self {
            Self::NeverSeen => "registered but never heard",
            _ => self.name(),
        }
    }

    /// The change that leads to the status which the device has.
    pub fn change(self) -> Trigger {
        match self {
            Self::Online => Trigger::Online,
            Self::Offline | Self::NeverSeen | Self::Blind => Trigger::Offline,
            Self::Unstable => Trigger::Unstable,
        }
    }

    pub fn status(self) -> Status {
        self.change().status()
    }

    /// Whether the device is in this state. One that has never been heard is not `Offline`, since it has had no outage.
    pub fn holds(self, record: &Record) -> bool {
        let is_never_seen = !record.reachable && record.reason == Reason::Registered;
        self.change().holds(record) && is_never_seen == (self == Self::NeverSeen)
    }
}
