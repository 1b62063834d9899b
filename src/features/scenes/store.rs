//! Keeps runs in Redis as JSON: the waiting runs of each device, and the latest runs of each scene.

use std::time::Duration;

use itertools::Itertools;

use super::keys;
use crate::model::{DurationMs, Key, Millis};
use crate::redis::{
    CLOCK, Packed, Priority, Redis, Script, StoreResult, UnitOfWork, Value, Wakeup, script, script_delay,
};

pub const WAKEUP: Wakeup = Wakeup("scenes");

static RUNS: Script = script!([CLOCK], "lua/runs.lua");

/// How many ended runs are kept for a scene, and for how long after the last one ended.
pub const MAX_ENDED_RUNS: usize = 1000;
const ENDED_RUNS_LIFETIME: DurationMs = DurationMs::seconds(30 * 86_400);

pub struct WaitingRuns {
    pub now: Millis,
    pub next_in: Duration,
    /// The devices that have waiting runs. Each comes with its runs, one JSON object on each line.
    pub devices: Vec<(Key, String)>,
}

impl UnitOfWork {
    /// Replaces a device's waiting runs, provided that they are still `old`. `due` is when the timer should look at
    /// them.
    pub(super) fn set_waiting_runs(&mut self, device: &str, old: &str, new: &str, due: Option<Millis>) {
        self.expect(keys::RUNS, device, old);
        self.set(keys::RUNS, device, new);
        self.set_score(keys::RUNS_DUE, device, due);
        self.wake(WAKEUP);
    }

    /// Adds a waiting run to its scene's list, or removes it if `at` is `None`.
    pub(super) fn list_waiting_run(&mut self, scene: &str, json: &str, at: Option<Millis>) {
        let [waiting, _] = keys::runs(scene);
        self.set_score(waiting, json, at);
    }

    /// Adds runs to a scene's ended ones, and drops the oldest. Call it at most once for a scene in a unit of work: a
    /// second call would merge its arguments into the same trimming commands.
    pub(super) fn add_ended_runs(&mut self, scene: &str, runs: &[(Millis, String)]) {
        let [_, ended] = keys::runs(scene);
        runs.iter().for_each(|(at, json)| self.set_score(ended.clone(), json, Some(*at)));
        self.add("ZREMRANGEBYRANK", ended.clone(), ["0", &format!("-{}", MAX_ENDED_RUNS + 1)]);
        self.add("PEXPIRE", ended, [ENDED_RUNS_LIFETIME.millis().to_string()]);
    }
}

/// Reads and deletes runs. They are written through a [`UnitOfWork`].
#[derive(Clone)]
pub struct RunStore {
    redis: Redis,
}

impl RunStore {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    /// The waiting runs of `devices`. If `devices` is empty, those of up to `limit` devices whose wait is over.
    pub async fn waiting_runs(&self, devices: &[Key], limit: usize) -> StoreResult<WaitingRuns> {
        let arguments = vec![(limit as i64).into(), Packed::from_iter(devices.iter().map(Key::as_str)).into()];
        let (now, next_in, found): (_, _, Vec<String>) =
            self.redis.eval(Priority::High, &RUNS, vec![keys::RUNS, keys::RUNS_DUE], arguments).await?;
        let devices = found.into_iter().skip(1).tuples().map(|(device, runs)| (Key::trusted(&device), runs)).collect();
        Ok(WaitingRuns { now, next_in: script_delay(next_in), devices })
    }

    /// A page of a scene's runs as JSON, and their total number. Waiting runs come first, each group newest first.
    pub async fn page(&self, scene: &str, skip: usize, size: usize) -> StoreResult<(Vec<String>, usize)> {
        self.redis.newest(&keys::runs(scene), skip, size).await
    }

    pub async fn count_waiting(&self, scene: &str) -> StoreResult<u64> {
        let [waiting, _] = keys::runs(scene);
        self.redis.command(Priority::High, "ZCARD", waiting, []).await
    }

    pub async fn delete_all_runs(&self, scene: &str) -> StoreResult<()> {
        let [waiting, ended] = keys::runs(scene);
        self.redis.command(Priority::Bulk, "UNLINK", waiting, [ended.into_bytes().into()]).await
    }

    /// Deletes those of a scene's ended runs whose JSON is `unwanted`.
    pub async fn delete_ended_runs(&self, scene: &str, unwanted: impl Fn(&str) -> bool) -> StoreResult<()> {
        let [_, ended] = keys::runs(scene);
        let (runs, _) = self.redis.newest(std::slice::from_ref(&ended), 0, MAX_ENDED_RUNS).await?;
        let runs: Vec<_> = runs.into_iter().filter(|json| unwanted(json)).map(Value::from).collect();
        if runs.is_empty() { Ok(()) } else { self.redis.command(Priority::Bulk, "ZREM", ended, runs).await }
    }
}
