//! A delivery: one message for one endpoint, as it is stored in the outbox.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::channels::Request;
use super::notice::News;
use crate::model::{Key, Millis, hex_digest};
use crate::redis::{StoreError, StoreResult, UnitOfWork};

#[derive(Clone, Serialize, Deserialize)]
pub struct Delivery {
    /// A webhook's receiver gets it in the `webhook-id` header, and can use it to drop duplicates.
    pub id: String,
    /// Such as `alarm.raised`.
    pub kind: String,
    pub source: Source,
    pub at: Millis,
    pub request: Request,
    /// Identifies the channel within the source, so that the request can follow a change of its settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The ids of deliveries that must arrive first. If one of them is parked, this one is parked too instead of sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
}

/// The alarm rule, scene or campaign that made a delivery.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Rule(Key),
    Scene(Key),
    Campaign(Key),
}

impl Delivery {
    /// Adds it to the outbox when `transaction` is committed with [`Outbox::commit`](super::Outbox::commit).
    pub fn post(&self, transaction: &mut UnitOfWork) {
        transaction.post(&self.id, &self.request.endpoint(), self.encode().as_bytes());
    }

    pub(super) fn decode(json: &str) -> StoreResult<Self> {
        serde_json::from_str(json).map_err(|_| StoreError::malformed("delivery"))
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// Makes the id of a delivery. A `repeat` only says again what was sent before, so the outbox drops it instead of
/// parking it or queueing it for a failing endpoint.
pub fn new_id(repeat: bool) -> String {
    format!("{}_{:020x}", if repeat { "repeat" } else { "msg" }, rand::random::<u128>() >> 48)
}

impl News {
    /// Makes the id of a delivery with this news. A reminder is a [repeat](new_id) that counts as discarded when it is
    /// dropped, so that its devices' activity does not show it as sent.
    pub fn new_id(self) -> String {
        let id = new_id(matches!(self, Self::Repeated | Self::Reminder));
        if self == Self::Reminder { id + "_reminder" } else { id }
    }
}

/// A short hash, which identifies an address without revealing any secret in it.
pub fn digest(address: &str) -> String {
    hex_digest(address.as_bytes(), 6)
}

/// Wraps `data` in the JSON body that Standard Webhooks recommends for every message.
pub fn envelope(kind: &str, at: Millis, data: impl Serialize) -> String {
    json!({"type": kind, "timestamp": rfc3339(at), "data": data}).to_string()
}

pub fn rfc3339(at: Millis) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(at).unwrap_or_default())
}
