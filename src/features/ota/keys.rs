//! The Redis keys of firmware versions and campaigns.

use crate::notify::key;
use crate::redis::RedisKey;

/// A hash from each device that has reported a version to the JSON of its versions and upgrades.
pub const FIRMWARE: RedisKey = key!("ota:devices");
/// A hash from `<campaign's id>:<name>` to a counter or a state of that campaign. The field `review` holds the progress
/// of the timer's review of all devices.
pub const COUNTERS: RedisKey = key!("ota:board");

/// A hash from `[module, version]`, as JSON, to the number of the product's devices that run it.
pub fn versions(product: &str) -> RedisKey {
    format!("presenced:{{hooks}}:ota:versions:{product}").into()
}

/// One of a campaign's lists of devices: a sorted set of `:<device>`, scored by time.
pub fn upgrades(campaign: &str, list: &str) -> RedisKey {
    format!("presenced:{{hooks}}:ota:upgrades:{campaign}:{list}").into()
}
