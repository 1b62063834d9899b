//! Serves the public events of all partitions as one stream, sorted by event id.
//!
//! The order is the same on every daemon and on every read, so a client needs only one id to resume. One task reads
//! new events from the log and broadcasts them to all readers. A reader that falls too far behind the broadcast is
//! disconnected.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, broadcast};

use super::merge::PartitionMerger;
use crate::engine::fleet::Fleet;
use crate::engine::store::{LogCursor, Partition, Position, Store};
use crate::model::{Candidate, Event, EventId, Selector};
use crate::redis::StoreResult;
use crate::runtime::{Retry, Task, lock};

const MIN_READ_INTERVAL: Duration = Duration::from_millis(50);
/// How many items a reader may fall behind: about 12 seconds at a low event rate, or 50,000 events in a burst.
const BROADCAST_CAPACITY: usize = 256;

#[derive(Debug, Clone)]
pub enum FeedItem {
    Events(Arc<[Event]>),
    /// Some events here are no longer in the log.
    Gap,
    /// The reader was too slow, and gets nothing more.
    Overflow,
}

#[derive(Clone)]
pub struct Feed(Arc<Shared>);

struct Shared {
    store: Store,
    live: broadcast::Sender<FeedItem>,
    /// The time, in microseconds, from which events have yet to be broadcast. `None` while there are no readers.
    live_from: Mutex<Option<u64>>,
    reader_joined: Notify,
}

pub struct FeedReader {
    /// Set if the reader starts in the past. It then reads the log itself up to this time, at which the broadcast
    /// takes over.
    replay: Option<(PartitionMerger, u64)>,
    live: Option<broadcast::Receiver<FeedItem>>,
    last: EventId,
}

impl Feed {
    pub fn new(store: Store) -> Self {
        let live = broadcast::Sender::new(BROADCAST_CAPACITY);
        Self(Arc::new(Shared { store, live, live_from: Mutex::default(), reader_joined: Notify::new() }))
    }

    /// Returns a reader of the events after `after`, or from now on if there is none.
    pub async fn subscribe(&self, after: Option<EventId>) -> StoreResult<FeedReader> {
        let now = self.0.store.read_log(Partition::FIRST, LogCursor::After(Position::END)).await?.read_at;
        let mut live_from = lock(&self.0.live_from);
        let (live, handover) = (self.0.live.subscribe(), *live_from.get_or_insert(now));
        self.0.reader_joined.notify_one();
        let last = after.unwrap_or(EventId { micros: now, ..EventId::default() });
        let replay =
            (last.micros < handover).then(|| (PartitionMerger::new(self.0.store.clone(), last.micros), handover));
        Ok(FeedReader { replay, live: Some(live), last })
    }

    /// The task that broadcasts new events. It reads the log only while there are readers.
    pub async fn run(self, task: Task) -> anyhow::Result<()> {
        let mut retry = Retry::new("read events for the event stream");
        while task.wait(self.0.reader_joined.notified()).await.is_some() {
            let Some(from) = *lock(&self.0.live_from) else { continue };
            let (mut merger, mut log) = (PartitionMerger::new(self.0.store.clone(), from), self.0.store.watch_log());
            loop {
                log.take();
                match merger.next().await {
                    Ok(items) => match self.send(items, merger.from) {
                        true => retry.succeeded(),
                        false => break,
                    },
                    Err(error) if !retry.failed(&task, &error).await => return Ok(()),
                    Err(_) => continue,
                }
                let next_events = async {
                    tokio::time::sleep(if merger.more { Duration::ZERO } else { MIN_READ_INTERVAL }).await;
                    if !merger.more && merger.buffered.is_empty() {
                        log.moved().await;
                    }
                };
                if task.wait(next_events).await.is_none() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Broadcasts `items`. Returns false if there are no readers left.
    fn send(&self, items: Vec<FeedItem>, next_from: u64) -> bool {
        let mut live_from = lock(&self.0.live_from);
        items.into_iter().for_each(|item| drop(self.0.live.send(item)));
        *live_from = (self.0.live.receiver_count() > 0).then_some(next_from);
        live_from.is_some()
    }
}

impl FeedReader {
    /// Waits for the next items. An empty list means that the stream has ended.
    pub async fn next(&mut self) -> StoreResult<Vec<FeedItem>> {
        loop {
            let items = match (&mut self.replay, &mut self.live) {
                (Some((merger, handover)), _) if merger.from < *handover => merger.next().await?,
                (_, Some(live)) => vec![live.recv().await.unwrap_or(FeedItem::Overflow)],
                (_, None) => return Ok(Vec::new()),
            };
            let items: Vec<_> = items.into_iter().filter_map(|item| self.deduplicate(item)).collect();
            if !items.is_empty() {
                return Ok(items);
            }
        }
    }

    /// Drops events that the reader has already received, since its own reading of the log overlaps the broadcast.
    fn deduplicate(&mut self, item: FeedItem) -> Option<FeedItem> {
        match item {
            FeedItem::Events(events) => {
                let seen = events.partition_point(|event| event.id <= self.last);
                self.last = events[seen..].last()?.id;
                return Some(FeedItem::Events(if seen == 0 { events } else { events[seen..].into() }));
            }
            FeedItem::Overflow => self.live = None,
            FeedItem::Gap => {}
        }
        Some(item)
    }
}

/// Drops the events whose devices do not match `selector`.
pub async fn select(mut items: Vec<FeedItem>, selector: &Selector, fleet: &Fleet) -> StoreResult<Vec<FeedItem>> {
    fleet.caught_up().await?;
    let matches =
        |event: &&Event| selector.matches(Candidate::new(&event.device, &event.record, &fleet.labels_at(event)));
    for item in &mut items {
        if let FeedItem::Events(events) = item {
            *events = events.iter().filter(matches).cloned().collect();
        }
    }
    Ok(items)
}
