//! Imports the statuses of a whole fleet from another system, and writes only the differences.

use serde::Serialize;

use super::Fleet;
use crate::model::{Evidence, Key, Selector, Signal, Status};
use crate::redis::StoreResult;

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
    refreshes: Vec<Signal>,
    changes: Vec<Signal>,
    new_devices: usize,
    unlisted: Vec<Key>,
}

impl Fleet {
    pub async fn apply_snapshot(&self, snapshot: Snapshot) -> StoreResult<SnapshotOutcome> {
        self.synced().await?;
        let received = snapshot.statuses.len();
        let plan = tokio::task::block_in_place(|| self.plan(snapshot));
        if self.registers_unknown_devices() {
            self.0.store.check_capacity(plan.new_devices).await?;
        }
        let changes = plan.changes.len();
        let ignored = self.0.store.apply(plan.refreshes, plan.changes).await.into_result()?.len();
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
        for (device, status) in snapshot.statuses {
            let known = look_up(&device);
            let stated = (status != Status::Offline, status == Status::Unstable);
            let agrees = known.is_some_and(|entry| (entry.reachable, entry.marked_unstable) == stated);
            let signal = Signal::new(device, snapshot.product.clone(), Evidence::Snapshot(status));
            match (agrees, status) {
                (true, Status::Offline) => {}
                (true, _) => plan.refreshes.push(signal),
                (false, _) => plan.changes.push(signal),
            }
            plan.new_devices += usize::from(known.is_none());
        }
        plan
    }
}
