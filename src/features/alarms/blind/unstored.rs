//! Pages from memory for `blind` alarms that cannot be stored.
//!
//! They follow the rule's steps and reminders, but cannot be listed or acknowledged, and a restart forgets them. Their
//! messages are sent directly until Redis is back, and then handed to the outbox.

use std::time::Duration;

use foldhash::HashMap;
use futures::future::join_all;
use itertools::Itertools;
use tokio::time::{Instant, timeout};

use crate::features::alarms::message::{Heading, Message};
use crate::features::alarms::pages::Page;
use crate::features::alarms::record::{Alarm, Resolution};
use crate::features::alarms::route::{Due, Paged};
use crate::features::alarms::{Alarms, Policy};
use crate::model::{self, Key, Labels, Millis};
use crate::notify::{Delivery, News, Receiver};
use crate::redis::UnitOfWork;

const RETRY_INTERVAL: Duration = Duration::from_secs(4);
const ATTEMPT_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Unstored {
    firing: Vec<Alarm>,
    /// For each of their rules, the latest policy that had it. Redis may come back empty.
    policies: HashMap<Key, Policy>,
    waiting: Vec<Delivery>,
    next_attempt: Option<Instant>,
}

impl Unstored {
    pub fn is_empty(&self) -> bool {
        self.firing.is_empty() && self.waiting.is_empty()
    }

    pub fn has(&self, rule: &Key) -> bool {
        self.firing.iter().any(|alarm| alarm.rule == *rule)
    }

    /// Begins the `new` alarms, ends those whose rules are no longer among the `due`, and queues what is to be sent.
    pub fn update(&mut self, alarms: &Alarms, policy: &Policy, due: &[Alarm], new: Vec<Alarm>) {
        let (now, mut pages) = (model::now(), Vec::new());
        let silences = policy.active_silences(now);
        let is_silenced = |alarm: &Alarm| silences.holding(alarm, &Labels::default());
        self.firing
            .extend(Vec::from_iter(new.into_iter().filter(|it| !self.has(&it.rule) && is_silenced(it).is_none())));
        for alarm in &mut self.firing {
            let known = self.policies.entry(alarm.rule.clone()).or_insert_with(|| policy.clone());
            if policy.rules.get(&alarm.rule).is_some() {
                *known = policy.clone();
            }
            let (route, silenced_until) = (known.route(&alarm.rule, now), is_silenced(alarm).map(|(_, until)| until));
            let messages = match &alarm.lifecycle.notified {
                None => route.first(),
                Some((_, told)) if due.iter().all(|other| other.rule != alarm.rule) => {
                    alarm.lifecycle.ended = Some((now, Resolution::Recovered));
                    route.for_told(told, News::Resolved).collect()
                }
                Some((first_at, told)) => {
                    let paged = Paged { first_at: *first_at, told, is_acknowledged: false, silenced_until };
                    route.follow_up(paged, &mut alarm.lifecycle.paging, now)
                }
            };
            alarm.lifecycle.notified.get_or_insert((now, Default::default()));
            // As in the outbox, nothing is said again to a recipient whose messages are not getting through.
            let is_needed = |it: &Due| {
                matches!(it.news, News::Raised | News::Resolved)
                    || self.waiting.iter().all(|delivery| delivery.channel.as_ref() != Some(&it.recipient.id))
            };
            pages.extend(messages.into_iter().filter(is_needed).map(|message| page(alarm, message, now)));
        }
        self.firing.retain(|alarm| alarm.lifecycle.ended.is_none());
        self.policies.retain(|rule, _| self.firing.iter().any(|alarm| alarm.rule == *rule));
        self.next_attempt = self.next_attempt.filter(|_| pages.is_empty());
        self.waiting.extend(pages.into_iter().filter_map(|page| alarms.delivery_of(page)));
    }

    pub async fn deliver(&mut self, alarms: &Alarms, can_store: bool) {
        if self.waiting.is_empty() || self.next_attempt.is_some_and(|at| !can_store && Instant::now() < at) {
            return;
        } else if can_store {
            let mut transaction = UnitOfWork::default();
            self.waiting.iter().for_each(|delivery| delivery.post(&mut transaction));
            if alarms.outbox.commit(transaction).await.is_ok() {
                return self.waiting.clear();
            }
        }
        // Only the first message for each recipient is tried, which keeps them in order.
        let first = self.waiting.iter().unique_by(|delivery| &delivery.channel);
        let attempts = first.map(|Delivery { id, request, .. }| async move {
            match timeout(ATTEMPT_TIME, request.send(id, &alarms.transport)).await {
                Ok(Ok(())) => return Some(id.clone()),
                Ok(Err(error)) => tracing::warn!(to = request.target(), "cannot say that the daemon is blind: {error}"),
                Err(_) => tracing::warn!(to = request.target(), "cannot say that the daemon is blind: no answer"),
            }
            None
        });
        let sent = Vec::from_iter(join_all(Vec::from_iter(attempts)).await.into_iter().flatten());
        self.waiting.retain(|delivery| !sent.contains(&delivery.id));
        self.next_attempt = Some(Instant::now() + RETRY_INTERVAL);
    }
}

/// Also notes in the alarm that the recipient has been told.
fn page(alarm: &mut Alarm, due: Due, now: Millis) -> Page {
    let mut message = Message::new(Heading::of(alarm, due.news, &alarm.level, due.is_escalated()), now);
    message.add(alarm, 0, None);
    if due.recipient.receiver == Receiver::TracksAlarms {
        message.add_details(alarm);
    }
    let (_, told) = alarm.lifecycle.notified.get_or_insert_default();
    let page =
        Page::single(&due.recipient.id, Some(due.recipient), told.get(&due.recipient.id), message.into_notification());
    told.entry(due.recipient.id.clone()).or_insert_with(|| page.id.clone());
    page
}
