//! Imports the statuses of a whole fleet from another system, and writes only the differences.

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::Fleet;
use crate::model::{Evidence, Key, Selector, Signal, Status};
use crate::redis::StoreResult;

/// Status keys are extended in pieces of this size, so that Redis can start at once and little memory is needed.
const REFRESHED_AT_ONCE: usize = 8000;

pub struct Snapshot {
    /// The product that new devices get. Pruning deletes only devices of this product.
    pub product: Key,
    /// Sorted by key, each key once.
    pub statuses: Vec<(Key, Status)>,
    /// Whether to delete the product's devices that `statuses` does not list.
    pub prune: bool,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct SnapshotOutcome {
    pub received: usize,
    /// Devices that were new, or had another status.
    pub changed: usize,
    /// Devices that are disabled, or unknown while unknown devices are ignored.
    pub ignored: usize,
    pub pruned: u64,
    /// The devices that were pruned.
    #[serde(skip)]
    pub unlisted: Vec<Key>,
}

#[derive(Default)]
struct Plan {
    /// Devices that already have the status in the snapshot, and need only their status keys extended.
    refreshes: Vec<(Key, Status)>,
    changes: Vec<Signal>,
    new_devices: usize,
    unlisted: Vec<Key>,
}

impl Fleet {
    pub async fn apply_snapshot(&self, snapshot: Snapshot) -> StoreResult<SnapshotOutcome> {
        self.synced().await?;
        let (received, product) = (snapshot.statuses.len(), snapshot.product.clone());
        let plan = tokio::task::block_in_place(|| self.plan(snapshot));
        if self.registers_unknown_devices() {
            self.0.store.check_capacity(plan.new_devices).await?;
        }
        let changes = plan.changes.len();
        let refresh = |start: usize| {
            let piece = plan.refreshes[start..].iter().take(REFRESHED_AT_ONCE);
            let signals = piece.map(|(device, status)| signal(device, &product, *status)).collect();
            async move { self.0.store.apply(signals, Vec::new()).await.into_result().map(|refused| refused.len()) }
        };
        let pieces = stream::iter((0..plan.refreshes.len()).step_by(REFRESHED_AT_ONCE)).map(refresh);
        let refused: Vec<usize> = pieces.buffer_unordered(2).try_collect().await?;
        let ignored =
            refused.iter().sum::<usize>() + self.0.store.apply(Vec::new(), plan.changes).await.into_result()?.len();
        let pruned = self.remove(&plan.unlisted).await?;
        Ok(SnapshotOutcome {
            received,
            changed: changes.saturating_sub(ignored),
            ignored,
            pruned,
            unlisted: plan.unlisted,
        })
    }

    fn plan(&self, mut snapshot: Snapshot) -> Plan {
        snapshot.statuses.iter_mut().for_each(|(device, _)| self.resolve(device));
        if !snapshot.statuses.is_sorted_by(|one, next| one.0 < next.0) {
            // A device that is listed under several of its names is online if any of them is.
            snapshot
                .statuses
                .sort_by(|one, other| (&one.0, one.1 == Status::Offline).cmp(&(&other.0, other.1 == Status::Offline)));
            snapshot.statuses.dedup_by(|next, kept| next.0 == kept.0);
        }
        let (index, mut plan) = (self.index(), Plan::default());
        if snapshot.prune {
            index.for_each_match(&Selector::of_product(snapshot.product.clone()), |device, _| {
                if snapshot.statuses.binary_search_by(|(listed, _)| listed.as_str().cmp(device)).is_err() {
                    plan.unlisted.push(Key::trusted(device));
                }
            });
        }
        let mut look_up = index.sequential_reader();
        snapshot.statuses.retain(|(device, status)| {
            let known = look_up(device);
            let stated = (*status != Status::Offline, *status == Status::Unstable);
            let agrees = known.is_some_and(|entry| (entry.reachable, entry.marked_unstable) == stated);
            plan.changes.extend((!agrees).then(|| signal(device, &snapshot.product, *status)));
            plan.new_devices += usize::from(known.is_none());
            agrees && *status != Status::Offline
        });
        Plan { refreshes: snapshot.statuses, ..plan }
    }
}

fn signal(device: &Key, product: &Key, status: Status) -> Signal {
    Signal::new(device.clone(), product.clone(), Evidence::Snapshot(status))
}
