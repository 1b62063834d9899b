//! The keys of history and of the mirror. Other programs read those outside `presenced:`, so these
//! carry no hash tag, and in a cluster each lies in a slot of its own.

use bytes::{BufMut, BytesMut};
use fred::types::Key;

use crate::presence::Status;

/// How many shards the mirror was last written with.
pub const MIRROR_SHARDS: Key = Key::from_static_str("presenced:{fleet}:mirror-shards");

/// A device's history, a list of JSON with the newest first. The name is cut from `buffer`.
pub fn list(buffer: &mut BytesMut, device: &str) -> Key {
    buffer.put_slice(b"deviceCacheData:");
    buffer.put_slice(device.as_bytes());
    buffer.split().freeze().into()
}

/// A list of the fleet's counts, one for each step of this many milliseconds, with the newest first.
pub fn series(step: i64) -> Key {
    format!("presenced:{{fleet}}:series:{step}").into()
}

/// A hash of devices to status codes.
pub fn mirror_shard(number: u16) -> Key {
    format!("device:status:shard:{number}").into()
}

/// A JSON array of the devices with this status.
pub fn mirror_index(status: Status) -> Key {
    Key::from_static_str(match status {
        Status::Online => "device:status:online:json",
        Status::Offline => "device:status:offline:json",
        Status::Unstable => "device:status:online_offline:json",
    })
}
