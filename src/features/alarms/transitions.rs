//! The transitions of an alarm: raising, ending and silencing it. Each changes the alarm in memory and adds an entry to
//! its device's activity. `AlarmChanges` writes the result.

use super::holds::Hold;
use super::labels::DeviceLabels;
use super::record::{Alarm, Resolution};
use super::schedules::ScheduledDevices;
use super::trigger::AlarmTrigger;
use super::{Alarms, Policy};
use crate::model::{Activity, Key, Millis};
use crate::redis::UnitOfWork;

/// What every transition needs, and the unit of work that collects its activity entries and counts.
pub struct AlarmTransitions<'a> {
    pub(super) alarms: &'a Alarms,
    pub(super) policy: Policy,
    pub(super) labels: DeviceLabels,
    pub(super) scheduled: ScheduledDevices,
    pub(super) now: Millis,
    pub(super) transaction: UnitOfWork,
}

impl AlarmTransitions<'_> {
    /// Raises `alarms[index]`. `alarms` are all the open alarms of its device.
    pub fn raise(&mut self, alarms: &mut [Alarm], index: usize) {
        let rule = alarms[index].rule.clone();
        for earlier in alarms.iter_mut().filter(|it| it.rule == rule && it.lifecycle.ended.is_some()) {
            // An ended alarm that was not sent yet is skipped: the new one says the same, and is still true.
            if earlier.lifecycle.notified.is_none() {
                (earlier.lifecycle.due, earlier.lifecycle.awaits_notification) = (None, false);
            }
        }
        let alarm = &mut alarms[index];
        alarm.lifecycle.raised_at = Some(self.now);
        if alarm.trigger == AlarmTrigger::Online {
            alarm.lifecycle.ended = Some((self.now, Resolution::Notice));
        }
        self.transaction.count(self.alarms.raised.clone());
        self.record_activity(alarm, "raised", &format!("{} alarm {}", alarm.level, alarm.id));
        if !self.apply_silences(alarm) {
            alarm.lifecycle.awaits_notification = true;
        }
    }

    pub fn end(&mut self, alarm: &mut Alarm, resolution: Resolution) {
        let why = resolution.explanation(alarm.trigger);
        if let Some((_, earlier)) = &mut alarm.lifecycle.ended {
            if resolution == Resolution::Deleted {
                *earlier = resolution;
            }
            return;
        } else if alarm.is_firing() {
            self.transaction.count(self.alarms.resolved.clone());
            self.record_activity(alarm, "resolved", &why);
        } else {
            self.record_activity(alarm, "dropped", &format!("not raised, as {why}"));
        }
        let lifecycle = &mut alarm.lifecycle;
        (lifecycle.ended, lifecycle.covered_by) = (Some((self.now, resolution)), None);
        if lifecycle.notified.is_some() {
            lifecycle.awaits_notification = true;
        } else if lifecycle.raised_at.is_none() || lifecycle.silence.is_some() {
            lifecycle.due = None;
        }
    }

    /// Keeps an unsent alarm pending until the hold is lifted.
    pub fn hold_under(&mut self, alarm: &mut Alarm, hold: &Hold) {
        self.record_activity(alarm, "covered", &format!("incident {} stands for it", hold.incident));
        let lifecycle = &mut alarm.lifecycle;
        (lifecycle.raised_at, lifecycle.due, lifecycle.covered_by) = (None, None, Some(hold.id.clone()));
        (lifecycle.silence, lifecycle.awaits_incident_since) = (None, None);
    }

    /// Applies the current rules, silences and schedules to an alarm, which may end it or change when it is due.
    pub fn review(&mut self, alarm: &mut Alarm, product: &Key) {
        let rules = self.policy.rules.clone();
        let Some(rule) = rules.get(&alarm.rule) else {
            self.end(alarm, Resolution::Withdrawn);
            (alarm.lifecycle.due, alarm.lifecycle.awaits_notification) = (None, false);
            return;
        };
        if !alarm.is_selected_by(rule, product, &self.labels.of(alarm)) {
            self.end(alarm, Resolution::Withdrawn);
        } else if alarm.is_pending() && alarm.lifecycle.covered_by.is_none() {
            self.apply_schedule(alarm, rule);
            alarm.lifecycle.due = Some(alarm.earliest_raise(rule));
        } else if alarm.is_firing() && alarm.lifecycle.silence.is_some() && !self.apply_silences(alarm) {
            alarm.lifecycle.awaits_notification = true;
        }
    }

    /// Holds back an unsent alarm while a silence selects it. Returns whether one does.
    pub fn apply_silences(&mut self, alarm: &mut Alarm) -> bool {
        let labels = self.labels.of(alarm);
        let matching = self.policy.silences.iter().filter(|(_, silence)| silence.applies_to(alarm, &labels, self.now));
        let Some((id, end)) = matching.map(|(id, silence)| (id.clone(), silence.end())).max_by_key(|(_, end)| *end)
        else {
            alarm.lifecycle.silence = None;
            return false;
        };
        if alarm.lifecycle.silence.as_ref() != Some(&id) {
            self.record_activity(alarm, "silenced", &format!("not sent, because of silence {id}"));
        }
        alarm.lifecycle.awaits_incident_since = None;
        (alarm.lifecycle.silence, alarm.lifecycle.due) = (Some(id), alarm.lifecycle.ended.is_none().then_some(end));
        true
    }

    pub fn record_activity(&mut self, alarm: &Alarm, outcome: &str, detail: &str) {
        self.record_activity_with(alarm, outcome, detail, Vec::new());
    }

    pub fn record_activity_with(&mut self, alarm: &Alarm, outcome: &str, detail: &str, deliveries: Vec<String>) {
        let activity = Activity::new(self.now, "alarm", outcome, format!("{}: {detail}", alarm.rule));
        self.transaction.add_activity(&alarm.device, Activity { deliveries, ..activity });
    }
}
