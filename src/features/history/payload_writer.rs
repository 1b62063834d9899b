//! Writes the payloads of reports to history in batches, and counts every payload that it drops.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::BATCH_WAIT;
use super::memory_budget::MemoryBudget;
use super::store::{Capacity, HistoryStore, MAX_PAYLOAD_BYTES};
use crate::model::Payload;
use crate::redis::StoreResult;
use crate::runtime::{Counter, Labelled, Metrics, Retry, Task};

/// A batch of this size is written without waiting for more payloads.
const MIN_BATCH_SIZE: usize = 20;
/// A large batch is written in chunks of this size, with a check of the memory budget before each.
const CHUNK_SIZE: usize = 2000;
const MAX_ATTEMPTS: usize = 3;
/// How often an exceeded budget is measured again while no payloads arrive.
const BUDGET_RECHECK_INTERVAL: Duration = Duration::from_secs(5);

pub struct PayloadWriter {
    store: HistoryStore,
    budget: MemoryBudget,
    limit: u32,
    retry: Retry,
    kept: Counter,
    dropped: Labelled<Counter>,
}

impl PayloadWriter {
    pub fn new(store: HistoryStore, budget: MemoryBudget, limit: u32, metrics: &Metrics) -> Self {
        let reasons = ["budget", "size", "redis"];
        Self {
            store,
            budget,
            limit,
            retry: Retry::new("write payloads to history"),
            kept: metrics.counter("history_reports", "Reports written to history"),
            dropped: metrics.counters("history_payloads_dropped", "Payloads left out of history", "reason", &reasons),
        }
    }

    /// At shutdown, it writes the payloads that are still queued before it returns.
    pub async fn run(mut self, mut receiver: mpsc::Receiver<Vec<Payload>>, task: Task) -> anyhow::Result<()> {
        loop {
            let mut batch = match task.wait(timeout(BUDGET_RECHECK_INTERVAL, receiver.recv())).await {
                Some(Ok(Some(first))) => first,
                Some(Err(_)) if self.budget.is_exceeded() => {
                    self.budget.allows(0).await.ok();
                    continue;
                }
                Some(Err(_)) => continue,
                // Ingest stops in an earlier shutdown stage and closes the channel. A task must not end before it is
                // told to, so wait for that.
                Some(Ok(None)) => {
                    task.wait(std::future::pending::<()>()).await;
                    return Ok(());
                }
                None => match receiver.try_recv() {
                    Ok(first) => first,
                    Err(_) => return Ok(()),
                },
            };
            let due = Instant::now() + BATCH_WAIT;
            while batch.len() < MIN_BATCH_SIZE
                && let Ok(Some(more)) = timeout_at(due, receiver.recv()).await
            {
                batch.extend(more);
            }
            for _ in 0..receiver.len() {
                batch.extend(receiver.try_recv().unwrap_or_default());
            }
            self.write(&batch, &task).await;
        }
    }

    async fn write(&mut self, batch: &[Payload], task: &Task) {
        let (mut rest, mut failures) = (batch, 0);
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.len().min(CHUNK_SIZE));
            match self.write_chunk(chunk, failures > 0).await {
                Ok(()) => {
                    self.retry.succeeded();
                    task.progress();
                    (rest, failures) = (after, 0);
                }
                Err(error) => {
                    failures += 1;
                    if !self.retry.failed(task, error).await || failures == MAX_ATTEMPTS {
                        self.dropped.with("redis").inc_by(rest.len() as u64);
                        return;
                    }
                }
            }
        }
    }

    async fn write_chunk(&self, chunk: &[Payload], is_retry: bool) -> StoreResult<()> {
        let bytes = chunk.iter().map(|payload| payload.topic.len() + payload.body.len().min(MAX_PAYLOAD_BYTES)).sum();
        let may_grow = self.budget.allows(bytes).await?;
        if self.budget.is_critical() {
            self.dropped.with("budget").inc_by(chunk.len() as u64);
            return Ok(());
        }
        self.store.append_payloads(chunk, Capacity { limit: self.limit, may_grow }, is_retry).await?;
        self.kept.inc_by(chunk.len() as u64);
        let too_large = chunk.iter().filter(|payload| payload.body.len() > MAX_PAYLOAD_BYTES).count();
        self.dropped.with("size").inc_by(too_large as u64);
        Ok(())
    }
}
