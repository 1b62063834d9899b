//! A Redis Cluster of three primaries, which fails over after a second and a half of silence.

use super::{Node, Setup, until};

const PRIMARIES: usize = 3;
const SLOTS: usize = 16_384;
const CONFIG: &str = "cluster-enabled yes\ncluster-node-timeout 1500\ncluster-replica-validity-factor 0\n\
                      cluster-allow-replica-migration no\nrepl-ping-replica-period 1";

pub struct Cluster {
    /// The first primaries, then a replica of each.
    pub nodes: Vec<Node>,
    scheme: &'static str,
}

impl Cluster {
    pub fn start() -> Self {
        Self::with(Setup::default(), true)
    }

    pub fn with(setup: Setup, replicas: bool) -> Self {
        let nodes: Vec<_> = (0..PRIMARIES * (1 + usize::from(replicas))).map(|_| Node::start(setup, CONFIG)).collect();
        for (index, node) in nodes.iter().enumerate() {
            node.call::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            let slots: Vec<_> = (0..SLOTS).filter(|slot| slot * PRIMARIES / SLOTS == index).collect();
            if !slots.is_empty() {
                redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots).exec(&mut node.connection().unwrap()).unwrap();
            }
            for earlier in &nodes[..index] {
                node.call::<()>(&["CLUSTER", "MEET", "127.0.0.1", &earlier.own_port().to_string()]);
            }
        }
        for (primary, replica) in nodes.iter().zip(&nodes[PRIMARIES..]) {
            let follow = || replica.try_call::<()>(&["CLUSTER", "REPLICATE", &id(primary)]).is_ok();
            until("the replica knows its primary", follow);
        }
        let cluster = Self { nodes, scheme: setup.scheme() };
        cluster.until_settled();
        cluster
    }

    /// It names one node, from which a daemon learns the rest.
    pub fn url(&self) -> String {
        format!("{}-cluster://{}", self.scheme, self.nodes[0].service_port().address())
    }

    /// Places in `nodes`.
    pub fn primaries(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&index| self.nodes[index].is_primary()).collect()
    }

    /// The other node of a primary and its replica.
    pub fn partner(&self, index: usize) -> usize {
        (index + PRIMARIES) % self.nodes.len()
    }

    /// Has a primary's replica take over in good order.
    pub fn fail_over(&self, primary: usize) {
        let replica = &self.nodes[self.partner(primary)];
        replica.call::<()>(&["CLUSTER", "FAILOVER"]);
        until("the replica is promoted", || replica.is_primary());
    }

    /// The slots in which a node has partitions.
    pub fn busy_slots(&self, index: usize) -> Vec<u16> {
        let node = &self.nodes[index];
        let keys: Vec<String> = node.call(&["KEYS", "presenced:*:state"]);
        let mut slots: Vec<u16> = keys.iter().map(|key| node.call(&["CLUSTER", "KEYSLOT", key])).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    /// Moves a slot key by key, as `redis-cli --cluster reshard` does, and calls `midway` after the first key.
    pub fn move_slot(&self, slot: u16, from: usize, to: usize, midway: impl FnOnce()) {
        let (slot, source, target) = (slot.to_string(), &self.nodes[from], &self.nodes[to]);
        target.call::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source)]);
        source.call::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target)]);
        let mut midway = Some(midway);
        while let Some(key) = source.call::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"]).pop() {
            source.call::<()>(&["MIGRATE", "127.0.0.1", &target.service_port().to_string(), &key, "0", "30000"]);
            midway.take().into_iter().for_each(|midway| midway());
        }
        for node in [target, source] {
            node.call::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &id(target)]);
        }
    }

    /// Waits until every node serves or follows, and sees the others do so.
    pub fn until_settled(&self) {
        let is_well = |node: &Node| {
            let ask = |what| node.try_call::<String>(&["CLUSTER", what]).unwrap_or_default();
            let view = ask("NODES");
            (node.is_primary() || node.is_being_fed())
                && ask("INFO").contains("cluster_state:ok")
                && (view.matches("master").count(), view.lines().count()) == (PRIMARIES, self.nodes.len())
                && !view.contains("fail")
        };
        until("the cluster is whole", || self.nodes.iter().all(is_well));
    }
}

fn id(node: &Node) -> String {
    node.call(&["CLUSTER", "MYID"])
}
