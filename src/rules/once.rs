//! Lets a hook act on each event exactly once, although the event log may deliver an event again.
//!
//! The hook's writes for some events are committed together with a checkpoint at the last of them. Events up to the
//! checkpoint are skipped from then on.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{Rule, RuleSet, keys};
use crate::engine::fleet::Fleet;
use crate::model::{Candidate, Event, EventId, EventKind, Key, Labels, Millis, Selector};
use crate::notify::Outbox;
use crate::redis::{Priority, Redis, StoreResult, UnitOfWork, Value};

/// Roughly how many alarms or actions go into one transaction, so that it blocks Redis for only a few milliseconds.
pub const WORK_PER_SLICE: usize = 400;
const GROUPS_AT_ONCE: usize = 4;
const MAX_CONFLICTS: usize = 20;

/// An event, and the rules that may select its device.
pub struct Job<'a, R> {
    pub event: &'a Event,
    pub labels: Labels,
    /// These pass [`Selector::matches_registry`]. An event that ends what a rule began, such as a device's return, may
    /// fail the rest of its selector, so a hook tests [`Job::device`] before it begins anything.
    pub rules: Vec<(&'a Key, &'a R)>,
}

impl<R> Job<'_, R> {
    pub fn device(&self) -> Candidate<'_> {
        Candidate::new(&self.event.device, &self.event.record, &self.labels)
    }
}

/// What a hook does about events that match its rules of type `R`.
pub trait Reaction<R>: Sync {
    const HOOK: &'static str;

    /// Roughly how many alarms or actions `rule` produces for one event. It is used to size transactions.
    fn work(rule: &R) -> usize;

    /// Works out the writes for `jobs` without performing them. It is called again if the commit finds that what it
    /// read has changed.
    fn plan(&self, jobs: &[Job<'_, R>]) -> impl Future<Output = anyhow::Result<UnitOfWork>> + Send;
}

/// Pairs each event with the rules that may select its device.
pub async fn select<'a, R: Rule>(
    fleet: &Fleet,
    rules: &'a RuleSet<R>,
    events: impl Iterator<Item = &'a Event>,
    selector: fn(&R) -> &Selector,
) -> StoreResult<Vec<Job<'a, R>>> {
    fleet.caught_up().await?;
    let job = |event: &'a Event| {
        let labels = fleet.labels_at(event);
        let device = Candidate::new(&event.device, &event.record, &labels);
        let rules = rules.iter().filter(|(_, rule)| selector(rule).matches_registry(device)).collect();
        Job { event, labels, rules }
    };
    Ok(events.map(job).collect())
}

/// The devices that are deleted in `events`, each with the time of its deletion.
pub fn deleted(events: &[Event]) -> Vec<(Key, Millis)> {
    let deletions = events.iter().filter(|event| event.kind == EventKind::Delete);
    deletions.map(|event| (event.device.clone(), event.at())).collect()
}

/// Plans and commits the reaction to `jobs`, in order within each partition, skipping those already acted on.
pub async fn react<R: Sync, T: Reaction<R>>(
    outbox: &Outbox,
    reaction: &T,
    jobs: Vec<Job<'_, R>>,
) -> anyhow::Result<()> {
    // A transaction has a fixed cost, so partitions with few jobs share theirs.
    let mut groups: Vec<Vec<Job<R>>> = Vec::new();
    for (_, jobs) in outbox.store.by_partition(jobs, |job| &job.event.device) {
        match groups.last_mut().filter(|group| group.len() + jobs.len() <= WORK_PER_SLICE) {
            Some(group) => group.extend(jobs),
            None => groups.push(jobs),
        }
    }
    let calls: Vec<_> = groups.into_iter().map(|jobs| react_in_order(outbox, reaction, jobs)).collect();
    stream::iter(calls).buffer_unordered(GROUPS_AT_ONCE).try_collect().await
}

/// `jobs` must be sorted by partition.
async fn react_in_order<R: Sync, T: Reaction<R>>(
    outbox: &Outbox,
    reaction: &T,
    mut jobs: Vec<Job<'_, R>>,
) -> anyhow::Result<()> {
    let mut conflicts = 0;
    while !jobs.is_empty() {
        let partitions = jobs.iter().map(|job| job.event.id.partition).dedup().collect();
        let checkpoints = Checkpoints::read(outbox.store.redis(), T::HOOK, partitions).await?;
        jobs.retain(|job| !checkpoints.covers(job.event.id));
        let (mut work, mut length) = (0, 0);
        while work < WORK_PER_SLICE && length < jobs.len() {
            work += jobs[length].rules.iter().map(|(_, rule)| T::work(rule)).sum::<usize>().max(1);
            length += 1;
        }
        if length == 0 {
            break;
        }
        let mut transaction = reaction.plan(&jobs[..length]).await?;
        if !transaction.is_empty() {
            let last_of_each = jobs[..length].iter().rev().map(|job| job.event.id).unique_by(|id| id.partition);
            last_of_each.for_each(|last| checkpoints.advance(last, &mut transaction));
        }
        if outbox.commit(transaction).await? {
            jobs.drain(..length);
        } else {
            conflicts += 1;
            anyhow::ensure!(conflicts < MAX_CONFLICTS, "other writers keep changing the same devices");
        }
    }
    Ok(())
}

/// For some partitions, the last event that a hook had acted on when this was read.
struct Checkpoints {
    hook: &'static str,
    last: BTreeMap<u16, EventId>,
}

impl Checkpoints {
    async fn read(redis: &Redis, hook: &'static str, partitions: Vec<u16>) -> StoreResult<Self> {
        let fields = Vec::from_iter(partitions.iter().map(|partition| Value::from(format!("{hook}:{partition}"))));
        let stored: Value = redis.command(Priority::High, "HMGET", keys::CHECKPOINTS, fields).await?;
        let parse = |(partition, id): (u16, Value)| Some((partition, id.as_str()?.parse().ok()?));
        Ok(Self { hook, last: partitions.into_iter().zip(stored.into_array()).filter_map(parse).collect() })
    }

    fn covers(&self, event: EventId) -> bool {
        self.last.get(&event.partition).is_some_and(|&last| event <= last)
    }

    fn advance(&self, to: EventId, work: &mut UnitOfWork) {
        let (field, before) = (format!("{}:{}", self.hook, to.partition), self.last.get(&to.partition));
        work.expect(keys::CHECKPOINTS, &field, before.map(EventId::to_string).unwrap_or_default());
        work.set(keys::CHECKPOINTS, &field, to.to_string());
    }
}
