//! Groups alarms into messages during one pass of the timer: one message for each rule, recipient and kind of news.
//!
//! The unfinished groups are stored with each batch of the pass and posted with its last batch, so an outage of any
//! size gives one message.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::message::{Heading, Message};
use super::pages::Page;
use super::record::Alarm;
use super::route::{Due, Recipient};
use super::transitions::AlarmTransitions;
use crate::model::Millis;
use crate::notify::{DeliveryState, News, Receiver};
use crate::redis::{StoreError, StoreResult};

/// The most ids in a message's `after` list.
const MAX_AWAITED: usize = 200;

#[derive(Default)]
pub struct NotificationGroups {
    groups: Vec<Group>,
    /// The time that the pass runs up to, which dates its notifications.
    cutoff: Millis,
    /// How many alarms each gateway's alarm covers, by its id.
    pub covered: BTreeMap<String, u64>,
    /// The state of each delivery that first told a recipient of one of the alarms.
    pub delivery_states: BTreeMap<String, DeliveryState>,
}

#[derive(Serialize, Deserialize)]
struct Group {
    /// The recipient's id.
    channel: String,
    message: Message,
    /// It follows a `raised` message that is parked. It may be parked too, so it is kept apart from those that can be
    /// sent.
    #[serde(rename = "is_behind")]
    follows_parked: bool,
    /// The undelivered messages that this one must not overtake.
    after: BTreeSet<String>,
    /// For a receiver that tracks messages, the one that all its alarms were in.
    #[serde(skip)]
    first_message: Option<String>,
}

impl NotificationGroups {
    pub fn decode(json: &str, cutoff: Millis) -> StoreResult<Self> {
        let groups = if json.is_empty() { Ok(Vec::new()) } else { serde_json::from_str(json) };
        Ok(Self { groups: groups.map_err(|_| StoreError::malformed("draft"))?, cutoff, ..Self::default() })
    }

    /// Adds a due alarm that has been raised to the message for each recipient that should hear of it now, and sets
    /// when it is next due.
    pub fn add_due_alarm(&mut self, transitions: &mut AlarmTransitions, alarm: &mut Alarm) {
        let route = transitions.route(&alarm.rule);
        alarm.lifecycle.notified.iter_mut().for_each(|(_, told)| route.update_ids(told));
        if let (Some((_, told)), Some(_)) = (&alarm.lifecycle.notified, alarm.lifecycle.ended) {
            let add = |id: &String| self.add(transitions, alarm, id, route.recipient(id), News::Resolved, false);
            let sent = Vec::from_iter(told.keys().filter_map(add));
            transitions.record_sent(alarm, News::Resolved, sent);
            return alarm.lifecycle.due = None;
        }
        let mut progress = alarm.lifecycle.paging.clone();
        let due = transitions
            .paged(alarm)
            .map_or_else(|| route.first(), |paged| route.follow_up(paged, &mut progress, self.cutoff));
        let (mut sent, mut newly_told) = (BTreeMap::<News, Vec<String>>::new(), Vec::new());
        for due @ &Due { recipient, news } in &due {
            let Some(id) = self.add(transitions, alarm, &recipient.id, Some(recipient), news, due.is_escalated())
            else {
                continue;
            };
            newly_told.extend((news == News::Raised).then(|| (recipient.id.clone(), id.clone())));
            sent.entry(news).or_default().push(id);
        }
        sent.into_iter().for_each(|(news, deliveries)| transitions.record_sent(alarm, news, deliveries));
        let (_, told) = alarm.lifecycle.notified.get_or_insert((self.cutoff, BTreeMap::new()));
        newly_told.into_iter().for_each(|(recipient, id)| _ = told.entry(recipient).or_insert(id));
        (alarm.lifecycle.paging, alarm.lifecycle.due) = (progress, None);
        alarm.lifecycle.awaits_notification = alarm.needs_resolution_notice();
        transitions.schedule_follow_up(alarm);
    }

    /// Posts the groups that are complete to the outbox. Returns the JSON of the others, or blank if there are none.
    pub async fn post(mut self, transitions: &mut AlarmTransitions<'_>, is_last_batch: bool) -> StoreResult<String> {
        self.groups.sort_by_key(|group| group.message.heading.news);
        // The details of every alarm are too large to store between batches, and a receiver that takes them does its
        // own grouping. One that tracks messages is told only when the last alarm of one has been counted.
        let is_complete =
            |group: &mut Group| is_last_batch || !group.message.details.is_empty() || group.first_message.is_some();
        let page = |Group { channel: recipient, message, after, .. }| Page {
            id: message.id.clone(),
            channel: transitions.route(&message.heading.rule).recipient(&recipient).map(|it| it.channel.clone()),
            alarms: message.count,
            acknowledged: message.acknowledged,
            notification: message.into_notification(),
            after: Vec::from_iter(after),
            recipient,
        };
        let pages = self.groups.extract_if(.., is_complete).map(page).collect();
        transitions.alarms.post_pages(pages, &mut transitions.transaction).await?;
        Ok(if self.groups.is_empty() { String::new() } else { serde_json::to_string(&self.groups).unwrap_or_default() })
    }

    /// Adds the alarm to a matching group or a new one, and returns the id of that group's delivery. Nothing follows a
    /// first message that was discarded.
    ///
    /// `recipient` is `None` if the rule no longer has the one with this id. It is then told only if it turns out to
    /// track messages.
    fn add(
        &mut self,
        transitions: &AlarmTransitions,
        alarm: &Alarm,
        id: &str,
        recipient: Option<&Recipient>,
        news: News,
        is_escalated: bool,
    ) -> Option<String> {
        let first = alarm.lifecycle.notified.as_ref().and_then(|(_, told)| told.get(id));
        let state = first.and_then(|id| self.delivery_states.get(id)).copied().unwrap_or(DeliveryState::Delivered);
        let first_message = first.filter(|_| recipient.is_none_or(|it| it.receiver == Receiver::TracksMessages));
        if state == DeliveryState::Discarded && news != News::Raised && first_message.is_none() {
            return None;
        }
        let level = alarm.lifecycle.paging.level_for(recipient.map(|it| &it.channel), &alarm.level);
        let (heading, follows_parked) = (Heading::of(alarm, news, level, is_escalated), state == DeliveryState::Parked);
        let fits = |group: &Group| {
            (group.channel.as_str(), group.follows_parked, group.first_message.as_ref(), &group.message.heading)
                == (id, follows_parked, first_message, &heading)
        };
        let index = self.groups.iter().position(fits).unwrap_or(self.groups.len());
        if index == self.groups.len() {
            let (message, first_message) = (Message::new(heading, transitions.now), first_message.cloned());
            self.groups.push(Group {
                channel: id.to_owned(),
                message,
                follows_parked,
                after: BTreeSet::new(),
                first_message,
            });
        }
        let Group { message, after, .. } = &mut self.groups[index];
        message.add(alarm, self.covered.get(&alarm.id).copied().unwrap_or_default(), first);
        if recipient.is_some_and(|it| it.receiver == Receiver::TracksAlarms) {
            message.add_details(alarm);
        }
        if after.len() < MAX_AWAITED {
            after.extend(first.filter(|_| matches!(state, DeliveryState::Waiting | DeliveryState::Parked)).cloned());
        }
        recipient.map(|_| message.id.clone())
    }
}
