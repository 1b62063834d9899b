//! One device's states and profiles over time, and their stored form. It does no I/O.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::{Candidate, Details, Event, EventKind, Key, Labels, Millis, Reason, Record};

/// Beyond this, the oldest changes are dropped. It is 40 outages a day for 13 months.
const MAX_CHANGES: usize = 32_000;
/// Beyond this, the profile that lasted the shortest time is dropped, and its time counts for the one before.
const MAX_PROFILES: usize = 100;
/// The stored form starts with the position of the last event that was applied, which is also its version.
pub const VERSION_BYTES: usize = 10;
const STATE_BITS: u32 = 3;

/// The numbers are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    /// It did not exist.
    Absent = 0,
    NeverHeard = 1,
    Online = 2,
    Offline = 3,
    Disabled = 4,
}

/// What selectors and groups look at.
#[derive(Debug, Clone, PartialEq)]
pub struct Profile {
    pub product: Key,
    pub gateway: Option<Key>,
    pub schedule: Option<Key>,
    pub labels: Labels,
}

/// Both lists are oldest first, and each item holds until the next.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Timeline {
    /// The `micros` and the `index` of an event's id.
    last_event: (u64, u16),
    profiles: Vec<(Millis, Profile)>,
    changes: Vec<(Millis, State)>,
}

/// A time in one state.
pub struct Stretch {
    pub during: Range<Millis>,
    pub state: State,
    pub next: Option<State>,
}

#[derive(Serialize, Deserialize)]
struct StoredProfile<'a> {
    from: Millis,
    product: &'a str,
    gateway: Option<&'a str>,
    schedule: Option<&'a str>,
    names: &'a str,
    tags: Vec<&'a str>,
    attributes: Vec<(&'a str, &'a str)>,
}

impl State {
    fn of(record: &Record) -> Self {
        match (record.reachable, record.enabled, record.reason) {
            (true, ..) => Self::Online,
            (_, false, _) => Self::Disabled,
            (_, _, Reason::Registered) => Self::NeverHeard,
            _ => Self::Offline,
        }
    }
}

impl Profile {
    fn new(record: &Record, details: &Details) -> Self {
        let (product, gateway) = (record.product.clone(), record.gateway.clone());
        Self { product, gateway, schedule: details.schedule().cloned(), labels: details.into() }
    }

    pub fn candidate<'a>(&'a self, key: &'a str) -> Candidate<'a> {
        let Self { product, gateway, labels, .. } = self;
        Candidate { key, product, status: None, enabled: true, gateway: gateway.as_ref(), labels }
    }
}

impl Timeline {
    /// For a device that is older than the timelines. Events from its last change of status on can still be applied.
    pub fn starting_at(record: &Record, details: &Details) -> Self {
        let (at, last_event) = (record.since, ((record.since as u64 * 1000).saturating_sub(1), 0));
        Self { last_event, profiles: vec![(at, Profile::new(record, details))], changes: vec![(at, State::of(record))] }
    }

    /// Returns whether it changed anything. An event that has been applied before does not.
    ///
    /// `details` are those of a device that has no profile yet, for an event that carries none.
    pub fn apply(&mut self, event: &Event, details: &Details) -> bool {
        let (position, record) = ((event.id.micros, event.id.index), &event.record);
        if position <= self.last_event {
            return false;
        }
        let state = if event.kind == EventKind::Delete { State::Absent } else { State::of(record) };
        let (old_state, at) = (self.changes.last().map(|&(_, state)| state), event.at().max(self.changed_at()));
        let old = self.profiles.last().map(|(_, profile)| profile);
        let profile = match (event.details.as_deref(), old.filter(|_| old_state != Some(State::Absent))) {
            _ if state == State::Absent => None,
            (None, Some(old)) => {
                Some(Profile { product: record.product.clone(), gateway: record.gateway.clone(), ..old.clone() })
            }
            (given, _) => Some(Profile::new(record, given.unwrap_or(details))),
        };
        let (profile, is_new_state) = (profile.filter(|new| old != Some(new)), old_state != Some(state));
        let has_changed = profile.is_some() || is_new_state;
        self.profiles.extend(profile.map(|profile| (at, profile)));
        self.changes.extend(is_new_state.then_some((at, state)));
        self.last_event = position;
        has_changed
    }

    fn changed_at(&self) -> Millis {
        self.changes.last().map_or(0, |&(at, _)| at).max(self.profiles.last().map_or(0, |&(at, _)| at))
    }

    /// Drops what ended before `cutoff`, and what is beyond the limits.
    pub fn trim(&mut self, cutoff: Millis) {
        let too_old = self.changes.partition_point(|&(at, _)| at <= cutoff).saturating_sub(1);
        self.changes.drain(..too_old.max(self.changes.len().saturating_sub(MAX_CHANGES)));
        self.profiles.drain(..self.profiles.partition_point(|&(at, _)| at <= cutoff).saturating_sub(1));
        while self.profiles.len() > MAX_PROFILES {
            let length = |&index: &usize| self.profiles[index + 1].0 - self.profiles[index].0;
            self.profiles.remove((1..self.profiles.len() - 1).min_by_key(length).unwrap_or(1));
        }
    }

    pub fn was_deleted_before(&self, at: Millis) -> bool {
        self.changes.last().is_some_and(|&(since, state)| state == State::Absent && since < at)
    }

    pub fn profiles(&self) -> impl Iterator<Item = (Range<Millis>, &Profile)> {
        let ends = self.profiles.iter().skip(1).map(|&(at, _)| at).chain([Millis::MAX]);
        self.profiles.iter().zip(ends).map(|((from, profile), to)| (*from..to, profile))
    }

    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        let nexts = self.changes.iter().skip(1).map(|&(at, state)| (at, Some(state))).chain([(Millis::MAX, None)]);
        self.changes.iter().zip(nexts).map(|(&(from, state), (to, next))| Stretch { during: from..to, state, next })
    }

    /// The version, the profiles, and then the changes from the newest back, so that a recent period is quick to read.
    /// Each change is one number: its distance from the newer one, and its state.
    pub fn encode(&self) -> Vec<u8> {
        let profiles = self.profiles.iter().map(|(from, it)| StoredProfile {
            from: *from,
            product: &it.product,
            gateway: it.gateway.as_deref(),
            schedule: it.schedule.as_deref(),
            names: &it.labels.names,
            tags: it.labels.tags.iter().map(|tag| tag.as_str()).collect(),
            attributes: it.labels.attributes.iter().collect(),
        });
        let mut newer = self.changed_at();
        let mut version = Vec::with_capacity(64);
        version.extend(self.last_event.0.to_be_bytes().into_iter().chain(self.last_event.1.to_be_bytes()));
        let head = postcard::to_extend(&(Vec::from_iter(profiles), newer), version);
        let add = |bytes, &(at, state): &(Millis, State)| {
            let distance = std::mem::replace(&mut newer, at) - at;
            postcard::to_extend(&((distance as u64) << STATE_BITS | state as u64), bytes)
        };
        head.and_then(|head| self.changes.iter().rev().try_fold(head, add)).expect("a vector has room")
    }

    /// Leaves out the changes before the one that holds at `since`.
    pub fn decode(bytes: &[u8], since: Millis) -> Option<Self> {
        let (micros, rest) = bytes.split_first_chunk()?;
        let (index, rest) = rest.split_first_chunk()?;
        let ((profiles, mut at), mut rest) = postcard::take_from_bytes::<(Vec<StoredProfile>, Millis)>(rest).ok()?;
        let mut changes = Vec::new();
        while !rest.is_empty() && (changes.is_empty() || at >= since) {
            let number: u64;
            (number, rest) = postcard::take_from_bytes(rest).ok()?;
            at -= (number >> STATE_BITS) as Millis;
            let states = [State::Absent, State::NeverHeard, State::Online, State::Offline, State::Disabled];
            changes.push((at, *states.get(number as usize % (1 << STATE_BITS))?));
        }
        changes.reverse();
        let profile = |it: StoredProfile| {
            let (tags, attributes) =
                (it.tags.into_iter().map(Into::into).collect(), it.attributes.into_iter().collect());
            let [gateway, schedule] = [it.gateway, it.schedule].map(|name| name.map(Key::trusted));
            let labels = Labels { tags, attributes, names: it.names.into() };
            (it.from, Profile { product: Key::trusted(it.product), gateway, schedule, labels })
        };
        let last_event = (u64::from_be_bytes(*micros), u16::from_be_bytes(*index));
        Some(Self { last_event, profiles: profiles.into_iter().map(profile).collect(), changes })
    }
}
