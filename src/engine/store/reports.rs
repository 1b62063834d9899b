//! The fast path of a report from a device that is online: it only extends the status key, and writes no event.
//!
//! `refresh.lua` does that for a fixed timeout and `learn.lua` for a learned one. Each leaves alone the devices that
//! are not its own, so sending a report to the wrong one costs time and nothing else.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::join_all;
use futures::stream::{self, StreamExt};
use itertools::Itertools;

use super::keys::Partition;
use super::{PARTITION, RECORD, RHYTHM, SLICE, Store, TIMEOUTS};
use crate::model::{LEARNER, Signal};
use crate::redis::{BULK_CALLS, CLOCK, Priority, Script, StoreResult, Value, script};

static REFRESH: Script = script!([], "lua/refresh.lua");
static LEARN: Script = script!([CLOCK, PARTITION, LEARNER, RHYTHM, RECORD, TIMEOUTS], "lua/learn.lua");

/// Extending a key is several times cheaper than a change of status, so more devices fit in one call.
const REFRESH_SLICE: usize = 8 * SLICE;

/// A batch of this many reports is first tested with a sample of [`SAMPLE`].
const SAMPLED_BATCH: usize = 2 * REFRESH_SLICE;
const SAMPLE: usize = 40;

/// The reports that a script has left alone.
#[derive(Default)]
struct Leftovers<T> {
    missed: Vec<T>,
    /// Of devices that need `learn.lua`.
    learning: Vec<T>,
}

impl Store {
    /// Extends the status keys. Returns the reports that need `signal.lua`, and those for which a call failed.
    pub(super) async fn extend_keys(&self, mut reports: Vec<Signal>) -> Vec<Signal> {
        if self.have_no_keys(&reports).await {
            return reports;
        }
        let hints = &self.0.learning_hints;
        let hinted = reports.extract_if(.., |report| hints.contains(&report.device)).collect();
        for report in self.learn(hinted).await {
            hints.remove(&report.device);
            reports.push(report);
        }
        let Leftovers { mut missed, learning } = self.in_slices(reports, |slice| self.refresh_slice(slice)).await;
        learning.iter().for_each(|report| hints.insert(&report.device));
        missed.extend(self.learn(learning).await);
        missed
    }

    /// Whether a large batch seems to be of devices that are coming online, as a fleet does after an outage. The fast
    /// path would then be wasted on it. `signal.lua` can handle any report, so a wrong answer costs only time.
    async fn have_no_keys(&self, reports: &[Signal]) -> bool {
        if reports.len() < SAMPLED_BATCH || self.0.redis.is_cluster() {
            return false;
        }
        let sample = reports.iter().step_by(reports.len() / SAMPLE).map(|report| report.device.as_str());
        let mut keys = self.0.keys.statuses(sample);
        let (Some(first), others) = (keys.next(), keys.map(|key| key.into_bytes().into()).collect_vec()) else {
            return false;
        };
        matches!(self.0.redis.command(Priority::Bulk, "EXISTS", first, others).await, Ok(0u64))
    }

    async fn learn(&self, mut reports: Vec<Signal>) -> Vec<Signal> {
        if reports.is_empty() {
            return reports;
        }
        reports.sort_by_cached_key(|report| self.partition_of(&report.device));
        self.in_slices(reports, |slice| self.learn_slice(slice)).await.missed
    }

    /// Calls a script on slices of the reports. In a cluster, each slice is from one partition.
    async fn in_slices<F>(&self, reports: Vec<Signal>, call: impl Fn(&[Signal]) -> F) -> Leftovers<Signal>
    where
        F: Future<Output = StoreResult<Leftovers<usize>>>,
    {
        let groups = match self.0.redis.is_cluster() {
            true => self.by_partition(reports, |signal| &signal.device),
            false => vec![(Partition::FIRST, reports)],
        };
        let groups: Vec<_> = groups.iter().map(|(_, reports)| call_in_order(reports, &call)).collect();
        let (missed, learning): (Vec<_>, Vec<_>) =
            join_all(groups).await.into_iter().map(|left| (left.missed, left.learning)).unzip();
        Leftovers { missed: missed.concat(), learning: learning.concat() }
    }

    fn refresh_slice(&self, reports: &[Signal]) -> impl Future<Output = StoreResult<Leftovers<usize>>> + use<'_> {
        let keys = self.0.keys.statuses(reports.iter().map(|report| report.device.as_str())).collect();
        async move {
            let (missed, learning) = self.eval(Priority::Bulk, &REFRESH, keys, Vec::new()).await?;
            Ok(Leftovers { missed, learning })
        }
    }

    /// `reports` must be sorted by partition.
    fn learn_slice(&self, reports: &[Signal]) -> impl Future<Output = StoreResult<Leftovers<usize>>> + use<'_> {
        let groups = reports.iter().map(|report| self.partition_of(&report.device)).dedup_with_count().collect_vec();
        let first = groups[0].1;
        let (mut keys, mut arguments) = (self.0.keys.of(first).core().to_vec(), Vec::from(self.watch_arguments()));
        arguments.push(self.prefix_length(first));
        let mut statuses = self.0.keys.statuses(reports.iter().map(|report| report.device.as_str()));
        for &(size, partition) in &groups {
            keys.extend([self.0.keys.of(partition).records(), self.0.keys.of(partition).deadlines()]);
            keys.extend(statuses.by_ref().take(size));
            arguments.push(Value::from(size as i64));
        }
        async move {
            // A learned timeout can shrink, which moves a deadline forward.
            let _counted = groups.iter().map(|&(_, partition)| self.count_deadline_change(partition)).collect_vec();
            Ok(Leftovers { missed: self.eval(Priority::Bulk, &LEARN, keys, arguments).await?, learning: Vec::new() })
        }
    }
}

/// After a call has failed, all reports from its slice on count as missed.
async fn call_in_order<F>(reports: &[Signal], call: &impl Fn(&[Signal]) -> F) -> Leftovers<Signal>
where
    F: Future<Output = StoreResult<Leftovers<usize>>>,
{
    let calls: Vec<_> = reports.chunks(REFRESH_SLICE).map(call).collect();
    let mut outcomes = stream::iter(calls).buffered(BULK_CALLS / 2).zip(stream::iter(0..));
    let mut left = Leftovers { missed: Vec::new(), learning: Vec::new() };
    while let Some((outcome, number)) = outcomes.next().await {
        let rest = &reports[number * REFRESH_SLICE..];
        let Ok(Leftovers { missed, learning }) = outcome else {
            left.missed.extend_from_slice(rest);
            break;
        };
        left.missed.extend(missed.into_iter().filter_map(|index| rest.get(index).cloned()));
        left.learning.extend(learning.into_iter().filter_map(|index| rest.get(index).cloned()));
    }
    left
}

/// Remembers which devices needed `learn.lua` for their last report, as one bit for each hash of a key. Devices may
/// share a bit, so it is only a hint. It takes no memory until a timeout is learned, and then 1 MB.
#[derive(Default)]
pub(super) struct LearningHints {
    words: OnceLock<Box<[AtomicU64]>>,
    hasher: foldhash::fast::RandomState,
}

impl LearningHints {
    const WORDS: usize = 1 << 17;

    fn contains(&self, device: &str) -> bool {
        self.bit(device).is_some_and(|(word, mask)| word.load(Ordering::Relaxed) & mask != 0)
    }

    fn insert(&self, device: &str) {
        self.words.get_or_init(|| (0..Self::WORDS).map(|_| AtomicU64::new(0)).collect());
        self.bit(device).map(|(word, mask)| word.fetch_or(mask, Ordering::Relaxed));
    }

    fn remove(&self, device: &str) {
        self.bit(device).map(|(word, mask)| word.fetch_and(!mask, Ordering::Relaxed));
    }

    fn bit(&self, device: &str) -> Option<(&AtomicU64, u64)> {
        let (words, hash) = (self.words.get()?, self.hasher.hash_one(device));
        Some((&words[(hash >> 6) as usize % Self::WORDS], 1 << (hash % 64)))
    }
}
