//! The hook that reads the event log, and begins and ends alarms as devices change.

use super::Alarms;
use super::changes::AlarmChanges;
use super::record::{Alarm, Resolution};
use super::rule::AlarmRule;
use super::trigger::AlarmTrigger;
use crate::engine::dispatch::Hook;
use crate::model::{Activity, Candidate, Event, EventKind, Reason, Status};
use crate::redis::UnitOfWork;
use crate::rules::Trigger;
use crate::rules::once::{self, Job, Reaction};

pub struct AlarmHook(pub Alarms);

impl Hook for AlarmHook {
    const NAME: &'static str = "alarm";

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        let Alarms { rules, fleet, store, alarm_store, .. } = &self.0;
        let rules = rules.current().await?;
        if !rules.is_empty() {
            let events = events.iter().filter(|event| event.kind != EventKind::Note);
            let mut jobs = once::select(fleet, &rules, events, |rule| &rule.selector).await?;
            // Registry events are kept even if no rule selects the device: it may have an alarm under a rule that
            // selected it before the change.
            let is_registry = |kind| matches!(kind, EventKind::Add | EventKind::Update | EventKind::Delete);
            jobs.retain(|job| !job.rules.is_empty() || is_registry(job.event.kind));
            once::react(&self.0.outbox, self, jobs).await?;
        }
        let deleted = once::deleted(events);
        if rules.revision != 0 {
            alarm_store.forget_past_alarms(&deleted).await?;
        }
        Ok(store.forget_activity(deleted).await?)
    }
}

impl Reaction<AlarmRule> for AlarmHook {
    const HOOK: &'static str = Self::NAME;

    fn work(_: &AlarmRule) -> usize {
        1
    }

    async fn plan(&self, jobs: &[Job<'_, AlarmRule>]) -> anyhow::Result<UnitOfWork> {
        let devices = jobs.iter().map(|job| job.event.device.clone()).collect();
        let mut changes = AlarmChanges::open(&self.0, devices, UnitOfWork::default()).await?;
        for job in jobs {
            end_alarms(&mut changes, job);
            begin_alarms(&mut changes, job);
        }
        Ok(changes.close().await?)
    }
}

fn end_alarms(AlarmChanges { transitions, by_device }: &mut AlarmChanges, Job { event, labels, .. }: &Job<AlarmRule>) {
    for alarm in by_device.get_mut(&event.device).into_iter().flat_map(|device_alarms| &mut device_alarms.alarms) {
        if event.kind == EventKind::Delete {
            transitions.end(alarm, Resolution::Deleted);
        } else if event.record.seq < alarm.seq {
            // The scene hook is further along in the log and raised this alarm for a later event, so this event says
            // nothing about it.
        } else if let Some(resolution) = alarm.resolution(&event.record) {
            transitions.end(alarm, resolution);
        } else if alarm.lifecycle.ended.is_none() {
            (alarm.tags, alarm.gateway) = (labels.tags.clone(), event.record.gateway.clone());
            // An edit may have taken the device out of the incident's group, so the timer decides again.
            if alarm.hold().is_some() {
                alarm.lifecycle.covered_by = None;
            }
            transitions.review(alarm, &event.record.product);
        }
    }
}

fn begin_alarms(changes: &mut AlarmChanges, job @ Job { event, labels, rules }: &Job<AlarmRule>) {
    let Event { device, record, .. } = event;
    let Some(trigger) = trigger_of(event).filter(|_| record.enabled) else { return };
    let candidate = Candidate { status: Some(trigger.status()), ..job.device() };
    let applies = |rule: &AlarmRule| rule.trigger.trigger() == Some(trigger) && rule.selector.matches(candidate);
    for &(name, rule) in rules.iter().filter(|(_, rule)| applies(rule)) {
        if trigger != AlarmTrigger::Unstable && record.status() == Status::Unstable {
            let detail = format!("{name}: not raised while the device is unstable");
            changes
                .transitions
                .transaction
                .add_activity(device, Activity::new(event.at(), AlarmHook::NAME, "held", detail));
            continue;
        }
        let mut alarm = Alarm::new(event.at(), (name, rule), trigger, device, record, labels.tags.clone());
        match trigger {
            AlarmTrigger::Unstable => (alarm.since, alarm.reason) = (event.at(), event.reason),
            // The device has just been enabled. Until now its reports were ignored, so its time starts again.
            AlarmTrigger::NeverSeen if event.reason == Reason::Disabled => {
                alarm.lifecycle.grace_until = Some(event.at() + rule.pending_for.millis())
            }
            AlarmTrigger::NeverSeen => alarm.lifecycle.grace_until = Some(event.at()),
            AlarmTrigger::Online | AlarmTrigger::Offline | AlarmTrigger::Blind => {}
        }
        changes.begin(alarm);
    }
}

fn trigger_of(Event { kind, record, .. }: &Event) -> Option<AlarmTrigger> {
    match kind {
        // An edit may be what makes a rule select the device.
        EventKind::Add | EventKind::Update => Some(AlarmTrigger::NeverSeen).filter(|trigger| trigger.holds(record)),
        // No offline alarm is raised while a device is unstable, so one that becomes stable while offline gets its
        // alarm now.
        EventKind::Stable if !record.reachable => Some(AlarmTrigger::Offline),
        _ => Trigger::of(*kind).map(AlarmTrigger::from),
    }
}
