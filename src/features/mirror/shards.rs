//! Writes the mirror's shards: the hashes `device:status:shard:<n>`, from device keys to status codes.

use tokio::time::Instant;

use super::store::ShardEntry;
use super::writer::{AUDIT_INTERVAL, CHUNK_SIZE, MirrorPart, MirrorWriter};
use crate::model::{Key, Status};
use crate::redis::StoreResult;
use crate::runtime::{Counter, Metrics, Task};

pub struct MirrorShards {
    count: u16,
    next_audit: Instant,
    fills: Counter,
}

impl MirrorPart for MirrorShards {
    const NAME: &'static str = "mirror's shards";

    fn invalidate(&mut self, mirror: &MirrorWriter) {
        mirror.changes.stop_tracking();
    }

    async fn update(&mut self, mirror: &MirrorWriter, task: &Task) -> StoreResult<()> {
        let Some(changed) = mirror.changes.take() else { return self.fill(mirror, task).await };
        for devices in Vec::from_iter(changed).chunks(CHUNK_SIZE) {
            let entries = {
                let index = mirror.fleet.index();
                devices.iter().map(|device| self.entry(device, index.get(device).map(|found| found.status))).collect()
            };
            mirror.store.write_shards(entries).await?;
        }
        if Instant::now() >= self.next_audit {
            self.audit(mirror).await?;
        }
        Ok(())
    }
}

impl MirrorShards {
    pub fn new(count: u16, metrics: &Metrics) -> Self {
        let fills = metrics.counter("mirror_fills", "Times that the mirror's shards were written whole");
        Self { count, next_audit: Instant::now(), fills }
    }

    /// Overwrites every device's field, and only then removes the fields that do not belong, so that readers never
    /// see an empty mirror. A device that changes meanwhile is written again by the next update.
    async fn fill(&self, mirror: &MirrorWriter, task: &Task) -> StoreResult<()> {
        let (mut after, mut entries) = (String::new(), Vec::new());
        while mirror.visit_next_chunk(&mut after, |device, status| entries.push(self.entry(device, Some(status)))) {
            if !mirror.holds_lease() || task.is_stopping() {
                return Ok(());
            }
            mirror.store.write_shards(std::mem::take(&mut entries)).await?;
            task.progress();
        }
        for shard in 0..self.count {
            let check = |device: &str| {
                if shard_of(device, self.count) != shard || mirror.fleet.index().get(device).is_none() {
                    entries.push(ShardEntry { shard, device: Key::trusted(device), status: None });
                }
            };
            mirror.store.scan_shard(shard, check).await?;
            if !mirror.holds_lease() || task.is_stopping() {
                return Ok(());
            }
            mirror.store.write_shards(std::mem::take(&mut entries)).await?;
            task.progress();
        }
        mirror.store.set_shard_count(self.count).await?;
        self.fills.inc();
        Ok(())
    }

    /// Causes a rewrite if Redis and the index have different numbers of devices. The check is put off while changes
    /// are waiting to be written, since the numbers may then differ anyway.
    async fn audit(&mut self, mirror: &MirrorWriter) -> StoreResult<()> {
        let expected = {
            let index = mirror.fleet.index();
            mirror.changes.is_drained().then(|| index.counts(None).total())
        };
        let Some(expected) = expected else { return Ok(()) };
        let found = mirror.store.count_devices(self.count).await?;
        if found != expected {
            tracing::warn!(found, expected, "the mirror's shards are not as they were written; writing them again");
            self.invalidate(mirror);
        }
        self.next_audit = Instant::now() + AUDIT_INTERVAL;
        Ok(())
    }

    fn entry(&self, device: &str, status: Option<Status>) -> ShardEntry {
        ShardEntry { shard: shard_of(device, self.count), device: Key::trusted(device), status }
    }
}

/// Matches Java's `Math.abs(device.hashCode() % count)`, which hashes a string's UTF-16 code units.
fn shard_of(device: &str, count: u16) -> u16 {
    let hash = device.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    (hash % i32::from(count)).unsigned_abs() as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_follow_javas_hash_code() {
        // The second hashes to Integer.MIN_VALUE, and the last is a surrogate pair.
        for (device, hash) in [("hello", 99_162_322), ("polygenelubricants", 2_147_483_648_u32), ("😀", 1_772_899)] {
            assert_eq!(u32::from(shard_of(device, 30)), hash % 30, "{device}");
        }
    }
}
