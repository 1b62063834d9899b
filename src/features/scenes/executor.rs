//! Executes the actions of runs, and collects all the resulting writes in one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Scenes;
use super::action::{ActionKind, webhook_request};
use super::rule::{Scene, action_id};
use super::run::{Run, Step, StepOutcome, Wait};
use super::store::WaitingRuns;
use crate::engine::store::MemoryPressure;
use crate::features::alarms::{Alarm, AlarmChanges, AlarmRule, Cause};
use crate::model::{Activity, Key, Millis};
use crate::notify::{Bundler, Delivery, Request, Source, new_id};
use crate::redis::{StoreResult, UnitOfWork};
use crate::rules::RuleSet;

/// How many runs of one scene can wait for one device at the same time.
const MAX_WAITING: usize = 10;

pub struct SceneExecutor<'a> {
    scenes: &'a Scenes,
    alarm_rules: Arc<RuleSet<AlarmRule>>,
    pub now: Millis,
    pub transaction: UnitOfWork,
    pending_runs: BTreeMap<Key, PendingRuns>,
    ended: BTreeMap<Key, Vec<(Millis, String)>>,
    alarms: Vec<Alarm>,
    /// The messages for the broker.
    messages: Bundler,
}

/// One device's waiting runs.
#[derive(Default)]
struct PendingRuns {
    runs: Vec<Run>,
    /// The runs as they were read from Redis, one JSON object on each line. The commit fails if they have changed
    /// since.
    before: String,
    /// When the timer should look at the device again. It overrides the times at which the waits end.
    postponed_until: Option<Millis>,
}

impl<'a> SceneExecutor<'a> {
    pub async fn new(scenes: &'a Scenes, waiting: WaitingRuns) -> StoreResult<Self> {
        let mut pending_runs = BTreeMap::new();
        for (device, before) in waiting.devices {
            let runs = before.lines().map(Run::decode).collect::<Result<_, _>>()?;
            pending_runs.insert(device, PendingRuns { runs, before, postponed_until: None });
        }
        let alarm_rules = scenes.alarms.rules.current().await?;
        let (transaction, ended, alarms, messages) = Default::default();
        Ok(Self { scenes, alarm_rules, now: waiting.now, transaction, pending_runs, ended, alarms, messages })
    }

    /// Removes and returns the device's waiting runs that are `wanted`. A run that is not then executed, postponed or
    /// cancelled is deleted without a record.
    pub fn take(&mut self, device: &Key, wanted: impl Fn(&Run) -> bool) -> Vec<Run> {
        let pending = self.pending_runs.get_mut(device);
        pending.map(|pending| pending.runs.extract_if(.., |run| wanted(run)).collect()).unwrap_or_default()
    }

    /// Puts back a run whose wait is over but which cannot continue yet, to be looked at again at `until`.
    pub fn postpone(&mut self, run: Run, until: Millis) {
        if let Some(pending) = self.pending_runs.get_mut(&run.device) {
            pending.runs.push(run);
            pending.postponed_until = Some(until);
        }
    }

    /// Executes a run's remaining actions, up to the next wait or the end. Unless `is_listed`, a run that ends is not
    /// added to the scene's list of ended runs.
    pub fn execute(&mut self, mut run: Run, scene: &Scene, is_listed: bool) {
        if let (Some(_), Some(step)) = (run.wait.take(), run.steps.last_mut()) {
            step.outcome = StepOutcome::Done;
        }
        let first = run.steps.len();
        for action in &scene.actions[first..] {
            let (outcome, detail, delivery) = match self.execute_action(&mut run, action.kind()) {
                Ok((detail, _)) if run.wait.is_some() => (StepOutcome::Waiting, detail, None),
                Ok((detail, delivery)) => (StepOutcome::Done, detail, delivery),
                Err(why) => (StepOutcome::Failed, why, None),
            };
            run.steps.push(Step { action: action.kind().name().into(), outcome, detail, delivery });
            if run.wait.is_some() || run.stop_reason.is_some() {
                break;
            }
        }
        let steps = &run.steps[first..];
        let is_failure = steps.iter().any(|step| step.outcome == StepOutcome::Failed);
        let details: Vec<_> = steps.iter().map(|step| step.detail.as_str()).collect();
        let detail = format!("{}: {}", run.scene, if details.is_empty() { "ended".into() } else { details.join("; ") });
        let activity = Activity::new(self.now, "scene", if is_failure { "failed" } else { "ran" }, detail);
        let deliveries = steps.iter().filter_map(|step| step.delivery.clone()).collect();
        self.transaction.add_activity(&run.device, Activity { deliveries, ..activity });
        match run.wait {
            Some(_) => self.pending_runs.entry(run.device.clone()).or_default().runs.push(run),
            None if run.has_step(StepOutcome::Failed) => self.end(run, "failed", is_listed),
            None => self.end(run, "finished", is_listed),
        }
    }

    /// Ends a waiting run without executing its remaining actions.
    pub fn cancel(&mut self, mut run: Run, why: &str) {
        run.steps.last_mut().into_iter().for_each(|step| step.outcome = StepOutcome::Cancelled);
        (run.wait, run.stop_reason) = (None, Some(why.to_owned()));
        self.transaction
            .add_activity(&run.device, Activity::new(self.now, "scene", "cancelled", format!("{}: {why}", run.scene)));
        self.end(run, "cancelled", true);
    }

    /// Returns the transaction that stores the changed runs, sends their messages and raises their alarms.
    pub async fn finish(self) -> StoreResult<UnitOfWork> {
        let Self { scenes, mut transaction, pending_runs, ended, alarms, messages, .. } = self;
        let may_bundle = messages.is_burst() && scenes.alarms.may_pack().await?;
        messages.post(may_bundle, &mut transaction);
        for (device, PendingRuns { runs, before, postponed_until }) in pending_runs {
            let lines: Vec<_> = runs.iter().map(Run::encode).collect();
            let after = lines.join("\n");
            if after == before && postponed_until.is_none() {
                continue;
            }
            for line in before.lines().filter(|line| !lines.iter().any(|kept| kept == line)) {
                transaction.list_waiting_run(&Run::decode(line)?.scene, line, None);
            }
            runs.iter()
                .zip(&lines)
                .for_each(|(run, line)| transaction.list_waiting_run(&run.scene, line, Some(run.at)));
            let due = postponed_until.or_else(|| runs.iter().filter_map(|run| Some(run.wait?.until)).min());
            transaction.set_waiting_runs(&device, &before, &after, due);
        }
        if !ended.is_empty() && scenes.store.memory_pressure() < MemoryPressure::High {
            ended.iter().for_each(|(scene, runs)| transaction.add_ended_runs(scene, runs));
        }
        if alarms.is_empty() {
            return Ok(transaction);
        }
        let devices = alarms.iter().map(|alarm| alarm.device.clone()).collect();
        let mut alarm_changes = AlarmChanges::open(&scenes.alarms, devices, transaction).await?;
        alarms.into_iter().for_each(|alarm| alarm_changes.begin(alarm));
        alarm_changes.close().await
    }

    /// Executes one action. Returns a description of what was done and, if it sent something, the delivery's id.
    fn execute_action(&mut self, run: &mut Run, action: ActionKind) -> Result<(String, Option<String>), String> {
        let (is_webhook, Scenes { router, fleet, .. }) = (matches!(action, ActionKind::Webhook(_)), self.scenes);
        let id = if is_webhook { new_id(false) } else { self.messages.next_id() };
        let request: Request = match action {
            ActionKind::Publish(publish) => publish.request(run, router)?,
            ActionKind::Service(service) => {
                service.request(run, &id, router, |key| Some(fleet.index().get(key)?.product.clone()))?
            }
            ActionKind::Webhook(webhook) => webhook_request(webhook, run),
            ActionKind::Alarm(_) if run.has_changed_back => {
                return Ok(("no alarm, as the device has changed back".into(), None));
            }
            ActionKind::Alarm(rule) => {
                return self.raise(run, rule).map(|()| (format!("alarm under the rule {rule}"), None));
            }
            ActionKind::Wait { length, cancel_if_changed } => {
                let others = self.pending_runs.get(&run.device).into_iter().flat_map(|pending| &pending.runs);
                if others.filter(|other| other.scene == run.scene).count() >= MAX_WAITING {
                    let why = format!("{MAX_WAITING} runs of this scene are already waiting for this device");
                    return Err(run.stop_reason.insert(why).clone());
                }
                run.wait = Some(Wait { until: self.now + length.millis(), cancel_if_changed });
                return Ok((format!("wait {length}"), None));
            }
        };
        let (kind, detail) = (["scene.", action.name()].concat(), [action.name(), " to ", &request.target()].concat());
        let source = Source::Scene(run.scene.clone());
        let channel = is_webhook.then(|| action_id(&run.fingerprint, run.steps.len()));
        let delivery = Delivery { id: id.clone(), kind, source, at: self.now, request, channel, after: Vec::new() };
        if is_webhook {
            delivery.post(&mut self.transaction)
        } else {
            self.messages.add(&delivery)
        }
        Ok((detail, Some(id)))
    }

    fn raise(&mut self, run: &Run, name: &Key) -> Result<(), String> {
        let rule = self.alarm_rules.get(name).filter(|rule| rule.trigger == Cause::Scene);
        let rule = rule.ok_or_else(|| format!("alarm.rule: there is no alarm rule {name} whose trigger is scene"))?;
        let gateway = self.scenes.fleet.index().get(&run.device).and_then(|entry| entry.gateway.cloned());
        if !rule.selector.matches(run.device(&run.labels(&self.scenes.fleet), gateway.as_ref())) {
            return Err(format!("alarm.rule: the rule {name} does not select the device"));
        }
        self.alarms.push(Alarm {
            id: Alarm::new_id(self.now),
            rule: name.clone(),
            level: rule.level.clone(),
            trigger: run.trigger.into(),
            device: run.device.clone(),
            product: run.product.clone(),
            reason: run.reason,
            since: run.at,
            seq: run.seq,
            tags: run.tags.clone(),
            gateway,
            scene: Some(run.scene.clone()),
            lifecycle: Default::default(),
        });
        Ok(())
    }

    fn end(&mut self, mut run: Run, outcome: &'static str, is_listed: bool) {
        self.transaction.count(self.scenes.ended_runs.with(outcome));
        if is_listed {
            run.ended_at = Some(self.now);
            self.ended.entry(run.scene.clone()).or_default().push((self.now, run.encode()));
        }
    }
}
