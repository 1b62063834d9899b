//! The keys of batches. Each batch has a slot of its own, and the register of all batches has another.

use fred::types::Key;

use super::Keys;
use crate::presence::batch::BatchId;

/// A sorted set of ids, by the time that each expires.
pub const KEPT: Key = Key::from_static_str("presenced:{batches}:kept");
/// A hash of each id to the room that the batch takes, and of `total` to their sum.
pub const SIZES: Key = Key::from_static_str("presenced:{batches}:sizes");
/// A set of the ids that may still have pending devices.
pub const RUNNING: Key = Key::from_static_str("presenced:{batches}:running");

/// The batch that was made under an `Idempotency-Key`.
pub fn idempotency(digest: &str) -> Key {
    format!("presenced:{{batches}}:idempotency:{digest}").into()
}

impl Keys {
    /// In the order that `lua/lib/batch.lua` takes them.
    pub fn batch(&self, id: BatchId) -> Vec<Key> {
        let public_id = if self.cluster { format!("{{{id}}}") } else { id.to_string() };
        let private = ["state", "targets", "notes"].map(|name| format!("presenced:batch:{{{id}}}:{name}").into());
        let public = ["responses", "stats"].map(|name| format!("batch:{public_id}:{name}").into());
        [steps(id)].into_iter().chain(private).chain(public).collect()
    }
}

pub fn steps(id: BatchId) -> Key {
    format!("presenced:batch:{{{id}}}:steps").into()
}
