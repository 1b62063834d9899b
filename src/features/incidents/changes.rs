//! The transitions of an incident. Each changes it in memory and posts its notifications, and [`IncidentChanges::commit`]
//! writes all that has changed together with the holds on alarms.

use itertools::Itertools;

use super::Incidents;
use super::detector::{DeviceTable, Group, Outage};
use super::plot::Plot;
use super::record::{Incident, IncidentResolution, TimelineKind};
use super::store::OpenIncidents;
use crate::features::alarms::{Alarm, AlarmRule, Due, INCIDENT_PREFIX, MAX_LISTED_DEVICES, Page, Paged, Route};
use crate::model::{Key, Millis};
use crate::notify::{News, Receiver};
use crate::redis::{StoreResult, UnitOfWork};

pub struct IncidentChanges<'a> {
    feature: &'a Incidents,
    pub now: Millis,
    /// The open incidents that were read, at the same indexes as in `before`, and then the new ones.
    pub incidents: Vec<Incident>,
    before: Vec<Incident>,
    revision: String,
    pages: Vec<Page>,
    transaction: UnitOfWork,
}

/// A rule with `groupBy`, and its devices.
#[derive(Clone, Copy)]
pub struct WatchedRule<'a> {
    pub name: &'a Key,
    pub rule: &'a AlarmRule,
    pub route: &'a Route,
    pub table: &'a DeviceTable,
    pub index: usize,
}

impl<'a> IncidentChanges<'a> {
    pub fn new(feature: &'a Incidents, OpenIncidents { now, revision, incidents }: OpenIncidents) -> Self {
        Self {
            feature,
            now,
            before: incidents.clone(),
            incidents,
            revision,
            pages: Vec::new(),
            transaction: UnitOfWork::default(),
        }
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
            paged_at: now,
            paging: Default::default(),
        };
        describe_group(&mut incident, watched);
        let kind = if incident.confirmed_at.is_some() { TimelineKind::Opened } else { TimelineKind::Suspected };
        incident.note(now, kind);
        self.incidents.push(incident);
        self.notify(self.incidents.len() - 1, watched.route.first());
        self.transaction.count(self.feature.opened.clone());
    }

    /// Gives an open incident its latest counts, and its new cause if it has one.
    pub fn update(&mut self, index: usize, watched: WatchedRule, outage: Outage) {
        let (now, incident) = (self.now, &mut self.incidents[index]);
        let old = std::mem::replace(&mut incident.outage, outage);
        let is_renamed = old.cause != incident.outage.cause;
        incident.selector = watched.rule.selector.clone();
        if incident.level != watched.rule.level {
            let old_level = std::mem::replace(&mut incident.level, watched.rule.level.clone());
            incident.paging.first_level.get_or_insert(old_level);
        }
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
        if old.settling_since.is_none()
            && incident.outage.settling_since.is_some()
            && incident.outage.count > 0
            && incident.timeline.last().is_none_or(|last| last.kind != TimelineKind::Recovering)
        {
            incident.note(now, TimelineKind::Recovering);
        }
        let group = Group::new(watched.table, watched.index, &incident.outage.cause);
        incident.plot.extend(&group, &incident.outage, watched.table.now());
        if is_renamed && incident.ack.is_some() && 2 * incident.outage.count >= 3 * old.peak {
            self.grow(index, watched.route);
        } else if is_renamed {
            self.tell_again(index, watched.route, News::Renamed);
        }
    }

    /// What was acknowledged was a smaller outage, so the paging starts again.
    pub fn grow(&mut self, index: usize, route: &Route) {
        let incident = &mut self.incidents[index];
        incident.note(self.now, TimelineKind::Grown);
        // PagerDuty wakes nobody for an alert that is acknowledged. So that one is closed, and a new one follows.
        let is_stale = |id: &String| {
            incident.ack.is_some() && route.recipient(id).is_some_and(|it| it.receiver == Receiver::TracksMessages)
        };
        for id in Vec::from_iter(incident.notified.keys().filter(|id| is_stale(id)).cloned()) {
            let (first, notification) =
                (incident.notified.remove(&id), incident.notification(News::Resolved, &incident.level, self.now));
            self.pages.push(Page::single(&id, route.recipient(&id), first.as_ref(), notification));
        }
        (incident.ack, incident.paged_at) = (None, self.now);
        incident.paging.restart();
        self.tell_again(index, route, News::Grown);
    }

    /// Sends the steps, reminders and acknowledgement that are due.
    pub fn follow_up(&mut self, index: usize, route: &Route, silenced_until: Option<Millis>) {
        let Incident { notified: told, paged_at, ack, paging, .. } = &mut self.incidents[index];
        route.update_ids(told);
        let paged = Paged { first_at: *paged_at, told, is_acknowledged: ack.is_some(), silenced_until };
        let due = route.follow_up(paged, paging, self.now);
        self.notify(index, due);
    }

    pub fn resolve(&mut self, index: usize, route: &Route, resolution: IncidentResolution) {
        let incident = &mut self.incidents[index];
        incident.ended = Some((self.now, resolution));
        incident.note(self.now, TimelineKind::Resolved);
        for (id, first) in &incident.notified {
            let level = incident.paging.level_for(route.recipient(id).map(|it| &it.channel), &incident.level);
            let notification = incident.notification(News::Resolved, level, self.now);
            self.pages.push(Page::single(id, route.recipient(id), Some(first), notification));
        }
    }

    /// A receiver that tracks each alarm learns of a change when the incident is next repeated.
    fn tell_again(&mut self, index: usize, route: &Route, news: News) {
        route.update_ids(&mut self.incidents[index].notified);
        let due = route.for_told(&self.incidents[index].notified, news);
        self.notify(index, due.filter(|it| it.recipient.receiver != Receiver::TracksAlarms).collect());
    }

    fn notify(&mut self, index: usize, due: Vec<Due>) {
        let incident = &mut self.incidents[index];
        for due @ &Due { recipient, news } in &due {
            let level = incident.paging.level_for(Some(&recipient.channel), &incident.level);
            let mut notification = incident.notification(news, level, self.now);
            notification.notice.is_escalated = due.is_escalated();
            let page = Page::single(&recipient.id, Some(recipient), incident.notified.get(&recipient.id), notification);
            incident.notified.entry(recipient.id.clone()).or_insert_with(|| page.id.clone());
            self.pages.push(page);
        }
    }

    /// Returns false, and writes nothing, if anyone else has changed an incident since they were read.
    pub async fn commit(mut self) -> StoreResult<bool> {
        let changed = self.incidents.iter().enumerate().filter(|(index, it)| self.before.get(*index) != Some(it));
        for (index, incident) in changed {
            self.transaction.write_incident(incident);
            let old = self.before.get(index).map(Incident::hold);
            let new = incident.ended.is_none().then(|| incident.hold());
            if let Some(old) = old.as_ref().filter(|old| new.as_ref().is_none_or(|new| new.id != old.id)) {
                self.transaction.lift_hold(&old.id);
            }
            new.filter(|new| Some(new) != old.as_ref()).inspect(|new| self.transaction.set_hold(new));
        }
        if self.transaction.is_empty() {
            return Ok(true);
        }
        self.feature.alarms.post_pages(self.pages, &mut self.transaction).await?;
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
