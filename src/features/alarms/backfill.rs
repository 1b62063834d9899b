//! Begins alarms for devices that were in a rule's state before the rule selected them, and so have no event to come.
//!
//! A `neverSeen` rule gets a backfill after every write of a rule, and an `offline` rule when a user asks. The timer
//! goes through the devices in key order, and commits its position together with each slice of alarms, so it goes on
//! from there after a crash. The alarms begin as pending: the timer raises them as it does any other.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Alarms;
use super::changes::AlarmChanges;
use super::gateways::chain;
use super::record::Alarm;
use super::rule::AlarmRule;
use super::trigger::AlarmTrigger;
use crate::engine::store::{SLICE, StoredDevice};
use crate::model::{Candidate, Key, Labels, Millis, Record, Selector, Status};
use crate::redis::{StoreResult, UnitOfWork};
use crate::rules::RuleSet;
use crate::rules::once::WORK_PER_SLICE;

/// How far the backfill of one rule has got.
#[derive(Clone, Serialize, Deserialize)]
struct Progress {
    /// These two tell whether the rule of that name is still the one that the backfill is for.
    incarnation: u64,
    trigger: AlarmTrigger,
    /// The revision of the rules at the start.
    revision: u64,
    /// When the first slice was read. No alarm is raised before the watermark has passed this.
    started: Option<Millis>,
    /// The last device that was looked at, which is empty at the start. `None` once all have been.
    after: Option<String>,
}

impl Progress {
    fn start(rules: &RuleSet<AlarmRule>, name: &str) -> Option<Self> {
        let (incarnation, trigger) = (rules.incarnation(name)?, rules.get(name)?.trigger.trigger()?);
        Some(Self { incarnation, trigger, revision: rules.revision, started: None, after: Some(String::new()) })
    }

    /// What a rule's backfill has to do next, given the `stored` progress. `None` if nothing should be stored.
    fn next(rules: &RuleSet<AlarmRule>, name: &str, stored: &str) -> Option<Self> {
        let fresh = Self::start(rules, name)?;
        let stored = serde_json::from_str::<Self>(stored).ok();
        match stored.filter(|it| (it.incarnation, it.trigger) == (fresh.incarnation, fresh.trigger)) {
            // One that is under way is finished first. If each write restarted it, it might never end.
            Some(under_way) if under_way.after.is_some() => Some(under_way),
            _ if fresh.trigger != AlarmTrigger::NeverSeen => None,
            Some(finished) if finished.revision == rules.revision => Some(finished),
            _ => Some(fresh),
        }
    }

    fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Alarms {
    /// Asks the timer for a backfill of the rule. One that is under way starts again.
    pub(super) async fn request_backfill(&self, rules: &RuleSet<AlarmRule>, name: &Key) -> StoreResult<()> {
        let mut transaction = UnitOfWork::default();
        transaction.set_backfill(name, &Progress::start(rules, name).map(|it| it.encode()).unwrap_or_default());
        self.outbox.commit(transaction).await.map(drop)
    }

    /// How many devices a backfill of this `offline` rule would begin an alarm for.
    pub(super) async fn count_backfill(&self, name: &Key, rule: &AlarmRule) -> StoreResult<u64> {
        self.fleet.synced().await?;
        let (mut count, devices) = (0, self.fleet.index().keys(&offline_devices(rule)));
        for devices in devices.chunks(SLICE) {
            let (presences, (_, stored)) =
                tokio::try_join!(self.store.inspect(devices), self.alarm_store.open_alarms(devices))?;
            for (presence, open) in presences.into_iter().zip(stored) {
                let is_missed = presence.is_some_and(|it| is_in_state(AlarmTrigger::Offline, &it.record));
                count += u64::from(is_missed && !open.alarms.iter().any(|alarm| alarm.is_active_under(name)));
            }
        }
        Ok(count)
    }

    /// Does one slice of one backfill, if any is unfinished. `stored` has each rule's progress. Returns whether there
    /// was anything to do.
    pub(super) async fn backfill(
        &self,
        rules: &RuleSet<AlarmRule>,
        stored: &BTreeMap<String, String>,
    ) -> StoreResult<bool> {
        let automatic = rules.iter().filter(|(_, rule)| rule.trigger.trigger() == Some(AlarmTrigger::NeverSeen));
        for name in stored.keys().map(String::as_str).chain(automatic.map(|(name, _)| name.as_str())) {
            let before = stored.get(name).map_or("", String::as_str);
            let mut transaction = UnitOfWork::default();
            transaction.expect_backfill(name, before);
            match Progress::next(rules, name, before).zip(rules.get(name)) {
                Some((Progress { after: None, .. }, _)) => continue,
                Some((progress, rule)) => {
                    transaction = self.plan_slice(&Key::trusted(name), rule, progress, transaction).await?
                }
                None => transaction.set_backfill(name, ""),
            }
            self.outbox.commit(transaction).await?;
            return Ok(true);
        }
        Ok(false)
    }

    async fn plan_slice(
        &self,
        name: &Key,
        rule: &AlarmRule,
        mut progress: Progress,
        transaction: UnitOfWork,
    ) -> StoreResult<UnitOfWork> {
        self.fleet.synced().await?;
        let devices = {
            let (index, after) = (self.fleet.index(), progress.after.take().unwrap_or_default());
            let slice = index.keys_after(&offline_devices(rule), &after, WORK_PER_SLICE);
            progress.after = slice.get(WORK_PER_SLICE - 1).map(Key::to_string);
            // A gateway's alarm must exist by the time those of its children do, so that it covers them.
            let gateways = slice.iter().flat_map(|device| chain(&index, device.clone()));
            Vec::from_iter(BTreeSet::from_iter(gateways.chain(slice.iter().cloned())))
        };
        let mut changes = AlarmChanges::open(self, devices.clone(), transaction).await?;
        let (now, trigger) = (changes.transitions.now, progress.trigger);
        let started = *progress.started.get_or_insert(now);
        for (device, found) in devices.iter().zip(self.store.inspect_fully(&devices).await?) {
            let Some(StoredDevice { presence, details, .. }) = found else { continue };
            let (record, labels) = (&presence.record, Labels::from(&details));
            if is_in_state(trigger, record) && rule.selector.matches(Candidate::new(device, record, &labels)) {
                let mut alarm = Alarm::new(now, (name, rule), trigger, device, record, labels.tags);
                alarm.lifecycle.grace_until = Some(started);
                changes.begin(alarm);
            }
        }
        changes.transitions.transaction.set_backfill(name, &progress.encode());
        changes.close().await
    }
}

fn offline_devices(rule: &AlarmRule) -> Selector {
    Selector { status: Some(Status::Offline), enabled: Some(true), ..rule.selector.clone() }
}

/// An unstable device is left out. It gets its offline alarm when it becomes stable.
fn is_in_state(trigger: AlarmTrigger, record: &Record) -> bool {
    record.enabled && record.status() == Status::Offline && trigger.holds(record)
}
