//! Keeps rules of any kind in Redis, as JSON under their names. Every write gives the kind a new revision.

use std::collections::HashMap;

use super::keys;
use crate::redis::{CLOCK, Priority, Redis, RedisKey, Script, StoreError, StoreResult, UnitOfWork, Wakeup, script};

static RULE: Script = script!([CLOCK], "lua/rule.lua");

/// Identifies a kind of rule, such as scenes.
#[derive(Debug, Clone, Copy)]
pub struct RuleKind {
    /// The kind's name in the singular, as error messages use it. Redis keys are built from it, so it must not change.
    pub noun: &'static str,
    /// How many rules of this kind there can be.
    pub limit: usize,
}

impl RuleKind {
    fn key(self) -> RedisKey {
        keys::rules(&self.noun.replace(' ', "-"))
    }

    fn deleted_key(self) -> RedisKey {
        keys::rules(&format!("{}:deleted", self.noun.replace(' ', "-")))
    }

    /// Makes `work` fail to commit if a rule of this kind has been written since `revision`.
    pub fn expect_revision(self, revision: u64, work: &mut UnitOfWork) {
        let revision = if revision == 0 { String::new() } else { revision.to_string() };
        work.expect(keys::RULE_REVISIONS, self.noun, &revision);
    }

    pub(super) fn limit_error(self) -> StoreError {
        StoreError::Limit(format!("there can be at most {} {}s; delete one first", self.limit, self.noun))
    }
}

/// The revision of each kind of rule at one moment.
pub struct Revisions(HashMap<String, u64>);

impl Revisions {
    /// 0 until a rule of the kind is written.
    pub(super) fn of(&self, kind: RuleKind) -> u64 {
        self.0.get(kind.noun).copied().unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct RuleStore {
    redis: Redis,
}

impl RuleStore {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    pub async fn revisions(&self) -> StoreResult<Revisions> {
        self.redis.command(Priority::High, "HGETALL", keys::RULE_REVISIONS, []).await.map(Revisions)
    }

    /// The name and JSON of each rule. They are at least as new as any revision that was read before.
    pub async fn read_all(&self, kind: RuleKind) -> StoreResult<Vec<(String, String)>> {
        self.redis.scan_all(kind.key()).await
    }

    pub async fn read_deleted(&self, kind: RuleKind) -> StoreResult<Vec<(String, String)>> {
        self.redis.scan_all(kind.deleted_key()).await
    }

    pub fn wake(&self, task: Wakeup) {
        self.redis.wakeup(task).notify_one();
    }

    /// A rule's JSON, which is empty if there is no such rule.
    pub async fn read(&self, kind: RuleKind, name: &str) -> StoreResult<String> {
        let json: Option<String> = self.redis.command(Priority::High, "HGET", kind.key(), [name.into()]).await?;
        Ok(json.unwrap_or_default())
    }

    /// Writes a rule, or deletes it if there is no `json`. Returns whether it existed. With `expected`, it fails with
    /// [`StoreError::Stale`] unless [`RuleStore::read`] would give that.
    pub async fn write(
        &self,
        kind: RuleKind,
        keeps_deleted: bool,
        name: &str,
        json: Option<String>,
        expected: Option<&str>,
    ) -> StoreResult<bool> {
        let mut arguments =
            vec![kind.noun.into(), name.into(), json.unwrap_or_default().into(), (kind.limit as i64).into()];
        arguments.extend(expected.map(Into::into));
        let keys = [kind.key(), keys::RULE_REVISIONS].into_iter().chain(keeps_deleted.then(|| kind.deleted_key()));
        match self.redis.eval(Priority::High, &RULE, keys.collect(), arguments).await? {
            (1, existed) => Ok(existed),
            (0, _) => Err(kind.limit_error()),
            _ => Err(StoreError::Stale),
        }
    }
}
