//! Pages from memory for `blind` alarms that cannot be stored.
//!
//! They follow the rule's steps and reminders, but cannot be listed or acknowledged. Their messages are sent directly
//! until Redis is back, and then handed to the outbox. Whenever Redis works, the daemon keeps a [`Backup`] there, from
//! which it goes on after a restart.

use std::time::Duration;

use foldhash::HashMap;
use futures::future::join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::{REDIS_PATIENCE, blind_rules, new_alarm};
use crate::features::alarms::message::{Heading, Message};
use crate::features::alarms::pages::Page;
use crate::features::alarms::record::{Alarm, Resolution};
use crate::features::alarms::route::{Due, Paged, Recipient};
use crate::features::alarms::rule::Cause;
use crate::features::alarms::{Alarms, Policy, keys};
use crate::model::{self, Key, Labels, Millis, hex_digest};
use crate::notify::{Delivery, News, Receiver};
use crate::redis::{Priority, StoreResult, UnitOfWork};

const RETRY_INTERVAL: Duration = Duration::from_secs(4);
const ATTEMPT_TIME: Duration = Duration::from_secs(10);

/// It is removed at an orderly stop that leaves nothing to resolve.
#[derive(Serialize, Deserialize)]
struct Backup {
    /// The ids of first messages to PagerDuty are made from this. It is stored before it is needed, so that an alert can
    /// be resolved even if Redis was away from its opening until the restart.
    seed: u64,
    firing: Vec<Alarm>,
}

pub struct Unstored {
    /// This daemon's name, under which its backup is kept.
    instance: Key,
    seed: u64,
    firing: Vec<Alarm>,
    /// The seed is that of an earlier run, which may have opened alerts that are not in `firing`.
    is_seed_inherited: bool,
    /// The backup's JSON as it was last read or written, and the store's count of interruptions then. `None` until it
    /// has been read.
    saved: Option<(String, u64)>,
    /// For the rule of each firing alarm, the latest policy that had it. Redis may come back empty.
    policies: HashMap<Key, Policy>,
    waiting: Vec<Delivery>,
    next_attempt: Option<Instant>,
}

impl Unstored {
    pub fn new(instance: Key) -> Self {
        let (firing, is_seed_inherited, saved, policies, waiting, next_attempt) = Default::default();
        Self { instance, seed: rand::random(), firing, is_seed_inherited, saved, policies, waiting, next_attempt }
    }

    pub fn is_empty(&self) -> bool {
        self.firing.is_empty() && self.waiting.is_empty() && !self.is_seed_inherited
    }

    pub fn has(&self, rule: &Key) -> bool {
        self.firing.iter().any(|alarm| alarm.rule == *rule)
    }

    /// Takes over the backup of this daemon's previous run. Once that has succeeded, it does nothing.
    pub async fn restore(&mut self, alarms: &Alarms) -> StoreResult<()> {
        if self.saved.is_none() {
            let field = [self.instance.as_str().into()];
            let json: Option<String> =
                alarms.store.redis().command(Priority::High, "HGET", keys::ALARMS_BLIND, field).await?;
            let json = json.unwrap_or_default();
            if let Ok(Backup { seed, firing }) = serde_json::from_str(&json) {
                (self.seed, self.firing, self.is_seed_inherited) = (seed, firing, true);
            }
            self.saved = Some((json, alarms.store.interruptions()));
        }
        Ok(())
    }

    /// Begins the `new` alarms, ends those that are over, and queues what is to be sent.
    pub fn update(&mut self, alarms: &Alarms, policy: &Policy, is_blind: bool, new: Vec<Alarm>) {
        let (now, mut pages) = (model::now(), Vec::new());
        let silences = policy.active_silences(now);
        let is_silenced = |alarm: &Alarm| silences.holding(alarm, &Labels::default());
        self.firing
            .extend(Vec::from_iter(new.into_iter().filter(|it| !self.has(&it.rule) && is_silenced(it).is_none())));
        let is_seed_spent = !is_blind && (self.is_seed_inherited || !self.firing.is_empty());
        for alarm in &mut self.firing {
            let known = self.policies.entry(alarm.rule.clone()).or_insert_with(|| policy.clone());
            if policy.rules.get(&alarm.rule).is_some() {
                *known = policy.clone();
            }
            let (route, silenced_until) = (known.route(&alarm.rule, now), is_silenced(alarm).map(|(_, until)| until));
            let has_rule = policy.rules.get(&alarm.rule).is_some_and(|rule| rule.trigger == Cause::Blind);
            alarm.lifecycle.notified.iter_mut().for_each(|(_, told)| route.update_ids(told));
            let messages = match &alarm.lifecycle.notified {
                None => route.first(),
                Some((_, told)) if !is_blind || !has_rule => {
                    let resolution = if is_blind { Resolution::Withdrawn } else { Resolution::Recovered };
                    alarm.lifecycle.ended = Some((now, resolution));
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
            pages.extend(messages.into_iter().filter(is_needed).map(|message| page(alarm, message, self.seed, now)));
        }
        if is_seed_spent {
            if std::mem::take(&mut self.is_seed_inherited) {
                self.resolve_possible_alerts(policy, &mut pages, now);
            }
            self.seed = rand::random();
        }
        self.firing.retain(|alarm| alarm.lifecycle.ended.is_none());
        self.policies.retain(|rule, _| self.firing.iter().any(|alarm| alarm.rule == *rule));
        self.next_attempt = self.next_attempt.filter(|_| pages.is_empty());
        self.waiting.extend(pages.into_iter().filter_map(|page| alarms.delivery_of(page)));
    }

    /// Adds a resolution for each alert that the seed may have opened, unless `pages` has one. PagerDuty ignores that of
    /// an alert which it does not have. People would not, so they get none.
    fn resolve_possible_alerts(&self, policy: &Policy, pages: &mut Vec<Page>, now: Millis) {
        for rule in blind_rules(policy) {
            let (route, mut alarm) = (policy.route(rule.0, now), new_alarm(rule, now, String::new()));
            for recipient in route.recipients().filter(|it| it.receiver == Receiver::TracksMessages) {
                let id = alert_id(self.seed, &alarm.rule, recipient);
                if !pages.iter().any(|page| page.after.contains(&id)) {
                    alarm.lifecycle.notified = Some((now, [(recipient.id.clone(), id)].into()));
                    pages.push(page(&mut alarm, Due { recipient, news: News::Resolved }, self.seed, now));
                }
            }
        }
    }

    /// Removes the backup if nothing is left to resolve.
    pub async fn stop(&mut self, alarms: &Alarms) {
        if self.is_empty() && self.saved.as_ref().is_some_and(|(json, _)| !json.is_empty()) {
            timeout(REDIS_PATIENCE, self.save(alarms, String::new())).await.ok();
        }
    }

    /// Writes the backup, and hands the waiting messages to the outbox in the same step.
    async fn save(&mut self, alarms: &Alarms, json: String) -> StoreResult<()> {
        let (backup, mut transaction) = ((json, alarms.store.interruptions()), UnitOfWork::default());
        let is_saved = |(json, at): &(String, u64)| *json == backup.0 && (*at == backup.1 || json.is_empty());
        if self.waiting.is_empty() && self.saved.as_ref().is_some_and(is_saved) {
            return Ok(());
        }
        // An earlier commit may have run although its answer was lost, and an id must not be in a queue twice.
        let ids = Vec::from_iter(self.waiting.iter().map(|delivery| delivery.id.clone()));
        let found = self.waiting.iter().zip(alarms.outbox.deliveries(&ids).await?);
        found.filter(|(_, stored)| stored.json.is_empty()).for_each(|(delivery, _)| delivery.post(&mut transaction));
        transaction.set(keys::ALARMS_BLIND, &self.instance, &backup.0);
        transaction.run_even_when_full();
        alarms.outbox.commit(transaction).await?;
        self.waiting.clear();
        self.saved = Some(backup);
        Ok(())
    }

    pub async fn deliver(&mut self, alarms: &Alarms, policy: &Policy, can_store: bool) {
        if can_store {
            let backup = Backup { seed: self.seed, firing: self.firing.clone() };
            let json = serde_json::to_string(&backup).ok().filter(|_| blind_rules(policy).next().is_some());
            if self.save(alarms, json.unwrap_or_default()).await.is_ok() {
                return;
            }
        }
        if self.waiting.is_empty() || self.next_attempt.is_some_and(|at| Instant::now() < at) {
            return;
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
fn page(alarm: &mut Alarm, due: Due, seed: u64, now: Millis) -> Page {
    let mut message = Message::new(Heading::of(alarm, due.news, &alarm.level, due.is_escalated()), now);
    message.add(alarm, 0, None);
    if due.recipient.receiver == Receiver::TracksAlarms {
        message.add_details(alarm);
    }
    let (_, told) = alarm.lifecycle.notified.get_or_insert_default();
    let mut page =
        Page::single(&due.recipient.id, Some(due.recipient), told.get(&due.recipient.id), message.into_notification());
    if due.news == News::Raised && due.recipient.receiver == Receiver::TracksMessages {
        page.id = alert_id(seed, &alarm.rule, due.recipient);
    }
    told.entry(due.recipient.id.clone()).or_insert_with(|| page.id.clone());
    page
}

fn alert_id(seed: u64, rule: &Key, recipient: &Recipient) -> String {
    format!("msg_{}", hex_digest(format!("{seed} {rule} {}", recipient.channel.address_id()).as_bytes(), 10))
}
