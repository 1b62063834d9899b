//! Answers queries about the fleet, and changes its registry.
//!
//! A read of one device goes through a cache. Lists, searches and counts come from an index in memory. The event
//! log keeps both current, so every daemon gives the same answers, whichever one made a change.

mod aliases;
mod cache;
mod changes;
mod copy_rules;
mod device;
mod index;
#[cfg(test)]
mod properties;
mod registry;
mod snapshot;
mod updater;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::watch;

pub use changes::ChangeTracker;
pub use device::Device;
pub use index::{Counts, Group, Grouping, Index};
pub use snapshot::{Snapshot, SnapshotOutcome};
pub use updater::IndexUpdater;

use crate::engine::store::{LogVersion, Store};
use crate::model::{Event, Key, Labels};
use crate::redis::{StoreError, StoreResult};
use crate::runtime::{Metrics, lock};
use aliases::AliasTable;
use cache::DeviceCache;
use copy_rules::CopyRuleCache;

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(20);

/// Cheap to clone.
#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

struct Shared {
    store: Store,
    index: RwLock<Index>,
    aliases: RwLock<AliasTable>,
    /// Spares each report the lock on `aliases` in a fleet that has none.
    has_aliases: AtomicBool,
    cache: DeviceCache,
    copy_rules: CopyRuleCache,
    trackers: Mutex<Vec<Arc<ChangeTracker>>>,
    /// How much of the log has been applied to the index and the cache. `None` until the index is loaded.
    applied: watch::Sender<Option<LogVersion>>,
}

impl Fleet {
    pub fn new(store: Store, metrics: &Metrics) -> Self {
        let cache = DeviceCache::new(store.clone(), metrics);
        let (index, aliases, has_aliases, trackers, copy_rules) = Default::default();
        Self(Arc::new(Shared {
            store,
            cache,
            copy_rules,
            index,
            aliases,
            has_aliases,
            trackers,
            applied: watch::Sender::new(None),
        }))
    }

    /// Locks the index for reading. It is empty until [`Fleet::loaded`] returns. No event is applied while the guard
    /// is held, so hold it briefly.
    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.0.index.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// A new tracker of the devices that change in the index.
    pub fn track_changes(&self) -> Arc<ChangeTracker> {
        let tracker = Arc::<ChangeTracker>::default();
        lock(&self.0.trackers).push(tracker.clone());
        tracker
    }

    pub fn is_loaded(&self) -> bool {
        self.0.applied.borrow().is_some()
    }

    pub async fn loaded(&self) -> StoreResult<()> {
        self.wait_until_applied(|_| true).await
    }

    /// Waits until the index and the cache show every event that this daemon has written or read.
    pub async fn caught_up(&self) -> StoreResult<()> {
        let wanted = self.0.store.log_version();
        self.wait_until_applied(|version| version.covers(&wanted)).await
    }

    /// Like [`Fleet::caught_up`], but also waits for what other daemons have written up to this moment.
    pub async fn synced(&self) -> StoreResult<()> {
        try_join_all(self.0.store.partitions().map(|partition| self.0.store.log_head(partition))).await?;
        self.caught_up().await
    }

    /// One device. Unless `fresh`, its `last_seen` and `deadline` may be up to 10 seconds old.
    pub async fn device(&self, key: &Key, fresh: bool) -> StoreResult<Option<Device>> {
        if fresh {
            self.0.cache.invalidate(key);
        }
        self.0.cache.device(key).await
    }

    /// Devices straight from Redis, in the order asked, with `None` for any that is unknown.
    pub async fn look_up(&self, keys: Vec<Key>) -> StoreResult<impl Iterator<Item = Option<Device>> + use<>> {
        let found = self.0.store.inspect_fully(&keys).await?;
        Ok(keys.into_iter().zip(found).map(|(key, found)| Some(Device::new(key, found?))))
    }

    /// Like [`Fleet::look_up`], but leaves out the unknown.
    pub async fn devices(&self, keys: Vec<Key>) -> StoreResult<Vec<Device>> {
        Ok(self.look_up(keys).await?.flatten().collect())
    }

    /// The labels of an event's device: those that the event carries, or else the current ones. Call
    /// [`Fleet::caught_up`] first.
    pub fn labels_at(&self, event: &Event) -> Labels {
        event.details.as_deref().map_or_else(|| self.index().labels(&event.device), Labels::from)
    }

    async fn wait_until_applied(&self, enough: impl Fn(&LogVersion) -> bool) -> StoreResult<()> {
        let mut applied = self.0.applied.subscribe();
        let wait = applied.wait_for(|version| version.as_ref().is_some_and(&enough));
        let outcome = tokio::time::timeout(CATCH_UP_TIMEOUT, wait).await.map(drop);
        outcome.map_err(|_| StoreError::Unreachable("the index has not caught up with it".into()))
    }
}
