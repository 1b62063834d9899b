//! Trims the event log to its limits, and measures how far each hook is behind.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::try_join_all;

use crate::engine::leases::Leases;
use crate::engine::store::{MemoryPressure, Store};
use crate::model::DurationMs;
use crate::redis::StoreResult;
use crate::runtime::settings::EventSettings;
use crate::runtime::{Gauge, Labelled, Metrics, Task};

const INTERVAL: Duration = Duration::from_secs(3);
const MEASURING_TIME: Duration = Duration::from_millis(200);

pub struct Trimmer {
    store: Store,
    leases: Leases,
    settings: EventSettings,
    backlog: Labelled<Gauge>,
}

impl Trimmer {
    pub fn new(store: Store, leases: Leases, settings: EventSettings, metrics: &Metrics) -> Self {
        let backlog = metrics.gauges("hook_backlog", "Events that a hook has yet to handle, in our partitions", "hook");
        Self { store, leases, settings, backlog }
    }

    pub async fn run(self, task: Task) -> anyhow::Result<()> {
        while task.sleep(INTERVAL - MEASURING_TIME).await {
            // This starts a measurement, so that the one that counts below is recent.
            self.store.memory_pressure();
            task.sleep(MEASURING_TIME).await;
            self.store.forget_recent_entries(INTERVAL);
            if let Err(error) = self.trim().await {
                tracing::debug!("cannot trim the log: {error}");
            }
        }
        Ok(())
    }

    async fn trim(&self) -> StoreResult<()> {
        // When Redis is nearly out of memory, events that every hook has handled are dropped without waiting for the
        // retention.
        let short = self.store.memory_pressure() == MemoryPressure::Critical;
        let retention = if short { DurationMs::seconds(1) } else { self.settings.retention };

        let ours = self.store.partitions().filter(|&partition| self.leases.holds(partition));
        let trims: Vec<_> =
            ours.map(|partition| self.store.trim_log(partition, retention, self.settings.limit)).collect();
        let mut backlogs: HashMap<_, i64> = self.store.hooks().iter().map(|&hook| (hook, 0)).collect();
        for (hook, backlog) in try_join_all(trims).await?.into_iter().flatten() {
            *backlogs.entry(hook).or_default() += backlog;
        }
        for (hook, backlog) in backlogs {
            self.backlog.with(hook).set(backlog);
        }
        Ok(())
    }
}
