//! What each device did and said, and what can be worked out from that.
//!
//! Transitions come from the log, so none is lost to a crash. Payloads come straight from ingest
//! and are kept at best effort: presence never waits for them, and they are the first thing to go
//! when memory is short.

mod budget;
mod payloads;
pub mod readings;
mod sampler;
pub mod uptime;

use std::time::Duration;

use foldhash::HashMap;

pub use budget::Budget;
pub use payloads::PayloadWriter;
pub use sampler::{Sampler, sample_now};

use crate::dispatch::Hook;
use crate::presence::{Event, EventKind};
use crate::runtime::{Counter, Metrics};
use crate::store::{Room, Store, StoreError, Transition};

/// The longest that an entry waits for others to be written with.
const BATCH_WAIT: Duration = Duration::from_millis(100);
/// About what a device's first transition takes in Redis.
const TRANSITION_BYTES: usize = 500;

/// Keeps transitions, and removes the history of deleted devices.
pub struct History {
    store: Store,
    budget: Budget,
    limit: u32,
    dropped: Counter,
}

impl History {
    pub fn new(store: Store, budget: Budget, limit: u32, metrics: &Metrics) -> Self {
        let dropped =
            metrics.counter("history_transitions_dropped", "Transitions left out of history because Redis was full");
        Self { store, budget, limit, dropped }
    }
}

impl Hook for History {
    const NAME: &'static str = "history";
    const SPACING: Duration = BATCH_WAIT;

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        let deletions = events.iter().filter(|event| event.kind == EventKind::Delete);
        let deleted: HashMap<&str, &Event> = deletions.map(|event| (event.device.as_str(), event)).collect();
        let times: Vec<_> = deleted.iter().map(|(&device, event)| (device, event.at())).collect();
        self.store.forget_history(&times).await?;

        let mut transitions = Vec::new();
        for event in events {
            if deleted.get(event.device.as_str()).is_none_or(|deletion| deletion.id < event.id) {
                transitions.extend(Transition::of(event).map(|transition| (&event.device, transition)));
            }
        }
        let count = transitions.len();
        if count == 0 {
            return Ok(());
        }
        let room = Room { limit: self.limit, may_grow: self.budget.allows(count * TRANSITION_BYTES).await? };
        match self.store.keep_transitions(transitions, room).await {
            // Waiting for memory would hold the log back, whose trimming is what frees some.
            Err(StoreError::OutOfMemory) => drop(self.dropped.inc_by(count as u64)),
            outcome => outcome?,
        }
        Ok(())
    }
}
