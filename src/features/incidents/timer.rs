//! The incident timer, which runs on one daemon at a time. Twice a second it gives the detector the latest reports and
//! changes of devices, has it examine them if there is reason to, and commits what it decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Incidents;
use super::changes::{IncidentChanges, WatchedRule};
use super::detector::{Decision, EndedOutage, Ending, RuleView, Tracker};
use super::fleet_view::FleetView;
use super::forwarding::ReportCollector;
use super::record::{Incident, IncidentResolution};
use crate::engine::dispatch::timer::Timer;
use crate::engine::fleet::{ChangeTracker, Fleet};
use crate::engine::store::Store;
use crate::engine::watermark::IngestMonitor;
use crate::features::alarms::{ActiveSilences, AlarmRule, Policy, Route};
use crate::features::context::FeatureContext;
use crate::model::{Candidate, Key, Millis, Status};
use crate::redis::{StoreResult, Wakeup};
use crate::runtime::Gauge;

pub const WAKEUP: Wakeup = Wakeup("incidents");
const INTERVAL: Duration = Duration::from_millis(500);
/// After an examination, the next one waits for this many times as long as it took.
const EXAMINATION_PAUSE: u32 = 5;
/// How many of the latest resolved incidents are checked for devices that they left down.
const RESOLVED_CHECKED: usize = 50;
const CLEANING_INTERVAL: Duration = Duration::from_secs(60);

pub struct IncidentTimer {
    incidents: Incidents,
    store: Store,
    changes: Arc<ChangeTracker>,
    monitor: IngestMonitor,
    instance: Key,
    open: Gauge,
    /// Present while any rule has `groupBy`.
    watch: Option<Watch>,
    /// The revision of the rules at which there was last nothing to watch and nothing open.
    idle_at: u64,
    cleaned_at: Option<Instant>,
}

struct Watch {
    view: FleetView,
    collector: ReportCollector,
    trackers: HashMap<Key, Tracker>,
    /// The resolved incidents that left devices down. `None` if they have to be read again.
    resolved: Option<Vec<Incident>>,
    /// The time up to which the devices were last examined.
    examined_until: Millis,
    next_examination: Instant,
}

impl Timer for IncidentTimer {
    const WAKEUP: Wakeup = WAKEUP;
    const PURPOSE: &'static str = "look for incidents";

    async fn step(&mut self) -> anyhow::Result<Duration> {
        let rules = self.incidents.alarms.rules.current().await?;
        if rules.revision != 0 && self.cleaned_at.is_none_or(|at| at.elapsed() > CLEANING_INTERVAL) {
            self.incidents.store.forget_old(self.incidents.settings.retention).await?;
            self.cleaned_at = Some(Instant::now());
        }
        let is_watching = rules.iter().any(|(_, rule)| !rule.group_by.is_empty());
        self.store.report_tap().set_active(is_watching);
        if is_watching {
            return Ok(self.watch().await?);
        }
        self.watch = None;
        if self.idle_at != rules.revision {
            let mut changes = IncidentChanges::new(&self.incidents, self.incidents.store.open().await?);
            withdraw_unwatched(&mut changes, &self.incidents.alarms.policy().await?);
            if !changes.commit().await? {
                return Ok(Duration::ZERO);
            }
            self.open.set(0);
            self.idle_at = rules.revision;
        }
        Ok(Duration::MAX)
    }

    fn on_lease_lost(&mut self) {
        self.open.set(0);
        (self.watch, self.idle_at) = (None, 0);
    }
}

impl IncidentTimer {
    pub fn new(incidents: Incidents, context: &FeatureContext) -> Self {
        Self {
            incidents,
            store: context.store.clone(),
            changes: context.fleet.track_changes(),
            monitor: context.monitor.clone(),
            instance: context.leases.identity().instance.clone(),
            open: context
                .metrics
                .gauge("incidents_open", "Incidents that are open; of several daemons, one counts them"),
            watch: None,
            idle_at: 0,
            cleaned_at: None,
        }
    }

    async fn watch(&mut self) -> StoreResult<Duration> {
        let Incidents { alarms, store, fleet, .. } = &self.incidents;
        let (policy, status) = (alarms.policy().await?, self.monitor.status());
        let (open, forwarded) = store.open_and_forwarded().await?;
        let (now, read_at) = (open.now, Instant::now());
        self.open.set(open.incidents.len() as i64);
        let watch = self.watch.get_or_insert_with(|| Watch {
            view: FleetView::new(fleet.clone(), self.changes.clone(), status.watermarks.watermark),
            collector: ReportCollector::new(self.instance.clone()),
            trackers: HashMap::default(),
            resolved: None,
            examined_until: 0,
            next_examination: read_at,
        });
        let collected = watch.collector.collect(&status, self.store.report_tap().take(), forwarded, (now, read_at));
        let resumed = if collected.is_complete { status.watermarks.recovery } else { now };
        watch.view.table.note_gap(resumed, status.watermarks.grace);
        watch.view.apply_schedules(&policy.timetable, collected.until);
        collected.reports.iter().for_each(|(at, hashes)| watch.view.table.record_reports(*at, hashes));
        if !watch.view.catch_up(&policy, store).await? {
            return Ok(Duration::ZERO);
        }
        watch.view.apply_schedules(&policy.timetable, collected.until);
        watch.view.save(store, now).await?;

        let mut changes = IncidentChanges::new(&self.incidents, open);
        withdraw_unwatched(&mut changes, &policy);
        let is_wanted = watch.view.table.advance(collected.until)
            || watch.is_undecided()
            || !changes.incidents.is_empty()
            || alarms.search.requested() > watch.examined_until;
        let examines = is_wanted && watch.next_examination <= Instant::now();
        if examines {
            if watch.resolved.is_none() {
                let (resolved, _) = store.resolved(0, RESOLVED_CHECKED).await?;
                watch.resolved = Some(resolved.into_iter().filter(Incident::left_devices_down).collect());
            }
            tokio::task::block_in_place(|| watch.examine(&mut changes, &policy, fleet));
        }
        follow_up(&mut changes, &policy, fleet);
        if changes.incidents.iter().any(|incident| incident.ended.is_some()) {
            watch.resolved = None;
        }
        let is_committed = changes.commit().await?;
        if watch.is_undecided() || !is_committed {
            alarms.search.set_reached(0);
        } else if examines || !is_wanted {
            alarms.search.set_reached(collected.until);
        }
        Ok(INTERVAL)
    }
}

impl Watch {
    fn is_undecided(&self) -> bool {
        self.trackers.values().any(Tracker::is_undecided)
    }

    fn examine(&mut self, changes: &mut IncidentChanges, policy: &Policy, fleet: &Fleet) {
        let (started, silences) = (Instant::now(), policy.active_silences(changes.now));
        self.trackers.retain(|name, _| self.view.rule_index(name).is_some());
        for (name, rule) in policy.rules.iter() {
            let Some(index) = self.view.rule_index(name) else { continue };
            let is_silenced = |key: &str| silenced_until(&silences, fleet, (name, &rule.level), key).is_some();
            let view = RuleView {
                index,
                group_by: &rule.group_by,
                pending_for: rule.pending_for.millis(),
                is_silenced: &is_silenced,
            };
            self.examine_rule(changes, (name, rule), &policy.route(name, changes.now), &view);
        }
        self.view.table.mark_examined();
        self.examined_until = self.view.table.now();
        self.next_examination = Instant::now() + EXAMINATION_PAUSE * started.elapsed();
    }

    fn examine_rule(
        &mut self,
        changes: &mut IncidentChanges,
        (name, rule): (&Key, &AlarmRule),
        route: &Route,
        view: &RuleView,
    ) {
        let is_open =
            |&index: &usize| changes.incidents[index].rule == *name && changes.incidents[index].ended.is_none();
        let open = Vec::from_iter((0..changes.incidents.len()).filter(is_open));
        let mut outages = Vec::from_iter(open.iter().map(|&index| changes.incidents[index].outage.clone()));
        let ended = |it: &Incident| {
            Some(EndedOutage { outage: it.outage.clone(), at: it.ended.filter(|_| it.rule == *name)?.0 })
        };
        let ended = Vec::from_iter(self.resolved.iter().flatten().filter_map(ended));
        let decisions =
            self.trackers.entry(name.clone()).or_default().step(&mut self.view.table, view, &mut outages, &ended);

        let watched = WatchedRule { name, rule, route, table: &self.view.table, index: view.index };
        open.iter().zip(outages).for_each(|(&index, outage)| changes.update(index, watched, outage));
        for decision in decisions {
            match decision {
                Decision::Open(outage) => changes.open(watched, outage),
                Decision::Renamed(_) => {}
                Decision::Grown(number) => changes.grow(open[number], route),
                Decision::End(number, Ending::Removed) => {
                    changes.resolve(open[number], route, IncidentResolution::Withdrawn)
                }
                Decision::End(number, Ending::MergedInto(other)) => {
                    changes.incidents[open[number]].merged_into = Some(changes.incidents[open[other]].id.clone());
                    changes.resolve(open[number], route, IncidentResolution::Merged);
                }
                Decision::End(number, Ending::Back) => {
                    let was_confirmed = changes.incidents[open[number]].confirmed_at.is_some();
                    let resolution =
                        if was_confirmed { IncidentResolution::Recovered } else { IncidentResolution::Passed };
                    changes.resolve(open[number], route, resolution);
                }
            }
        }
    }
}

/// Resolves the incidents whose rules are gone, or no longer group by their causes.
fn withdraw_unwatched(changes: &mut IncidentChanges, policy: &Policy) {
    for index in 0..changes.incidents.len() {
        let Incident { rule, outage, .. } = &changes.incidents[index];
        let watches =
            |it: &AlarmRule| !it.group_by.is_empty() && outage.cause.keys().all(|name| it.group_by.contains(name));
        if !policy.rules.get(rule).is_some_and(watches) {
            changes.resolve(index, &policy.route(rule, changes.now), IncidentResolution::Withdrawn);
        }
    }
}

/// Sends the steps and reminders of the open incidents. One counts as silenced while all the devices that it lists are.
fn follow_up(changes: &mut IncidentChanges, policy: &Policy, fleet: &Fleet) {
    let silences = policy.active_silences(changes.now);
    for index in 0..changes.incidents.len() {
        let Incident { rule, level, devices, ended: None, .. } = &changes.incidents[index] else { continue };
        let until = devices.iter().map(|key| silenced_until(&silences, fleet, (rule, level), key)).min().flatten();
        changes.follow_up(index, &policy.route(rule, changes.now), until);
    }
}

/// Tests a device as it would be seen with an offline alarm under a rule, which is given with its level.
fn silenced_until(silences: &ActiveSilences, fleet: &Fleet, (rule, level): (&Key, &str), key: &str) -> Option<Millis> {
    if silences.is_empty() {
        return None;
    }
    let index = fleet.index();
    let (entry, labels) = (index.get(key)?, &index.labels(key));
    let device = Candidate {
        key,
        product: entry.product,
        status: Some(Status::Offline),
        enabled: true,
        gateway: entry.gateway,
        labels,
    };
    silences.for_device(rule, level, device).map(|(_, until)| until)
}
