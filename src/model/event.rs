//! The entries of the event log. Every change to a device is written there, and hooks and the index read it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use super::Millis;
use super::details::Details;
use super::key::Key;
use super::record::{Reason, Record};
use super::signal::Note;

/// One change to one device, as read from the event log. Features act on events, and never on raw MQTT messages.
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub id: EventId,
    pub kind: EventKind,
    pub device: Key,
    pub reason: Reason,
    /// The device's state after the event.
    pub record: Record,
    /// For an offline event, the deadline that the device missed.
    pub due: Option<Millis>,
    /// The device's name, tags, attributes and aliases, if this event is a registry write that stored them.
    pub details: Option<Box<Details>>,
    /// Present if the kind is [`EventKind::Note`].
    pub note: Option<Box<Note>>,
}

impl Event {
    /// When the event was written, by Redis's clock.
    pub fn at(&self) -> Millis {
        (self.id.micros / 1000) as Millis
    }
}

/// What happened to a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Online,
    Offline,
    Unstable,
    Stable,
    /// An explicit registration.
    Add,
    Delete,
    /// The record or the details changed in a way that is not announced.
    Update,
    /// Carries a [`Note`] and changes nothing.
    Note,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Online => "online",
            Self::Offline => "offline",
            Self::Unstable => "unstable",
            Self::Stable => "stable",
            Self::Add => "add",
            Self::Delete => "delete",
            Self::Update => "update",
            Self::Note => "note",
        }
    }

    /// Whether users see events of this kind. Each public event of a device has a higher `seq` than the one before.
    pub fn is_public(self) -> bool {
        !matches!(self, Self::Update | Self::Note)
    }
}

/// Identifies an event by its position in the log, so reading the event again gives the same id.
///
/// Ids sort by time across partitions, and in the order of writing for each device.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId {
    /// Redis's clock when the event was written.
    pub micros: u64,
    pub partition: u16,
    /// The event's position among those that one script call wrote.
    pub index: u16,
    /// A checksum of the event's content. After a failover, a primary with a slower clock may reuse a position, and the
    /// checksum keeps the two events apart.
    pub check: u32,
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}-{:08x}", self.micros, self.partition, self.index, self.check)
    }
}

impl FromStr for EventId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let mut parts = text.splitn(4, '-');
            Some(Self {
                micros: parts.next()?.parse().ok()?,
                partition: parts.next()?.parse().ok()?,
                index: parts.next()?.parse().ok()?,
                check: u32::from_str_radix(parts.next()?, 16).ok()?,
            })
        };
        parse().ok_or("not the id of an event")
    }
}

impl Serialize for EventId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
