//! Reads the event log in pages, for a consumer that catches up now and then.

use std::time::{Duration, Instant};

use serde::Serialize;
use utoipa::ToSchema;

use super::feed::{FeedItem, select};
use super::merge::PartitionMerger;
use super::wire::EventView;
use crate::http::Api;
use crate::model::{EventId, Selector};
use crate::redis::StoreResult;

/// A selector that matches little must not keep a request going through the whole log.
const SEARCH_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, ToSchema)]
pub struct EventPage {
    /// Oldest first.
    items: Vec<EventView>,
    /// What to give as `after` next time.
    next: String,
    /// Whether there may be more already.
    more: bool,
    /// Some events after `after` are no longer kept.
    gap: bool,
}

/// Without `after`, it starts at the oldest event that is kept.
pub async fn read(api: &Api, after: Option<EventId>, selector: &Selector, limit: usize) -> StoreResult<EventPage> {
    let (started, last) = (Instant::now(), after.unwrap_or_default());
    let (mut merger, mut events, mut gap) = (PartitionMerger::new(api.store.clone(), last.micros), Vec::new(), false);
    loop {
        for item in select(merger.next().await?, selector, &api.fleet).await? {
            match item {
                FeedItem::Events(found) => events.extend(found.iter().filter(|event| event.id > last).cloned()),
                _ => gap = after.is_some(),
            }
        }
        if !merger.more || events.len() > limit || started.elapsed() > SEARCH_TIME {
            break;
        }
    }
    let searched =
        EventId { micros: merger.from.saturating_sub(1), partition: u16::MAX, index: u16::MAX, check: u32::MAX };
    let next = if events.len() > limit { events[limit - 1].id } else { searched.max(last) };
    let more = events.len() > limit || merger.more || !merger.buffered.is_empty();
    Ok(EventPage { items: events.iter().take(limit).map(EventView::from).collect(), next: next.to_string(), more, gap })
}
