//! The trigger `blind`: pages when the daemon cannot hear the fleet.
//!
//! While Redis works, this is an ordinary alarm of a made-up device, which the daemon that runs the timers raises and
//! ends. When Redis is the cause, nothing can be stored, so each daemon pages from its memory: see [`Unstored`].

mod unstored;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::changes::AlarmChanges;
use super::record::{Alarm, AlarmLifecycle, Resolution};
use super::rule::{AlarmRule, Cause};
use super::trigger::AlarmTrigger;
use super::{Alarms, Policy};
use crate::engine::leases::Leases;
use crate::engine::store::Partition;
use crate::engine::watermark::{IngestMonitor, IngestStatus};
use crate::model::{self, Key, Millis, Reason};
use crate::redis::{StoreResult, UnitOfWork, Wakeup};
use crate::runtime::Task;
use unstored::Unstored;

pub const WAKEUP: Wakeup = Wakeup("blind watch");
/// The device and the product of these alarms.
const DAEMON: &str = "(presenced)";
const INTERVAL: Duration = Duration::from_millis(250);
/// How often the rules are read while all is well, so that they are in memory when Redis fails.
const IDLE_INTERVAL: Duration = Duration::from_secs(5);
const REDIS_PATIENCE: Duration = Duration::from_secs(1);
/// A daemon that has just started is blind for a moment, which is no news.
const START_TIME: Duration = Duration::from_secs(5);

pub struct BlindWatch {
    alarms: Alarms,
    monitor: IngestMonitor,
    leases: Leases,
    /// As it was last read.
    policy: Option<Policy>,
    /// Since when the fleet has not been heard.
    blind_since: Option<Instant>,
    /// The watermark, and when it last moved.
    watermark: (Millis, Instant),
    /// The rules whose stored alarms this daemon last made sure of.
    stored: Option<BTreeSet<Key>>,
    /// Those whose stored alarms somebody has. Losing Redis as well does not page for them again.
    acknowledged: BTreeSet<Key>,
    unstored: Unstored,
}

impl BlindWatch {
    pub fn new(alarms: Alarms, monitor: IngestMonitor, leases: Leases) -> Self {
        let (now, unstored) = (Instant::now(), Unstored::new(leases.identity().instance.clone()));
        Self {
            alarms,
            monitor,
            leases,
            policy: None,
            blind_since: Some(now + START_TIME),
            watermark: (0, now),
            stored: None,
            acknowledged: BTreeSet::new(),
            unstored,
        }
    }

    pub async fn run(mut self, task: Task) -> anyhow::Result<()> {
        let (mut changes, wakeup) = (self.monitor.watch(), self.alarms.store.redis().wakeup(WAKEUP));
        while task.wait(self.step()).await.is_some() {
            let is_held = changes.borrow().held.is_some();
            let has_rules = self.policy.as_ref().is_some_and(|policy| blind_rules(policy).next().is_some());
            let is_busy = (has_rules && (is_held || self.stored.is_none())) || !self.unstored.is_empty();
            let woken = async {
                tokio::select! {
                    _ = changes.wait_for(|status| status.held.is_some() != is_held) => {}
                    () = wakeup.notified() => {}
                }
            };
            task.wait(timeout(if is_busy { INTERVAL } else { IDLE_INTERVAL }, woken)).await;
        }
        self.unstored.stop(&self.alarms).await;
        Ok(())
    }

    async fn step(&mut self) {
        let read = async {
            self.unstored.restore(&self.alarms).await?;
            self.alarms.policy().await
        };
        let read = timeout(REDIS_PATIENCE, read).await.ok().and_then(Result::ok);
        let (mut can_store, status) = (read.is_some(), self.monitor.status());
        self.policy = read.or(self.policy.take());
        let blind_for = self.blind_for(&status, can_store);
        let Some(policy) = self.policy.clone() else { return };
        let since = model::now() - blind_for.unwrap_or_default().as_millis() as Millis;
        let is_due = |(_, rule): &(&Key, &AlarmRule)| blind_for >= Some(rule.pending_for.duration());
        let alarm = |rule| new_alarm(rule, since, status.held.clone().unwrap_or_default());
        let due = Vec::from_iter(blind_rules(&policy).filter(is_due).map(alarm));

        let mut unstored = due.clone();
        if can_store && blind_rules(&policy).next().is_some() {
            let stored = timeout(REDIS_PATIENCE, self.store(&mut unstored, &status)).await;
            can_store = stored.is_ok_and(|stored| stored.is_ok());
        }
        self.acknowledged.retain(|rule| due.iter().any(|alarm| alarm.rule == *rule));
        unstored.retain(|alarm| !self.acknowledged.contains(&alarm.rule));
        self.unstored.update(&self.alarms, &policy, self.blind_since.is_some(), unstored);
        self.unstored.deliver(&self.alarms, &policy, can_store).await;
    }

    /// For how long the fleet has not been heard. A daemon that has lost only the broker is not blind while its peers
    /// move the watermark on.
    fn blind_for(&mut self, status: &IngestStatus, reaches_redis: bool) -> Option<Duration> {
        let now = Instant::now();
        if status.watermarks.watermark != self.watermark.0 {
            self.watermark = (status.watermarks.watermark, now);
        }
        let has_peers = status.live.iter().any(|name| *name != self.leases.identity().instance);
        let do_peers_hear =
            reaches_redis && has_peers && status.fault.is_some() && now - self.watermark.1 < 2 * REDIS_PATIENCE;
        self.blind_since = (status.held.is_some() && !do_peers_hear).then(|| self.blind_since.unwrap_or(now));
        now.checked_duration_since(self.blind_since?)
    }

    /// Makes the stored alarms agree with `due`, and takes out of it those that need no paging from memory.
    async fn store(&mut self, due: &mut Vec<Alarm>, status: &IngestStatus) -> StoreResult<()> {
        let (device, runs_timers) = (Key::trusted(DAEMON), self.leases.holds(Partition::FIRST));
        let wanted = BTreeSet::from_iter(due.iter().map(|it| it.rule.clone()).filter(|rule| !self.unstored.has(rule)));
        if (!runs_timers && !status.live.is_empty())
            || (runs_timers && wanted.is_empty() && self.stored.as_ref() == Some(&wanted))
        {
            self.stored = self.stored.take().filter(|_| runs_timers);
            due.clear();
            return Ok(());
        }
        let mut changes = AlarmChanges::open(&self.alarms, vec![device.clone()], UnitOfWork::default()).await?;
        let AlarmChanges { transitions, by_device } = &mut changes;
        let alarms = &mut by_device.entry(device).or_default().alarms;
        self.acknowledged =
            alarms.iter().filter(|it| it.is_firing() && it.lifecycle.ack.is_some()).map(|it| it.rule.clone()).collect();
        if !runs_timers {
            // No daemon has joined since it started, so none would send a stored alarm.
            due.retain(|new| !alarms.iter().any(|it| it.is_active_under(&new.rule) && it.lifecycle.notified.is_some()));
            return Ok(());
        }
        let is_over = |alarm: &&mut Alarm| {
            alarm.trigger == AlarmTrigger::Blind && self.blind_since.is_none() && alarm.is_firing()
        };
        alarms.iter_mut().filter(is_over).for_each(|alarm| transitions.end(alarm, Resolution::Recovered));
        for new in due.iter().filter(|new| wanted.contains(&new.rule)) {
            if !alarms.iter().any(|alarm| alarm.is_active_under(&new.rule)) {
                let index = alarms.len();
                alarms.push(new.clone());
                transitions.raise(alarms, index);
            }
        }
        let is_settled = !wanted.is_empty() || self.blind_since.is_none();
        self.stored = (self.alarms.outbox.commit(changes.close().await?).await? && is_settled).then_some(wanted);
        due.clear();
        Ok(())
    }
}

fn blind_rules(policy: &Policy) -> impl Iterator<Item = (&Key, &AlarmRule)> {
    policy.rules.iter().filter(|(_, rule)| rule.trigger == Cause::Blind)
}

fn new_alarm((name, rule): (&Key, &AlarmRule), since: Millis, cause: String) -> Alarm {
    Alarm {
        id: Alarm::new_id(model::now()),
        rule: name.clone(),
        level: rule.level.clone(),
        trigger: AlarmTrigger::Blind,
        device: Key::trusted(DAEMON),
        product: Key::trusted(DAEMON),
        reason: Reason::Timeout,
        since,
        seq: 0,
        tags: Vec::new(),
        gateway: None,
        scene: None,
        lifecycle: AlarmLifecycle { cause: Some(cause), ..AlarmLifecycle::default() },
    }
}
