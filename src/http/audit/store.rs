//! Keeps the audit trail in Redis, as a sorted set of JSON entries whose scores are their times in microseconds.

use std::ops::Range;

use super::entry::AuditEntry;
use crate::http::Api;
use crate::model::Millis;
use crate::redis::{CLOCK, Priority, Redis, RedisKey, Script, StoreError, StoreResult, Value, script};
use crate::runtime::settings::AuditSettings;

static REPLACE: Script = script!([CLOCK], "lua/replace.lua");
static SEARCH: Script = script!([], "lua/search.lua");

const TRAIL: RedisKey = RedisKey::from_static_str("presenced:{audit}:trail");

#[derive(Clone)]
pub struct AuditStore {
    redis: Redis,
    settings: AuditSettings,
}

impl AuditStore {
    pub fn new(api: &Api) -> Self {
        Self { redis: api.store.redis().clone(), settings: api.settings.audit }
    }

    pub(super) async fn replace(&self, micros: i64, old: Option<&str>, new: Option<&str>) -> StoreResult<()> {
        let AuditSettings { retention, limit } = self.settings;
        let [old, new] = [old, new].map(|json| Value::from(json.unwrap_or_default()));
        let arguments = vec![micros.into(), old, new, retention.millis().into(), i64::from(limit).into()];
        self.redis.eval(Priority::High, &REPLACE, vec![TRAIL], arguments).await
    }

    /// Finds the entries of a period whose JSON holds one of the texts of each list in `needles`, newest first. Returns
    /// up to `size` of them after the first `skip`, and the number of all.
    pub async fn search(
        &self,
        period: Range<Millis>,
        needles: &[Vec<String>],
        skip: usize,
        size: usize,
    ) -> StoreResult<(Vec<AuditEntry>, usize)> {
        let start = period.start.max(crate::model::now() - self.settings.retention.millis());
        let (mut found, mut total, mut before) = (Vec::new(), 0, period.end.saturating_mul(1000).to_string());
        while !before.is_empty() {
            let numbers = [skip.saturating_sub(total), size - found.len()].map(|number| number.to_string());
            let arguments = [start.saturating_mul(1000).to_string(), before].into_iter().chain(numbers);
            let arguments = arguments.chain([serde_json::json!(needles).to_string()]).map(Value::from).collect();
            let (count, next, entries): (usize, String, String) =
                self.redis.eval(Priority::Bulk, &SEARCH, vec![TRAIL], arguments).await?;
            for json in entries.lines() {
                found.push(serde_json::from_str(json).map_err(|_| StoreError::malformed("audit entry"))?);
            }
            (total, before) = (total + count, next);
        }
        Ok((found, total))
    }
}
