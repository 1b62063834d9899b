//! Keeps the activity of a mass outage in a tenth of the memory that a key for each device takes.
//!
//! Each partition has a list of compressed blocks. A block has a line for each entry: the device, a tab, and the entry's
//! JSON. A line with a time in place of the JSON hides the device's entries up to then, because it was deleted. Reading
//! one device's entries reads the whole list, so that has a size limit, past which the oldest blocks are dropped.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;

use super::Store;
use super::activity::LIFETIME;
use super::keys::Partition;
use crate::model::{Activity, Key, Millis};
use crate::redis::{CLOCK, Priority, RedisKey, Script, StoreError, StoreResult, Value, script};
use crate::runtime::{Counter, Metrics, Task, lock};

static APPEND: Script = script!([CLOCK], "lua/journal.lua");

/// How many entries go to the devices' own keys at once, and how many more each second.
const BURST: f64 = 1000.0;
const RATE: f64 = 20.0;
/// Entries are collected for this long, since a larger block compresses better.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
const BLOCK_BYTES: usize = 64 << 10;
const BYTES_PER_PARTITION: i64 = 2 << 20;

pub(super) struct ActivityJournal {
    /// How many entries may still go to the devices' own keys, and when that was worked out.
    allowance: Mutex<(f64, Instant)>,
    /// For each partition, the blocks that have yet to be compressed and written.
    unwritten: Mutex<Vec<Vec<Vec<u8>>>>,
    pub dropped: Counter,
}

impl ActivityJournal {
    pub fn new(partitions: u16, metrics: &Metrics) -> Self {
        Self {
            allowance: Mutex::new((BURST, Instant::now())),
            unwritten: Mutex::new(vec![Vec::new(); partitions.into()]),
            dropped: metrics
                .counter("activity_dropped", "Entries of activity left out because Redis was short of memory or away"),
        }
    }

    /// Whether this many new entries are within the usual rate.
    pub fn leaves_to_devices(&self, entries: usize) -> bool {
        let (left, at) = &mut *lock(&self.allowance);
        (*left, *at) = (BURST.min(*left + at.elapsed().as_secs_f64() * RATE), Instant::now());
        let is_within = entries as f64 <= *left;
        *left -= if is_within { entries as f64 } else { 0.0 };
        is_within
    }

    pub fn add<'a>(&self, entries: impl Iterator<Item = (Partition, &'a Key, &'a Activity)>) {
        let mut unwritten = lock(&self.unwritten);
        for (partition, device, entry) in entries {
            add_line(&mut unwritten[partition.index()], device, entry.fields());
        }
    }
}

fn add_line(blocks: &mut Vec<Vec<u8>>, device: &str, value: impl serde::Serialize) {
    let mut block = blocks.pop_if(|last| last.len() < BLOCK_BYTES).unwrap_or_default();
    block.push(b'\n');
    block.extend_from_slice(device.as_bytes());
    block.push(b'\t');
    serde_json::to_writer(&mut block, &value).expect("writing to memory cannot fail");
    blocks.push(block);
}

impl Store {
    /// The task that writes the collected entries.
    pub async fn write_activity_journal(self, task: Task) -> anyhow::Result<()> {
        let (journal, mut is_running) = (&self.0.activity_journal, true);
        while is_running {
            is_running = task.sleep(FLUSH_INTERVAL).await;
            let unwritten = Vec::from_iter(lock(&journal.unwritten).iter_mut().map(std::mem::take));
            let write = async |(partition, blocks): (Partition, Vec<Vec<u8>>)| {
                if self.append_to_journal(partition, true, &blocks).await.is_err() {
                    journal.dropped.inc_by(memchr::memchr_iter(b'\n', &blocks.concat()).count() as u64);
                }
            };
            join_all(Vec::from_iter(self.partitions().zip(unwritten).map(write))).await;
        }
        Ok(())
    }

    pub(super) async fn hide_in_journal(&self, deletions: &[(Key, Millis)]) -> StoreResult<()> {
        for (partition, deletions) in self.by_partition(deletions, |(device, _)| device) {
            // Entries that are still to be written go first, so that the lines that hide them are not left out.
            let mut blocks = std::mem::take(&mut lock(&self.0.activity_journal.unwritten)[partition.index()]);
            let has_entries = !blocks.is_empty();
            deletions.into_iter().for_each(|(device, at)| add_line(&mut blocks, device, at));
            self.append_to_journal(partition, has_entries, &blocks).await?;
        }
        Ok(())
    }

    /// Newest first.
    pub(super) async fn activity_in_journal(&self, device: &str) -> StoreResult<Vec<Activity>> {
        let (key, all) = (self.journal_key(self.partition_of(device)), [0.into(), (-1).into()]);
        let blocks: Value = self.0.redis.command(Priority::Bulk, "LRANGE", key, all).await?;
        let (start, mut entries, mut deleted_at) = (format!("\n{device}\t"), Vec::<Activity>::new(), 0);
        for block in blocks.into_array() {
            let lines = lz4_flex::block::decompress_size_prepended(block.as_bytes().unwrap_or_default());
            let lines = lines.map_err(|_| StoreError::malformed("activity"))?;
            for found in memchr::memmem::find_iter(&lines, &start) {
                let json = lines[found + start.len()..].split(|&byte| byte == b'\n').next().unwrap_or_default();
                match serde_json::from_slice(json) {
                    Ok(entry) => entries.push(entry),
                    Err(_) => {
                        deleted_at =
                            deleted_at.max(serde_json::from_slice(json).map_err(|_| StoreError::malformed("activity"))?)
                    }
                }
            }
        }
        Ok(entries.into_iter().rev().filter(|entry| entry.at > deleted_at).collect())
    }

    async fn append_to_journal(&self, partition: Partition, has_entries: bool, blocks: &[Vec<u8>]) -> StoreResult<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let mut arguments: Vec<Value> =
            vec![i64::from(has_entries).into(), BYTES_PER_PARTITION.into(), LIFETIME.millis().into()];
        arguments.extend(
            blocks.iter().map(|block| Value::Bytes(Bytes::from(lz4_flex::block::compress_prepend_size(block)))),
        );
        let keys = vec![self.0.keys.of(partition).state(), self.journal_key(partition)];
        self.0.redis.eval::<Value>(Priority::Bulk, &APPEND, keys, arguments).await.map(drop)
    }

    fn journal_key(&self, partition: Partition) -> RedisKey {
        self.0.keys.of(partition).named("activity-journal")
    }
}
