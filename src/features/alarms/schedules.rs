//! Holds pending alarms back for their devices' schedules.
//!
//! The hold is worked out again whenever an alarm is reviewed, from the schedule and the timeout then in force. So an
//! edit of either applies to the alarms that wait.

use std::collections::BTreeMap;

use super::hours::{Fault, due_time};
use super::record::Alarm;
use super::rule::AlarmRule;
use super::transitions::AlarmTransitions;
use super::trigger::AlarmTrigger;
use crate::engine::store::{Store, StoredDevice};
use crate::features::schedules::Timetable;
use crate::model::{Key, Millis};
use crate::notify::rfc3339;
use crate::redis::StoreResult;

/// The devices of a batch that have a schedule. They come from Redis, since the index may lag behind an edit.
#[derive(Default)]
pub struct ScheduledDevices(BTreeMap<Key, StoredDevice>);

impl ScheduledDevices {
    pub async fn read(&mut self, store: &Store, timetable: &Timetable, devices: &[Key]) -> StoreResult<()> {
        if !timetable.is_empty() {
            let has_schedule = |it: &StoredDevice| timetable.of(&it.presence.record.product, &it.details).is_some();
            let found = devices.iter().zip(store.inspect_fully(devices).await?);
            self.0.extend(found.filter_map(|(key, device)| Some((key.clone(), device.filter(has_schedule)?))));
        }
        Ok(())
    }
}

impl AlarmTransitions<'_> {
    /// Sets or clears the time until which the device's schedule keeps a pending alarm from being raised.
    pub(super) fn apply_schedule(&mut self, alarm: &mut Alarm, rule: &AlarmRule) {
        let hold = self.hold(alarm, rule);
        let earlier = std::mem::replace(&mut alarm.lifecycle.held_until, hold.as_ref().map(|&(until, _)| until));
        if let Some((until, name)) = hold.filter(|&(until, _)| until > self.now && Some(until) != earlier) {
            let detail = format!("not raised before {}, because of the schedule {name}", rfc3339(until));
            self.record_activity(alarm, "held", &detail);
        }
    }

    /// The time and the schedule's name, if that makes the alarm later than its rule does.
    fn hold(&self, alarm: &Alarm, rule: &AlarmRule) -> Option<(Millis, Key)> {
        let StoredDevice { presence, details, .. } = self.scheduled.0.get(&alarm.device)?;
        let assigned = self.policy.timetable.of(&presence.record.product, details)?;
        let (since, pending_for, timeout) = (alarm.since, rule.pending_for.millis(), presence.timeout.millis());
        let fault = match alarm.trigger {
            AlarmTrigger::Online | AlarmTrigger::Blind => return None,
            AlarmTrigger::Offline => Fault { since, last_good: presence.last_seen, allowance: timeout, pending_for },
            // Switching on is a transition too, and those before it count for a whole flap window.
            AlarmTrigger::Unstable => {
                let allowance = timeout + self.alarms.store.settings().flap_window.millis();
                Fault { since, last_good: None, allowance, pending_for }
            }
            // The time that an installer is given runs by the calendar.
            AlarmTrigger::NeverSeen => {
                Fault { since: since + pending_for, last_good: None, allowance: timeout, pending_for: 0 }
            }
        };
        let due = due_time(assigned.schedule, fault, self.now);
        (due > since + pending_for).then(|| (due, assigned.name.clone()))
    }
}
