//! Tracks which primary serves each key, through failovers and resharding.
//!
//! fred's own routing is not used. In version 10.1 it hangs once a slot has migrated, can pair an answer with the
//! wrong call after ASK, and stays with a primary that Sentinels have replaced for as long as that primary is up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;

use fred::prelude::*;
use fred::types::config::Server;
use futures::future::{join_all, select_ok};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connection::{ConnectOptions, ReconnectingConnection};
use super::discovery::{DiscoveryNode, Layout};
use super::error::{StoreError, StoreResult};
use super::replicas::Replicas;
use crate::runtime::lock;

/// A primary that Sentinels have replaced gives no sign of it, so they are asked even when all is well.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const CLUSTER_INTERVAL: Duration = Duration::from_secs(60);
const REFRESH_SPACING: Duration = Duration::from_millis(100);
/// If no Sentinel has confirmed our epoch for this long, the Sentinels have been set up anew, and a lower epoch is
/// accepted.
const EPOCH_LIFETIME: Duration = Duration::from_secs(10);

/// The connections to one primary. Bulk work has its own, so that a heartbeat or a query never queues behind it.
pub(super) struct Primary {
    pub server: Server,
    pub high_priority: ReconnectingConnection,
    pub bulk: ReconnectingConnection,
    pub replicas: Replicas,
}

pub(super) struct Topology {
    pub config: Arc<ConnectOptions>,
    /// Rises when a connection or a primary is replaced, either of which may mean lost writes.
    pub interruptions: Arc<AtomicU64>,
    pub primaries: watch::Sender<BTreeMap<Server, Arc<Primary>>>,
    routing: Mutex<Routing>,
    refresh_wanted: Arc<Notify>,
    watcher_started: Once,
}

struct Routing {
    ranges: Vec<(u16, Arc<Primary>)>,
    /// The nodes that can be asked for the layout, each with the time at which a layout last listed it.
    discovery_nodes: BTreeMap<Server, (Arc<DiscoveryNode>, Instant)>,
    epoch: u64,
    confirmed: Instant,
}

impl Topology {
    pub fn new(config: ConnectOptions) -> Arc<Self> {
        let routing =
            Routing { ranges: Vec::new(), discovery_nodes: BTreeMap::new(), epoch: 0, confirmed: Instant::now() };
        let topology = Self {
            config: config.into(),
            interruptions: Arc::default(),
            primaries: watch::Sender::default(),
            routing: routing.into(),
            refresh_wanted: Arc::default(),
            watcher_started: Once::new(),
        };
        let ranges =
            topology.seeds().filter(|_| topology.config.server.is_centralized()).map(|server| (0, server)).collect();
        topology.apply_layout(Layout { ranges, ..Layout::default() });
        topology.into()
    }

    /// Finds the primaries, and starts the background task that keeps them current.
    pub async fn discover(self: &Arc<Self>) -> StoreResult<()> {
        if self.primaries.borrow().is_empty() {
            self.refresh().await?;
        }
        self.watcher_started.call_once(|| {
            self.check_replicas();
            tokio::spawn(Self::watch_layout(Arc::downgrade(self), self.refresh_wanted.clone()));
        });
        Ok(())
    }

    async fn watch_layout(topology: Weak<Self>, refresh_wanted: Arc<Notify>) {
        loop {
            let requested = timeout(POLL_INTERVAL, refresh_wanted.notified()).await.is_ok();
            let Some(topology) = topology.upgrade() else { return };
            topology.check_replicas();
            let is_due = match topology.config.server {
                ServerConfig::Sentinel { .. } => true,
                ServerConfig::Clustered { .. } => {
                    requested || lock(&topology.routing).confirmed.elapsed() > CLUSTER_INTERVAL
                }
                _ => false,
            };
            if is_due {
                // The error is ignored, because the calls that fail in the meantime report the problem.
                topology.refresh().await.ok();
            }
            if requested {
                sleep(REFRESH_SPACING).await;
            }
        }
    }

    fn check_replicas(&self) {
        // Under Sentinel or in a cluster, a new replica may be promoted at any moment, so it must be noticed as soon
        // as it appears.
        let eager = !self.config.server.is_centralized();
        for primary in self.primaries.borrow().values().map(Arc::downgrade) {
            tokio::spawn(async move {
                while let Some(primary) = primary.upgrade()
                    && primary.replicas.check(eager).await
                {}
            });
        }
    }

    /// Waits for any promotion in progress to end, and fails if the Sentinels have replaced the primary that we use.
    /// All Sentinels are asked, because at first only the one that leads a failover knows of it.
    pub async fn verify_primary(&self) -> StoreResult<()> {
        let ServerConfig::Sentinel { service_name, .. } = &self.config.server else { return Ok(()) };
        let (discovery_nodes, ours) = {
            let routing = lock(&self.routing);
            (routing.discovery_nodes.clone(), routing.epoch)
        };
        let epochs = join_all(discovery_nodes.values().map(|(node, _)| node.settled_epoch(service_name))).await;
        if epochs.into_iter().flatten().any(|epoch| epoch > ours) {
            self.request_refresh();
            return Err(StoreError::Unreachable("its primary has been replaced, and may have lost writes".into()));
        }
        Ok(())
    }

    pub fn primary(&self, slot: u16) -> StoreResult<Arc<Primary>> {
        let ranges = &lock(&self.routing).ranges;
        let range = ranges[..ranges.partition_point(|&(first, _)| first <= slot)].last();
        range
            .map(|(_, primary)| primary.clone())
            .ok_or_else(|| StoreError::Unreachable(format!("no server has slot {slot}")))
    }

    /// Asks the background task to look the layout up again soon.
    pub fn request_refresh(&self) {
        self.refresh_wanted.notify_one();
    }

    /// Asks every discovery node for the layout, and returns at the first answer. Later answers are applied as they
    /// arrive.
    async fn refresh(self: &Arc<Self>) -> StoreResult<()> {
        let discovery_nodes = lock(&self.routing).discovery_nodes.clone();
        let fetch = |(node, _): (Arc<DiscoveryNode>, _)| {
            let (topology, fetching) = (self.clone(), node.fetching.clone().try_lock_owned().ok()?);
            Some(tokio::spawn(async move {
                let _fetching = fetching;
                node.layout(&topology.config.server).await.map(|layout| topology.apply_layout(layout))
            }))
        };
        let requests: Vec<_> = discovery_nodes.into_values().filter_map(fetch).collect();
        let unanswered = || StoreError::Unreachable("no server says which is the primary".into());
        if requests.is_empty() {
            return Err(unanswered());
        }
        let answers = requests.into_iter().map(|task| Box::pin(async { task.await.map_err(|_| unanswered())? }));
        select_ok(answers).await.map(drop)
    }

    fn apply_layout(&self, layout: Layout) {
        let mut routing = lock(&self.routing);
        if layout.epoch < routing.epoch && routing.confirmed.elapsed() < EPOCH_LIFETIME {
            return;
        }
        let old = self.primaries.borrow().clone();
        let servers: BTreeSet<_> = layout.ranges.iter().map(|(_, server)| server).collect();
        let primary = |server: &Server| old.get(server).cloned().unwrap_or_else(|| self.new_primary(server));
        let primaries: BTreeMap<_, _> = servers.into_iter().map(|server| (server.clone(), primary(server))).collect();
        let (mut discovery_nodes, now) = (std::mem::take(&mut routing.discovery_nodes), Instant::now());
        for server in self.seeds().chain(layout.discovery_nodes) {
            let new = || (DiscoveryNode::new(&self.config, server.clone()).into(), now);
            discovery_nodes.entry(server.clone()).or_insert_with(new).1 = now;
        }
        // Sentinels can disagree on who their peers are, so one that a single answer leaves out is kept for a while.
        let lifetime = if self.config.server.is_sentinel() { EPOCH_LIFETIME } else { Duration::ZERO };
        discovery_nodes.retain(|_, (_, listed)| now - *listed <= lifetime);
        *routing = Routing {
            discovery_nodes,
            ranges: layout.ranges.iter().map(|(first, server)| (*first, primaries[server].clone())).collect(),
            epoch: layout.epoch,
            confirmed: now,
        };
        if !old.keys().eq(primaries.keys()) {
            if !old.is_empty() {
                let names: Vec<_> = primaries.keys().map(ToString::to_string).collect();
                tracing::warn!(primaries = names.join(" "), "Redis has other primaries; following them");
                self.interruptions.fetch_add(1, Ordering::Relaxed);
            }
            self.primaries.send_replace(primaries);
        }
    }

    /// fred leaves the brackets on an IPv6 address.
    fn seeds(&self) -> impl Iterator<Item = Server> + use<> {
        self.config.server.hosts().into_iter().map(|seed| Server::new(seed.host.trim_matches(['[', ']']), seed.port))
    }

    /// Only the loss of the high-priority connection counts as an interruption. It is never idle, whereas the server
    /// may close the bulk connection for being idle.
    fn new_primary(&self, server: &Server) -> Arc<Primary> {
        let connection = |losses| ReconnectingConnection::new(self.config.clone(), server.clone(), losses);
        let (high_priority, bulk) = (connection(self.interruptions.clone()), connection(Arc::default()));
        Primary {
            server: server.clone(),
            high_priority,
            bulk,
            replicas: Replicas::new(self.config.clone(), server.clone()),
        }
        .into()
    }
}
