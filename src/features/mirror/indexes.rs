//! Writes the mirror's indexes: three JSON arrays of device keys, one for each status. Each is replaced atomically.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::quality::RandomState;
use tokio::time::Instant;

use super::writer::{AUDIT_INTERVAL, MirrorPart, MirrorWriter};
use crate::model::Status;
use crate::redis::StoreResult;
use crate::runtime::Task;

/// An index of a large fleet is megabytes long, and every write goes to Redis's append-only file and replicas.
/// Indexes are promised to be at most 5 seconds old, so this leaves 2 seconds to build and send them.
const MIN_WRITE_INTERVAL: Duration = Duration::from_secs(3);

pub struct MirrorIndexes {
    /// The version of the fleet that was last written.
    version: Option<u64>,
    /// The length and hash of what each status's index holds.
    written: [Option<(usize, u64)>; Status::ALL.len()],
    hasher: RandomState,
    next_write: Instant,
    next_audit: Instant,
}

impl Default for MirrorIndexes {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            version: None,
            written: Default::default(),
            hasher: Default::default(),
            next_write: now,
            next_audit: now,
        }
    }
}

impl MirrorPart for MirrorIndexes {
    const NAME: &'static str = "mirror's indexes";

    fn invalidate(&mut self, _: &MirrorWriter) {
        (self.version, self.written) = Default::default();
    }

    async fn update(&mut self, mirror: &MirrorWriter, task: &Task) -> StoreResult<()> {
        let now = Instant::now();
        if now >= self.next_audit {
            self.next_audit = now + AUDIT_INTERVAL;
            let lengths = mirror.store.index_lengths().await?;
            let mut pairs = self.written.iter().zip(lengths);
            if pairs.any(|(written, found)| written.is_some_and(|(length, _)| length != found)) {
                self.invalidate(mirror);
            }
        }
        let version = Some(mirror.changes.version());
        if version == self.version || (now < self.next_write && !task.is_stopping()) {
            return Ok(());
        }
        self.next_write = now + MIN_WRITE_INTERVAL;
        for (status, json) in Status::ALL.into_iter().zip(build(mirror).await) {
            let content = Some((json.len(), self.hasher.hash_one(&json)));
            if self.written[status as usize] != content && mirror.holds_lease() {
                mirror.store.write_index(status, json).await?;
                self.written[status as usize] = content;
            }
        }
        self.version = version;
        Ok(())
    }
}

/// Builds one array for each of [`Status::ALL`], sorted by key. Each device is in exactly one.
async fn build(mirror: &MirrorWriter) -> [Vec<u8>; Status::ALL.len()] {
    let (mut arrays, mut after) = (Status::ALL.map(|_| b"[".to_vec()), String::new());
    let mut add = |device: &str, status: Status| {
        let array = &mut arrays[status as usize];
        if array.len() > 1 {
            array.push(b',');
        }
        serde_json::to_writer(array, device).expect("writing to memory cannot fail");
    };
    while mirror.visit_next_chunk(&mut after, &mut add) {
        tokio::task::yield_now().await;
    }
    arrays.iter_mut().for_each(|array| array.push(b']'));
    arrays
}
