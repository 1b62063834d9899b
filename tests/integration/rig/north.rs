//! What the daemon announces on `/message/device/…`, with redeliveries of a `messageId` counted once.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::SystemTime;

use serde_json::Value;

use super::{Message, Mqtt, Port, until};

pub struct North {
    /// Its inbox has the redeliveries too.
    pub mqtt: Mqtt,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    messages: usize,
    ids: HashSet<String>,
    events: Vec<Event>,
}

#[derive(Debug, Clone)]
pub struct Event {
    /// `online`, `offline`, `add` or `delete`.
    pub state: String,
    pub device: String,
    pub id: String,
    pub seq: u64,
    pub reason: String,
    pub at: SystemTime,
    pub message: Message,
}

impl Event {
    pub fn read(message: &Message) -> Self {
        let json = message.json();
        let text = |value: &Value| value.as_str().unwrap_or_else(|| panic!("a field is not text in {json}")).to_owned();
        Self {
            state: message.topic.rsplit('/').next().unwrap().to_owned(),
            device: text(&json["deviceKey"]),
            id: text(&json["messageId"]),
            seq: text(&json["meta"]["seq"]).parse().unwrap(),
            reason: text(&json["meta"]["reason"]),
            at: message.at,
            message: message.clone(),
        }
    }
}

impl North {
    pub fn new(port: &Port) -> Self {
        Self { mqtt: Mqtt::to(port).persistent().subscribe("/message/device/+").connect(), seen: Mutex::default() }
    }

    pub fn all(&self) -> Vec<Event> {
        self.read(<[Event]>::to_vec)
    }

    /// The events after the first `count`.
    pub fn after(&self, count: usize) -> Vec<Event> {
        self.read(|events| events[count..].to_vec())
    }

    pub fn events(&self, state: &str) -> Vec<Event> {
        self.read(|events| events.iter().filter(|event| event.state == state).cloned().collect())
    }

    pub fn count(&self, state: &str) -> usize {
        self.read(|events| events.iter().filter(|event| event.state == state).count())
    }

    /// The device of each event of that state, sorted.
    pub fn announced(&self, state: &str) -> Vec<String> {
        let mut devices: Vec<_> = self.events(state).into_iter().map(|event| event.device).collect();
        devices.sort();
        devices
    }

    /// The device and the reason of each event of that state, as in `m1 timeout`, sorted.
    pub fn reasons(&self, state: &str) -> Vec<String> {
        let mut lines: Vec<_> = self.events(state).iter().map(|it| format!("{} {}", it.device, it.reason)).collect();
        lines.sort();
        lines
    }

    /// The states announced for one device, in order.
    pub fn story(&self, device: &str) -> Vec<String> {
        self.read(|events| events.iter().filter(|event| event.device == device).map(|e| e.state.clone()).collect())
    }

    /// Waits for at least `count` events of that state, and gives them all.
    #[track_caller]
    pub fn until(&self, state: &str, count: usize) -> Vec<Event> {
        until(&format!("{count} {state} events"), || self.count(state) >= count);
        self.events(state)
    }

    fn read<T>(&self, reader: impl FnOnce(&[Event]) -> T) -> T {
        let mut seen = self.seen.lock().unwrap();
        let fresh = self.mqtt.0.inbox.lock().unwrap()[seen.messages..].to_vec();
        seen.messages += fresh.len();
        for event in fresh.iter().map(Event::read) {
            if seen.ids.insert(event.id.clone()) {
                seen.events.push(event);
            }
        }
        reader(&seen.events)
    }
}
