//! Compares every message that the observer got, redeliveries too, with the truth.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::TIMEOUT;
use super::fleet::{CONNECTED, Truth};
use crate::rig::{Event, Message};

#[derive(Debug, Default)]
pub struct Tally {
    pub changes: usize,
    pub deaths: usize,
    /// Events for a change that never was, or sooner than it allows, or under another event's id.
    pub false_events: Vec<String>,
    /// Changes with no event.
    pub missed: Vec<String>,
    /// Messages that skip ahead of one still to come, and stories that end on an old message.
    pub out_of_order: Vec<String>,
    /// The same event under the same id.
    pub redelivered: usize,
    /// The same change under a new id, because Redis lost the first event.
    pub repeated: Vec<String>,
}

impl Tally {
    pub fn of(truth: &Truth, inbox: &[Message]) -> Self {
        let (mut tally, mut stories, mut ids) = (Self::default(), BTreeMap::<_, Vec<_>>::new(), HashMap::new());
        for event in inbox.iter().map(Event::read) {
            if *ids.entry(event.id.clone()).or_insert(event.message.payload.clone()) != event.message.payload {
                tally.false_events.push(format!("{} names two events", event.id));
            }
            stories.entry(event.device.clone()).or_default().push(event);
        }
        for (device, changes) in truth {
            tally.compare(device, changes, &stories.remove(device).unwrap_or_default());
        }
        tally.false_events.extend(stories.keys().map(|device| format!("{device} never lived")));
        tally
    }

    pub fn is_clean(&self) -> bool {
        self.false_events.is_empty() && self.missed.is_empty() && self.out_of_order.is_empty()
    }

    fn compare(&mut self, device: &str, changes: &[SystemTime], story: &[Event]) {
        self.changes += changes.len();
        self.deaths += changes.len() / 2;
        let (mut ids, mut previous) = (BTreeMap::<u64, Vec<&str>>::new(), 0);
        for event in story {
            let name = format!("{device} {} {} ({})", event.state, event.seq, event.id);
            if event.seq > previous + 1 {
                self.out_of_order.push(format!("{name} follows {previous}"));
            }
            previous = event.seq;
            let ids = ids.entry(event.seq).or_default();
            if ids.contains(&&*event.id) {
                self.redelivered += 1;
                continue;
            }
            self.repeated.extend(ids.last().map(|lost| format!("{name} repeats {lost}")));
            ids.push(&event.id);
            if !is_true(event, changes) {
                self.false_events.push(name);
            }
        }
        if ids.keys().any(|&seq| seq > previous) {
            self.out_of_order.push(format!("{device} ends on {previous}"));
        }
        let missed = (1..=changes.len() as u64).filter(|seq| !ids.contains_key(seq));
        self.missed.extend(missed.map(|seq| format!("{device} {seq}")));
    }
}

fn is_true(event: &Event, changes: &[SystemTime]) -> bool {
    let silence = if event.device.starts_with(CONNECTED) { Duration::from_secs(1) } else { TIMEOUT };
    let (state, wait) = if event.seq % 2 == 1 { ("online", Duration::ZERO) } else { ("offline", silence) };
    // The timestamp is rounded down.
    let written = UNIX_EPOCH + Duration::from_millis(event.message.json()["data"]["timestamp"].as_u64().unwrap() + 1);
    event.state == state && changes.get(event.seq as usize - 1).is_some_and(|&change| change + wait <= written)
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { changes, deaths, redelivered, .. } = self;
        let [wrong, missed, reordered, repeated] =
            [&self.false_events, &self.missed, &self.out_of_order, &self.repeated].map(Vec::len);
        write!(f, "{changes} changes ({deaths} deaths): {wrong} false, {missed} missed, {reordered} out of order; ")?;
        write!(f, "{redelivered} redelivered, {repeated} repeated under a new id")
    }
}
