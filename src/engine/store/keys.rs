//! The names of the engine's Redis keys, and the mapping from devices to partitions. All of it is part of the stored
//! format.

use std::fmt;

use bytes::{BufMut, BytesMut};

use crate::redis::RedisKey;

const STATUS_PREFIX: &str = "deviceStatus:";
const SLOTS: usize = 16_384;

/// Keys that belong to no partition. They share a slot, so that one script can use several.
pub const FLEET: RedisKey = RedisKey::from_static_str("presenced:{fleet}:state");
pub const MEMBERS: RedisKey = RedisKey::from_static_str("presenced:{fleet}:members");
pub const GAPS: RedisKey = RedisKey::from_static_str("presenced:{fleet}:gaps");
pub const PRODUCTS: RedisKey = RedisKey::from_static_str("presenced:{fleet}:products");
pub const PRODUCT_REVISIONS: RedisKey = RedisKey::from_static_str("presenced:{fleet}:product-revisions");
/// Changes whenever any product is written.
pub const PRODUCTS_REVISION: RedisKey = RedisKey::from_static_str("presenced:{fleet}:products-revision");
pub const ALIAS_LOCK: RedisKey = RedisKey::from_static_str("presenced:{fleet}:alias-lock");

pub const CANARY_PREFIX: &str = "presenced:canary:";

/// One of the groups into which devices are divided by a hash of their key. Each has its own Redis keys and event log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(pub(super) u16);

impl Partition {
    /// The daemon that holds this partition's lease also does the work that must be done once for the whole fleet.
    pub const FIRST: Self = Self(0);

    pub fn all(count: u16) -> impl ExactSizeIterator<Item = Self> + Clone {
        (0..count).map(Self)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Keys {
    partitions: Vec<PartitionKeys>,
    cluster: bool,
}

pub struct PartitionKeys {
    tag: String,
    status_prefix: String,
    /// In the order that `lua/lib/partition.lua` takes them.
    core: [RedisKey; 7],
}

impl Keys {
    pub fn new(partitions: u16, cluster: bool) -> Self {
        let keys = |index| PartitionKeys::new(tag(index, partitions.into()), cluster);
        Self { partitions: (0..partitions.into()).map(keys).collect(), cluster }
    }

    pub fn partitions(&self) -> impl ExactSizeIterator<Item = Partition> + Clone + use<> {
        Partition::all(self.partitions.len() as u16)
    }

    pub fn partition_of(&self, device: &str) -> Partition {
        Partition((crc32fast::hash(device.as_bytes()) as usize % self.partitions.len()) as u16)
    }

    pub fn of(&self, partition: Partition) -> &PartitionKeys {
        &self.partitions[partition.index()]
    }

    /// The status keys of `devices`. They share one buffer, to save an allocation for each.
    pub fn statuses<'a>(&self, devices: impl ExactSizeIterator<Item = &'a str>) -> impl Iterator<Item = RedisKey> {
        let mut buffer = BytesMut::with_capacity(devices.len() * 48);
        devices.map(move |device| {
            let prefix = if self.cluster { &self.of(self.partition_of(device)).status_prefix } else { STATUS_PREFIX };
            buffer.put_slice(prefix.as_bytes());
            buffer.put_slice(device.as_bytes());
            buffer.split().freeze().into()
        })
    }

    /// The device that a status key belongs to.
    pub fn device_of<'a>(&self, key: &'a str) -> Option<&'a str> {
        let rest = key.strip_prefix(STATUS_PREFIX)?;
        if self.cluster { Some(rest.split_once('}')?.1) } else { Some(rest) }
    }
}

impl PartitionKeys {
    fn new(tag: String, cluster: bool) -> Self {
        let core = ["state", "records", "details", "deadlines", "lapsed", "settling", "log"];
        Self {
            status_prefix: if cluster { format!("{STATUS_PREFIX}{{{tag}}}") } else { STATUS_PREFIX.to_owned() },
            core: core.map(|name| tagged(&tag, name)),
            tag,
        }
    }

    pub fn core(&self) -> &[RedisKey] {
        &self.core
    }

    pub fn state(&self) -> RedisKey {
        self.core[0].clone()
    }

    pub fn records(&self) -> RedisKey {
        self.core[1].clone()
    }

    pub fn deadlines(&self) -> RedisKey {
        self.core[3].clone()
    }

    pub fn log(&self) -> RedisKey {
        self.core[6].clone()
    }

    /// The length of what comes before the device in its status key.
    pub fn status_prefix_length(&self) -> usize {
        self.status_prefix.len()
    }

    /// A sorted set of what hooks did for a device, by time.
    pub fn activity(&self, device: &str) -> RedisKey {
        tagged(&self.tag, &format!("activity:{device}"))
    }

    pub fn details(&self) -> RedisKey {
        self.core[2].clone()
    }

    /// A key in this partition's slot, for a feature's own data.
    pub fn named(&self, name: &str) -> RedisKey {
        tagged(&self.tag, name)
    }
}

fn tagged(tag: &str, name: &str) -> RedisKey {
    format!("presenced:{{{tag}}}:{name}").into()
}

/// Finds a hash tag for partition `index` of `count`. The cluster's slots are divided into `count` equal ranges, and
/// the tag hashes into range `index`, which spreads the partitions evenly over any number of nodes.
fn tag(index: usize, count: usize) -> String {
    let in_share = |tag: &String| usize::from(RedisKey::from(tag).cluster_hash()) * count / SLOTS == index;
    (0u32..).map(|attempt| format!("{index}.{attempt}")).find(in_share).expect("some tag lands in every share")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_keeps_to_one_slot_whatever_its_devices_are_called() {
        let keys = Keys::new(32, true);
        for device in ["m1", "{rack}9", "a}b", "电表 7号"] {
            let status = keys.statuses([device].into_iter()).next().unwrap();
            let partition = keys.of(keys.partition_of(device));
            assert!(partition.core().iter().all(|key| key.cluster_hash() == status.cluster_hash()));
            assert_eq!(keys.device_of(status.as_str().unwrap()), Some(device));
        }
    }

    #[test]
    fn partitions_spread_evenly_over_the_slots() {
        let keys = Keys::new(32, true);
        let mut thirds = [0; 3];
        keys.partitions().for_each(|p| thirds[usize::from(keys.of(p).state().cluster_hash()) * 3 / SLOTS] += 1);
        assert!(thirds.iter().all(|count| (10..=12).contains(count)), "{thirds:?}");
    }
}
