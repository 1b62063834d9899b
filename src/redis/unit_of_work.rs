//! Writes to several keys of one cluster slot that take effect together or not at all.
//!
//! This is optimistic locking. A writer reads, decides, and commits with the values that it read as expectations. If
//! another writer changed one in between, or the same commit has already run, nothing is written and the writer must
//! read again.

use compact_str::ToCompactString;

use super::client::{Priority, Redis};
use super::error::StoreResult;
use super::script::Script;
use super::{Packed, RedisKey, Value};
use crate::model::{Activity, Key};
use crate::runtime::Counter;

/// The library that performs the steps of a unit of work.
pub const UNIT_OF_WORK: &str = include_str!("lua/unit_of_work.lua");

/// Keeps a step below the number of arguments that Lua can pass to one command.
const ARGUMENTS_PER_STEP: usize = 3000;
const EXPECT: &str = "EXPECT";

/// Names a task that sleeps until it has work. A unit of work that creates work for the task wakes it after
/// committing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Wakeup(pub &'static str);

/// Redis writes that are collected in memory and then committed atomically, unless a value that they expect has changed.
#[derive(Default)]
pub struct UnitOfWork {
    steps: Vec<Step>,
    activity: Vec<(Key, Activity)>,
    counts: Vec<Counter>,
    wakeups: Vec<Wakeup>,
    runs_when_full: bool,
}

/// One write or one expectation.
struct Step {
    verb: &'static str,
    key: RedisKey,
    arguments: Packed,
}

impl UnitOfWork {
    /// Whether it has no writes. Expectations alone do not count.
    pub fn is_empty(&self) -> bool {
        self.steps.iter().all(|step| step.verb == EXPECT)
    }

    /// Adds an entry for the device's activity log. [`Redis::commit`] returns it to be recorded if the commit
    /// succeeds.
    pub fn add_activity(&mut self, device: &Key, activity: Activity) {
        self.activity.push((device.clone(), activity));
    }

    /// Lets it be committed even when Redis is past its `maxmemory`, for work that leads to memory being freed.
    pub fn run_even_when_full(&mut self) {
        self.runs_when_full = true;
    }

    /// Increments the metric if the commit succeeds.
    pub fn count(&mut self, counter: Counter) {
        self.counts.push(counter);
    }

    /// Wakes the task if the commit succeeds.
    pub fn wake(&mut self, task: Wakeup) {
        if !self.wakeups.contains(&task) {
            self.wakeups.push(task);
        }
    }

    /// Makes the commit depend on a hash field still having this value. An empty value means that it must be absent.
    pub fn expect(&mut self, hash: RedisKey, field: &str, value: impl AsRef<[u8]>) {
        self.add(EXPECT, hash, [field.as_bytes(), value.as_ref()]);
    }

    /// Sets a hash field. An empty value deletes the field.
    pub fn set(&mut self, hash: RedisKey, field: &str, value: impl AsRef<[u8]>) {
        match value.as_ref() {
            [] => self.add("HDEL", hash, [field]),
            value => self.add("HSET", hash, [field.as_bytes(), value]),
        }
    }

    /// Adds to the number in a hash field. A field that reaches 0 is deleted.
    pub fn increment(&mut self, hash: RedisKey, field: &str, change: i64) {
        self.add("COUNT", hash, [field, &change.to_compact_string()]);
    }

    /// Sets a member's score in a sorted set. `None` removes the member.
    pub fn set_score(&mut self, set: RedisKey, member: &str, score: Option<i64>) {
        match score {
            Some(score) => self.add("ZADD", set, [&score.to_compact_string(), member]),
            None => self.add("ZREM", set, [member]),
        }
    }

    /// Adds a command. If an earlier step has the same verb and key, the arguments are appended to that step, so
    /// steps run in the order in which each pair of verb and key was first used.
    pub fn add(&mut self, verb: &'static str, key: RedisKey, arguments: impl IntoIterator<Item: AsRef<[u8]>>) {
        match self.steps.iter_mut().rfind(|step| step.verb == verb && step.key == key) {
            Some(step) if step.arguments.count() < ARGUMENTS_PER_STEP => step.arguments.extend(arguments),
            _ => self.steps.push(Step { verb, key, arguments: arguments.into_iter().collect() }),
        }
    }
}

impl Redis {
    /// Commits `work` by running `script`, which must be built on [`UNIT_OF_WORK`]. The script gets `keys`, of which
    /// the first is a hash, and `arguments`, and then those of the steps.
    ///
    /// Returns the activity entries that the caller still has to record, or `None` if an expectation failed and
    /// nothing was written.
    pub async fn commit(
        &self,
        mut work: UnitOfWork,
        script: &Script,
        mut keys: Vec<RedisKey>,
        mut arguments: Vec<Value>,
    ) -> StoreResult<Option<Vec<(Key, Activity)>>> {
        if work.is_empty() {
            return Ok(Some(Vec::new()));
        }
        if work.runs_when_full {
            work.steps.insert(0, Step { verb: "EVEN_WHEN_FULL", key: keys[0].clone(), arguments: Packed::default() });
        }
        work.steps.sort_by_key(|step| step.verb != EXPECT);
        for step in work.steps {
            keys.push(step.key);
            arguments.extend([step.verb.into(), (keys.len() as i64).into(), step.arguments.into()]);
        }
        if !self.eval(Priority::Bulk, script, keys, arguments).await? {
            return Ok(None);
        }
        work.wakeups.into_iter().for_each(|task| self.wakeup(task).notify_one());
        for counter in work.counts {
            counter.inc();
        }
        Ok(Some(work.activity))
    }
}

/// Converts a delay in milliseconds that a script has returned. Scripts return -1 for "never".
pub fn script_delay(millis: i64) -> std::time::Duration {
    millis.try_into().map_or(std::time::Duration::MAX, std::time::Duration::from_millis)
}
