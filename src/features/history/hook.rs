//! The hook that follows the event log: it stores transitions, and removes the history of deleted devices.

use std::time::Duration;

use foldhash::HashMap;

use super::BATCH_WAIT;
use super::memory_budget::MemoryBudget;
use super::store::{Capacity, HistoryStore, Transition};
use crate::engine::dispatch::Hook;
use crate::model::{Event, EventKind};
use crate::redis::StoreError;
use crate::runtime::{Counter, Metrics};

/// An estimate of the Redis memory that a device's first transition takes.
const TRANSITION_BYTES: usize = 500;

pub struct HistoryHook {
    store: HistoryStore,
    budget: MemoryBudget,
    limit: u32,
    dropped: Counter,
}

impl HistoryHook {
    pub fn new(store: HistoryStore, budget: MemoryBudget, limit: u32, metrics: &Metrics) -> Self {
        let dropped =
            metrics.counter("history_transitions_dropped", "Transitions left out of history because Redis was full");
        Self { store, budget, limit, dropped }
    }
}

impl Hook for HistoryHook {
    const NAME: &'static str = "history";
    const SPACING: Duration = BATCH_WAIT;

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        let deletions = events.iter().filter(|event| event.kind == EventKind::Delete);
        let deleted: HashMap<&str, &Event> = deletions.map(|event| (event.device.as_str(), event)).collect();
        let times: Vec<_> = deleted.iter().map(|(&device, event)| (device, event.at())).collect();
        self.store.delete(&times).await?;

        let mut transitions = Vec::new();
        for event in events {
            if deleted.get(event.device.as_str()).is_none_or(|deletion| deletion.id < event.id) {
                transitions.extend(Transition::from_event(event).map(|transition| (&event.device, transition)));
            }
        }
        let count = transitions.len();
        if count == 0 {
            return Ok(());
        }
        let capacity = Capacity { limit: self.limit, may_grow: self.budget.allows(count * TRANSITION_BYTES).await? };
        match self.store.append_transitions(transitions, capacity, !self.budget.is_critical()).await {
            // Drop the transitions instead of retrying. A retry would keep the log from being trimmed, and trimming
            // is what frees memory.
            Err(StoreError::OutOfMemory) => drop(self.dropped.inc_by(count as u64)),
            outcome => outcome?,
        }
        Ok(())
    }
}
