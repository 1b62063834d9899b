//! Creates batches, and keeps the registry that lists them.
//!
//! A batch is first written under an id that nobody knows yet. One script then adds it to the registry together with
//! its idempotency key. So a half-written batch never runs, and one key never starts two batches.

use super::{BATCH, BatchStore, letter, status};
use crate::features::batches::keys;
use crate::features::batches::model::{BatchId, Command, Step};
use crate::model::{self, DurationMs, Key, Millis};
use crate::redis::{CLOCK, Priority, Script, StoreError, StoreResult, Value, script};

static LOAD: Script = script!([CLOCK, BATCH], "../lua/load.lua");
static DISCARD: Script = script!([], "../lua/discard.lua");
static ADMIT: Script = script!([CLOCK], "../lua/admit.lua");

pub const BATCH_LIFETIME: DurationMs = DurationMs::seconds(24 * 3600);
const MAX_RUNNING: i64 = 1000;
/// How many devices all unexpired batches can have together.
const MAX_KEPT_DEVICES: i64 = 5_000_000;
/// How many devices one call loads. Each takes only two writes, so this is more than other scripts handle.
const LOADED_AT_ONCE: usize = 1000;
/// Roughly the bytes that a device and an empty batch take in Redis. They convert a batch's overhead and its command
/// into a number of devices, which counts toward [`MAX_KEPT_DEVICES`].
const DEVICE_BYTES: usize = 200;
const BATCH_BYTES: usize = 4000;

/// Digests of an `Idempotency-Key`, and of the request that it came with.
#[derive(Debug, Clone)]
pub struct Idempotency {
    pub key: String,
    pub request: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    New(BatchId),
    /// The same request has already created this batch with the same key.
    Repeat(BatchId),
    /// A different request has already created this batch with the same key.
    Mismatch(BatchId),
}

impl BatchStore {
    /// The batch that an earlier request created with this idempotency key, if there is one.
    pub async fn find_by_idempotency_key(&self, idempotency: Option<&Idempotency>) -> StoreResult<Option<Admission>> {
        let Some(idempotency) = idempotency else { return Ok(None) };
        let admission = self.admit(BatchId::random(), 0, None, None, Some(idempotency)).await?;
        Ok(Some(admission).filter(|admission| !matches!(admission, Admission::New(_))))
    }

    /// `targets` must be distinct, sorted and not empty.
    pub async fn create(
        &self,
        command: &Command,
        targets: &[(Key, Step)],
        idempotency: Option<&Idempotency>,
    ) -> StoreResult<Admission> {
        let (id, json) = (BatchId::random(), serde_json::to_string(command).unwrap_or_default());
        let size = targets.len() + (BATCH_BYTES + json.len()) / DEVICE_BYTES;
        // Check the limits first, so that a large batch is not written only to be refused.
        self.admit(id, size, None, command.retry_of, idempotency).await?;
        let (outcome, load_failed) = match self.load(id, &json, targets).await {
            Ok(expires) => (self.admit(id, size, Some(expires), command.retry_of, idempotency).await, false),
            Err(error) => (Err(error), true),
        };
        // Discard the data only if the batch was certainly not admitted: a call that got no answer may have succeeded.
        // Data that is not discarded expires.
        if load_failed
            || matches!(
                outcome,
                Ok(Admission::Repeat(_) | Admission::Mismatch(_)) | Err(StoreError::Limit(_) | StoreError::Conflict(_))
            )
        {
            self.eval_on_batch::<()>(Priority::High, &DISCARD, id, Vec::new()).await.ok();
        }
        outcome
    }

    /// The batch that retries this one. There is at most one, so a batch and its retries form a chain.
    pub async fn retried_by(&self, id: BatchId) -> StoreResult<Option<BatchId>> {
        let retry: Option<String> = self.redis.command(Priority::High, "GET", keys::retried_by(id), []).await?;
        Ok(ids(Vec::from_iter(retry))?.pop())
    }

    pub async fn running_ids(&self) -> StoreResult<Vec<BatchId>> {
        ids(self.redis.command(Priority::High, "SMEMBERS", keys::RUNNING, []).await?)
    }

    /// Removes a batch that has ended from the set of running ones.
    pub async fn mark_ended(&self, id: BatchId) -> StoreResult<()> {
        self.redis.command(Priority::High, "SREM", keys::RUNNING, [id.to_string().into()]).await
    }

    /// A page of the unexpired batches, newest first, and their total number.
    pub async fn list(&self, skip: usize, size: usize) -> StoreResult<(Vec<BatchId>, usize)> {
        let (now, redis) = (model::now(), &self.redis);
        let (skip, size) = (skip.min(i32::MAX as usize) as i64, size as i64);
        let range = ["+inf".into(), now.into(), "LIMIT".into(), skip.into(), size.into()];
        let (page, total) = tokio::try_join!(
            redis.command(Priority::High, "ZREVRANGEBYSCORE", keys::KEPT, range),
            redis.command(Priority::High, "ZCOUNT", keys::KEPT, [now.into(), "+inf".into()]),
        )?;
        Ok((ids(page)?, total))
    }

    /// Writes the batch and its devices. Returns the time at which it expires.
    async fn load(&self, id: BatchId, command: &str, targets: &[(Key, Step)]) -> StoreResult<Millis> {
        let mut expires = 0;
        for (slice, first) in targets.chunks(LOADED_AT_ONCE).zip((0..).step_by(LOADED_AT_ONCE)) {
            let letters: String = slice.iter().map(|&(_, step)| letter(step)).collect();
            let devices = slice.iter().map(|(device, _)| device.as_str()).collect::<Vec<_>>().join("\n");
            let mut arguments: Vec<Value> = vec![
                if first == 0 { command } else { "" }.into(),
                BATCH_LIFETIME.millis().into(),
                (targets.len() as i64).into(),
                Value::Integer(first),
                letters.into(),
                devices.into(),
            ];
            for step in [Step::Queued, Step::Waiting, Step::Sent, Step::Unreachable, Step::Unknown] {
                arguments.extend([letter(step).to_string().into(), status(step).into()]);
            }
            expires = self.eval_on_batch(Priority::Bulk, &LOAD, id, arguments).await?;
        }
        Ok(expires)
    }

    /// Adds a batch to the registry, which starts it. Without `expires`, it only checks whether that would succeed.
    async fn admit(
        &self,
        id: BatchId,
        size: usize,
        expires: Option<Millis>,
        retry_of: Option<BatchId>,
        idempotency: Option<&Idempotency>,
    ) -> StoreResult<Admission> {
        let mut keys = vec![keys::KEPT, keys::SIZES, keys::RUNNING, retry_of.map_or(keys::KEPT, keys::retried_by)];
        keys.extend(idempotency.map(|idempotency| keys::idempotency(&idempotency.key)));
        let arguments = vec![
            id.to_string().into(),
            (size as i64).into(),
            expires.map_or("".into(), Value::from),
            idempotency.map_or("", |idempotency| &idempotency.request).into(),
            MAX_RUNNING.into(),
            MAX_KEPT_DEVICES.into(),
        ];
        let (verdict, earlier): (String, String) = self.redis.eval(Priority::High, &ADMIT, keys, arguments).await?;
        match (verdict.as_str(), earlier.parse()) {
            ("admitted", _) => Ok(Admission::New(id)),
            ("repeat", Ok(earlier)) => Ok(Admission::Repeat(earlier)),
            ("mismatch", Ok(earlier)) => Ok(Admission::Mismatch(earlier)),
            ("retried", _) => Err(StoreError::Conflict("another retry of this batch has just started".into())),
            ("busy", _) => Err(StoreError::Limit(format!(
                "at most {MAX_RUNNING} batches can run at once; wait for one to end, or cancel one"
            ))),
            ("full", _) => Err(StoreError::Limit(format!(
                "the batches of the last 24 hours can hold at most {MAX_KEPT_DEVICES} devices; wait for one to expire"
            ))),
            _ => Err(StoreError::malformed("batch")),
        }
    }
}

fn ids(texts: Vec<String>) -> StoreResult<Vec<BatchId>> {
    texts.iter().map(|text| text.parse().map_err(|_| StoreError::malformed("batch"))).collect()
}
