//! Stores the named rules that users write, such as alarm rules, scenes and OTA campaigns.
//!
//! A rule is validated before it is stored, and applies on every daemon as soon as the write has returned.

mod keys;
pub mod once;
pub mod routes;
mod secrets;
mod store;
mod trigger;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

pub use store::{Revisions, RuleKind};
pub use trigger::Trigger;

use crate::engine::ingest::TopicRouter;
use crate::engine::store::Store;
use crate::http::audit;
use crate::model::Key;
use crate::notify::SecretField;
use crate::redis::{StoreError, StoreResult, Wakeup};
use crate::runtime::lock;
use store::RuleStore;

/// The largest size of one rule's JSON.
const MAX_BYTES: usize = 64 << 10;
const MAX_ATTEMPTS: usize = 100;

pub trait Rule: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: RuleKind;
    /// Whether a deleted rule is kept for a day, for [`RuleSet::get_or_deleted`].
    const KEEPS_DELETED: bool = false;

    /// Validates what deserializing cannot. An error starts with the field at fault, and never quotes a secret.
    fn check(&self, router: &TopicRouter) -> Result<(), String>;

    /// Fills in fields that were left out, from the rule that this one replaces, if there is one.
    fn inherit(&mut self, _old: Option<&Self>) {}

    /// Removes what is only for storage, before the rule is shown.
    fn hide_internals(&mut self) {}

    /// The secret fields, which users can write but only read back as masks.
    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        Vec::new()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Reads and writes the rules of one kind, and caches the latest revision. Cheap to clone.
#[derive(Clone)]
pub struct Rules<R> {
    store: RuleStore,
    router: Arc<TopicRouter>,
    latest: Arc<Mutex<Arc<RuleSet<R>>>>,
    listeners: Arc<std::sync::Mutex<Vec<Wakeup>>>,
}

pub struct RuleSet<R> {
    /// Changes with every write.
    pub revision: u64,
    rules: BTreeMap<Key, StoredRule<R>>,
    deleted: BTreeMap<Key, StoredRule<R>>,
}

#[derive(Serialize, Deserialize)]
struct StoredRule<R> {
    /// A random number mixed into the masks of the rule's secrets, so that a guessed secret cannot be tested against
    /// its mask. It stays the same when the rule is replaced.
    salt: u64,
    rule: R,
}

impl<R: Rule> RuleSet<R> {
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&R> {
        self.rules.get(name).map(|stored| &stored.rule)
    }

    /// Also finds a rule that was deleted lately, so that what it began can be finished.
    pub fn get_or_deleted(&self, name: &str) -> Option<&R> {
        self.rules.get(name).or_else(|| self.deleted.get(name)).map(|stored| &stored.rule)
    }

    /// Sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &R)> {
        self.rules.iter().map(|(name, stored)| (name, &stored.rule))
    }

    /// A number that distinguishes this rule from an earlier, deleted rule of the same name.
    pub fn incarnation(&self, name: &str) -> Option<u64> {
        self.rules.get(name).map(|stored| stored.salt)
    }

    /// A rule with masks in place of its secrets.
    pub fn masked(&self, name: &str) -> Option<R> {
        self.rules.get(name).map(StoredRule::masked)
    }
}

impl<R: Rule> Rules<R> {
    pub fn new(store: Store, router: Arc<TopicRouter>) -> Self {
        let store = RuleStore::new(store.redis().clone());
        let none = RuleSet { revision: 0, rules: BTreeMap::new(), deleted: BTreeMap::new() };
        Self { store, router, latest: Arc::new(Mutex::new(Arc::new(none))), listeners: Arc::default() }
    }

    /// Wakes this task whenever this daemon has written or deleted one of the rules.
    pub fn wake_on_change(&self, task: Wakeup) {
        lock(&self.listeners).push(task);
    }

    /// The rules, including every write that had returned on any daemon when this was called. It costs one call even
    /// when nothing has changed, so call it once for a whole batch of events.
    pub async fn current(&self) -> StoreResult<Arc<RuleSet<R>>> {
        self.as_of(&self.revisions().await?).await
    }

    /// With these, [`Rules::as_of`] gives the rules of several kinds for the cost of one call.
    pub async fn revisions(&self) -> StoreResult<Revisions> {
        self.store.revisions().await
    }

    /// The rules, including every write that had returned when `revisions` were read.
    pub async fn as_of(&self, revisions: &Revisions) -> StoreResult<Arc<RuleSet<R>>> {
        let (revision, mut latest) = (revisions.of(R::KIND), self.latest.lock().await);
        if latest.revision != revision {
            let rules = self.store.read_all(R::KIND).await?.into_iter().filter_map(decode).collect();
            let deleted = if R::KEEPS_DELETED { self.store.read_deleted(R::KIND).await? } else { Vec::new() };
            *latest = Arc::new(RuleSet { revision, rules, deleted: deleted.into_iter().filter_map(decode).collect() });
        }
        Ok(latest.clone())
    }

    /// Validates a rule and stores it, in place of any of that name. Returns it with its secrets masked.
    pub async fn put(&self, name: &Key, rule: R) -> Result<R, RuleError> {
        self.update(name, false, |_| Ok::<_, RuleError>(rule.clone())).await
    }

    /// Validates and, unless this is a `dry_run`, stores the rule that `change` makes of the stored one. If someone
    /// else writes that in between, `change` is called again.
    ///
    /// `change` and the caller both get rules with their secrets masked. A mask in the new rule is replaced by the
    /// stored rule's secret.
    pub async fn update<E: From<RuleError>>(
        &self,
        name: &Key,
        dry_run: bool,
        change: impl Fn(Option<R>) -> Result<R, E>,
    ) -> Result<R, E> {
        for _ in 0..MAX_ATTEMPTS {
            let (old_json, old) = self.read(name).await.map_err(RuleError::from)?;
            let rule = change(old.as_ref().map(StoredRule::masked))?;
            let before = old.as_ref().map(StoredRule::masked);
            let (json, masked) = self.prepare(rule, old)?;
            audit::note_item(name, before.as_ref(), Some(&masked));
            audit::save().await.map_err(RuleError::from)?;
            let outcome = match dry_run {
                true => self.check_room_for(name).await,
                false => self.write(name, Some(json), Some(&old_json)).await.map(drop),
            };
            if !matches!(outcome, Err(StoreError::Stale)) {
                return Ok(outcome.map(|()| masked).map_err(RuleError::from)?);
            }
        }
        Err(RuleError::from(StoreError::Conflict("other writers keep changing it; try again".into())).into())
    }

    /// Returns whether the rule existed.
    pub async fn delete(&self, name: &Key) -> StoreResult<bool> {
        let (_, old) = self.read(name).await?;
        audit::note_item(name, old.as_ref().map(StoredRule::masked).as_ref(), None);
        audit::save().await?;
        self.delete_expired(name).await
    }

    /// Like [`Rules::delete`], for housekeeping, which is no part of the caller's change.
    pub async fn delete_expired(&self, name: &str) -> StoreResult<bool> {
        self.write(name, None, None).await
    }

    /// Deletes a rule if `check` accepts it, which gets it with its secrets masked. Returns whether it existed.
    pub async fn delete_if<E: From<StoreError>>(
        &self,
        name: &Key,
        check: impl FnOnce(Option<R>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let (json, old) = self.read(name).await?;
        let old = old.as_ref().map(StoredRule::masked);
        audit::note_item(name, old.as_ref(), None);
        check(old)?;
        audit::save().await?;
        Ok(self.write(name, None, Some(&json)).await?)
    }

    async fn write(&self, name: &str, json: Option<String>, expected: Option<&str>) -> StoreResult<bool> {
        let existed = self.store.write(R::KIND, R::KEEPS_DELETED, name, json, expected).await?;
        lock(&self.listeners).iter().for_each(|&task| self.store.wake(task));
        Ok(existed)
    }

    /// The stored JSON of a rule, which is empty if there is none, and the rule.
    async fn read(&self, name: &Key) -> StoreResult<(String, Option<StoredRule<R>>)> {
        let json = self.store.read(R::KIND, name).await?;
        let stored = serde_json::from_str(&json).ok();
        Ok((json, stored))
    }

    /// Returns the JSON to store for `rule`, and the rule with its secrets masked.
    fn prepare(&self, mut rule: R, old: Option<StoredRule<R>>) -> Result<(String, R), RuleError> {
        let (salt, old) = old.map_or_else(|| (rand::random(), None), |old| (old.salt, Some(old.rule)));
        secrets::unmask(&mut rule, old.clone(), salt).map_err(RuleError::Invalid)?;
        rule.inherit(old.as_ref());
        rule.check(&self.router).map_err(RuleError::Invalid)?;
        let json = serde_json::json!(StoredRule { salt, rule: &rule }).to_string();
        if json.len() > MAX_BYTES {
            return Err(RuleError::Invalid(format!("the {} is larger than {} KiB", R::KIND.noun, MAX_BYTES >> 10)));
        }
        Ok((json, secrets::mask(rule, salt)))
    }

    async fn check_room_for(&self, name: &Key) -> StoreResult<()> {
        let current = self.current().await?;
        let is_full = current.get(name).is_none() && current.rules.len() >= R::KIND.limit;
        if is_full { Err(R::KIND.limit_error()) } else { Ok(()) }
    }
}

impl<R: Rule> StoredRule<R> {
    fn masked(&self) -> R {
        secrets::mask(self.rule.clone(), self.salt)
    }
}

/// Skips a rule that cannot be read, so that one written by a newer release does not disable the others. The parser's
/// error is not logged, because it may quote a secret.
fn decode<R: Rule>((name, json): (String, String)) -> Option<(Key, StoredRule<R>)> {
    let stored = serde_json::from_str(&json).ok();
    if stored.is_none() {
        tracing::error!(name, "this release cannot read a stored {}, and ignores it", R::KIND.noun);
    }
    Some((Key::new(&name).ok()?, stored?))
}
