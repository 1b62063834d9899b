//! The transitions of an incident. Each changes it in memory and posts its notifications, and [`IncidentChanges::commit`]
//! writes all that has changed together with the holds on alarms.

use itertools::Itertools;

use super::Incidents;
use super::detector::{DeviceTable, Group, Outage};
use super::message::IncidentNews;
use super::plot::Plot;
use super::record::{Incident, IncidentResolution, TimelineKind};
use super::store::OpenIncidents;
use crate::features::alarms::{Alarm, AlarmRule, INCIDENT_PREFIX, MAX_LISTED_DEVICES};
use crate::model::{Key, Millis};
use crate::notify::{Delivery, Source, new_id};
use crate::redis::{StoreResult, UnitOfWork};

pub struct IncidentChanges<'a> {
    feature: &'a Incidents,
    pub now: Millis,
    /// The open incidents that were read, at the same indexes as in `before`, and then the new ones.
    pub incidents: Vec<Incident>,
    before: Vec<Incident>,
    revision: String,
    transaction: UnitOfWork,
}

/// A rule with `groupBy`, and its devices.
#[derive(Clone, Copy)]
pub struct WatchedRule<'a> {
    pub name: &'a Key,
    pub rule: &'a AlarmRule,
    pub table: &'a DeviceTable,
    pub index: usize,
}

impl<'a> IncidentChanges<'a> {
    pub fn new(feature: &'a Incidents, OpenIncidents { now, revision, incidents }: OpenIncidents) -> Self {
        Self { feature, now, before: incidents.clone(), incidents, revision, transaction: UnitOfWork::default() }
    }

    pub fn open(&mut self, watched: WatchedRule, outage: Outage) {
        let now = self.now;
        let mut incident = Incident {
            id: format!("{INCIDENT_PREFIX}{}", Alarm::new_id(now)),
            rule: watched.name.clone(),
            level: watched.rule.level.clone(),
            selector: watched.rule.selector.clone(),
            opened_at: now,
            confirmed_at: (!outage.is_suspected()).then_some(now),
            outage,
            ended: None,
            merged_into: None,
            ack: None,
            devices: Vec::new(),
            renames: 0,
            timeline: Vec::new(),
            plot: Plot::default(),
            notified: Default::default(),
            repeat_at: now,
        };
        describe_group(&mut incident, watched);
        incident
            .note(now, if incident.confirmed_at.is_some() { TimelineKind::Opened } else { TimelineKind::Suspected });
        self.incidents.push(incident);
        self.notify(self.incidents.len() - 1, watched.rule, IncidentNews::Opened);
        self.transaction.count(self.feature.opened.clone());
    }

    /// Gives an open incident its latest counts, and its new cause if it has one.
    pub fn update(&mut self, index: usize, watched: WatchedRule, outage: Outage) {
        let (now, incident) = (self.now, &mut self.incidents[index]);
        let old = std::mem::replace(&mut incident.outage, outage);
        let is_renamed = old.cause != incident.outage.cause;
        incident.selector = watched.rule.selector.clone();
        if is_renamed {
            incident.renames += 1;
            incident.note(now, TimelineKind::Renamed);
            describe_group(incident, watched);
        } else if incident.outage.peak > old.peak {
            incident.devices = first_devices(&incident.outage.devices(watched.table, watched.index));
        }
        if incident.confirmed_at.is_none() && !incident.outage.is_suspected() {
            incident.confirmed_at = Some(now);
            incident.note(now, TimelineKind::Confirmed);
        }
        if old.settling_since.is_none() && incident.outage.settling_since.is_some() && incident.outage.count > 0 {
            incident.note(now, TimelineKind::Recovering);
        }
        let group = Group::new(watched.table, watched.index, &incident.outage.cause);
        incident.plot.extend(&group, &incident.outage, watched.table.now());
        if is_renamed {
            self.notify(index, watched.rule, IncidentNews::Renamed);
        }
    }

    pub fn repeat_if_due(&mut self, index: usize, rule: &AlarmRule) {
        if self.incidents[index].ended.is_none() && self.incidents[index].repeat_at <= self.now {
            self.notify(index, rule, IncidentNews::Repeated);
        }
    }

    pub fn resolve(&mut self, index: usize, rule: Option<&AlarmRule>, resolution: IncidentResolution) {
        self.incidents[index].ended = Some((self.now, resolution));
        self.incidents[index].note(self.now, TimelineKind::Resolved);
        if let Some(rule) = rule {
            self.notify(index, rule, IncidentNews::Resolved);
        }
    }

    /// Anything after the opening goes only to the channels that were told of that.
    fn notify(&mut self, index: usize, rule: &AlarmRule, news: IncidentNews) {
        let (now, incident) = (self.now, &mut self.incidents[index]);
        incident.repeat_at = now + self.feature.settings.resend_interval.millis();
        for channel in
            rule.notify.iter().filter(|channel| news != IncidentNews::Repeated || channel.tracks_each_alarm())
        {
            let (id, opening) = (new_id(news == IncidentNews::Repeated), incident.notified.get(&channel.id()).cloned());
            if news == IncidentNews::Opened {
                incident.notified.insert(channel.id(), id.clone());
            } else if opening.is_none() {
                continue;
            }
            let request = channel.render(incident.notification(news, now, &incident.details()), &self.feature.router);
            let (kind, source) = (news.event_type(), Source::Rule(incident.rule.clone()));
            Delivery { id, kind, source, at: now, request, after: Vec::from_iter(opening) }.post(&mut self.transaction);
        }
    }

    /// Returns false, and writes nothing, if anyone else has changed an incident since they were read.
    pub async fn commit(mut self) -> StoreResult<bool> {
        for (index, incident) in
            self.incidents.iter().enumerate().filter(|(index, it)| self.before.get(*index) != Some(it))
        {
            self.transaction.write_incident(incident);
            let (old, new) =
                (self.before.get(index).map(Incident::hold), incident.ended.is_none().then(|| incident.hold()));
            if let Some(old) = old.as_ref().filter(|old| new.as_ref().is_none_or(|new| new.id != old.id)) {
                self.transaction.lift_hold(&old.id);
            }
            new.filter(|new| Some(new) != old.as_ref()).inspect(|new| self.transaction.set_hold(new));
        }
        if self.transaction.is_empty() {
            return Ok(true);
        }
        self.transaction.replace_incident_revision(&self.revision);
        self.feature.outbox.commit(self.transaction).await
    }
}

/// Lists the devices of a new cause, and starts its plot.
fn describe_group(incident: &mut Incident, WatchedRule { table, index, .. }: WatchedRule) {
    let (group, devices) = (Group::new(table, index, &incident.outage.cause), incident.outage.devices(table, index));
    incident.plot =
        Plot::new(&group, &incident.outage, &devices.iter().map(|&(_, since)| since).collect_vec(), table.now());
    incident.devices = first_devices(&devices);
}

fn first_devices(devices: &[(&str, Millis)]) -> Vec<Key> {
    devices.iter().map(|&(key, _)| key).k_smallest(MAX_LISTED_DEVICES).map(Key::trusted).collect()
}
