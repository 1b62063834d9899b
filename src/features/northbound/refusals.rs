//! Keeps a topic that the broker refuses from holding up the others.
//!
//! While the broker takes none of the topics, every message waits, and none is lost. Once it is known to take one, the
//! messages on the refused ones are dropped. They could not be sent later without overtaking the same device's others.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::{ANNOUNCED, message};
use crate::engine::store::{LogCursor, Partition, Position, Store};
use crate::model::{Event, EventId, EventKind};
use crate::mqtt::{MqttError, Publisher};
use crate::runtime::logging::LogThrottle;

/// Some brokers refuse a message by disconnecting, so a topic whose messages are being dropped is tried only this often.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// How many times one attempt reads the log in its search for a message on another topic.
const READS_PER_SEARCH: usize = 200;

pub struct RefusedTopics {
    publisher: Publisher,
    store: Store,
    refused: HashSet<EventKind>,
    /// Another topic has been accepted since the last of `refused` was added.
    accepts_others: bool,
    tried_at: Instant,
    /// The messages of the last attempt that had a new refusal and did not get through.
    last_unsent: Vec<EventId>,
    /// How far each partition has been searched for a message on another topic.
    searched: BTreeMap<Partition, Position>,
    warning: LogThrottle,
}

impl RefusedTopics {
    pub fn new(publisher: Publisher, store: Store) -> Self {
        let (refused, last_unsent, searched, warning) = Default::default();
        Self {
            publisher,
            store,
            refused,
            accepts_others: false,
            tried_at: Instant::now(),
            last_unsent,
            searched,
            warning,
        }
    }

    pub fn any(&self) -> bool {
        !self.refused.is_empty()
    }

    /// Returns for each event whether it was dropped. After an error, all of them must be published again.
    pub async fn publish(&mut self, events: &[&Event]) -> anyhow::Result<Vec<bool>> {
        let is_retry_due = !self.accepts_others || self.tried_at.elapsed() >= RETRY_INTERVAL;
        let (mut dropped, mut cause, mut rest) = (vec![true; events.len()], None, 0..events.len());
        // The first message on a refused topic shows whether it still is. It is sent in its turn, so that nothing is out
        // of order if the broker takes it.
        if is_retry_due && let Some(first) = events.iter().position(|event| self.refused.contains(&event.kind)) {
            (cause, rest.start) = (self.send(events, Vec::from_iter(0..=first), &mut dropped).await?, first + 1);
            self.tried_at = Instant::now();
            if !dropped[first] {
                self.refused.clear();
            }
        }
        let rest = rest.filter(|&index| !self.refused.contains(&events[index].kind)).collect();
        cause = self.send(events, rest, &mut dropped).await?.or(cause);
        let outcomes = || events.iter().zip(dropped.iter().copied());
        let accepted =
            HashSet::from_iter(outcomes().filter(|(_, is_dropped)| !is_dropped).map(|(event, _)| event.kind));
        let unsent = Vec::from_iter(outcomes().filter(|(_, is_dropped)| *is_dropped).map(|(event, _)| *event));
        if unsent.iter().any(|event| !self.refused.contains(&event.kind)) {
            // A new refusal counts only if it is repeated, because the broker's rules may have changed halfway. Where
            // the topic's other messages were accepted, the fault lies in the message, such as its size.
            let ids = Vec::from_iter(unsent.iter().map(|event| event.id));
            let is_repeated = std::mem::replace(&mut self.last_unsent, ids) == self.last_unsent;
            self.refused.extend(unsent.iter().map(|event| event.kind).filter(|kind| !accepted.contains(kind)));
            (self.accepts_others, self.searched) = (is_repeated && !accepted.is_empty(), BTreeMap::new());
        } else if !unsent.is_empty() && !self.accepts_others {
            self.accepts_others = !accepted.is_empty() || self.accepts_later_message(events).await?;
        }
        match cause {
            Some(cause) if !self.accepts_others => return Err(cause.into()),
            Some(cause) if self.warning.should_log().is_some() => {
                tracing::error!("{cause}; such messages are dropped, so that the others can go on");
            }
            _ => {}
        }
        Ok(dropped)
    }

    /// Publishes the events at `indexes`, and notes in `dropped` which were refused. Returns one of the refusals.
    async fn send(
        &self,
        events: &[&Event],
        indexes: Vec<usize>,
        dropped: &mut [bool],
    ) -> anyhow::Result<Option<MqttError>> {
        let messages = indexes.iter().map(|&index| message(events[index])).collect::<Result<_, _>>()?;
        let mut refusals = self.publisher.publish_each_within_quota(messages).await?;
        indexes.iter().for_each(|&index| dropped[index] = false);
        refusals.iter().for_each(|&(number, _)| dropped[indexes[number]] = true);
        Ok(refusals.pop().map(|(_, refusal)| refusal))
    }

    /// Looks in the log behind `events` for the first message on a topic that is not known to be refused, and publishes
    /// it. It is published again when its turn comes, under the same id.
    async fn accepts_later_message(&mut self, events: &[&Event]) -> anyhow::Result<bool> {
        for event in events {
            let start = Position::before(event.id.micros);
            self.searched.entry(self.store.partition_of(&event.device)).or_insert(start);
        }
        let mut reads = 0;
        for (&partition, position) in &mut self.searched {
            while reads < READS_PER_SEARCH {
                let read = self.store.read_log(partition, LogCursor::After(*position)).await?;
                let is_other = |event: &&Event| ANNOUNCED.contains(&event.kind) && !self.refused.contains(&event.kind);
                if let Some(event) = read.events.iter().find(is_other) {
                    let is_accepted = self.publisher.publish_each_within_quota(vec![message(event)?]).await?.is_empty();
                    self.refused.extend((!is_accepted).then_some(event.kind));
                    return Ok(is_accepted);
                }
                (*position, reads) = (read.to, reads + usize::from(read.more));
                if !read.more {
                    break;
                }
            }
        }
        Ok(false)
    }
}
