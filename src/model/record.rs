//! What is known about one device: its presence state, which the daemon maintains, and its registry entry, which
//! operators write.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::Millis;
use super::duration::DurationMs;
use super::key::Key;
use super::rhythm::Learning;
use super::timeout::Timeout;

/// Whether a device is online, offline or unstable. The numeric codes are 1, 0 and 2.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Offline = 0,
    Online = 1,
    Unstable = 2,
}

impl Status {
    /// In the order of their codes.
    pub const ALL: [Self; 3] = [Self::Offline, Self::Online, Self::Unstable];

    pub fn name(self) -> &'static str {
        match self {
            Self::Offline => "offline",
            Self::Online => "online",
            Self::Unstable => "unstable",
        }
    }
}

/// Reads a name in any case, or a code as a number or as text.
impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StatusVisitor)
    }
}

struct StatusVisitor;

impl Visitor<'_> for StatusVisitor {
    type Value = Status;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("online, offline or unstable, or their codes 1, 0 and 2")
    }

    fn visit_u64<E: de::Error>(self, code: u64) -> Result<Status, E> {
        let status = Status::ALL.into_iter().find(|&status| status as u64 == code);
        status.ok_or_else(|| E::invalid_value(de::Unexpected::Unsigned(code), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Status, E> {
        if let Ok(code) = text.parse() {
            return self.visit_u64(code);
        }
        let status = Status::ALL.into_iter().find(|status| status.name().eq_ignore_ascii_case(text));
        status.ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

/// Why a device's state changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// It was added to the registry, or its entry there changed.
    Registered,
    Deleted,
    Disabled,
    Report,
    Connect,
    /// A retained birth message from a trusted source gave it its first status.
    Retained,
    /// Another system stated its status.
    Snapshot,
    Timeout,
    /// Its connection lease ran out with no disconnect.
    Lease,
    Disconnect,
    /// Its gateway went offline.
    Gateway,
    Flapping,
    /// A whole flap window passed with no transition.
    Settled,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Registered => "registered",
            Self::Deleted => "deleted",
            Self::Disabled => "disabled",
            Self::Report => "report",
            Self::Connect => "connect",
            Self::Retained => "retained",
            Self::Snapshot => "snapshot",
            Self::Timeout => "timeout",
            Self::Lease => "lease",
            Self::Disconnect => "disconnect",
            Self::Gateway => "gateway",
            Self::Flapping => "flapping",
            Self::Settled => "settled",
        }
    }

    /// Completes "the device changed because …".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Registered => "it was registered",
            Self::Deleted => "it was deleted",
            Self::Disabled => "it was disabled",
            Self::Report => "it reported",
            Self::Connect => "it connected",
            Self::Retained => "the broker retained its birth message",
            Self::Snapshot => "a snapshot said so",
            Self::Timeout => "it was silent for longer than its timeout",
            Self::Lease => "its connection lease ran out",
            Self::Disconnect => "it disconnected",
            Self::Gateway => "its gateway went offline",
            Self::Flapping => "it keeps going online and offline",
            Self::Settled => "it stopped going online and offline",
        }
    }
}

/// The presence state of one device, as stored in Redis. Every [`Event`](super::Event) carries a copy from just after
/// the change.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub product: Key,
    /// Whether it counts as online, leaving aside whether it is unstable.
    pub reachable: bool,
    /// It has gone online and offline too often within the flap window.
    pub flapping: bool,
    /// A snapshot from another system marked it as unstable.
    pub marked_unstable: bool,
    /// Signals for a disabled device are ignored.
    pub enabled: bool,
    /// We know of an open connection from the device to the broker.
    pub connected: bool,
    /// Rises with each public event of the device, so that consumers can order events and drop duplicates.
    pub seq: u64,
    /// When `reachable` last changed, or when the device was registered.
    pub since: Millis,
    /// Why it last changed.
    pub reason: Reason,
    /// The gateway through which it reports, if any.
    pub gateway: Option<Key>,
    /// An operator set the gateway. Otherwise it was learned from reports.
    pub gateway_is_assigned: bool,
}

impl Record {
    /// The status that users see. Being unstable takes precedence over being reachable or not.
    pub fn status(&self) -> Status {
        match (self.flapping || self.marked_unstable, self.reachable) {
            (true, _) => Status::Unstable,
            (false, true) => Status::Online,
            (false, false) => Status::Offline,
        }
    }
}

/// The full answer to "is this device online?": its [`Record`], plus the times and the effective timeout, which are not
/// in the record and have to be computed in Redis.
#[derive(Debug, Clone, PartialEq)]
pub struct Presence {
    pub record: Record,
    pub last_seen: Option<Millis>,
    /// When it will go offline unless it reports. Absent while it is unreachable.
    pub deadline: Option<Millis>,
    /// The timeout in force.
    pub timeout: DurationMs,
    pub timeout_source: TimeoutSource,
    /// The setting in the device's own entry, if it has one.
    pub own_timeout: Option<Timeout>,
    /// Present if its timeout is `auto`.
    pub learning: Option<Box<Learning>>,
}

impl Presence {
    /// Whether it is offline because a disconnect or a snapshot said so, and not because it was silent.
    pub fn is_announced_offline(&self) -> bool {
        !self.record.reachable && matches!(self.record.reason, Reason::Disconnect | Reason::Snapshot)
    }

    /// The last time at which the device is known to have worked.
    pub fn worked_until(&self) -> Millis {
        self.last_seen.filter(|_| !self.is_announced_offline()).unwrap_or(self.record.since)
    }
}

/// Where a device's timeout comes from: its own entry, its product, the setting `presence.default_timeout`, or what has
/// been learned from reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimeoutSource {
    Device,
    Product,
    Default,
    Learned,
}
