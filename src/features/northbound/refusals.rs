//! Keeps a topic that the broker refuses from holding up the others.
//!
//! While the broker takes none of the topics, every message waits, and none is lost. Once it is known to take one, the
//! messages on the refused ones are dropped. They could not be sent later without overtaking the same device's others.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::{ANNOUNCED, message};
use crate::engine::store::{LogCursor, Partition, Position, Store};
use crate::model::{Event, EventKind};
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
    /// How far each partition has been searched for a message on another topic.
    searched: BTreeMap<Partition, Position>,
    warning: LogThrottle,
}

impl RefusedTopics {
    pub fn new(publisher: Publisher, store: Store) -> Self {
        let (refused, searched, warning) = Default::default();
        Self { publisher, store, refused, accepts_others: false, tried_at: Instant::now(), searched, warning }
    }

    pub fn any(&self) -> bool {
        !self.refused.is_empty()
    }

    /// Returns for each event whether it was dropped. After an error, all of them must be published again.
    pub async fn publish(&mut self, events: &[&Event]) -> anyhow::Result<Vec<bool>> {
        let is_retry_due = !self.accepts_others || self.tried_at.elapsed() >= RETRY_INTERVAL;
        // The first message on each refused topic shows whether it still is.
        let mut untried = if is_retry_due { self.refused.clone() } else { HashSet::default() };
        let mut dropped =
            Vec::from_iter(events.iter().map(|it| self.refused.contains(&it.kind) && !untried.remove(&it.kind)));
        let sent = Vec::from_iter((0..events.len()).filter(|&index| !dropped[index]));
        let messages = sent.iter().map(|&index| message(events[index])).collect::<Result<_, _>>()?;
        let refusals = self.publisher.publish_each(messages).await?;
        let (before, mut cause) = (self.refused.clone(), None);
        for (number, refusal) in refusals {
            if matches!(refusal, MqttError::PublishRefused { is_over_quota: true, .. }) {
                return Err(refusal.into());
            }
            (dropped[sent[number]], cause) = (true, Some(refusal));
            self.refused.insert(events[sent[number]].kind);
        }
        let accepted =
            HashSet::from_iter(sent.iter().filter(|&&index| !dropped[index]).map(|&index| events[index].kind));
        self.refused.retain(|kind| !accepted.contains(kind));
        if is_retry_due && cause.is_some() {
            self.tried_at = Instant::now();
        }
        if !dropped.contains(&true) {
            return Ok(dropped);
        }
        let has_changed = self.refused != before;
        if has_changed {
            // The broker's rules may have changed halfway, so this attempt says nothing about the other topics.
            (self.accepts_others, self.searched) = (false, BTreeMap::new());
        } else if !self.accepts_others {
            self.accepts_others = !accepted.is_empty() || self.accepts_later_message(events).await?;
        }
        match cause {
            Some(cause) if !self.accepts_others => return Err(cause.into()),
            None if !self.accepts_others => anyhow::bail!("the broker accepts a topic again"),
            Some(cause) if self.warning.should_log().is_some() => {
                tracing::error!("{cause}; such messages are dropped, so that those on the other topics can go on");
            }
            _ => {}
        }
        Ok(dropped)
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
                    let is_accepted = self.publisher.publish_each(vec![message(event)?]).await?.is_empty();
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
