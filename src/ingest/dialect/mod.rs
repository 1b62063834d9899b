//! What MQTT messages say about devices. Pure logic: one file for each dialect, and a router over them.
//!
//! No two routes overlap, one dialect at most reads a message, and nothing that the daemon itself
//! publishes counts as evidence.

mod json;
mod letter;
mod routes;
mod sagoo;
#[cfg(test)]
mod testing;

use bytes::Bytes;

use crate::config::{IngestSettings, Preset};
use crate::mqtt::{Message, topic};
use crate::presence::{InvalidKey, Signal};
use letter::Letter;
pub use routes::Route;

#[derive(Debug, Clone, PartialEq)]
pub struct Heard {
    pub signal: Signal,
    /// What history keeps for the device. Only a report has one.
    pub payload: Option<Bytes>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reading {
    /// The message belongs to an ordered route, so every daemon has it.
    pub ordered: bool,
    /// Why a device or product key was dropped, if one was.
    pub invalid: Option<InvalidKey>,
}

/// One convention for topics and payloads.
trait Dialect: Send + Sync {
    /// Filters that between them match every topic it hears.
    fn routes(&self) -> Vec<Route>;

    /// Whether a message on this topic can be evidence, given the right payload.
    fn hears(&self, topic: &str) -> bool;

    /// `None` leaves the message to the next dialect.
    fn read(&self, letter: &mut Letter<'_>) -> Option<()>;
}

pub struct Router {
    dialects: Vec<Box<dyn Dialect>>,
    routes: Vec<Route>,
}

impl Router {
    pub fn new(settings: &IngestSettings, _group: &str) -> anyhow::Result<Self> {
        let mut dialects: Vec<Box<dyn Dialect>> = Vec::new();
        if settings.presets.contains(&Preset::Sagoo) {
            dialects.push(Box::new(sagoo::Sagoo));
        }
        let routes = routes::disjoint(dialects.iter().flat_map(|dialect| dialect.routes()));
        Ok(Self { dialects, routes })
    }

    pub fn routes(&self) -> Vec<Route> {
        self.routes.clone()
    }

    /// Appends what the message says to `heard`.
    pub fn read(&self, message: &Message, heard: &mut Vec<Heard>) -> Reading {
        let Ok(name) = str::from_utf8(&message.topic) else {
            return Reading { ordered: false, invalid: None };
        };
        let mut letter = Letter::new(name, message, heard);
        self.dialects.iter().find_map(|dialect| dialect.read(&mut letter));
        let ordered = self.routes.iter().any(|route| route.ordered && topic::overlap(&route.subscription.filter, name));
        Reading { ordered, invalid: letter.invalid }
    }

    /// Whether a message on this topic can count as evidence.
    pub fn hears(&self, topic: &str) -> bool {
        self.dialects.iter().any(|dialect| dialect.hears(topic))
    }
}
