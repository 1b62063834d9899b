//! What the Redis servers say about themselves.

use std::collections::HashMap;

use fred::prelude::*;
use fred::types::config::Server;
use fred::types::{CustomCommand, InfoKind};

use super::{Redis, StoreResult};

/// One primary's `INFO`, and the setting that `INFO` does not show.
#[derive(Debug, Clone)]
pub struct ServerFacts {
    pub address: String,
    info: HashMap<String, String>,
    /// `None` where `CONFIG` is denied.
    pub notify_keyspace_events: Option<String>,
}

impl ServerFacts {
    pub fn get(&self, field: &str) -> Option<&str> {
        self.info.get(field).map(String::as_str)
    }

    pub fn number(&self, field: &str) -> Option<u64> {
        self.get(field)?.parse().ok()
    }

    /// `None` if it cannot be told.
    pub fn announces_expiry(&self) -> Option<bool> {
        self.notify_keyspace_events.as_ref().map(|flags| flags.contains('E') && flags.contains(['x', 'A']))
    }

    /// The policy, if it lets Redis drop keys when it is full.
    pub fn eviction_policy(&self) -> Option<&str> {
        self.get("maxmemory_policy").filter(|&policy| policy != "noeviction")
    }
}

impl Redis {
    pub async fn facts(&self) -> StoreResult<Vec<ServerFacts>> {
        let mut facts = Vec::new();
        for server in self.primaries() {
            let node = self.client().with_cluster_node(server.clone());
            let ask = || CustomCommand::new_static("CONFIG", None, false);
            let question = || vec!["GET", "notify-keyspace-events"];
            let (info, setting): (String, FredResult<Vec<String>>) = match self.is_cluster() {
                true => (node.info(None).await?, node.custom(ask(), question()).await),
                false => (self.client().info(None).await?, self.client().custom(ask(), question()).await),
            };
            let notify_keyspace_events = setting.ok().and_then(|pair| pair.into_iter().nth(1));
            facts.push(ServerFacts { address: server.to_string(), info: parse_info(&info), notify_keyspace_events });
        }
        Ok(facts)
    }

    /// Each primary's used memory and its `maxmemory`, if it has one.
    pub async fn memory(&self) -> StoreResult<Vec<(u64, Option<u64>)>> {
        let mut memory = Vec::new();
        for server in self.primaries() {
            let info: String = match self.is_cluster() {
                true => self.client().with_cluster_node(server).info(Some(InfoKind::Memory)).await?,
                false => self.client().info(Some(InfoKind::Memory)).await?,
            };
            let info = parse_info(&info);
            let bytes = |field: &str| info.get(field).and_then(|value| value.parse().ok()).unwrap_or(0);
            memory.push((bytes("used_memory"), Some(bytes("maxmemory")).filter(|&limit| limit > 0)));
        }
        Ok(memory)
    }

    /// The servers that take writes right now, sorted.
    pub(super) fn primaries(&self) -> Vec<Server> {
        let client = self.client();
        let mut primaries = match (client.cached_cluster_state(), client.sentinel_primary()) {
            (Some(cluster), _) => cluster.unique_primary_nodes(),
            (None, Some(primary)) => vec![primary],
            (None, None) => self.config().server.hosts(),
        };
        primaries.sort();
        primaries
    }
}

fn parse_info(text: &str) -> HashMap<String, String> {
    text.lines().filter_map(|line| line.split_once(':')).map(|(name, value)| (name.into(), value.into())).collect()
}
