//! The Redis keys of the outbox, and the macro that names other keys in its cluster slot.

use crate::redis::RedisKey;

/// Names a key in the outbox's slot, so that one script can write both a change and the deliveries that report it.
macro_rules! key {
    ($name:literal) => {
        $crate::redis::RedisKey::from_static_str(concat!("presenced:{hooks}:", $name))
    };
}
pub(crate) use key;

pub const OUTBOX_DELIVERIES: RedisKey = key!("outbox:deliveries");
pub const OUTBOX_WAITING: RedisKey = key!("outbox:waiting");
pub const OUTBOX_PARKED: RedisKey = key!("outbox:parked");
pub const OUTBOX_BUNDLES: RedisKey = key!("outbox:bundles");
/// In the order that `lua/lib/outbox.lua` expects. That file describes what each key holds.
pub const OUTBOX: [RedisKey; 13] = [
    key!("outbox:state"),
    OUTBOX_DELIVERIES,
    key!("outbox:places"),
    key!("outbox:queues"),
    OUTBOX_WAITING,
    OUTBOX_PARKED,
    key!("outbox:errors"),
    key!("outbox:discarded"),
    key!("outbox:due"),
    key!("outbox:owners"),
    key!("outbox:troubles"),
    key!("outbox:paces"),
    OUTBOX_BUNDLES,
];
