//! Keeps the latest entries that this daemon has added to the log, already parsed.
//!
//! A script returns the entry that it wrote. The index and the hooks take it from here, which saves each of them a round
//! trip to Redis and the parsing. A reader that is further behind, or that meets another daemon's entry, reads the log.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Store;
use super::keys::Partition;
use super::log::{EVENTS_PER_READ, LogCursor, LogRead, Position, parse_entry};
use crate::model::Event;
use crate::redis::StoreResult;
use crate::runtime::lock;

/// For all partitions together. They take about 9 MB.
const MAX_EVENTS: usize = 1 << 16;

pub(super) struct RecentEntries(Vec<Mutex<Tail>>);

/// The end of one partition's log.
#[derive(Default)]
struct Tail {
    /// The store's count of interruptions. After another one, Redis may no longer have these entries.
    interruptions: u64,
    /// The latest head that any script has returned.
    head: Option<Position>,
    /// By the time of the entry before each.
    entries: BTreeMap<u64, Arc<Entry>>,
    events: usize,
}

struct Entry {
    follows: Position,
    position: Position,
    events: Vec<Event>,
    added: Instant,
}

impl RecentEntries {
    pub fn new(partitions: u16) -> Self {
        Self((0..partitions).map(|_| Mutex::default()).collect())
    }

    /// Takes the first part of a script's answer, which `lua/lib/partition.lua` describes, and returns the head in it.
    /// `interruptions` is the count from before the call.
    pub fn add(&self, partition: Partition, logged: &str, interruptions: u64) -> StoreResult<Position> {
        let mut parts = logged.splitn(3, '\n');
        let position: Position = parts.next().unwrap_or_default().parse()?;
        let entry = match parts.next().zip(parts.next()) {
            Some((follows, lines)) => {
                let events = parse_entry(partition, position, lines).flatten().collect();
                Some(Entry { follows: follows.parse()?, position, events, added: Instant::now() })
            }
            None => None,
        };
        let mut tail = lock(&self.0[partition.index()]);
        if tail.interruptions < interruptions {
            *tail = Tail { interruptions, ..Tail::default() };
        }
        if tail.head.is_none_or(|head| head.micros < position.micros) {
            tail.head = Some(position);
        }
        if let Some(entry) = entry.filter(|_| tail.interruptions == interruptions) {
            tail.events += entry.events.len();
            tail.entries.insert(entry.follows.micros, entry.into());
            tail.drop_oldest_while(|tail, _| tail.events > MAX_EVENTS / self.0.len());
        }
        Ok(position)
    }

    /// `None` if only Redis knows what follows `from`.
    fn read(&self, partition: Partition, from: Position, interruptions: u64) -> Option<LogRead> {
        let tail = Some(lock(&self.0[partition.index()])).filter(|tail| tail.interruptions == interruptions)?;
        let (mut entries, mut count, mut to) = (Vec::new(), 0, from);
        while count < EVENTS_PER_READ
            && let Some(entry) = tail.entries.get(&to.micros).filter(|entry| entry.follows == to)
        {
            (count, to) = (count + entry.events.len(), entry.position);
            entries.push(entry.clone());
        }
        let more = tail.head != Some(to);
        drop(tail);
        let mut events = Vec::with_capacity(count);
        entries.iter().for_each(|entry| events.extend_from_slice(&entry.events));
        (to != from || !more).then_some(LogRead {
            partition,
            events,
            from,
            follows: from,
            to,
            more,
            read_at: to.micros,
        })
    }
}

impl Tail {
    fn drop_oldest_while(&mut self, is_unwanted: impl Fn(&Self, &Entry) -> bool) {
        while self.entries.first_key_value().is_some_and(|(_, oldest)| is_unwanted(self, oldest))
            && let Some((_, oldest)) = self.entries.pop_first()
        {
            self.events -= oldest.events.len();
        }
    }
}

impl Store {
    /// Like [`Store::read_log`], for a reader that follows the end of the log. It sees every event that this daemon has
    /// written or heard of, but may not ask Redis for newer ones.
    pub async fn follow_log(&self, partition: Partition, from: Position) -> StoreResult<LogRead> {
        match self.0.recent.read(partition, from, self.interruptions()) {
            Some(read) => Ok(read),
            None => self.read_log(partition, LogCursor::After(from)).await,
        }
    }

    /// Frees the memory of the entries that are older than `age`.
    pub fn forget_recent_entries(&self, age: Duration) {
        for tail in &self.0.recent.0 {
            lock(tail).drop_oldest_while(|_, oldest| oldest.added.elapsed() > age);
        }
    }
}
