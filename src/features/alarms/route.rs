//! Decides who is told of an alarm or an incident, and when: a rule's channels at once, each further step after its
//! time, and reminders, until somebody acknowledges it. It does no I/O.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Policy;
use crate::model::{Key, Millis, Schedule};
use crate::notify::{Channel, News, Receiver};

/// A rule's channels with its contacts and schedules worked out, as of one moment.
#[derive(Default)]
pub struct Route {
    recipients: Vec<Recipient>,
    /// The `after` of each step.
    steps: Vec<Millis>,
    repeat: Option<Millis>,
    resend_interval: Millis,
    now: Millis,
    /// The rule and all its contacts were found, so a channel that is not here has been removed.
    pub is_complete: bool,
}

pub struct Recipient {
    /// The channel's id, after its contact's name and a slash if it has one.
    pub id: String,
    pub channel: Channel,
    pub receiver: Receiver,
    address: String,
    /// That of its step. `None` for the rule's own `notify`.
    after: Option<Millis>,
    /// With a schedule, the next moment from now on at which that is open.
    opens_at: Option<Millis>,
}

/// For each recipient's id, the id of the delivery that first told it.
pub type Told = BTreeMap<String, String>;

/// How far the paging for an alarm or an incident has got since its first notification.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PagingProgress {
    /// The `after` of the latest step that has been paged. Unlike a number, it stays true when the steps are edited.
    #[serde(skip_serializing_if = "is_default")]
    reached: Option<Millis>,
    /// When people were last paged, and when a receiver that tracks each alarm was last told. 0 until then.
    #[serde(skip_serializing_if = "is_default")]
    paged_at: Millis,
    #[serde(skip_serializing_if = "is_default")]
    repeated_at: Millis,
    /// It has been acknowledged, and the recipients have yet to hear of that.
    #[serde(skip_serializing_if = "is_default")]
    pub is_ack_untold: bool,
    /// The level of the first notification, once the rule has another.
    #[serde(skip_serializing_if = "is_default")]
    pub first_level: Option<String>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An alarm or an incident that has had its first notification.
#[derive(Clone, Copy)]
pub struct Paged<'a> {
    pub first_at: Millis,
    pub told: &'a Told,
    pub is_acknowledged: bool,
    /// Nobody is paged before this time.
    pub silenced_until: Option<Millis>,
}

/// One message that is to be sent.
pub struct Due<'a> {
    pub recipient: &'a Recipient,
    pub news: News,
}

impl Due<'_> {
    pub fn is_escalated(&self) -> bool {
        self.news == News::Raised && self.recipient.after.is_some()
    }
}

impl PagingProgress {
    /// Has the steps and the reminders begin again.
    pub fn restart(&mut self) {
        *self = Self { first_level: self.first_level.take(), ..Self::default() };
    }

    /// The level under which a channel is to be told.
    pub fn level_for<'a>(&'a self, channel: Option<&Channel>, level: &'a str) -> &'a str {
        self.first_level.as_deref().filter(|_| channel.is_some_and(Channel::is_addressed_by_level)).unwrap_or(level)
    }
}

impl Policy {
    /// The route of a rule that has been deleted lately is still known, so that its alarms can be resolved.
    pub fn route(&self, rule: &Key, now: Millis) -> Route {
        let Some(rule) = self.rules.get_or_deleted(rule) else { return Route { now, ..Route::default() } };
        let lists = std::iter::once((None, &rule.notify, None))
            .chain(rule.escalate.iter().map(|it| (Some(it.after.millis()), &it.notify, it.schedule.as_ref())));
        let (mut recipients, mut is_complete) = (Vec::new(), true);
        for (after, channels, schedule) in lists {
            let mut add = |id: String, channel: &Channel, own_schedule: Option<&Key>| {
                let schedules = Vec::from_iter(
                    schedule.into_iter().chain(own_schedule).filter_map(|name| self.timetable.get(name)),
                );
                let (receiver, address, opens_at) =
                    (channel.receiver(), channel.address_id(), next_open(&schedules, now));
                recipients.push(Recipient { id, channel: channel.clone(), receiver, address, after, opens_at });
            };
            for channel in channels {
                match channel.contact.as_ref().map(|name| (name, self.contacts.get_or_deleted(name))) {
                    None => add(channel.id(), channel, None),
                    Some((name, Some(contact))) => contact
                        .notify
                        .iter()
                        .for_each(|it| add(format!("{name}/{}", it.id()), it, contact.schedule.as_ref())),
                    Some((_, None)) => is_complete = false,
                }
            }
        }
        Route {
            recipients,
            steps: rule.escalate.iter().map(|step| step.after.millis()).collect(),
            repeat: rule.repeat.map(|repeat| repeat.millis()),
            resend_interval: self.resend_interval.millis(),
            now,
            is_complete,
        }
    }
}

/// The first moment from `now` on at which all schedules are open, or else a later moment at which to look again.
fn next_open(schedules: &[&Schedule], now: Millis) -> Option<Millis> {
    let latest = |at: Millis| schedules.iter().map(|it| it.next_open(at).unwrap_or(at + Schedule::HORIZON)).max();
    latest(latest(now)?)
}

impl Route {
    /// Also finds a channel that has moved into a contact, out of one, or to another.
    pub fn recipient(&self, id: &str) -> Option<&Recipient> {
        let channel = id.rsplit('/').next();
        let has_moved = |it: &&Recipient| it.id.rsplit('/').next() == channel || Some(it.address.as_str()) == channel;
        self.recipients.iter().find(|recipient| recipient.id == id).or_else(|| self.recipients.iter().find(has_moved))
    }

    /// Gives the recipients that have moved the ids which they have now.
    pub fn update_ids(&self, told: &mut Told) {
        let moved = told.keys().filter_map(|id| Some((id.clone(), &self.recipient(id).filter(|it| it.id != *id)?.id)));
        for (old, new) in Vec::from_iter(moved) {
            if !told.contains_key(new) {
                told.remove(&old).map(|first| told.insert(new.clone(), first));
            }
        }
    }

    /// Every address once, whatever its step and its schedule.
    pub fn recipients(&self) -> impl Iterator<Item = &Recipient> {
        self.recipients.iter().unique_by(|recipient| &recipient.address)
    }

    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.recipients().map(|recipient| &recipient.channel)
    }

    /// The first notification.
    pub fn first(&self) -> Vec<Due<'_>> {
        let recipients = self.recipients.iter().filter(|it| it.after.is_none() && self.is_open(it));
        recipients.unique_by(|it| &it.address).map(|recipient| Due { recipient, news: News::Raised }).collect()
    }

    /// The same news for everyone who has been told.
    pub fn for_told<'a>(&'a self, told: &Told, news: News) -> impl Iterator<Item = Due<'a>> {
        let recipients = Vec::from_iter(told.keys().filter_map(|id| self.recipient(id)));
        recipients.into_iter().map(move |recipient| Due { recipient, news })
    }

    /// The messages that are due now, which it notes in `progress`. Alarms that are paged for together should be given
    /// the same `paged_at`, so that their reminders stay together.
    pub fn follow_up(&self, paged: Paged, progress: &mut PagingProgress, paged_at: Millis) -> Vec<Due<'_>> {
        let mut due = Vec::new();
        if std::mem::take(&mut progress.is_ack_untold) {
            due.extend(
                self.for_told(paged.told, News::Acknowledged)
                    .filter(|it| it.recipient.receiver != Receiver::TracksAlarms),
            );
        }
        if self.next_repeat(paged, progress).is_some_and(|at| at <= self.now) {
            progress.repeated_at = self.now;
            due.extend(
                self.for_told(paged.told, News::Repeated).filter(|it| it.recipient.receiver == Receiver::TracksAlarms),
            );
        }
        if self.next_page(paged, progress).is_none_or(|at| at > self.now) {
            return due;
        }
        let reached = self.steps.iter().copied().rfind(|after| paged.first_at + after <= self.now);
        let is_called = |it: &&Recipient| {
            !self.has_told(paged.told, it) || (it.after > progress.reached && it.receiver == Receiver::Stateless)
        };
        let called = self.recipients.iter().filter(|it| it.after <= reached && self.is_open(it)).filter(is_called);
        let mut pages = Vec::from_iter(called.map(|recipient| Due { recipient, news: News::Raised }));
        if self.next_reminder(paged, progress).is_some_and(|at| at <= self.now) {
            let is_reminded = |it: &Due| it.recipient.receiver == Receiver::Stateless && self.is_open(it.recipient);
            pages.extend(self.for_told(paged.told, News::Reminder).filter(is_reminded));
            progress.paged_at = paged_at;
        }
        progress.reached = progress.reached.max(reached);
        due.extend(pages.into_iter().unique_by(|it| &it.recipient.address));
        due
    }

    /// When [`Route::follow_up`] next has something to do.
    pub fn next_due(&self, paged: Paged, progress: &PagingProgress) -> Option<Millis> {
        let times = [
            progress.is_ack_untold.then_some(self.now),
            self.next_repeat(paged, progress),
            self.next_page(paged, progress),
        ];
        times.into_iter().flatten().min()
    }

    fn next_page(&self, paged: Paged, progress: &PagingProgress) -> Option<Millis> {
        let step = self.steps.iter().find(|&&after| Some(after) > progress.reached).map(|after| paged.first_at + after);
        // These were outside their schedules, or have been added since.
        let untold = self.recipients.iter().filter(|it| it.after <= progress.reached && !self.has_told(paged.told, it));
        let openings =
            untold.map(|it| it.opens_at.unwrap_or(self.now).max(paged.first_at + it.after.unwrap_or_default()));
        let next = openings.chain(step).chain(self.next_reminder(paged, progress)).min()?;
        (!paged.is_acknowledged).then(|| next.max(paged.silenced_until.unwrap_or_default()))
    }

    fn next_reminder(&self, paged: Paged, progress: &PagingProgress) -> Option<Millis> {
        self.repeat.map(|repeat| progress.paged_at.max(paged.first_at) + repeat)
    }

    fn next_repeat(&self, paged: Paged, progress: &PagingProgress) -> Option<Millis> {
        let is_wanted =
            paged.told.keys().filter_map(|id| self.recipient(id)).any(|it| it.receiver == Receiver::TracksAlarms);
        is_wanted.then(|| progress.repeated_at.max(paged.first_at) + self.resend_interval)
    }

    fn is_open(&self, recipient: &Recipient) -> bool {
        recipient.opens_at.is_none_or(|at| at <= self.now)
    }

    /// Two contacts may share an address, which is told only once.
    fn has_told(&self, told: &Told, recipient: &Recipient) -> bool {
        told.keys().filter_map(|id| self.recipient(id)).any(|other| other.address == recipient.address)
    }
}
