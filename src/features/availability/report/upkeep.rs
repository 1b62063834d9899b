//! The timer that gives timelines to the devices of an earlier release, and removes those of devices that are long gone.

use std::time::Duration;

use super::store::{ALL_SEEDED, SEEDED, SLICE, TimelineStore};
use super::timeline::Timeline;
use crate::engine::dispatch::timer::Timer;
use crate::engine::fleet::Fleet;
use crate::engine::store::Partition;
use crate::model::{self, Millis, Selector};
use crate::redis::{StoreError, StoreResult, Wakeup};

const SEEDED_AT_ONCE: usize = 4000;
/// The field of the progress with the last hour, counted from 1970, in which a partition was pruned.
const PRUNED: &str = "pruned";
const HOUR: Millis = 3_600_000;

pub struct Upkeep {
    pub timelines: TimelineStore,
    pub fleet: Fleet,
}

impl Timer for Upkeep {
    const WAKEUP: Wakeup = Wakeup("timeline upkeep");
    const PURPOSE: &'static str = "maintain the timelines for availability reports";

    async fn step(&mut self) -> anyhow::Result<Duration> {
        let (seeded, hour) = (self.timelines.progress(SEEDED).await?, model::now() / HOUR);
        let outcome = if seeded != ALL_SEEDED {
            self.seed_after(&seeded).await
        } else if self.timelines.progress(PRUNED).await? != hour.to_string() {
            self.prune(hour).await
        } else {
            return Ok(Duration::MAX);
        };
        match outcome {
            // The hook has written one of the timelines in between.
            Ok(()) | Err(StoreError::Stale) => Ok(Duration::ZERO),
            Err(error) => Err(error.into()),
        }
    }
}

impl Upkeep {
    async fn seed_after(&self, after: &str) -> StoreResult<()> {
        self.fleet.synced().await?;
        let keys = self.fleet.index().keys_after(&Selector::default(), after, SEEDED_AT_ONCE);
        let last = keys.get(SEEDED_AT_ONCE - 1).map_or(ALL_SEEDED, |key| key).to_owned();
        for (partition, devices) in self.timelines.store.by_partition(self.fleet.devices(keys).await?, |it| &it.key) {
            for slice in devices.chunks(SLICE) {
                let stored =
                    self.timelines.read(partition, &Vec::from_iter(slice.iter().map(|it| it.key.as_str()))).await?;
                let mut writes = Vec::new();
                for (device, stored) in slice.iter().zip(stored) {
                    if stored.decode()?.is_none() {
                        let timeline = Timeline::starting_at(&device.presence.record, &device.details);
                        writes.push((device.key.as_str(), stored, Some(timeline)));
                    }
                }
                self.timelines.write(partition, writes).await?;
            }
        }
        self.timelines.set_progress(SEEDED, &last).await
    }

    /// Each hour has its partition.
    async fn prune(&self, hour: Millis) -> StoreResult<()> {
        let (mut partitions, cutoff, mut gone) =
            (self.timelines.store.partitions(), self.timelines.cutoff(), Vec::new());
        let partition = partitions.nth(hour as usize % partitions.len()).unwrap_or(Partition::FIRST);
        let note = |device: &str, timeline: Timeline| {
            gone.extend(timeline.was_deleted_before(cutoff).then(|| device.to_owned()))
        };
        self.timelines.scan(partition, Millis::MAX, note).await?;
        for slice in Vec::from_iter(gone.iter().map(String::as_str)).chunks(SLICE) {
            let mut writes = Vec::new();
            for (&device, stored) in slice.iter().zip(self.timelines.read(partition, slice).await?) {
                if stored.decode()?.is_some_and(|timeline| timeline.was_deleted_before(cutoff)) {
                    writes.push((device, stored, None));
                }
            }
            self.timelines.write(partition, writes).await?;
        }
        self.timelines.set_progress(PRUNED, &hour.to_string()).await
    }
}
