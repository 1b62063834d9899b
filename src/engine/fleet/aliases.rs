//! Resolves the name in a message to a device's key, and makes sure that each alias belongs to only one device.
//!
//! The table is in memory and is updated from the event log, as the index is. It has its own lock so that ingest
//! never waits behind a long query of the index.

use std::sync::atomic::Ordering;
use std::sync::{PoisonError, RwLockReadGuard};
use std::time::Duration;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::Fleet;
use crate::engine::store::Registered;
use crate::model::{Alias, Key, Registration, fold_hex, random_token};
use crate::redis::{StoreError, StoreResult};

/// Longer than the largest import takes. After a crash, other writes of aliases wait this long at most.
const LOCK_LIFETIME: Duration = Duration::from_secs(60);
const LOCK_WAIT: Duration = Duration::from_secs(10);
const EUI_DIGITS: usize = 16;

#[derive(Default)]
pub struct AliasTable {
    /// The device of each alias, keyed by the alias as [`fold_hex`] normalises it.
    devices: HashMap<CompactString, Key>,
    aliases: HashMap<Key, Box<[Alias]>>,
    /// The keys that are a DevEUI with capital letters, by their lower-case form.
    capital_euis: HashMap<CompactString, Key>,
}

impl AliasTable {
    /// The device that has `name` among its aliases.
    pub fn owner(&self, name: &str) -> Option<&Key> {
        if self.devices.is_empty() { None } else { self.devices.get(&*fold_hex(name)) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.devices.is_empty()
    }

    pub(super) fn set_aliases(&mut self, device: &str, aliases: &[Alias]) {
        for old in self.aliases.remove(device).unwrap_or_default() {
            // The log orders the events of one device only, so another may already have taken the alias.
            if self.owner(old.as_str()).is_some_and(|owner| owner.as_str() == device) {
                self.devices.remove(&*old.folded());
            }
        }
        if !aliases.is_empty() {
            self.devices.extend(aliases.iter().map(|alias| (alias.folded().into(), Key::trusted(device))));
            self.aliases.insert(Key::trusted(device), aliases.into());
        }
    }

    pub(super) fn add_device(&mut self, device: &str) {
        if is_eui(device) && fold_hex(device) != device {
            self.capital_euis.insert(fold_hex(device).into(), Key::trusted(device));
        }
    }

    pub(super) fn remove_device(&mut self, device: &str) {
        self.set_aliases(device, &[]);
        if self.capital_euis.get(&*fold_hex(device)).is_some_and(|key| key.as_str() == device) {
            self.capital_euis.remove(&*fold_hex(device));
        }
    }
}

fn is_eui(name: &str) -> bool {
    name.len() == EUI_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Fleet {
    /// If both are needed, take this after [`Fleet::index`]. The task that applies the log locks them in that order.
    pub(super) fn aliases(&self) -> RwLockReadGuard<'_, AliasTable> {
        self.0.aliases.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces an alias with its device's key. A DevEUI in another letter case than a device's key counts as
    /// an alias of that device, unless it is a key itself.
    pub fn resolve(&self, name: &mut Key) {
        if !self.0.has_aliases.load(Ordering::Acquire) && !is_eui(name) {
            return;
        }
        let other_case = {
            let table = self.aliases();
            if let Some(device) = table.owner(name) {
                return name.clone_from(device);
            } else if !is_eui(name) {
                return;
            }
            let folded = fold_hex(name);
            match table.capital_euis.get(&*folded).map_or(&*folded, Key::as_str) {
                spelling if spelling == name.as_str() => return,
                spelling => Key::trusted(spelling),
            }
        };
        let index = self.index();
        if index.get(name).is_none() && index.get(&other_case).is_some() {
            *name = other_case;
        }
    }

    /// Writes entries, unless that would let one name stand for two devices. Writes that assign aliases hold a lock
    /// shared by all daemons, so that two cannot assign the same alias at once.
    pub(super) async fn register_with_unique_names(&self, entries: &[Registration]) -> StoreResult<Registered> {
        let store = &self.0.store;
        if entries.iter().all(|entry| entry.details.aliases().is_empty()) {
            self.check_names(entries)?;
            return store.register(entries).await;
        }
        let (fleet, entries) = (self.clone(), entries.to_vec());
        // This runs in its own task, so that the lock is released even if the client disconnects.
        let locked = tokio::spawn(async move {
            let token = fleet.lock_aliases().await?;
            let outcome = async {
                fleet.synced().await?;
                fleet.check_names(&entries)?;
                fleet.0.store.register(&entries).await
            }
            .await;
            fleet.0.store.unlock_aliases(&token).await.ok();
            outcome
        });
        locked.await.unwrap_or_else(|error| Err(StoreError::Unreachable(error.to_string())))
    }

    async fn lock_aliases(&self) -> StoreResult<String> {
        let (token, started) = (random_token(), tokio::time::Instant::now());
        while !self.0.store.lock_aliases(&token, LOCK_LIFETIME).await? {
            if started.elapsed() > LOCK_WAIT {
                return Err(StoreError::Conflict("another write of aliases is under way; try again".into()));
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(5..25))).await;
        }
        Ok(token)
    }

    pub(super) fn check_names(&self, entries: &[Registration]) -> StoreResult<()> {
        let (index, table) = (self.index(), self.aliases());
        let rewritten: HashSet<&Key> =
            entries.iter().filter(|entry| entry.details.aliases.is_some()).map(|entry| &entry.device).collect();
        // An entry that replaces its aliases gives up its old ones, so one import can move an alias.
        let stored_owner = |name: &str| table.owner(name).filter(|owner| !rewritten.contains(owner));
        let conflict = |name: &str, cause: String| Err(StoreError::Conflict(format!("{name:?} {cause}")));

        let mut claimed = HashMap::default();
        for (device, alias) in
            entries.iter().flat_map(|it| it.details.aliases().iter().map(move |alias| (&it.device, alias)))
        {
            let name = alias.as_str();
            if let Some(owner) = claimed.insert(alias.folded(), device).or(stored_owner(name)) {
                return conflict(name, format!("is already an alias of {:?}; remove it there first", owner.as_str()));
            }
            let (lower, upper) = (alias.folded(), name.to_ascii_uppercase());
            let spellings = [name, &lower, &upper].into_iter().filter(|spelling| fold_hex(spelling) == lower);
            if let Some(key) = spellings.filter(|key| *key != device.as_str()).find(|key| index.get(key).is_some()) {
                return conflict(
                    name,
                    format!("cannot be an alias while a device has the key {key:?}; delete that device first"),
                );
            }
        }
        for Registration { device, .. } in entries.iter().filter(|_| !claimed.is_empty() || !table.devices.is_empty()) {
            let owner = claimed.get(&fold_hex(device)).copied().or(stored_owner(device));
            if let Some(owner) = owner.filter(|owner| *owner != device && index.get(device).is_none()) {
                return conflict(
                    device,
                    format!("is an alias of {:?}, so it cannot be a device's key", owner.as_str()),
                );
            }
        }
        Ok(())
    }
}
