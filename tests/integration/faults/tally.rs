//! Compares every message that the observer got, redeliveries too, with the truth.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use super::TIMEOUT;
use super::fleet::Truth;
use super::roster::Kind;
use super::timeline::Timeline;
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
    /// The same, where the first event was among the writes that a fault may lose: its device and state.
    pub excused: Vec<(String, String)>,
}

impl Tally {
    pub fn of(truth: &Truth, inbox: &[Message], timeline: &Timeline) -> Self {
        let (mut tally, mut stories, mut ids) = (Self::default(), BTreeMap::<_, Vec<_>>::new(), HashMap::new());
        for event in inbox.iter().map(Event::read).filter(|event| event.state != "add") {
            if *ids.entry(event.id.clone()).or_insert(event.message.payload.clone()) != event.message.payload {
                tally.false_events.push(format!("{} names two events", event.id));
            }
            stories.entry(event.device.clone()).or_default().push(event);
        }
        for (device, changes) in truth {
            tally.compare(device, changes, &stories.remove(device).unwrap_or_default(), timeline);
        }
        tally.false_events.extend(stories.keys().map(|device| format!("{device} never lived")));
        tally
    }

    pub fn is_clean(&self) -> bool {
        [&self.false_events, &self.missed, &self.out_of_order, &self.repeated].iter().all(|list| list.is_empty())
    }

    fn compare(&mut self, device: &str, changes: &[SystemTime], story: &[Event], timeline: &Timeline) {
        self.changes += changes.len();
        self.deaths += changes.len() / 2;
        let (mut ids, mut previous) = (BTreeMap::<u64, Vec<&Event>>::new(), 0);
        for event in story {
            let Event { state, seq, reason, id, .. } = event;
            let name = format!("{device} {state} {seq} by {reason} at {:.1?} ({id})", timeline.time_of(event.at));
            if event.seq > previous + 1 {
                self.out_of_order.push(format!("{name} follows {previous}"));
            }
            previous = event.seq;
            let ids = ids.entry(event.seq).or_default();
            if ids.iter().any(|earlier| earlier.id == event.id) {
                self.redelivered += 1;
                continue;
            }
            match ids.last() {
                Some(lost) if timeline.may_have_lost(lost) => self.excused.push((device.to_owned(), state.clone())),
                Some(lost) => self.repeated.push(format!("{name} repeats {}", lost.id)),
                None => {}
            }
            ids.push(event);
            if !is_true(event, timeline.written(event), changes) {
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

fn is_true(event: &Event, written: SystemTime, changes: &[SystemTime]) -> bool {
    let silence = if event.device.starts_with(Kind::Connected.prefix()) { Duration::from_secs(1) } else { TIMEOUT };
    let (state, wait) = if event.seq % 2 == 1 { ("online", Duration::ZERO) } else { ("offline", silence) };
    event.state == state && changes.get(event.seq as usize - 1).is_some_and(|&change| change + wait <= written)
}
