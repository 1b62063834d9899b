//! Assembles scripts from `lua/`, and runs those that work on a partition.
//!
//! No array in a reply, however nested, may start with a user's text. fred takes a short one that
//! starts with a word such as `message` or `subscribe` for pub/sub traffic, and alters or drops it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use fred::prelude::*;

use super::client::Lane;
use super::{Partition, Store, StoreError, StoreResult};

pub(super) type Script = LazyLock<fred::types::scripts::Script>;

/// `script!("name", ["a", "b"])` is `lua/name.lua` behind `lua/lib/a.lua` and `lua/lib/b.lua`.
macro_rules! script {
    ($name:literal, [$($library:literal),*]) => {
        std::sync::LazyLock::new(|| {
            fred::types::scripts::Script::from_lua(concat!(
                $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store/lua/lib/", $library, ".lua")),)*
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store/lua/", $name, ".lua")),
            ))
        })
    };
}
pub(super) use script;

/// Counts a call when it ends, in whatever way.
struct Stirring<'a>(&'a AtomicU64);

impl Drop for Stirring<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Store {
    /// Rises whenever this daemon may have given the partition an earlier deadline, or Redis may have lost writes.
    pub fn stirs(&self, partition: Partition) -> u64 {
        self.0.stirs[partition.index()].load(Ordering::Relaxed) + self.interruptions()
    }

    /// Runs a script that opens with `lib/partition.lua`, given the status keys of `devices`.
    pub(super) async fn on_partition<T: FromValue>(
        &self,
        lane: Lane,
        script: &Script,
        partition: Partition,
        devices: &[&str],
        arguments: Vec<Value>,
    ) -> StoreResult<T> {
        let mut keys = self.0.keys.of(partition).core().to_vec();
        keys.extend(self.0.keys.statuses(devices.iter().copied()));
        let _stirring = (!devices.is_empty()).then(|| Stirring(&self.0.stirs[partition.index()]));
        let (head, result): (String, Value) = self.eval(lane, script, keys, arguments).await?;
        self.0.heads.observe(partition, head.parse()?);
        Ok(result.convert()?)
    }

    /// Runs a script, and sets Redis up again if the script finds it empty.
    pub(super) async fn eval<T: FromValue>(
        &self,
        lane: Lane,
        script: &Script,
        keys: Vec<Key>,
        arguments: Vec<Value>,
    ) -> StoreResult<T> {
        let emptied_before = self.0.emptied.get();
        let outcome = self.0.redis.eval(lane, script, keys, arguments).await;
        if let Err(StoreError::Emptied) = outcome {
            Box::pin(self.start_over(emptied_before)).await?;
        }
        outcome
    }
}
