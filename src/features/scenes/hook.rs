//! Starts runs when devices change their status, and cancels the runs in a `cancelIfChanged` wait for those devices.

use std::collections::{BTreeMap, BTreeSet};

use super::Scenes;
use super::action::ActionKind;
use super::executor::SceneExecutor;
use super::rule::Scene;
use super::run::Run;
use super::store::MAX_ENDED_RUNS;
use crate::engine::dispatch::Hook;
use crate::model::{Activity, Candidate, Event, EventId, EventKind, Key, Millis, Status, random_token};
use crate::redis::{StoreResult, UnitOfWork};
use crate::rules::once::{self, Job, Reaction};
use crate::rules::{RuleSet, Trigger};

pub const STATUS_CHANGED: &str = "the device's status changed";

pub struct SceneHook(pub Scenes);

impl Hook for SceneHook {
    const NAME: &'static str = "scene";

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        let Scenes { rules, fleet, .. } = &self.0;
        let scenes = rules.current().await?;
        if scenes.revision == 0 {
            return Ok(());
        }
        let changes = events.iter().filter(|event| event.kind.is_public() && event.kind != EventKind::Add);
        let mut jobs = once::select(fleet, &scenes, changes, |scene| &scene.selector).await?;
        jobs.retain_mut(|job| {
            let may_cancel =
                job.event.kind == EventKind::Delete || job.rules.iter().any(|(_, scene)| can_cancel(scene));
            let device = Candidate::new(&job.event.device, &job.event.record, &job.labels);
            job.rules.retain(|(_, it)| Some(it.trigger) == Trigger::of(job.event.kind) && it.selector.matches(device));
            may_cancel || !job.rules.is_empty()
        });
        let reaction = SceneReaction { scenes: &self.0, listed_from: first_listed_events(&jobs) };
        once::react(&self.0.outbox, &reaction, jobs).await?;
        Ok(self.delete_runs_of(&scenes, once::deleted(events).into_iter().collect()).await?)
    }
}

/// What the hook does about one batch of events.
struct SceneReaction<'a> {
    scenes: &'a Scenes,
    /// See [`first_listed_events`].
    listed_from: BTreeMap<&'a Key, EventId>,
}

impl Reaction<Scene> for SceneReaction<'_> {
    const HOOK: &'static str = SceneHook::NAME;

    fn work(scene: &Scene) -> usize {
        scene.actions.len()
    }

    async fn plan(&self, jobs: &[Job<'_, Scene>]) -> anyhow::Result<UnitOfWork> {
        let Scenes { rules, run_store, store, .. } = self.scenes;
        let scenes = rules.current().await?;
        let devices: Vec<_> = jobs.iter().map(|job| job.event.device.clone()).collect();
        let mut executor = SceneExecutor::new(self.scenes, run_store.waiting_runs(&devices, 0).await?).await?;
        let named = jobs.iter().flat_map(|job| &job.rules).flat_map(|(_, scene)| scene.conditions.devices.keys());
        let named = Vec::from_iter(BTreeSet::from_iter(named.cloned()));
        let presences = named.iter().zip(store.inspect(&named).await?);
        let statuses = presences.filter_map(|(key, presence)| Some((key, presence?.record.status()))).collect();
        let started = BTreeMap::from_iter(jobs.iter().flat_map(|job| job.rules.iter().copied()));
        let fingerprint = |(name, scene): (&Key, &Scene)| (name.clone(), scene.fingerprint(scenes.incarnation(name)));
        let fingerprints = started.into_iter().map(fingerprint).collect();
        for job in jobs {
            let Event { device, record, kind, .. } = job.event;
            if *kind == EventKind::Delete {
                executor.take(device, |_| true);
            }
            for run in executor.take(device, |run| run.is_cancelled_by(record)) {
                executor.cancel(run, STATUS_CHANGED);
            }
            start_runs(&mut executor, &fingerprints, job, &statuses, &self.listed_from);
        }
        Ok(executor.finish().await?)
    }
}

impl SceneHook {
    /// Deletes the ended runs of deleted devices. Runs that started after the deletion belong to a new device, and
    /// stay.
    async fn delete_runs_of(&self, scenes: &RuleSet<Scene>, deleted: BTreeMap<Key, Millis>) -> StoreResult<()> {
        let is_gone = |json: &str| Run::decode(json).is_ok_and(|run| deleted.get(&run.device) >= Some(&run.at));
        let names: Vec<_> = scenes.iter().map(|(name, _)| name).filter(|_| !deleted.is_empty()).collect();
        for name in names {
            self.0.run_store.delete_ended_runs(name, is_gone).await?;
        }
        Ok(())
    }
}

/// A scene lists only its latest ended runs, so in a large outage most runs would be written only to be dropped by the
/// next ones. For each scene whose list `jobs` are sure to fill, this finds the first event whose run stays in the list.
fn first_listed_events<'a>(jobs: &[Job<'a, Scene>]) -> BTreeMap<&'a Key, EventId> {
    let (mut counts, mut firsts) = (BTreeMap::<&Key, usize>::new(), BTreeMap::new());
    for Job { event, rules, .. } in jobs.iter().rev() {
        for &(name, scene) in rules {
            // With no statuses given, a condition on other devices counts as unmet.
            let ends_at_once = || {
                scene.actions.iter().all(|action| !matches!(action.kind(), ActionKind::Wait { .. }))
                    && scene.conditions.unmet_reason(event, &BTreeMap::new()).is_none()
            };
            let count = counts.entry(name).or_default();
            if *count < MAX_ENDED_RUNS && ends_at_once() {
                *count += 1;
                firsts.extend((*count == MAX_ENDED_RUNS).then_some((name, event.id)));
            }
        }
    }
    firsts
}

fn can_cancel(scene: &Scene) -> bool {
    scene.actions.iter().any(|action| matches!(action.kind(), ActionKind::Wait { cancel_if_changed: true, .. }))
}

fn start_runs(
    executor: &mut SceneExecutor,
    fingerprints: &BTreeMap<Key, String>,
    Job { event, labels, rules }: &Job<Scene>,
    statuses: &BTreeMap<&Key, Status>,
    listed_from: &BTreeMap<&Key, EventId>,
) {
    for &(name, scene) in rules {
        if let Some(why) = scene.conditions.unmet_reason(event, statuses) {
            let activity = Activity::new(event.at(), SceneHook::NAME, "skipped", format!("{name}: {why}"));
            executor.transaction.add_activity(&event.device, activity);
            continue;
        }
        let run = Run {
            id: random_token(),
            scene: name.clone(),
            fingerprint: fingerprints[name].clone(),
            event: event.id.to_string(),
            device: event.device.clone(),
            product: event.record.product.clone(),
            tags: labels.tags.clone(),
            reason: event.reason,
            seq: event.record.seq,
            at: event.at(),
            since: event.record.since,
            ..Run::sample(scene.trigger)
        };
        executor.execute(run, scene, listed_from.get(name).is_none_or(|&first| event.id >= first));
    }
}
