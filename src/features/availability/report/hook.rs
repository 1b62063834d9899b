//! The hook that adds each event to its device's timeline.

use std::time::Duration;

use foldhash::HashMap;
use futures::future::try_join_all;

use super::store::{ALL_SEEDED, SEEDED, SLICE, Stored, TimelineStore};
use crate::engine::dispatch::Hook;
use crate::engine::store::Partition;
use crate::model::{Details, Event, EventKind};
use crate::redis::{StoreError, StoreResult};
use crate::runtime::{Counter, Metrics};

pub struct TimelineHook {
    timelines: TimelineStore,
    /// Whether every device that is older than the timelines has been given one.
    is_seeded: bool,
    dropped: Counter,
}

impl TimelineHook {
    pub fn new(timelines: TimelineStore, metrics: &Metrics) -> Self {
        let help = "Events left out of availability reports because Redis was full";
        Self { timelines, is_seeded: false, dropped: metrics.counter("availability_events_dropped", help) }
    }

    async fn update(&self, partition: Partition, devices: &[(&str, Vec<&Event>)]) -> StoreResult<()> {
        // New devices hardly ever have a timeline, and the write checks that, so the read can be saved.
        if devices.iter().all(|(_, events)| events[0].record.seq == 1) {
            match self.apply(partition, devices, devices.iter().map(|_| Stored::default()).collect()).await {
                Err(StoreError::Stale) => {}
                outcome => return outcome,
            }
        }
        match self.read_and_apply(partition, devices).await {
            // The upkeep has given one of the devices its first timeline in between.
            Err(StoreError::Stale) => self.read_and_apply(partition, devices).await,
            outcome => outcome,
        }
    }

    async fn read_and_apply(&self, partition: Partition, devices: &[(&str, Vec<&Event>)]) -> StoreResult<()> {
        let stored = self.timelines.read(partition, &Vec::from_iter(devices.iter().map(|&(device, _)| device))).await?;
        self.apply(partition, devices, stored).await
    }

    async fn apply(
        &self,
        partition: Partition,
        devices: &[(&str, Vec<&Event>)],
        stored: Vec<Stored>,
    ) -> StoreResult<()> {
        let mut current = Vec::new();
        if !self.is_seeded {
            let keys = Vec::from_iter(devices.iter().map(|(_, events)| events[0].device.clone()));
            current = self.timelines.store.inspect_fully(&keys).await?;
        }
        let (mut writes, cutoff, none) = (Vec::new(), self.timelines.cutoff(), Details::default());
        for (index, ((device, events), stored)) in devices.iter().zip(stored).enumerate() {
            let details = current.get(index).and_then(Option::as_ref).map_or(&none, |device| &device.details);
            let mut timeline = stored.decode()?.unwrap_or_default();
            if events.iter().fold(false, |has_changed, event| timeline.apply(event, details) | has_changed) {
                timeline.trim(cutoff);
                writes.push((*device, stored, Some(timeline)));
            }
        }
        match self.timelines.write(partition, writes).await {
            // A retry would keep the log from being trimmed, and trimming is what frees memory.
            Err(StoreError::OutOfMemory) => _ = self.dropped.inc_by(devices.iter().map(|it| it.1.len() as u64).sum()),
            outcome => outcome?,
        }
        Ok(())
    }
}

impl Hook for TimelineHook {
    const NAME: &'static str = "availability";
    const SPACING: Duration = Duration::from_millis(200);

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        self.is_seeded = self.is_seeded || self.timelines.progress(SEEDED).await? == ALL_SEEDED;
        let mut by_device = HashMap::<&str, Vec<&Event>>::default();
        for event in events.iter().filter(|event| event.kind != EventKind::Note) {
            by_device.entry(&event.device).or_default().push(event);
        }
        let (hook, groups) = (&*self, self.timelines.store.by_partition(by_device, |(device, _)| device));
        let mut updates = Vec::new();
        for (partition, devices) in &groups {
            updates.extend(devices.chunks(SLICE).map(|slice| hook.update(*partition, slice)));
        }
        Ok(try_join_all(updates).await.map(drop)?)
    }
}
