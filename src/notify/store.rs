//! The outbox in Redis: one queue of deliveries for each endpoint. `lua/lib/outbox.lua` describes the keys.
//!
//! Only one worker at a time sends to an endpoint, under a lease. A delivery stays in its queue until that worker
//! reports it as delivered or parked, so a crash loses nothing.

use std::time::Duration;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::channels::Pace;
use super::delivery::Delivery;
use super::outbox::Outbox;
use super::{bundle, keys};
use crate::model::{DurationMs, Millis, random_token};
use crate::redis::{
    CLOCK, FromValue, Priority, Script, StoreError, StoreResult, UNIT_OF_WORK, UnitOfWork, Value, Wakeup, script,
    script_delay,
};

pub const WAKEUP: Wakeup = Wakeup("outbox");

static COMMIT: Script = script!([CLOCK, OUTBOX, UNIT_OF_WORK], "lua/commit.lua");
static CLAIM: Script = script!([CLOCK, OUTBOX], "lua/claim.lua");
static TURN: Script = script!([CLOCK, OUTBOX], "lua/turn.lua");
static EXPIRE: Script = script!([CLOCK, OUTBOX], "lua/expire.lua");
static INSPECT: Script = script!([CLOCK, OUTBOX], "lua/inspect.lua");
static REVISE: Script = script!([CLOCK, OUTBOX], "lua/revise.lua");
static SET_ASIDE: Script = script!([CLOCK, OUTBOX], "lua/set_aside.lua");
static UNBUNDLE: Script = script!([CLOCK, OUTBOX], "lua/unbundle.lua");

const OUTBOX: &str = include_str!("lua/lib/outbox.lua");

pub(super) const DELIVERIES_PER_CALL: usize = 200;
pub(super) const LISTED_AT_ONCE: usize = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryState {
    Waiting,
    Parked,
    Delivered,
    Discarded,
}

impl DeliveryState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Parked => "parked",
            Self::Delivered => "delivered",
            Self::Discarded => "discarded",
        }
    }
}

/// A lease on an endpoint, which lets one worker send to it.
#[derive(Debug, Clone)]
pub struct Claim {
    pub endpoint: String,
    token: String,
}

pub struct Claims {
    pub taken: Vec<Claim>,
    pub next_in: Duration,
    pub waiting: i64,
    pub parked: i64,
    /// Counted since any daemon last claimed endpoints.
    pub newly_parked: u64,
    pub newly_dropped: u64,
}

/// What a worker reports about the batch that it last tried to send.
#[derive(Default)]
pub struct BatchOutcome {
    /// The id and the size of the bundle, if the batch was one.
    pub bundle: Option<(String, usize)>,
    /// By id.
    pub finished: Vec<(String, Finished)>,
    /// The pace that applies to each request that was made.
    pub requests: Vec<Option<Pace>>,
    /// New JSON for the endpoint's `RetryState`. Blank clears it, and `None` keeps it.
    pub retry_state: Option<String>,
    /// Releases the claim, and keeps the endpoint from being claimed for this long.
    pub pause: Option<Duration>,
}

/// The text is the reason.
pub enum Finished {
    Delivered,
    /// It is parked, and stays in its queue.
    Parked(String),
    /// It is parked, and leaves its queue.
    SetAside(String),
}

pub struct Batch {
    pub now: Millis,
    pub retry_state: String,
    /// Each with whether it is parked. Empty once the claim has ended.
    pub deliveries: Vec<(Delivery, bool)>,
    /// The id of the bundle, if they are its members.
    pub bundle: Option<String>,
}

pub struct StoredDelivery {
    pub state: DeliveryState,
    /// Blank unless it is waiting or parked.
    pub json: String,
    /// The reason if it is parked, or else the JSON of its endpoint's `RetryState`, if any.
    pub failure: String,
    /// It is still being tried.
    pub is_queued: bool,
}

impl UnitOfWork {
    /// Neither the id nor the endpoint may hold a space.
    pub(super) fn post(&mut self, id: &str, endpoint: &str, stored: &[u8]) {
        self.add("POST", keys::OUTBOX_WAITING, [id.as_bytes(), endpoint.as_bytes(), stored]);
        self.wake(WAKEUP);
    }
}

impl Outbox {
    /// Commits a unit of work with the deliveries that it posts. Returns false, and writes nothing, if a value that it
    /// expected has changed.
    pub async fn commit(&self, work: UnitOfWork) -> StoreResult<bool> {
        let committed = self.store.redis().commit(work, &COMMIT, keys::OUTBOX.to_vec(), self.limits()).await?;
        let Some(activity) = committed else { return Ok(false) };
        self.store.record_activity(activity).await.map(|()| true)
    }

    /// Renews the claims that are `held`, and claims up to `max_new` more endpoints that are due.
    pub(super) async fn claim_endpoints(
        &self,
        held: &[Claim],
        lease: DurationMs,
        max_new: usize,
    ) -> StoreResult<Claims> {
        let token = random_token();
        let mut arguments = vec![(&token).into(), lease.millis().into(), (max_new as i64).into()];
        arguments.extend(held.iter().flat_map(|claim| [(&claim.endpoint).into(), (&claim.token).into()]));
        let (next_in, waiting, parked, newly_parked, newly_dropped, taken): (_, _, _, _, _, Vec<String>) =
            self.eval(&CLAIM, arguments).await?;
        let taken = taken.into_iter().map(|endpoint| Claim { endpoint, token: token.clone() }).collect();
        Ok(Claims { taken, next_in: script_delay(next_in), waiting, parked, newly_parked, newly_dropped })
    }

    /// Records the outcome of the last batch, and returns up to `count` deliveries from the front of the queue.
    pub(super) async fn next_batch(
        &self,
        claim: &Claim,
        mut outcome: BatchOutcome,
        count: usize,
    ) -> StoreResult<Batch> {
        let paces = || outcome.requests.iter().flatten();
        let used: Millis = paces().map(|pace| pace.interval.millis()).sum();
        let advance = paces().next().map_or(0, |pace| Millis::from(pace.burst - 1) * pace.interval.millis());
        let mut arguments = vec![
            (&claim.endpoint).into(),
            (&claim.token).into(),
            (count.min(DELIVERIES_PER_CALL) as i64).into(),
            outcome.retry_state.as_deref().unwrap_or("=").into(),
            outcome.pause.map(|pause| pause.as_millis().to_string()).unwrap_or_default().into(),
            used.into(),
            advance.into(),
        ];
        if let Some((id, size)) = outcome.bundle {
            let is_done = outcome.finished.iter().filter(|(_, how)| matches!(how, Finished::Delivered)).count() == size;
            arguments.extend([id.into(), if is_done { "all" } else { "some" }.into(), (size as i64).into()]);
            outcome.finished.retain(|_| !is_done);
        }
        for (id, how) in outcome.finished {
            let (how, why) = match how {
                Finished::Delivered => ("delivered", String::new()),
                Finished::Parked(why) => ("parked", why),
                Finished::SetAside(why) => ("aside", why),
            };
            arguments.extend([id.into(), how.into(), why.into()]);
        }
        let (now, retry_state, bundle, flagged): (_, _, String, Vec<String>) = self.eval(&TURN, arguments).await?;
        let deliveries: StoreResult<_> = match flagged.first().filter(|_| !bundle.is_empty()) {
            Some(stored) => bundle::members(stored).map(|json| Ok((Delivery::decode(json)?, false))).collect(),
            None => flagged.iter().map(|text| Ok((Delivery::decode(&text[1..])?, text.starts_with('p')))).collect(),
        };
        Ok(Batch { now, retry_state, deliveries: deliveries?, bundle: Some(bundle).filter(|id| !id.is_empty()) })
    }

    /// Parks every delivery that has waited for the endpoint for longer than `age`. It starts after the position
    /// `after`, and returns the one to give next time.
    pub(super) async fn park_overdue(
        &self,
        claim: &Claim,
        mut after: String,
        age: DurationMs,
        why: &str,
    ) -> StoreResult<String> {
        loop {
            let most = (DELIVERIES_PER_CALL as i64).into();
            let arguments = vec![(&claim.endpoint).into(), age.millis().into(), why.into(), most, after.into()];
            let count: usize;
            (count, after) = self.eval(&EXPIRE, arguments).await?;
            if count < DELIVERIES_PER_CALL {
                return Ok(after);
            }
        }
    }

    /// A page of ids, parked before waiting and newest first, and the total number.
    pub async fn delivery_ids(
        &self,
        state: Option<DeliveryState>,
        skip: usize,
        size: usize,
    ) -> StoreResult<(Vec<String>, usize)> {
        let sets = [(DeliveryState::Parked, keys::OUTBOX_PARKED), (DeliveryState::Waiting, keys::OUTBOX_WAITING)];
        let wanted = sets.into_iter().filter(|(of, _)| state.is_none_or(|state| state == *of));
        let (sets, redis) = (Vec::from_iter(wanted.map(|(_, set)| set)), self.store.redis());
        let mut sizes = HashMap::<String, usize>::default();
        if state != Some(DeliveryState::Parked) {
            let bundles = redis.scan_all(keys::OUTBOX_BUNDLES).await?.into_iter();
            sizes.extend(bundles.filter_map(|(id, size)| Some((id, size.parse().ok()?))));
        }
        // An entry's rank is that of its delivery only if no bundle comes before it.
        let (mut start, mut skip) = if sizes.is_empty() { (skip, 0) } else { (0, skip) };
        let mut ids = Vec::new();
        loop {
            let count = skip.saturating_add(size - ids.len()).min(LISTED_AT_ONCE);
            let (entries, total) = redis.newest(&sets, start, count).await?;
            let is_last = entries.len() < count;
            for id in entries.iter().flat_map(|entry| bundle::ids_newest_first(entry, &sizes)) {
                match skip.checked_sub(1) {
                    Some(less) => skip = less,
                    None if ids.len() < size => ids.push(id),
                    None => break,
                }
            }
            if is_last || ids.len() == size {
                return Ok((ids, total + sizes.values().map(|size| size - 1).sum::<usize>()));
            }
            start += count;
        }
    }

    /// Looks up deliveries, in the order of `ids`. Delivered ones are not kept, so an unknown id counts as delivered.
    pub async fn deliveries(&self, ids: &[String]) -> StoreResult<Vec<StoredDelivery>> {
        // Bundles are read first. A delivery can leave its bundle between the two reads, but never enter one.
        let names = self.bundles_with(ids.iter()).await?;
        let bundles = HashMap::from_iter(names.iter().zip(self.entries(&names).await?));
        let in_bundle = |id: &str| {
            let (name, index) = bundle::locate(id)?;
            let StoredDelivery { state, json, failure, is_queued } = bundles.get(&name)?;
            let json = bundle::members(json).nth(index)?.to_owned();
            Some(StoredDelivery { state: *state, json, failure: failure.clone(), is_queued: *is_queued })
        };
        let found = |(id, entry): (&String, _)| match bundle::is_bundle(id) {
            true => StoredDelivery { state: DeliveryState::Delivered, json: String::new(), ..entry },
            false => in_bundle(id).unwrap_or(entry),
        };
        Ok(ids.iter().zip(self.entries(ids).await?).map(found).collect())
    }

    /// The ids of the bundles that hold any of these deliveries.
    async fn bundles_with(&self, ids: impl Iterator<Item = &String>) -> StoreResult<Vec<String>> {
        let (names, mut found) =
            (Vec::from_iter(ids.filter_map(|id| Some(bundle::locate(id)?.0)).unique()), Vec::new());
        for slice in names.chunks(DELIVERIES_PER_CALL) {
            let fields = Vec::from_iter(slice.iter().map(Value::from));
            let sizes: Value =
                self.store.redis().command(Priority::High, "HMGET", keys::OUTBOX_BUNDLES, fields).await?;
            found.extend(
                slice.iter().zip(sizes.into_array()).filter(|(_, size)| !size.is_null()).map(|it| it.0.clone()),
            );
        }
        Ok(found)
    }

    /// Looks up deliveries that have an entry of their own, or bundles.
    async fn entries(&self, ids: &[String]) -> StoreResult<Vec<StoredDelivery>> {
        let mut found = Vec::new();
        for slice in ids.chunks(DELIVERIES_PER_CALL) {
            let fields: Vec<String> = self.eval(&INSPECT, slice.iter().map(Value::from).collect()).await?;
            for [state, json, failure, queued] in fields.as_chunks().0 {
                let state =
                    serde_json::from_value(state.as_str().into()).map_err(|_| StoreError::malformed("state"))?;
                found.push(StoredDelivery {
                    state,
                    json: json.clone(),
                    failure: failure.clone(),
                    is_queued: queued == "1",
                });
            }
        }
        Ok(found)
    }

    /// Replays each id that is given a delivery, and discards the others. Returns how many were found.
    pub(super) async fn replay_or_discard(&self, mut changes: Vec<(String, Option<Delivery>)>) -> StoreResult<usize> {
        changes.retain(|(id, _)| !bundle::is_bundle(id));
        for id in self.bundles_with(changes.iter().map(|(id, _)| id)).await? {
            self.eval::<()>(&UNBUNDLE, vec![id.into()]).await?;
        }
        let mut count = 0;
        for slice in changes.chunks(DELIVERIES_PER_CALL) {
            let pairs = slice.iter().flat_map(|(id, delivery)| {
                let (json, endpoint) =
                    delivery.as_ref().map(|it| (it.encode(), it.request.endpoint())).unwrap_or_default();
                [id.into(), json.into(), endpoint.into()]
            });
            count += self.eval::<usize>(&REVISE, pairs.collect()).await?;
        }
        self.store.redis().wakeup(WAKEUP).notify_one();
        Ok(count)
    }

    /// Stops trying deliveries until they are replayed. None may be in a bundle.
    pub async fn set_aside(&self, ids: &[String], why: &str) -> StoreResult<()> {
        for slice in ids.chunks(DELIVERIES_PER_CALL) {
            self.eval::<()>(&SET_ASIDE, std::iter::once(why.into()).chain(slice.iter().map(Value::from)).collect())
                .await?;
        }
        Ok(())
    }

    fn limits(&self) -> Vec<Value> {
        vec![self.settings.queue_limit.into(), self.settings.parked_limit.into()]
    }

    async fn eval<T: FromValue>(&self, script: &Script, arguments: Vec<Value>) -> StoreResult<T> {
        self.store
            .redis()
            .eval(Priority::High, script, keys::OUTBOX.to_vec(), [self.limits(), arguments].concat())
            .await
    }
}
