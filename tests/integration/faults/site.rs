//! The processes of one run, and the links between them that can be cut.

use std::sync::Arc;

use serde_json::Value;

use super::TIMEOUT;
use super::fleet::Truth;
use crate::rig::{Cluster, Daemon, Mosquitto, Node, North, Proxy, Sentinels, Setup};

pub enum Servers {
    Single(Box<Node>, Proxy),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

impl Servers {
    pub fn single() -> Self {
        let node = Node::start(Setup::default(), "");
        let link = Proxy::to(&node.port);
        Self::Single(node.into(), link)
    }

    /// A primary, once the servers could bear its loss.
    pub fn primary(&self, choice: usize) -> usize {
        match self {
            Self::Single(..) => 0,
            Self::Sentinel(sentinels) => {
                sentinels.until_settled();
                sentinels.primary()
            }
            Self::Cluster(cluster) => {
                cluster.until_settled();
                cluster.primaries()[choice]
            }
        }
    }

    pub fn node(&mut self, index: usize) -> &mut Node {
        match self {
            Self::Single(node, _) => node,
            Self::Sentinel(Sentinels { nodes, .. }) | Self::Cluster(Cluster { nodes, .. }) => &mut nodes[index],
        }
    }

    fn url(&self) -> String {
        match self {
            Self::Single(_, link) => link.url("redis"),
            Self::Sentinel(sentinels) => sentinels.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }
}

pub struct Site {
    pub north: Arc<North>,
    pub daemons: Vec<Daemon>,
    /// From each daemon to the broker.
    pub links: Vec<Proxy>,
    pub broker: Mosquitto,
    pub servers: Servers,
}

impl Site {
    pub fn start(servers: Servers, daemons: usize) -> Self {
        let broker = Mosquitto::start();
        let links: Vec<_> = (0..daemons).map(|_| Proxy::to(&broker.port)).collect();
        let daemon = |(index, link): (usize, &Proxy)| {
            let launch = Daemon::at(&servers.url(), &link.url("mqtt")).set("INSTANCE", format!("daemon-{index}"));
            let launch = launch.set("INGEST__PRESETS", "sagoo,tasmota");
            // Flapping would take numbers out of `seq` for events that are not announced.
            launch.set("PRESENCE__FLAP_COUNT", 0).timeout(&TIMEOUT.as_secs().to_string()).start()
        };
        let north = Arc::new(North::new(&broker.port));
        Self { north, daemons: links.iter().enumerate().map(daemon).collect(), links, broker, servers }
    }

    /// Where a daemon's count of the devices online is not the truth.
    pub fn disagreements(&self, truth: &Truth) -> Vec<String> {
        let alive = truth.values().filter(|changes| changes.len() % 2 == 1).count();
        let answers = self.daemons.iter().map(|daemon| daemon.call("GET", "/stats", Value::Null).json);
        answers.filter(|stats| stats["online"] != alive).map(|stats| format!("{alive} are alive: {stats}")).collect()
    }
}
