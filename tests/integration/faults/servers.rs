//! The Redis servers of one run.

use crate::rig::{Cluster, Node, Proxy, Sentinels, Setup};

pub enum Servers {
    Single(Box<Node>, Proxy),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

impl Servers {
    pub fn single(setup: Setup) -> Self {
        let node = Node::start(Setup { network: None, ..setup }, "");
        let link = Proxy::to(&node.port);
        Self::Single(node.into(), link)
    }

    pub fn sentinel(setup: Setup) -> Self {
        Self::Sentinel(Sentinels::with(setup))
    }

    pub fn cluster(setup: Setup) -> Self {
        Self::Cluster(Cluster::with(setup, true))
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

    /// Those that hold data.
    pub fn nodes(&mut self) -> &mut [Node] {
        match self {
            Self::Single(node, _) => std::slice::from_mut(node),
            Self::Sentinel(Sentinels { nodes, .. }) | Self::Cluster(Cluster { nodes, .. }) => nodes,
        }
    }

    pub fn node(&mut self, index: usize) -> &mut Node {
        &mut self.nodes()[index]
    }

    pub fn url(&self) -> String {
        match self {
            Self::Single(_, link) => link.url("redis"),
            Self::Sentinel(sentinels) => sentinels.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    /// The program and its version, such as `Valkey 9.1.0`.
    pub fn make(&mut self) -> String {
        let info: String = self.node(0).call(&["INFO", "server"]);
        let version = |field| info.lines().find_map(|line| line.strip_prefix(field));
        let valkey = version("valkey_version:").map(|version| format!("Valkey {version}"));
        valkey.unwrap_or_else(|| format!("Redis {}", version("redis_version:").unwrap()))
    }
}
