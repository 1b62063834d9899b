//! Sends one endpoint's queue in order, at its pace. This is the only place that decides when to retry a delivery and
//! when to park it, and it decides by the variant of [`SendError`] alone.
//!
//! A delivery that has failed for long is parked *in place*: it is flagged for users, but keeps its position and is
//! still tried, so the queue resumes in order when the endpoint is back. It is *set aside*, and waits for a replay,
//! only once the endpoint has taken a later delivery while refusing this one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::channels::{Request, SendError, SendResult, Transport, max_in_flight};
use super::delivery::{Delivery, digest};
use super::outbox::Outbox;
use super::store::{Batch, BatchOutcome, Claim, DELIVERIES_PER_CALL, DeliveryState, Finished};
use crate::model::{DurationMs, Millis};
use crate::redis::StoreResult;
use crate::runtime::{Backoff, Counter, Labelled};

/// A delivery that the endpoint refuses blocks the rest of the queue, so it is parked after this time at the latest.
const PARK_REFUSED_AFTER: DurationMs = DurationMs::seconds(60);
const LONGEST_RETRY_AFTER: DurationMs = DurationMs::seconds(600);
/// How long a new delivery waits for an earlier one to be moved over from its channel's old address.
const MOVING_TIME: Millis = 10_000;
const MOVING_RECHECK: Duration = Duration::from_millis(200);

/// An endpoint's failures since its last success.
#[derive(Serialize, Deserialize)]
pub(super) struct RetryState {
    pub attempts: u32,
    pub error: String,
    since: Millis,
    refusing_since: Option<Millis>,
    /// The position in the queue up to which deliveries have been parked for their age.
    #[serde(default)]
    parked_until: String,
}

#[derive(Clone)]
pub(super) struct Worker {
    pub outbox: Outbox,
    pub transport: Transport,
    pub attempts: Labelled<Counter>,
    pub stop: CancellationToken,
}

/// One round of attempts at the front of a queue.
struct Round<'a> {
    worker: &'a Worker,
    claim: &'a Claim,
    now: Millis,
    retry: Option<RetryState>,
    /// The deliveries that were read, each with whether it is parked in place.
    queue: Vec<(Delivery, bool)>,
    /// Whether the endpoint has accepted anything since this worker claimed it.
    has_accepted: bool,
    outcome: BatchOutcome,
}

impl Worker {
    /// Sends until the queue is empty, the endpoint must wait, or the claim is lost.
    pub async fn drain(self, claim: Claim) -> StoreResult<()> {
        let (mut count, mut outcome, mut has_accepted) =
            (max_in_flight(&claim.endpoint), BatchOutcome::default(), false);
        loop {
            if self.stop.is_cancelled() {
                outcome.pause.get_or_insert_default();
            }
            let Batch { now, retry_state, deliveries: queue, bundle } =
                self.outbox.next_batch(&claim, std::mem::take(&mut outcome), count).await?;
            outcome.bundle = bundle.map(|id| (id, queue.len()));
            let Some((first, is_parked)) = queue.first() else { return Ok(()) };
            let retry = serde_json::from_str::<RetryState>(&retry_state).ok();
            // A digest needs the deliveries behind the first, and so does the test of a refusal.
            let is_refused = *is_parked && retry.as_ref().is_some_and(|retry| retry.refusing_since.is_some());
            if count == 1 && (is_refused || first.request.merges_with(&first.request)) {
                count = DELIVERIES_PER_CALL;
                continue;
            }
            let mut round = Round { worker: &self, claim: &claim, now, retry, queue, has_accepted, outcome };
            round.run().await?;
            (outcome, has_accepted, count) = (round.outcome, round.has_accepted, max_in_flight(&claim.endpoint));
        }
    }

    fn retry_delay(&self, attempts: u32, failure: &SendError) -> Duration {
        let mut backoff =
            Backoff::new(self.outbox.settings.backoff_min.duration(), self.outbox.settings.backoff_max.duration());
        let delay = (0..attempts.min(40)).fold(Duration::ZERO, |_, _| backoff.next_delay());
        match failure {
            SendError::RetryAfter(_, asked) => delay.max(LONGEST_RETRY_AFTER.min(*asked).duration()),
            _ => delay,
        }
    }

    async fn send(&self, id: &str, request: &Request) -> SendResult {
        self.send_all(&[(id, request)]).await.remove(0)
    }

    async fn send_all(&self, requests: &[(&str, &Request)]) -> Vec<SendResult> {
        let results = Request::send_all(requests, &self.transport).await;
        let failed = results.iter().filter(|result| result.is_err()).count();
        self.attempts.with("failed").inc_by(failed as u64);
        self.attempts.with("delivered").inc_by((results.len() - failed) as u64);
        results
    }
}

impl Round<'_> {
    async fn run(&mut self) -> StoreResult<()> {
        let ready = self.count_ready().await?;
        if ready == 0 {
            return Ok(());
        } else if let Some((id, request, merged)) = self.digest(ready) {
            self.outcome.requests.push(request.pace());
            match self.worker.send(&id, &request).await {
                Ok(()) => (0..merged).for_each(|index| self.accept(index)),
                Err(failure) => self.fail(0, failure).await?,
            }
            return Ok(());
        }
        let sent = &self.queue[..ready.min(max_in_flight(&self.claim.endpoint))];
        self.outcome.requests.extend(sent.iter().map(|(delivery, _)| delivery.request.pace()));
        let requests = Vec::from_iter(sent.iter().map(|(delivery, _)| (delivery.id.as_str(), &delivery.request)));
        for (index, result) in self.worker.send_all(&requests).await.into_iter().enumerate() {
            match result {
                Ok(()) => self.accept(index),
                Err(SendError::Permanent(why)) => self.finish(index, Finished::SetAside(why)),
                Err(failure) => return self.fail(index, failure).await,
            }
        }
        Ok(())
    }

    /// How many deliveries from the front follow nothing that has yet to arrive. If the first one does, this sets it
    /// aside or has it wait.
    async fn count_ready(&mut self) -> StoreResult<usize> {
        let is_elsewhere = |id: &&String| self.queue.iter().all(|(other, _)| other.id != **id);
        let awaited = self
            .queue
            .iter()
            .enumerate()
            .flat_map(|(index, (it, _))| it.after.iter().filter(is_elsewhere).map(move |id| (index, id.clone())));
        let (followers, ids): (Vec<_>, Vec<_>) = awaited.unzip();
        for ((index, id), earlier) in followers.into_iter().zip(&ids).zip(self.worker.outbox.deliveries(&ids).await?) {
            let is_set_aside = earlier.state == DeliveryState::Parked && !earlier.is_queued;
            let is_moving = !earlier.json.is_empty() && self.now - self.queue[index].0.at < MOVING_TIME;
            if index > 0 && (is_set_aside || is_moving) {
                return Ok(index);
            } else if is_set_aside {
                self.finish(0, Finished::SetAside(format!("it follows {id}, which is parked")));
                return Ok(0);
            } else if is_moving {
                self.outcome.pause = Some(MOVING_RECHECK);
                return Ok(0);
            }
        }
        Ok(self.queue.len())
    }

    /// The id and the request of a digest of the first deliveries, and their number. After a refusal there is none, so
    /// that one bad delivery does not take others with it.
    fn digest(&self, ready: usize) -> Option<(String, Request, usize)> {
        let first = &self.queue[0].0;
        let merged =
            self.queue[..ready].iter().map(|(it, _)| it).take_while(|it| first.request.merges_with(&it.request));
        // What does not fit into one digest waits for the next, so that no line is left out.
        let mut share = 0.0;
        let merged = merged.take_while(|it| {
            share += it.request.share_of_digest();
            share <= 1.0
        });
        let (ids, requests): (Vec<_>, Vec<_>) = merged.map(|it| (it.id.as_str(), &it.request)).unzip();
        if ids.len() < 2 || self.retry.as_ref().is_some_and(|retry| retry.refusing_since.is_some()) {
            return None;
        }
        let mut request = Request::digest(&requests)?;
        // Later e-mails reply to the ids of the merged messages. Naming those here too puts them in this one's thread.
        if let Request::Notices { notices, .. } = &mut request {
            notices
                .iter_mut()
                .zip(&ids)
                .filter(|(it, _)| it.threads.is_empty())
                .for_each(|(it, id)| it.threads.push(id.to_string()));
        }
        Some((format!("msg_{}", digest(&ids.concat())), request, ids.len()))
    }

    fn finish(&mut self, index: usize, how: Finished) {
        self.outcome.finished.push((self.queue[index].0.id.clone(), how));
    }

    fn accept(&mut self, index: usize) {
        self.finish(index, Finished::Delivered);
        (self.retry, self.outcome.retry_state, self.has_accepted) = (None, Some(String::new()), true);
    }

    async fn fail(&mut self, index: usize, failure: SendError) -> StoreResult<()> {
        let (now, park_after, earlier) = (self.now, self.worker.outbox.settings.park_after, self.retry.take());
        let is_refusal = matches!(failure, SendError::Refused(_) | SendError::Permanent(_));
        let mut retry = RetryState {
            attempts: earlier.as_ref().map_or(1, |earlier| earlier.attempts.saturating_add(1)),
            since: earlier.as_ref().map_or(now, |earlier| earlier.since),
            refusing_since: is_refusal
                .then(|| earlier.as_ref().and_then(|earlier| earlier.refusing_since).unwrap_or(now)),
            parked_until: earlier.map(|earlier| earlier.parked_until).unwrap_or_default(),
            error: failure.to_string(),
        };
        let (delivery, is_parked) = &self.queue[index];
        if retry.attempts == 1 {
            let to = delivery.request.target();
            tracing::warn!(id = delivery.id, to, "cannot deliver, and will keep trying: {failure}");
        }
        let is_overdue = |delivery: &Delivery| {
            retry
                .refusing_since
                .is_some_and(|since| now - since.max(delivery.at) >= PARK_REFUSED_AFTER.min(park_after).millis())
        };
        if is_refusal && *is_parked {
            let next = self.queue.iter().position(|(it, is_parked)| !is_parked && it.after.is_empty());
            if self.has_accepted || self.is_accepted(next).await {
                self.finish(index, Finished::SetAside(retry.error));
                return Ok(());
            }
            next.filter(|&next| is_overdue(&self.queue[next].0))
                .inspect(|&next| self.finish(next, Finished::Parked(retry.error.clone())));
        } else if is_overdue(delivery) {
            self.finish(index, Finished::Parked(retry.error.clone()));
        }
        self.outcome.pause = Some(self.worker.retry_delay(retry.attempts, &failure));
        if now - retry.since >= park_after.millis() {
            retry.parked_until =
                self.worker.outbox.park_overdue(self.claim, retry.parked_until, park_after, &retry.error).await?;
        }
        self.outcome.retry_state = serde_json::to_string(&retry).ok();
        Ok(())
    }

    /// Tries a later delivery, to learn whether the endpoint refuses everything or only the first.
    async fn is_accepted(&mut self, index: Option<usize>) -> bool {
        let Some((index, (delivery, _))) = index.map(|index| (index, &self.queue[index])) else { return false };
        self.outcome.requests.push(delivery.request.pace());
        let is_accepted = self.worker.send(&delivery.id, &delivery.request).await.is_ok();
        if is_accepted {
            self.accept(index);
        }
        is_accepted
    }
}
