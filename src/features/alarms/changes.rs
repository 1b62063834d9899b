//! Reads the open alarms of some devices, lets them be changed in memory, and turns the changes into a unit of work.
//! That unit of work commits only if nobody else has written those devices' alarms in the meantime.

use std::collections::BTreeMap;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;

use super::Alarms;
use super::record::Alarm;
use super::store::OpenAlarms;
use super::transitions::AlarmTransitions;
use super::trigger::AlarmTrigger;
use super::writes::AlarmWriter;
use crate::engine::store::MemoryPressure;
use crate::model::{DurationMs, Key, Millis};
use crate::redis::{StoreResult, UnitOfWork};

/// A notification must be due strictly later than the moment its group starts, even with a `groupWait` of zero.
const SHORTEST_GROUP_WAIT: DurationMs = DurationMs::from_millis(1);
/// A resolved alarm cannot be deleted before its resolution is sent, so that waits no longer while Redis is short of memory.
const RESOLUTION_WAIT_WHEN_SHORT: Millis = 1000;
/// A stand-in for the old due time of an alarm that the due-time index lists. It equals no real time, so the index
/// entry is always rewritten.
const DUE_ONLY_IN_INDEX: Millis = -1;

pub struct AlarmChanges<'a> {
    pub(super) transitions: AlarmTransitions<'a>,
    pub(super) by_device: IndexMap<Key, DeviceAlarms, RandomState>,
}

/// One device's open alarms.
#[derive(Default)]
pub(super) struct DeviceAlarms {
    pub alarms: Vec<Alarm>,
    /// The alarms as they were read, at the same indexes.
    before: OpenAlarms,
}

impl<'a> AlarmChanges<'a> {
    /// Reads the open alarms of `devices`. [`Self::close`] adds the changes to `transaction` and returns it.
    pub async fn open(alarms: &'a Alarms, devices: Vec<Key>, transaction: UnitOfWork) -> StoreResult<Self> {
        let (policy, (labels, scheduled, routes)) = (alarms.policy().await?, Default::default());
        let silences = policy.active_silences(0);
        let transitions = AlarmTransitions { alarms, policy, labels, scheduled, silences, routes, now: 0, transaction };
        let mut changes = Self { transitions, by_device: IndexMap::default() };
        changes.read(devices).await?;
        Ok(changes)
    }

    /// Reads the alarms of the `devices` that have not been read yet.
    pub(super) async fn read(&mut self, mut devices: Vec<Key>) -> StoreResult<()> {
        self.by_device.reserve(devices.len());
        let first = self.by_device.len();
        devices.retain(|device| {
            let known = self.by_device.len();
            self.by_device.entry(device.clone()).or_default();
            self.by_device.len() > known
        });
        let (now, stored) = self.transitions.alarms.alarm_store.open_alarms(&devices).await?;
        (self.transitions.now, self.transitions.silences) = (now, self.transitions.policy.active_silences(now));
        let AlarmTransitions { alarms, policy, labels, scheduled, .. } = &mut self.transitions;
        labels.read(&alarms.store, policy, &devices).await?;
        scheduled.read(&alarms.store, &policy.timetable, &devices).await?;
        for (device_alarms, before) in self.by_device[first..].values_mut().zip(stored) {
            *device_alarms = DeviceAlarms { alarms: before.alarms.clone(), before };
        }
        Ok(())
    }

    /// Adds a new alarm, unless its device already has a pending or firing one under the same rule.
    pub fn begin(&mut self, mut alarm: Alarm) {
        let rules = self.transitions.policy.rules.clone();
        let (Some(device_alarms), Some(rule)) = (self.by_device.get_mut(&alarm.device), rules.get(&alarm.rule)) else {
            return;
        };
        if device_alarms.alarms.iter().any(|other| other.is_active_under(&alarm.rule)) {
            return;
        }
        self.transitions.apply_schedule(&mut alarm, rule);
        // Only the timer checks for a gateway's alarm, an incident, the watermark, and whether a scene's device is still
        // in the same state. An alarm that needs any such check is left pending for it.
        let needs_no_check = alarm.gateway.is_none()
            && alarm.scene.is_none()
            && rule.group_by.is_empty()
            && !alarm.needs_watermark(rule);
        alarm.lifecycle.due = Some(alarm.earliest_raise(rule));
        if rule.pending_for > DurationMs::default() && !alarm.is_held(self.transitions.now) {
            let detail = match alarm.trigger {
                AlarmTrigger::NeverSeen => format!("raised unless heard within {} of registration", rule.pending_for),
                trigger => format!("raised if the device stays {} for {}", trigger.name(), rule.pending_for),
            };
            self.transitions.record_activity(&alarm, "pending", &detail);
        }
        let index = device_alarms.alarms.len();
        // An alarm is large, and a vector would make room for four.
        device_alarms.alarms.reserve_exact(1);
        device_alarms.alarms.push(alarm);
        if needs_no_check {
            self.transitions.raise(&mut device_alarms.alarms, index);
        }
    }

    /// Marks an alarm as due because the due-time index lists it, even if its record does not. That happens when the
    /// gateway's alarm that covered it has ended.
    pub(super) fn mark_due(&mut self, id: &str, device: &Key, cutoff: Millis) {
        let device_alarms = self.by_device.entry(device.clone()).or_default();
        match device_alarms.before.alarms.iter().position(|alarm| alarm.id == id) {
            None => self.transitions.transaction.drop_due_alarm(id, device),
            Some(index) => {
                device_alarms.before.alarms[index].lifecycle.due = Some(DUE_ONLY_IN_INDEX);
                device_alarms.alarms[index].lifecycle.due.get_or_insert(cutoff);
            }
        }
    }

    /// For an alarm whose shared entry in the due-time index is being removed. If the alarm is due, this makes sure that
    /// it gets a new entry even if its due time does not change.
    pub(super) fn reindex_if_due(&mut self, id: &str, device: &Key, cutoff: Millis) {
        let before = self.by_device.get_mut(device).into_iter().flat_map(|it| &mut it.before.alarms);
        for alarm in before.filter(|alarm| alarm.id == id && alarm.lifecycle.due.is_some_and(|at| at <= cutoff)) {
            alarm.lifecycle.due = Some(DUE_ONLY_IN_INDEX);
        }
    }

    pub async fn close(mut self) -> StoreResult<UnitOfWork> {
        self.schedule_notifications().await?;
        let AlarmTransitions { alarms, transaction, .. } = self.transitions;
        let has_changes = self.by_device.values().any(|device| device.alarms != device.before.alarms);
        let mut writer = AlarmWriter::new(transaction, has_changes && alarms.may_pack().await?);
        self.by_device.iter().for_each(|(device, it)| writer.write(device, &it.before, &it.alarms));
        Ok(writer.finish())
    }

    /// Makes each alarm that awaits a notification due when its rule sends the next one.
    async fn schedule_notifications(&mut self) -> StoreResult<()> {
        let awaits_notification = self
            .by_device
            .values()
            .flat_map(|device_alarms| &device_alarms.alarms)
            .filter(|alarm| alarm.lifecycle.awaits_notification);
        let counts = awaits_notification.map(|alarm| alarm.rule.clone()).counts();
        if counts.is_empty() {
            return Ok(());
        }
        let rules = &self.transitions.policy.rules;
        let wait = |name: &Key| {
            rules.get_or_deleted(name).map(|rule| rule.group_wait).unwrap_or_default().max(SHORTEST_GROUP_WAIT)
        };
        let groups: Vec<_> = counts.iter().map(|(name, &count)| (name, wait(name), count)).collect();
        let times: BTreeMap<_, _> =
            counts.keys().zip(self.transitions.alarms.alarm_store.next_notification_times(&groups).await?).collect();
        let AlarmTransitions { alarms, now, .. } = self.transitions;
        let is_short_of_memory = alarms.store.memory_pressure() >= MemoryPressure::High;
        let soon = now - now % RESOLUTION_WAIT_WHEN_SHORT + RESOLUTION_WAIT_WHEN_SHORT;
        let mut earliest = HashMap::default();
        for device_alarms in self.by_device.values_mut() {
            // Keeps one device's notifications in order: a resolution comes after its alarm, and a new alarm after the
            // resolution of the old one.
            earliest.clear();
            for Alarm { rule, lifecycle, .. } in &mut device_alarms.alarms {
                let earliest = earliest.entry(rule.clone()).or_insert(0);
                if std::mem::take(&mut lifecycle.awaits_notification) {
                    let after_last_sent = lifecycle.notified.as_ref().map_or(0, |(at, _)| at + 1);
                    let is_urgent = is_short_of_memory && lifecycle.ended.is_some() && lifecycle.notified.is_some();
                    let time = times[&*rule].min(if is_urgent { soon } else { Millis::MAX });
                    lifecycle.due = Some(time.max(after_last_sent).max(*earliest));
                }
                *earliest = lifecycle.due.unwrap_or(*earliest);
            }
        }
        Ok(())
    }
}
