//! One Sentinel or one node of a cluster, which can say which servers take writes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fred::prelude::*;
use fred::types::cluster::ClusterRouting;
use fred::types::config::Server;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::link::Link;
use super::{StoreError, StoreResult};

const PROMPT: Duration = Duration::from_millis(500);
/// The states of a failover in which a replica may have been promoted, while the old primary is still named.
const PROMOTING: [&str; 3] = ["select_slave", "send_slaveof_noone", "wait_promotion"];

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

pub(super) struct Adviser {
    server: Server,
    link: Link,
    /// Held by a survey, so that questions do not pile up before one that hangs.
    pub turn: Arc<Mutex<()>>,
    /// False from a question that it left unanswered until its next layout.
    is_prompt: AtomicBool,
}

impl Adviser {
    pub fn new(config: &Config, server: Server) -> Self {
        let mut login = config.clone();
        if let ServerConfig::Sentinel { username, password, .. } = &config.server {
            (login.username, login.password, login.database) = (username.clone(), password.clone(), None);
        }
        let link = Link::new(login.into(), server.clone(), Arc::default());
        Self { server, link, turn: Arc::default(), is_prompt: true.into() }
    }

    pub async fn layout(&self, config: &ServerConfig) -> StoreResult<Layout> {
        let mut layout = match config {
            ServerConfig::Sentinel { service_name, .. } => self.service_layout(service_name).await?,
            _ => self.cluster_layout().await?,
        };
        layout.advisers.push(self.server.clone());
        self.is_prompt.store(true, Ordering::Relaxed);
        Ok(layout)
    }

    /// Whether this Sentinel is replacing the primary of `epoch`, or knows that another has.
    /// One that does not answer promptly is taken to know nothing.
    pub async fn knows_of_failover(&self, service: &str, epoch: u64) -> bool {
        if !self.is_prompt.load(Ordering::Relaxed) {
            return false;
        }
        let Ok(Ok(about)) = timeout(PROMPT, self.about(service)).await else {
            self.is_prompt.store(false, Ordering::Relaxed);
            return false;
        };
        epoch_of(&about) > epoch || about.get("failover-state").is_some_and(|state| PROMOTING.contains(&state.as_str()))
    }

    async fn service_layout(&self, service: &str) -> StoreResult<Layout> {
        let epoch = epoch_of(&self.about(service).await?);
        let (host, port): (String, u16) = self.link.ask("SENTINEL", &["GET-MASTER-ADDR-BY-NAME", service]).await?;
        // Under the old epoch, a new address could be overruled by a Sentinel that still names the old one.
        if epoch_of(&self.about(service).await?) != epoch {
            return Err(StoreError::Unreachable("a failover is under way".into()));
        }
        let peers: Vec<Fields> = self.link.ask("SENTINEL", &["SENTINELS", service]).await?;
        let address = |peer: &Fields| Some(Server::new(peer.get("ip")?.as_str(), peer.get("port")?.parse().ok()?));
        let advisers = peers.iter().filter_map(address).collect();
        Ok(Layout { ranges: vec![(0, Server::new(host, port))], advisers, epoch })
    }

    async fn about(&self, service: &str) -> StoreResult<Fields> {
        self.link.ask("SENTINEL", &["MASTER", service]).await.map_err(|error| match error {
            StoreError::Refused(cause) => StoreError::Refused(format!("{cause} (asking a Sentinel about {service:?})")),
            other => other,
        })
    }

    async fn cluster_layout(&self) -> StoreResult<Layout> {
        let Self { server, link, .. } = self;
        // A node that is cut off from the others, or has just started, has an old view and knows it.
        if !link.ask::<String>("CLUSTER", &["INFO"]).await?.contains("cluster_state:ok") {
            return Err(StoreError::Unreachable(format!("{server} says that the cluster is down")));
        }
        let routing = ClusterRouting::from_cluster_slots(link.ask("CLUSTER", &["SLOTS"]).await?, server.host.clone())?;
        let ranges = routing.slots().iter().map(|range| (range.start, range.primary.clone())).collect();
        Ok(Layout { ranges, advisers: routing.unique_primary_nodes(), epoch: 0 })
    }
}

fn epoch_of(about: &Fields) -> u64 {
    about.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0)
}
