//! The outbox's operations for users: listing the deliveries that are waiting or parked, and replaying or discarding
//! them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::bundle::is_bundle;
use super::delivery::{Delivery, Source};
use super::keys;
use super::store::{DeliveryState, LISTED_AT_ONCE, StoredDelivery};
use super::worker::RetryState;
use crate::engine::store::Store;
use crate::model::Millis;
use crate::redis::StoreResult;
use crate::runtime::settings::DeliverySettings;

/// How many deliveries a replay holds in memory.
const REPLAYED_AT_ONCE: usize = 200;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryView {
    pub id: String,
    pub state: DeliveryState,
    #[serde(rename = "type")]
    pub kind: String,
    pub source: Source,
    /// A URL's scheme, host and port, or a topic, an e-mail address or a chat after the kind of channel.
    pub target: String,
    /// One line that says what it is about.
    pub summary: String,
    /// It is still being tried, and will be sent by itself. Otherwise it waits for a replay.
    pub retrying: bool,
    #[schema(value_type = i64)]
    pub created_at: Millis,
    /// For a waiting delivery, how many attempts at its endpoint have failed since the last success.
    attempts: Option<u32>,
    pub error: Option<String>,
    /// The message, before any template of a webhook is applied. It is left out for a firmware offer, whose URL may be
    /// signed.
    pub body: String,
}

/// The deliveries that have not arrived yet, kept in Redis. Cheap to clone.
#[derive(Clone)]
pub struct Outbox {
    pub store: Store,
    pub settings: DeliverySettings,
}

impl Outbox {
    /// The deliveries among `ids` that are waiting or parked.
    pub async fn find(&self, ids: &[String]) -> StoreResult<Vec<DeliveryView>> {
        self.deliveries(ids).await?.into_iter().filter(|stored| !stored.json.is_empty()).map(view).collect()
    }

    /// The ids of all parked deliveries, oldest first.
    pub async fn parked(&self) -> StoreResult<Vec<String>> {
        let mut ids = Vec::new();
        loop {
            let (page, total) = self.delivery_ids(Some(DeliveryState::Parked), ids.len(), LISTED_AT_ONCE).await?;
            ids.extend(page);
            if ids.len() >= total {
                ids.reverse();
                return Ok(ids);
            }
        }
    }

    /// The state of each delivery, with an explanation for users if it has not been delivered.
    pub async fn statuses(&self, ids: &[String]) -> StoreResult<Vec<(DeliveryState, Option<String>)>> {
        let status = |stored: StoredDelivery| match stored.state {
            DeliveryState::Delivered => Ok((stored.state, None)),
            DeliveryState::Discarded => Ok((stored.state, Some("it was discarded".to_owned()))),
            state => view(stored).map(|DeliveryView { id, target, error, .. }| {
                let is = if state == DeliveryState::Parked { "is parked" } else { "is waiting" };
                let cause = error.map(|error| format!(": {error}")).unwrap_or_default();
                (state, Some(format!("{id} to {target} {is}{cause}")))
            }),
        };
        self.deliveries(ids).await?.into_iter().map(status).collect()
    }

    /// Puts deliveries back at their original positions in their queues, to be tried at once, and returns how many it
    /// found.
    ///
    /// `follow` gives a delivery the settings that its channel has now. A parked firmware offer is discarded instead,
    /// because only its campaign knows whether and when to make another.
    pub async fn replay(&self, ids: &[String], follow: impl Fn(&mut Delivery)) -> StoreResult<usize> {
        let mut count = 0;
        for slice in ids.chunks(REPLAYED_AT_ONCE) {
            let mut changes = Vec::new();
            for stored in self.deliveries(slice).await?.into_iter().filter(|stored| !stored.json.is_empty()) {
                let mut delivery = Delivery::decode(&stored.json)?;
                follow(&mut delivery);
                let is_stale = stored.state == DeliveryState::Parked && matches!(delivery.source, Source::Campaign(_));
                changes.push((delivery.id.clone(), (!is_stale).then_some(delivery)));
            }
            count += self.replay_or_discard(changes).await?;
        }
        Ok(count)
    }

    /// Visits the deliveries that are waiting or parked, except those in bundles, which have no channel.
    pub async fn scan(&self, mut visit: impl FnMut(Delivery)) -> StoreResult<()> {
        let decode = |id: &str, json: &str| if is_bundle(id) { Ok(()) } else { Delivery::decode(json).map(&mut visit) };
        self.store.redis().scan(keys::OUTBOX_DELIVERIES, decode).await
    }

    pub async fn discard(&self, ids: Vec<String>) -> StoreResult<usize> {
        self.replay_or_discard(ids.into_iter().map(|id| (id, None)).collect()).await
    }
}

fn view(stored: StoredDelivery) -> StoreResult<DeliveryView> {
    let Delivery { id, kind, source, at, request, .. } = Delivery::decode(&stored.json)?;
    let (attempts, error) = match serde_json::from_str::<RetryState>(&stored.failure) {
        Ok(retry) => (Some(retry.attempts), Some(retry.error)),
        Err(_) if stored.state == DeliveryState::Parked => (None, Some(stored.failure)),
        Err(_) => (Some(0), None),
    };
    let target = request.target();
    let body = if matches!(source, Source::Campaign(_)) { String::new() } else { request.body() };
    let (summary, retrying) = (request.summary(), stored.is_queued);
    Ok(DeliveryView {
        id,
        state: stored.state,
        kind,
        source,
        target,
        summary,
        retrying,
        created_at: at,
        attempts,
        error,
        body,
    })
}
