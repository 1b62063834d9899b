//! Keeps the detector's table of devices in step with the fleet, the rules and the schedules, and saves what the table
//! has learned so that it outlasts this daemon.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::detector::{DeviceFacts, DeviceState, DeviceTable, GATEWAY, Opening, SAVED_BUCKETS};
use super::store::IncidentStore;
use crate::engine::fleet::{ChangeTracker, Device, Fleet};
use crate::features::alarms::Policy;
use crate::features::schedules::Timetable;
use crate::model::{Candidate, Key, Labels, Millis, Reason, Schedule, Selector, Status};
use crate::redis::StoreResult;

const DEVICES_PER_STEP: usize = 5000;
/// How often one of the saved buckets is written although none of its devices has become regular.
const SAVE_INTERVAL: Millis = 10_000;
const DAY: Millis = 86_400_000;

pub struct FleetView {
    pub table: DeviceTable,
    fleet: Fleet,
    changes: Arc<ChangeTracker>,
    layout: Layout,
    /// The devices that have to be read from Redis.
    unread: Vec<Key>,
    is_restored: bool,
    saved_at: Millis,
    /// For each schedule, its state and the time until which that holds.
    openings: HashMap<Key, (Option<Opening>, Millis)>,
}

/// Everything besides the devices themselves that the table's contents depend on.
#[derive(Default, PartialEq)]
struct Layout {
    /// The rules that have `groupBy`, in the table's order.
    rules: Vec<(Key, Selector)>,
    attributes: Vec<String>,
    timetable_revision: String,
}

impl FleetView {
    pub fn new(fleet: Fleet, changes: Arc<ChangeTracker>, now: Millis) -> Self {
        let (layout, unread, openings) = Default::default();
        Self {
            table: DeviceTable::new(now),
            fleet,
            changes,
            layout,
            unread,
            is_restored: false,
            saved_at: now,
            openings,
        }
    }

    pub fn rule_index(&self, name: &Key) -> Option<usize> {
        self.layout.rules.iter().position(|(other, _)| other == name)
    }

    /// Reads some of the devices that have changed. Returns whether the table is now up to date.
    pub async fn catch_up(&mut self, policy: &Policy, store: &IncidentStore) -> StoreResult<bool> {
        self.fleet.loaded().await?;
        let grouping = Vec::from_iter(policy.rules.iter().filter(|(_, rule)| !rule.group_by.is_empty()));
        let layout = Layout {
            rules: grouping.iter().map(|(name, rule)| ((*name).clone(), rule.selector.clone())).collect(),
            attributes: grouping.iter().flat_map(|(_, rule)| &rule.group_by).sorted().dedup().cloned().collect(),
            timetable_revision: policy.timetable.revision(),
        };
        if layout != self.layout || self.table.has_many_unused_values() {
            self.table.set_layout(&layout.attributes, layout.rules.len());
            self.changes.stop_tracking();
            (self.layout, self.unread, self.openings) = (layout, Vec::new(), HashMap::default());
        }
        if self.unread.is_empty() {
            self.unread = self.changes.take().map_or_else(|| self.all_devices(), Vec::from_iter);
        }
        let rest = self.unread.len().saturating_sub(DEVICES_PER_STEP);
        let devices = self.fleet.look_up(self.unread[rest..].to_vec()).await?;
        for (key, device) in self.unread.drain(rest..).zip(devices) {
            match device {
                Some(device) => self.table.set(&key, &self.layout.facts(&device, &policy.timetable)),
                None => self.table.remove(&key),
            }
        }
        if rest == 0 && !self.is_restored {
            for bucket in 0..SAVED_BUCKETS {
                self.table.restore(&store.cadences(bucket).await?);
            }
            self.is_restored = true;
        }
        Ok(rest == 0)
    }

    /// Those in the index, and those in the table that have been deleted.
    fn all_devices(&self) -> Vec<Key> {
        let index = self.fleet.index();
        let deleted = self.table.keys().filter(|key| index.get(key).is_none()).map(Key::trusted);
        index.keys(&Selector::default()).into_iter().chain(deleted).collect()
    }

    pub fn apply_schedules(&mut self, timetable: &Timetable, now: Millis) {
        self.openings.retain(|_, (_, until)| now < *until);
        self.table.set_openings(|name| {
            let Some(schedule) = timetable.get(name) else { return Some(Opening::default()) };
            self.openings.entry(Key::trusted(name)).or_insert_with(|| opening_of(schedule, now)).0
        });
    }

    /// Saves the cadences that are new, and now and then some of the others.
    pub async fn save(&mut self, store: &IncidentStore, now: Millis) -> StoreResult<()> {
        for bucket in self.table.take_unsaved_buckets() {
            store.save_cadences(bucket, self.table.save(bucket)).await?;
        }
        if now / SAVE_INTERVAL != std::mem::replace(&mut self.saved_at, now) / SAVE_INTERVAL {
            let bucket = (now / SAVE_INTERVAL) as usize % SAVED_BUCKETS;
            store.save_cadences(bucket, self.table.save(bucket)).await?;
        }
        Ok(())
    }
}

impl Drop for FleetView {
    fn drop(&mut self) {
        self.changes.stop_tracking();
    }
}

impl Layout {
    fn facts<'a>(
        &self,
        Device { key, presence, details, .. }: &'a Device,
        timetable: &'a Timetable,
    ) -> DeviceFacts<'a> {
        let (record, labels) = (&presence.record, Labels::from(&**details));
        let state = match record.status() {
            _ if !record.enabled || (!record.reachable && record.reason == Reason::Registered) => DeviceState::Ignored,
            Status::Unstable => DeviceState::Ignored,
            Status::Online => DeviceState::Online { connected: record.connected },
            Status::Offline => DeviceState::Offline { since: record.since, announced: presence.is_announced_offline() },
        };
        let value = |name: &String| match name.as_str() {
            "product" => record.product.as_str(),
            GATEWAY => record.gateway.as_deref().unwrap_or_default(),
            _ => details.attributes().get(name),
        };
        let device = Candidate { status: None, ..Candidate::new(key, record, &labels) };
        DeviceFacts {
            state,
            last_seen: presence.last_seen,
            timeout: presence.timeout.millis(),
            schedule: timetable.of(&record.product, details).map_or("", |assigned| assigned.name),
            values: self.attributes.iter().map(value).collect(),
            selected: self.rules.iter().map(|(_, selector)| record.enabled && selector.matches(device)).collect(),
        }
    }
}

/// The opening that is under way, if there is one, and until when that is so.
fn opening_of(schedule: &Schedule, now: Millis) -> (Option<Opening>, Millis) {
    if !schedule.is_open(now) {
        return (None, schedule.next_open(now).unwrap_or(now + DAY));
    }
    let since = schedule.last_opened(now).unwrap_or_default();
    let previous_end = schedule.openings((since - 8 * DAY).max(0)..since).last().map_or(since, |opening| opening.end);
    (Some(Opening { since, previous_end }), schedule.first_closed(now..now + DAY).unwrap_or(now + DAY))
}
