//! The alarm timer, which runs on one daemon at a time. It raises pending alarms when they are due, sends
//! notifications, applies changed rules, silences and schedules to the open alarms, runs backfills, and deletes old
//! alarms.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::changes::AlarmChanges;
use super::gateways::{Cover, Gateways};
use super::groups::NotificationGroups;
use super::holds::Holds;
use super::postponement::postponement;
use super::record::Resolution;
use super::store::{DueAlarms, WAKEUP};
use super::{Alarms, Policy};
use crate::engine::dispatch::timer::Timer;
use crate::engine::store::{MemoryPressure, WatermarkState};
use crate::engine::watermark::IngestMonitor;
use crate::model::{Key, Millis, Presence};
use crate::redis::{StoreResult, UnitOfWork, Wakeup};
use crate::rules::once::WORK_PER_SLICE;
use crate::runtime::{Gauge, Metrics};

/// How soon an alarm is checked again while its gateway may be about to get an alarm that would cover it.
const COVER_RECHECK_DELAY: Millis = 100;
/// How many resolved alarms are kept while Redis is nearly full.
const RESOLVED_WHEN_FULL: u32 = 1000;

pub struct AlarmTimer {
    alarms: Alarms,
    monitor: IngestMonitor,
    firing: Gauge,
    /// While changed rules or silences are being applied: their revisions, and the devices still to be checked.
    review: Option<(String, Vec<Key>)>,
}

/// One batch of due alarms, with everything that is needed to decide about them.
struct DueBatch<'a> {
    changes: AlarmChanges<'a>,
    gateways: Gateways,
    holds: Holds,
    presences: BTreeMap<Key, Option<Presence>>,
    groups: NotificationGroups,
    monitor: &'a IngestMonitor,
    watermarks: WatermarkState,
}

impl Timer for AlarmTimer {
    const WAKEUP: Wakeup = WAKEUP;
    const PURPOSE: &'static str = "raise and send alarms";

    async fn step(&mut self) -> anyhow::Result<Duration> {
        let Alarms { alarm_store, store, settings, rules, .. } = &self.alarms;
        if rules.current().await?.revision == 0 {
            return Ok(Duration::MAX);
        }
        let due = alarm_store.due_alarms(WORK_PER_SLICE).await?;
        self.firing.set(due.firing);
        let is_busy = !due.alarms.is_empty() || !due.shared_entries.is_empty() || !due.groups.is_empty();
        let is_full = store.memory_pressure() == MemoryPressure::Critical;
        if is_full || !is_busy {
            let limit = if is_full { settings.limit.min(RESOLVED_WHEN_FULL) } else { settings.limit };
            alarm_store.forget_old_alarms(settings.retention, limit).await?;
        }
        if is_busy {
            self.alarms.outbox.commit(self.plan(&due).await?).await?;
        }
        let policy = self.alarms.policy().await?;
        let is_reviewing = self.review(&policy, &due.revisions).await?;
        let is_backfilling = self.alarms.backfill(&policy.rules, &due.backfills).await?;
        Ok(if is_busy || is_reviewing || is_backfilling { Duration::ZERO } else { due.next_in })
    }

    fn on_lease_lost(&mut self) {
        self.firing.set(0);
        self.review = None;
    }
}

impl AlarmTimer {
    pub fn new(alarms: Alarms, monitor: IngestMonitor, metrics: &Metrics) -> Self {
        let firing = metrics.gauge("alarms_firing", "Alarms that are firing; of several daemons, one counts them");
        Self { alarms, monitor, firing, review: None }
    }

    async fn plan(&self, due: &DueAlarms) -> StoreResult<UnitOfWork> {
        let devices = due
            .alarms
            .iter()
            .map(|(_, device)| device.clone())
            .chain(due.in_shared_entries().map(|(_, device)| device));
        let mut changes = AlarmChanges::open(&self.alarms, devices.collect(), UnitOfWork::default()).await?;
        due.alarms.iter().for_each(|(id, device)| changes.mark_due(id, device, due.cutoff));
        due.in_shared_entries().for_each(|(id, device)| changes.reindex_if_due(id, &device, due.cutoff));
        let mut positions = Vec::new();
        for (device, device_alarms) in &changes.by_device {
            let alarms = device_alarms.alarms.iter().enumerate();
            let due_now = alarms.filter(|(_, alarm)| alarm.lifecycle.due.is_some_and(|at| at <= due.cutoff));
            positions.extend(due_now.map(|(index, _)| (device.clone(), index)));
        }
        let mut batch =
            DueBatch::read(changes, &positions, NotificationGroups::decode(&due.groups, due.cutoff)?, &self.monitor)
                .await?;
        for (device, index) in &positions {
            batch.advance(device, *index);
        }
        let DueBatch { mut changes, groups, .. } = batch;
        let unfinished = groups.post(&mut changes.transitions, !due.has_more).await?;
        changes.transitions.transaction.save_pass(due, &unfinished);
        // People must be told most of all when Redis is full, and no resolved alarm can be deleted before it is sent.
        changes.transitions.transaction.run_even_when_full();
        changes.close().await
    }

    /// If the rules, silences or schedules have changed since the revisions `applied`, applies them to the next batch of
    /// open alarms. Returns false if there was nothing to do.
    async fn review(&mut self, policy: &Policy, applied: &str) -> StoreResult<bool> {
        let (Policy { rules, contacts, silences, timetable, .. }, store) = (policy, &self.alarms.alarm_store);
        let revisions =
            format!("{} {} {} {}", rules.revision, contacts.revision, silences.revision, timetable.revision());
        // A review in progress is finished first. If each change restarted it, it might never reach the last devices.
        let (revisions, mut devices) = match self.review.take() {
            Some(under_way) => under_way,
            None if revisions == applied => return Ok(false),
            None => (revisions, store.devices_with_open_alarms().await?),
        };
        let rest = devices.len().saturating_sub(WORK_PER_SLICE);
        let mut changes = AlarmChanges::open(&self.alarms, devices[rest..].to_vec(), UnitOfWork::default()).await?;
        for alarm in changes.by_device.values_mut().flat_map(|device_alarms| &mut device_alarms.alarms) {
            changes.transitions.review(alarm, &alarm.product.clone());
        }
        if rest == 0 {
            changes.transitions.transaction.set_alarm_revisions(&revisions);
        }
        let is_done = self.alarms.outbox.commit(changes.close().await?).await?;
        if is_done {
            devices.truncate(rest);
        }
        self.review = (!is_done || rest > 0).then_some((revisions, devices));
        Ok(true)
    }
}

impl<'a> DueBatch<'a> {
    /// Reads everything needed to decide about the alarms at `positions`, each a device and an index into its alarms.
    async fn read(
        mut changes: AlarmChanges<'a>,
        positions: &[(Key, usize)],
        mut groups: NotificationGroups,
        monitor: &'a IngestMonitor,
    ) -> StoreResult<Self> {
        let (Alarms { store, alarm_store, outbox, fleet, .. }, watermarks) =
            (changes.transitions.alarms, monitor.watermarks());
        let (mut gateways, mut pending, mut covering, mut delivery_ids) =
            (BTreeSet::new(), Vec::new(), Vec::new(), BTreeSet::new());
        let has_incidents = changes.transitions.policy.rules.iter().any(|(_, rule)| !rule.group_by.is_empty());
        for (device, index) in positions {
            let alarm = &changes.by_device[device].alarms[*index];
            match &alarm.lifecycle.notified {
                None => gateways.extend(alarm.gateway.clone()),
                Some((_, deliveries)) => delivery_ids.extend(deliveries.values().cloned()),
            }
            let may_be_held = has_incidents && alarm.lifecycle.notified.is_none();
            pending.extend((alarm.is_pending() || may_be_held).then(|| device.clone()));
            covering.extend(alarm.lifecycle.covers.then(|| alarm.id.clone()));
        }
        let delivery_ids = Vec::from_iter(delivery_ids);
        let (presences, counts, deliveries) = tokio::try_join!(
            store.inspect(&pending),
            alarm_store.covered_counts(&covering),
            outbox.deliveries(&delivery_ids)
        )?;
        groups.covered = covering.into_iter().zip(counts).collect();
        groups.delivery_states =
            delivery_ids.into_iter().zip(deliveries.iter().map(|delivery| delivery.state)).collect();
        let gateways = Gateways::read(&mut changes, gateways).await?;
        let holds = match has_incidents {
            true => tokio::try_join!(Holds::read(store.redis()), fleet.loaded())?.0,
            false => Holds::default(),
        };
        Ok(Self {
            changes,
            gateways,
            holds,
            presences: pending.into_iter().zip(presences).collect(),
            groups,
            monitor,
            watermarks,
        })
    }

    /// Makes the next transition of one due alarm. Afterwards it is due at a later time, or not at all.
    fn advance(&mut self, device: &Key, index: usize) {
        let cover = self.gateways.cover(&self.changes, &self.changes.by_device[device].alarms[index]);
        let AlarmChanges { transitions, by_device } = &mut self.changes;
        let Some(alarms) = by_device.get_mut(device).map(|device_alarms| &mut device_alarms.alarms) else { return };
        let (alarm, rules, now) = (&mut alarms[index], transitions.policy.rules.clone(), transitions.now);
        transitions.review(alarm, &alarm.product.clone());
        let is_still_due = alarm.lifecycle.due.is_some_and(|at| at <= now) && !alarm.lifecycle.awaits_notification;
        if is_still_due && alarm.lifecycle.notified.is_some() {
            return self.groups.add_due_alarm(transitions, alarm);
        }
        let Some(rule) = rules.get(&alarm.rule).filter(|_| is_still_due) else { return };

        // An incident has given its last devices time to return before it lifts its hold, so they get no more grace.
        if alarm.hold().is_some() {
            alarm.lifecycle.covered_by = None;
        }
        if alarm.is_pending() {
            let Some(presence) = &self.presences[device] else { return transitions.end(alarm, Resolution::Deleted) };
            if let Some(resolution) = alarm.resolution(&presence.record) {
                return transitions.end(alarm, resolution);
            } else if let Some(later) = postponement(alarm, rule, presence, self.monitor, &self.watermarks, now) {
                return alarm.lifecycle.due = Some(later);
            }
        }
        if alarm.lifecycle.ended.is_none()
            && let Some(Some(presence)) = self.presences.get(device)
        {
            let of_gateway = if let Cover::Hold(id) = &cover { Some(id.as_str()) } else { None };
            let Alarms { fleet, search, .. } = transitions.alarms;
            let hold = self.holds.claim(alarm, presence, of_gateway, &fleet.index(), &mut transitions.transaction);
            if let Some(hold) = hold {
                return transitions.hold_under(alarm, hold);
            } else if !rule.group_by.is_empty()
                && let Some(later) = search.postponement(alarm, now)
            {
                return alarm.lifecycle.due = Some(later);
            }
        }
        match cover {
            // The gateway's hold has been lifted, and its alarm is about to be raised.
            Cover::Undecided | Cover::Hold(_) => alarm.lifecycle.due = Some(now + COVER_RECHECK_DELAY),
            Cover::By(gateway, covering) => self.cover(device, index, &gateway, covering),
            Cover::None if alarm.is_pending() => transitions.raise(alarms, index),
            Cover::None if transitions.apply_silences(alarm) => {}
            Cover::None => self.groups.add_due_alarm(transitions, alarm),
        }
    }

    /// Keeps an alarm pending until the gateway's alarm has ended.
    fn cover(&mut self, device: &Key, index: usize, gateway: &Key, covering: usize) {
        let AlarmChanges { transitions, by_device } = &mut self.changes;
        let Some(covering) = by_device.get_mut(gateway).map(|device_alarms| &mut device_alarms.alarms[covering]) else {
            return;
        };
        covering.lifecycle.covers = true;
        let id = covering.id.clone();
        let Some(alarm) = by_device.get_mut(device).map(|device_alarms| &mut device_alarms.alarms[index]) else {
            return;
        };
        transitions.record_activity(alarm, "covered", &format!("alarm {id} of the gateway {gateway} stands for it"));
        (alarm.lifecycle.raised_at, alarm.lifecycle.due, alarm.lifecycle.covered_by) = (None, None, Some(id));
    }
}
