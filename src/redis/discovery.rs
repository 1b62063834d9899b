//! Asks one Sentinel or one cluster node which servers are the primaries.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fred::prelude::*;
use fred::types::cluster::ClusterRouting;
use fred::types::config::Server;
use tokio::time::{Instant, sleep, timeout};

use super::connection::{ConnectOptions, ReconnectingConnection};
use super::error::{StoreError, StoreResult};
use crate::runtime::lock;

const ANSWER_TIMEOUT: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a Sentinel may keep failing or answering slowly before we go on without it.
const MAX_UNRESPONSIVE: Duration = Duration::from_secs(1);
/// The longest that a promotion is waited for. Sentinel gives up a stuck one only after minutes, and events cannot
/// wait that long.
const MAX_PROMOTION: Duration = Duration::from_secs(4);
/// The failover states in which a replica may already have been promoted while the Sentinel still names the old
/// primary.
const PROMOTING: [&str; 3] = ["select_slave", "send_slaveof_noone", "wait_promotion"];

#[derive(Default)]
pub(super) struct Layout {
    /// Each primary with the first slot of a range that it serves, in order of slots.
    pub ranges: Vec<(u16, Server)>,
    /// Other nodes that can be asked for the layout.
    pub discovery_nodes: Vec<Server>,
    /// Rises with each failover that Sentinels make.
    pub epoch: u64,
}

type Fields = HashMap<String, String>;

/// Measures how long a condition has been true without a break. It is shared, so that all callers count from the same
/// start and do not each wait for the full time.
#[derive(Default)]
struct ConditionTimer(Mutex<Option<Instant>>);

impl ConditionTimer {
    fn update(&self, is_true: bool) {
        let mut since = lock(&self.0);
        *since = is_true.then(|| since.unwrap_or_else(Instant::now));
    }

    fn elapsed(&self) -> Option<Duration> {
        lock(&self.0).map(|since| since.elapsed())
    }
}

pub(super) struct DiscoveryNode {
    server: Server,
    connection: ReconnectingConnection,
    /// Held while the layout is being fetched, so that requests do not pile up on a node that hangs.
    pub fetching: Arc<tokio::sync::Mutex<()>>,
    unresponsive: ConditionTimer,
    promotion: ConditionTimer,
}

impl DiscoveryNode {
    pub fn new(config: &ConnectOptions, server: Server) -> Self {
        let mut login = config.clone();
        if let ServerConfig::Sentinel { username, password, .. } = &config.server {
            (login.config.username, login.config.password, login.config.database) =
                (username.clone(), password.clone(), None);
        }
        let connection = ReconnectingConnection::new(login.into(), server.clone(), Arc::default());
        Self {
            server,
            connection,
            fetching: Arc::default(),
            unresponsive: ConditionTimer::default(),
            promotion: ConditionTimer::default(),
        }
    }

    pub async fn layout(&self, config: &ServerConfig) -> StoreResult<Layout> {
        let mut layout = match config {
            ServerConfig::Sentinel { service_name, .. } => self.service_layout(service_name).await?,
            _ => self.cluster_layout().await?,
        };
        layout.discovery_nodes.push(self.server.clone());
        Ok(layout)
    }

    /// Waits until this Sentinel is not promoting a replica, and returns its epoch. `None` if it does not answer.
    pub async fn settled_epoch(&self, service: &str) -> Option<u64> {
        while self.unresponsive.elapsed().is_none_or(|elapsed| elapsed < MAX_UNRESPONSIVE) {
            match timeout(ANSWER_TIMEOUT, self.master_info(service)).await {
                Ok(Ok(_)) if self.promotion.elapsed().is_some_and(|elapsed| elapsed < MAX_PROMOTION) => {}
                Ok(Ok(master_info)) => return Some(epoch_of(&master_info)),
                _ => self.unresponsive.update(true),
            }
            sleep(POLL_INTERVAL).await;
        }
        None
    }

    async fn service_layout(&self, service: &str) -> StoreResult<Layout> {
        let epoch = epoch_of(&self.master_info(service).await?);
        let (host, port): (String, u16) =
            self.connection.query("SENTINEL", &["GET-MASTER-ADDR-BY-NAME", service]).await?;
        // The address must belong to the epoch. If a new address were stored under the old epoch, a Sentinel that
        // still names the old address could overwrite it.
        if epoch_of(&self.master_info(service).await?) != epoch {
            return Err(StoreError::Unreachable("a failover is under way".into()));
        }
        let peers: Vec<Fields> = self.connection.query("SENTINEL", &["SENTINELS", service]).await?;
        let address = |peer: &Fields| Some(Server::new(peer.get("ip")?.as_str(), peer.get("port")?.parse().ok()?));
        let discovery_nodes = peers.iter().filter_map(address).collect();
        Ok(Layout { ranges: vec![(0, Server::new(host, port))], discovery_nodes, epoch })
    }

    async fn master_info(&self, service: &str) -> StoreResult<Fields> {
        let asked = Instant::now();
        let answer = self.connection.query::<Fields>("SENTINEL", &["MASTER", service]).await;
        self.unresponsive.update(answer.is_err() || asked.elapsed() > ANSWER_TIMEOUT);
        let master_info = answer.map_err(|error| match error {
            StoreError::Refused(cause) => StoreError::Refused(format!("{cause} (asking a Sentinel about {service:?})")),
            other => other,
        })?;
        self.promotion
            .update(master_info.get("failover-state").is_some_and(|state| PROMOTING.contains(&state.as_str())));
        Ok(master_info)
    }

    async fn cluster_layout(&self) -> StoreResult<Layout> {
        let Self { server, connection, .. } = self;
        // A node that is cut off from the others, or has just started, has an outdated slot map, and reports the
        // cluster as down.
        if !connection.query::<String>("CLUSTER", &["INFO"]).await?.contains("cluster_state:ok") {
            return Err(StoreError::Unreachable(format!("{server} says that the cluster is down")));
        }
        let routing =
            ClusterRouting::from_cluster_slots(connection.query("CLUSTER", &["SLOTS"]).await?, server.host.clone())?;
        // A node that has never met another does not know its own address, and gives a blank one.
        let named = |node: &Server| {
            Server::new(if node.host.is_empty() { &server.host } else { &node.host }.clone(), node.port)
        };
        let ranges = routing.slots().iter().map(|range| (range.start, named(&range.primary))).collect();
        Ok(Layout { ranges, discovery_nodes: routing.unique_primary_nodes().iter().map(named).collect(), epoch: 0 })
    }
}

fn epoch_of(master_info: &Fields) -> u64 {
    master_info.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0)
}
