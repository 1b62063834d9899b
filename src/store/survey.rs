//! Asks one Sentinel or one node of a cluster which servers take writes.

use std::collections::HashMap;

use fred::prelude::*;
use fred::types::CustomCommand;
use fred::types::cluster::ClusterRouting;
use fred::types::config::Server;

use super::link::Link;
use super::{StoreError, StoreResult};

#[derive(Default)]
pub(super) struct Layout {
    /// Each primary with the first slot of a range that it serves, in order of slots.
    pub ranges: Vec<(u16, Server)>,
    /// Others who can be asked.
    pub advisers: Vec<Server>,
    /// Rises with each failover that Sentinels make.
    pub epoch: u64,
}

type Fields = HashMap<String, String>;

pub(super) async fn ask_sentinel(link: &Link, service: &str) -> StoreResult<Layout> {
    let epoch = ask_epoch(link, service).await?;
    let (host, port): (String, u16) = ask(link, "SENTINEL", &["GET-MASTER-ADDR-BY-NAME", service]).await?;
    // Under the old epoch, a new address could be overruled by a Sentinel that still names the old one.
    if ask_epoch(link, service).await? != epoch {
        return Err(StoreError::Unreachable("a failover is under way".into()));
    }
    let peers: Vec<Fields> = ask(link, "SENTINEL", &["SENTINELS", service]).await?;
    let address = |peer: &Fields| Some(Server::new(peer.get("ip")?.as_str(), peer.get("port")?.parse().ok()?));
    let advisers = peers.iter().filter_map(address).collect();
    Ok(Layout { ranges: vec![(0, Server::new(host, port))], advisers, epoch })
}

async fn ask_epoch(link: &Link, service: &str) -> StoreResult<u64> {
    let about: Fields = ask(link, "SENTINEL", &["MASTER", service]).await.map_err(|error| match error {
        StoreError::Refused(cause) => StoreError::Refused(format!("{cause} (asking a Sentinel about {service:?})")),
        other => other,
    })?;
    Ok(about.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0))
}

pub(super) async fn ask_cluster(link: &Link, node: &Server) -> StoreResult<Layout> {
    // A node that is cut off from the others, or has just started, has an old view and knows it.
    if !ask::<String>(link, "CLUSTER", &["INFO"]).await?.contains("cluster_state:ok") {
        return Err(StoreError::Unreachable(format!("{node} says that the cluster is down")));
    }
    let routing = ClusterRouting::from_cluster_slots(ask(link, "CLUSTER", &["SLOTS"]).await?, node.host.clone())?;
    let ranges = routing.slots().iter().map(|range| (range.start, range.primary.clone())).collect();
    Ok(Layout { ranges, advisers: routing.unique_primary_nodes(), epoch: 0 })
}

pub(super) async fn ask<T: FromValue>(link: &Link, command: &'static str, words: &[&str]) -> StoreResult<T> {
    let words: Vec<Value> = words.iter().map(|&word| word.into()).collect();
    link.call(|client| async move { client.custom(CustomCommand::new_static(command, None, false), words).await }).await
}
