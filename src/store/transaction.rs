//! Changes to alarms, scenes, upgrades and the outbox, made in one step.
//!
//! A writer reads, decides, and commits with what it read as its expectations. If another writer came
//! in between, or the same commit has run before, nothing is written and the writer reads again.

use fred::prelude::{Key as RedisKey, Value};
use tokio::sync::Notify;

use super::client::Lane;
use super::keys::hooks as keys;
use super::script::{Script, script};
use super::{Activity, Partition, Store, StoreError, StoreResult};
use crate::presence::{EventId, Key};
use crate::runtime::Counter;

static NEWEST: Script = script!("newest", []);
static TRANSACT: Script = script!("transact", ["clock", "outbox"]);

/// Keeps a step within what Lua can pass to one command.
const ARGUMENTS_PER_STEP: usize = 3000;
const EXPECT: &str = "EXPECT";

/// A loop that sleeps until it has work, and is woken when this daemon gives it some.
#[derive(Debug, Clone, Copy)]
pub enum Bell {
    Outbox,
    Alarms,
    Scenes,
    Campaigns,
}

pub(super) type Bells = [Notify; 4];

#[derive(Default)]
pub struct Transaction {
    steps: Vec<Step>,
    activity: Vec<(Key, Activity)>,
    counts: Vec<Counter>,
    rings: [bool; 4],
}

struct Step {
    verb: &'static str,
    key: RedisKey,
    arguments: Vec<Value>,
}

/// How far a hook had acted in a partition when this was read.
pub struct Mark {
    field: String,
    last: Option<EventId>,
}

impl Mark {
    pub fn covers(&self, event: EventId) -> bool {
        self.last.is_some_and(|last| event <= last)
    }
}

impl Transaction {
    /// Whether it would change nothing.
    pub fn is_empty(&self) -> bool {
        self.steps.iter().all(|step| step.verb == EXPECT)
    }

    pub fn advance(&mut self, mark: Mark, to: EventId) {
        self.expect(keys::MARKS, &mark.field, &mark.last.map(|id| id.to_string()).unwrap_or_default());
        self.set(keys::MARKS, &mark.field, &to.to_string());
    }

    /// Written once the rest has been.
    pub fn note(&mut self, device: &Key, activity: Activity) {
        self.activity.push((device.clone(), activity));
    }

    /// Counted once the rest has been written.
    pub fn count(&mut self, counter: Counter) {
        self.counts.push(counter);
    }

    pub(super) fn ring(&mut self, bell: Bell) {
        self.rings[bell as usize] = true;
    }

    pub(super) fn expect(&mut self, hash: RedisKey, field: &str, value: &str) {
        self.add(EXPECT, hash, [field.into(), value.into()]);
    }

    /// A blank value deletes the field.
    pub(super) fn set(&mut self, hash: RedisKey, field: &str, value: &str) {
        match value {
            "" => self.add("HDEL", hash, [field.into()]),
            _ => self.add("HSET", hash, [field.into(), value.into()]),
        }
    }

    /// No score removes the member.
    pub(super) fn rank(&mut self, set: RedisKey, member: &str, score: Option<i64>) {
        match score {
            Some(score) => self.add("ZADD", set, [score.into(), member.into()]),
            None => self.add("ZREM", set, [member.into()]),
        }
    }

    /// Arguments join an earlier step with the same verb and key, so steps run in the order first used.
    pub(super) fn add<const N: usize>(&mut self, verb: &'static str, key: RedisKey, arguments: [Value; N]) {
        match self.steps.iter_mut().rfind(|step| step.verb == verb && step.key == key) {
            Some(step) if step.arguments.len() < ARGUMENTS_PER_STEP => step.arguments.extend(arguments),
            _ => self.steps.push(Step { verb, key, arguments: arguments.into() }),
        }
    }
}

impl Store {
    pub async fn mark(&self, hook: &str, partition: Partition) -> StoreResult<Mark> {
        let field = format!("{hook}:{partition}");
        let last: Option<String> = self.0.redis.command(Lane::Quick, "HGET", keys::MARKS, [(&field).into()]).await?;
        Ok(Mark { field, last: last.and_then(|id| id.parse().ok()) })
    }

    /// False if something that it expected has changed, and so nothing was written.
    pub async fn commit(&self, mut transaction: Transaction) -> StoreResult<bool> {
        if transaction.is_empty() {
            return Ok(true);
        }
        transaction.steps.sort_by_key(|step| step.verb != EXPECT);
        let (mut names, mut arguments) = (keys::OUTBOX.to_vec(), self.outbox_limits());
        for step in transaction.steps {
            names.push(step.key);
            arguments.extend([step.verb.into(), (names.len() as i64).into(), (step.arguments.len() as i64).into()]);
            arguments.extend(step.arguments);
        }
        if !self.eval(Lane::Bulk, &TRANSACT, names, arguments).await? {
            return Ok(false);
        }
        self.0.bells.iter().zip(transaction.rings).filter(|(_, rings)| *rings).for_each(|(bell, _)| bell.notify_one());
        for counter in transaction.counts {
            counter.inc();
        }
        self.record_activity(transaction.activity).await?;
        Ok(true)
    }

    pub fn bell(&self, bell: Bell) -> &Notify {
        &self.0.bells[bell as usize]
    }

    /// A page of several sorted sets laid end to end, each from its highest score, and the size of all.
    pub(super) async fn newest(
        &self,
        sets: &[RedisKey],
        skip: usize,
        size: usize,
    ) -> StoreResult<(Vec<String>, usize)> {
        if sets.is_empty() {
            return Ok((Vec::new(), 0));
        }
        let bounds = [skip, size].map(|number| number.to_string().into());
        let mut members: Vec<String> = self.eval(Lane::Bulk, &NEWEST, sets.to_vec(), bounds.into()).await?;
        let total = members.remove(0).parse().map_err(|_| StoreError::malformed("list"))?;
        Ok((members, total))
    }
}

/// Scripts say "never" as -1.
pub(super) fn pause(millis: i64) -> std::time::Duration {
    millis.try_into().map_or(std::time::Duration::MAX, std::time::Duration::from_millis)
}
