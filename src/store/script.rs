//! Assembles scripts from `lua/`, and runs those that work on a partition.
//!
//! No array in a reply, however nested, may start with a user's text. fred takes a short one that
//! starts with a word such as `message` or `subscribe` for pub/sub traffic, and alters or drops it.

use std::sync::LazyLock;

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

impl Store {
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
