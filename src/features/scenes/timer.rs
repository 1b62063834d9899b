//! Resumes runs whose wait is over.

use std::time::Duration;

use super::Scenes;
use super::executor::SceneExecutor;
use super::hook::STATUS_CHANGED;
use super::run::Run;
use super::store::WAKEUP;
use crate::engine::dispatch::timer::{Timer, watermark_recheck_time};
use crate::engine::watermark::IngestMonitor;
use crate::redis::Wakeup;
use crate::rules::once::WORK_PER_SLICE;

pub struct SceneTimer {
    pub scenes: Scenes,
    pub monitor: IngestMonitor,
}

impl Timer for SceneTimer {
    const WAKEUP: Wakeup = WAKEUP;
    const PURPOSE: &'static str = "resume scenes";

    async fn step(&mut self) -> anyhow::Result<Duration> {
        let Scenes { rules, store, run_store, fleet, .. } = &self.scenes;
        let scenes = rules.current().await?;
        if scenes.revision == 0 {
            return Ok(Duration::MAX);
        }
        let longest = scenes.iter().map(|(_, scene)| scene.actions.len()).max().unwrap_or(1);
        let waiting = run_store.waiting_runs(&[], WORK_PER_SLICE / longest).await?;
        if waiting.devices.is_empty() {
            return Ok(waiting.next_in);
        }
        // Selectors are tested against the index, which must not be older than the events that started the runs.
        match scenes.iter().any(|(_, scene)| scene.selector.needs_all_labels()) {
            true => fleet.synced().await?,
            false => fleet.loaded().await?,
        }
        let watermark = self.monitor.watermarks().watermark;
        let devices: Vec<_> = waiting.devices.iter().map(|(device, _)| device.clone()).collect();
        let (presences, mut executor) =
            tokio::try_join!(store.inspect(&devices), SceneExecutor::new(&self.scenes, waiting))?;
        // Read the scenes again: since the first read, a scene may have been written and a run of it stored.
        let (scenes, now) = (rules.current().await?, executor.now);
        for (device, presence) in devices.iter().zip(presences) {
            for run in executor.take(device, |run| run.wait.is_none_or(|wait| wait.until <= now)) {
                // The run of a deleted device or scene is dropped without a record.
                let (Some(presence), Some(scene)) = (&presence, scenes.get(&run.scene)) else { continue };
                let guarded_until = run.wait.filter(|wait| wait.cancel_if_changed).map(|wait| wait.until);
                if scene.fingerprint(scenes.incarnation(&run.scene)) != run.fingerprint {
                    executor.cancel(run, "the scene was given another trigger or other actions");
                } else if !scene.selector.matches_registry(run.device(&run.labels(fleet), None)) {
                    executor.cancel(run, "the scene no longer selects the device");
                } else if run.is_cancelled_by(&presence.record) {
                    executor.cancel(run, STATUS_CHANGED);
                } else if let Some(later) =
                    guarded_until.and_then(|until| watermark_recheck_time(&self.monitor, watermark, until, now))
                {
                    executor.postpone(run, later);
                } else {
                    executor.execute(
                        Run { has_changed_back: !run.trigger.holds(&presence.record), ..run },
                        scene,
                        true,
                    );
                }
            }
        }
        self.scenes.outbox.commit(executor.finish().await?).await?;
        Ok(Duration::ZERO)
    }
}
