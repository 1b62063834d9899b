//! The transitions of an alarm: raising, ending and silencing it. Each changes the alarm in memory and adds an entry to
//! its device's activity. `AlarmChanges` writes the result.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::holds::Hold;
use super::labels::DeviceLabels;
use super::record::{Alarm, Resolution};
use super::route::{Paged, Route};
use super::schedules::ScheduledDevices;
use super::silence::ActiveSilences;
use super::trigger::AlarmTrigger;
use super::{Alarms, Policy};
use crate::model::{Activity, Key, Millis};
use crate::notify::News;
use crate::redis::UnitOfWork;

/// What every transition needs, and the unit of work that collects its activity entries and counts.
pub struct AlarmTransitions<'a> {
    pub(super) alarms: &'a Alarms,
    pub(super) policy: Policy,
    pub(super) labels: DeviceLabels,
    pub(super) scheduled: ScheduledDevices,
    pub(super) silences: ActiveSilences,
    /// Those that have been worked out so far, by rule.
    pub(super) routes: BTreeMap<Key, Arc<Route>>,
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
        }
        let was_firing = alarm.is_firing();
        (alarm.lifecycle.ended, alarm.lifecycle.covered_by) = (Some((self.now, resolution)), None);
        if was_firing {
            self.transaction.count(self.alarms.resolved.clone());
            self.record_activity(alarm, "resolved", &why);
        } else {
            self.record_activity(alarm, "dropped", &format!("not raised, as {why}"));
        }
        let lifecycle = &mut alarm.lifecycle;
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
            if alarm.lifecycle.notified.is_none() {
                (alarm.lifecycle.due, alarm.lifecycle.awaits_notification) = (None, false);
            }
            return;
        };
        if alarm.lifecycle.ended.is_none() && alarm.level != rule.level {
            let old = std::mem::replace(&mut alarm.level, rule.level.clone());
            if alarm.lifecycle.notified.is_some() {
                alarm.lifecycle.paging.first_level.get_or_insert(old);
            }
        }
        if !alarm.is_selected_by(rule, product, &self.labels.of(alarm)) {
            self.end(alarm, Resolution::Withdrawn);
        } else if alarm.is_pending() && alarm.lifecycle.covered_by.is_none() {
            self.apply_schedule(alarm, rule);
            alarm.lifecycle.due = Some(alarm.earliest_raise(rule));
        } else if alarm.is_firing() && alarm.lifecycle.silence.is_some() && !self.apply_silences(alarm) {
            alarm.lifecycle.awaits_notification = true;
        } else {
            self.schedule_follow_up(alarm);
        }
    }

    pub fn route(&mut self, rule: &Key) -> Arc<Route> {
        self.routes.entry(rule.clone()).or_insert_with(|| Arc::new(self.policy.route(rule, self.now))).clone()
    }

    /// `None` until the alarm has had its first notification.
    pub fn paged<'a>(&self, alarm: &'a Alarm) -> Option<Paged<'a>> {
        let (first_at, told) = alarm.lifecycle.notified.as_ref()?;
        let silenced_until = self.silence_holding(alarm).map(|(_, until)| until);
        Some(Paged { first_at: *first_at, told, is_acknowledged: alarm.lifecycle.ack.is_some(), silenced_until })
    }

    /// Makes a firing alarm that has been sent due when it next has to be escalated, repeated or the like.
    pub fn schedule_follow_up(&mut self, alarm: &mut Alarm) {
        let Some(paged) = self.paged(alarm).filter(|_| alarm.is_firing()) else { return };
        match self.route(&alarm.rule).next_due(paged, &alarm.lifecycle.paging) {
            // It waits for its rule's next notification, so that many such alarms share one.
            Some(at) if at <= self.now => {
                alarm.lifecycle.awaits_notification = alarm.lifecycle.due.is_none_or(|due| due > self.now)
            }
            later => alarm.lifecycle.due = later,
        }
    }

    /// An acknowledgement does not wait out a long `groupWait`, since a receiver may be escalating meanwhile.
    pub fn schedule_acknowledgement(&mut self, alarm: &mut Alarm) {
        const LONGEST_WAIT: Millis = 2000;
        let is_slow = self.policy.rules.get(&alarm.rule).is_some_and(|rule| rule.group_wait.millis() > LONGEST_WAIT);
        match is_slow && alarm.lifecycle.notified.is_some() {
            true => alarm.lifecycle.due = Some(self.now - self.now % LONGEST_WAIT + LONGEST_WAIT),
            false => self.schedule_follow_up(alarm),
        }
    }

    fn silence_holding(&self, alarm: &Alarm) -> Option<(Key, Millis)> {
        if self.silences.is_empty() { None } else { self.silences.holding(alarm, &self.labels.of(alarm)) }
    }

    /// Holds back an unsent alarm while a silence selects it. Returns whether one does.
    pub fn apply_silences(&mut self, alarm: &mut Alarm) -> bool {
        let Some((id, end)) = self.silence_holding(alarm) else {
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

    pub fn record_sent(&mut self, alarm: &Alarm, news: News, deliveries: Vec<String>) {
        if news != News::Repeated && !deliveries.is_empty() {
            self.record_activity_with(alarm, "sent", &format!("alarm.{}", news.name()), deliveries);
        }
    }

    fn record_activity_with(&mut self, alarm: &Alarm, outcome: &str, detail: &str, deliveries: Vec<String>) {
        if alarm.is_of_deleted_device() {
            return;
        }
        let activity = Activity::new(self.now, "alarm", outcome, [&alarm.rule, ": ", detail].concat());
        self.transaction.add_activity(&alarm.device, Activity { deliveries, ..activity });
    }
}
