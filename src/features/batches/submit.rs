//! Accepts a new batch: validates its command, finds its devices, and stores it once for each idempotency key.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Serialize, Serializer};
use tokio::sync::Notify;

use super::model::{Batch, BatchId, Command, Outcome, Step};
use super::store::{Admission, BatchStore, Idempotency};
use super::{LOOKUPS_PER_LOCK, message};
use crate::engine::fleet::Fleet;
use crate::engine::ingest::TopicRouter;
use crate::model::{Key, Selector, Status};
use crate::redis::StoreError;
use crate::runtime::{Counter, Labelled, Metrics};

const MAX_DEVICES: usize = 1_000_000;

/// Which devices a batch is for. Its JSON goes into the stored digest of a request, so it must not change.
#[derive(Debug, Serialize)]
pub enum Targets {
    Listed(Vec<Key>),
    #[serde(serialize_with = "serialize_selector")]
    Selected(Selector),
    /// The devices that did not succeed in an earlier batch.
    #[serde(rename = "LeftBy")]
    UnsuccessfulIn(BatchId),
}

/// Writes the fields that a batch's selector had in release 0.1.0 as that did, and then any others that are given.
fn serialize_selector<S: Serializer>(selector: &Selector, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Fields {
        status: Option<Status>,
        product: Option<Key>,
        gateway: Option<Key>,
        tags: Vec<CompactString>,
        keyword: String,
        #[serde(flatten)]
        others: Selector,
    }
    let Selector { status, product_key: product, gateway, tags, keyword, enabled, attributes, q } = selector.clone();
    let others = Selector { enabled, attributes, q, ..Selector::default() };
    Fields { status, product, gateway, tags, keyword, others }.serialize(serializer)
}

#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    /// The message starts with the field at fault.
    #[error("{0}")]
    Invalid(String),
    /// The request is valid, but the batch's state does not allow it.
    #[error("{0}")]
    Conflict(&'static str),
    #[error("Idempotency-Key: it was used for another request, which made batch {0}")]
    KeyReused(BatchId),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Accepted {
    pub id: BatchId,
    /// False if an earlier request with the same idempotency key created the batch.
    pub is_new: bool,
}

/// Accepts new batches. Cheap to clone.
#[derive(Clone)]
pub struct Batches {
    pub store: BatchStore,
    fleet: Fleet,
    router: Arc<TopicRouter>,
    /// Wakes the sender when a batch has been stored.
    pub started: Arc<Notify>,
    requests: Labelled<Counter>,
}

impl Batches {
    pub fn new(store: BatchStore, fleet: Fleet, router: Arc<TopicRouter>, metrics: &Metrics) -> Self {
        let help = "Batches that were accepted, and those refused at a limit";
        let requests = metrics.counters("batches", help, "outcome", &["accepted", "limit"]);
        Self { store, fleet, router, started: Arc::default(), requests }
    }

    /// The batch is in Redis when this returns. The work runs in a task of its own, so a caller that is cancelled
    /// leaves no half-written batch.
    pub async fn start(
        &self,
        mut targets: Targets,
        command: Command,
        idempotency_key: Option<&[u8]>,
    ) -> Result<Accepted, BatchError> {
        if let Targets::Listed(devices) = &mut targets {
            devices.sort_unstable();
            devices.dedup();
        }
        let idempotency = idempotency(idempotency_key, &targets, &command);
        self.submit(targets, command, idempotency).await
    }

    /// Starts a new batch for the devices that have succeeded neither in this one nor in any retry of it.
    pub async fn retry(&self, mut batch: Batch, idempotency_key: Option<&[u8]>) -> Result<Accepted, BatchError> {
        let request = |batch: &Batch| {
            (Targets::UnsuccessfulIn(batch.id), Command { retry_of: Some(batch.id), ..batch.command.clone() })
        };
        let (targets, command) = request(&batch);
        let idempotency = idempotency(idempotency_key, &targets, &command);
        if let Some(earlier) = self.store.find_by_idempotency_key(idempotency.as_ref()).await? {
            return accepted(earlier);
        }
        while let Some(id) = self.store.retried_by(batch.id).await? {
            batch = self.store.get(id).await?.ok_or(BatchError::Conflict("the batch's retry has expired"))?;
            if batch.statistics.pending > 0 {
                return Err(BatchError::Conflict("a retry of the batch is still running; wait for it, or cancel it"));
            }
        }
        if batch.statistics.pending > 0 {
            return Err(BatchError::Conflict("the batch is still running; wait for it to end, or cancel it"));
        } else if batch.statistics.success == batch.statistics.total() {
            return Err(BatchError::Conflict("every device has succeeded, so there is nothing to retry"));
        }
        let (targets, command) = request(&batch);
        self.submit(targets, command, idempotency).await
    }

    async fn submit(
        &self,
        targets: Targets,
        command: Command,
        idempotency: Option<Idempotency>,
    ) -> Result<Accepted, BatchError> {
        let batches = self.clone();
        let admission = tokio::spawn(async move { batches.admit(targets, command, idempotency).await }).await;
        match admission.unwrap_or_else(|error| Err(StoreError::Unreachable(error.to_string()).into())) {
            Ok(admission) => {
                self.requests.with("accepted").inc_by(matches!(admission, Admission::New(_)).into());
                accepted(admission)
            }
            Err(error) => {
                self.requests.with("limit").inc_by(matches!(error, BatchError::Store(StoreError::Limit(_))).into());
                Err(error)
            }
        }
    }

    async fn admit(
        &self,
        targets: Targets,
        command: Command,
        idempotency: Option<Idempotency>,
    ) -> Result<Admission, BatchError> {
        message::check(&command).map_err(BatchError::Invalid)?;
        // A repeated request gets its batch even if its selector no longer matches any device.
        if let Some(earlier) = self.store.find_by_idempotency_key(idempotency.as_ref()).await? {
            return Ok(earlier);
        }
        self.fleet.synced().await?;
        let devices = self.resolve(targets, &command.scope).await?;
        message::check_deliverable(&command, &devices, &self.fleet, &self.router).map_err(BatchError::Invalid)?;

        let mut steps = Vec::with_capacity(devices.len());
        for slice in devices.chunks(LOOKUPS_PER_LOCK) {
            let index = self.fleet.index();
            steps.extend(slice.iter().map(|device| match command.track_only {
                true => Step::Sent,
                false => message::product_if_sendable(&command, &index, device).err().unwrap_or(Step::Queued),
            }));
        }
        let targets: Vec<_> = devices.into_iter().zip(steps).collect();
        let admission = self.store.create(&command, &targets, idempotency.as_ref()).await;
        self.started.notify_one();
        Ok(admission?)
    }

    /// The keys of the targeted devices: distinct, sorted, and at least one.
    async fn resolve(&self, targets: Targets, scope: &Selector) -> Result<Vec<Key>, BatchError> {
        let (devices, field, if_empty) = match targets {
            Targets::Listed(devices) => (devices, "deviceKeys", "name at least one device"),
            Targets::Selected(selector) => (self.fleet.index().keys(&selector), "selector", "no device matches it"),
            Targets::UnsuccessfulIn(id) => {
                let positions = self.store.positions(id, |step| step.outcome() != Outcome::Success).await?;
                let left = self.store.targets(id, &positions).await?;
                let (left, index) = (left.into_iter().map(|target| target.device), self.fleet.index());
                let in_scope = left.filter(|device| scope.is_empty() || index.matches(scope, device));
                (in_scope.collect(), "id", "none of its devices is left")
            }
        };
        match devices.len() {
            0 => Err(BatchError::Invalid(format!("{field}: {if_empty}"))),
            1..=MAX_DEVICES => Ok(devices),
            count => {
                Err(BatchError::Invalid(format!("{field}: a batch has at most {MAX_DEVICES} devices, not {count}")))
            }
        }
    }
}

fn idempotency(key: Option<&[u8]>, targets: &Targets, command: &Command) -> Option<Idempotency> {
    let request = || digest(&serde_json::to_vec(&(targets, command)).unwrap_or_default());
    key.map(|key| Idempotency { key: digest(key), request: request() })
}

fn accepted(admission: Admission) -> Result<Accepted, BatchError> {
    match admission {
        Admission::New(id) => Ok(Accepted { id, is_new: true }),
        Admission::Repeat(id) => Ok(Accepted { id, is_new: false }),
        Admission::Mismatch(id) => Err(BatchError::KeyReused(id)),
    }
}

fn digest(bytes: &[u8]) -> String {
    crate::model::hex_digest(bytes, 32)
}
