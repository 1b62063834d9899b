//! A primary, a replica and three Sentinels, which fail over after two seconds of silence.
//!
//! With one second, which is how often they ping, they take each new primary for dead a second after its
//! promotion. If the old one is back by then they return to it, though it has replicated nothing.

use std::collections::HashMap;

use super::{Node, Setup, eventually, until};

const SERVICE: &str = "fleet";

pub struct Sentinels {
    pub nodes: Vec<Node>,
    pub sentinels: Vec<Node>,
    scheme: &'static str,
}

impl Sentinels {
    pub fn start() -> Self {
        Self::with(Setup::default())
    }

    pub fn with(setup: Setup) -> Self {
        let primary = Node::start(setup, "");
        let replica = Node::start(setup, &format!("replicaof 127.0.0.1 {}", primary.service_port()));
        until("the replica follows", || replica.is_following());
        let config = format!(
            "sentinel monitor {SERVICE} 127.0.0.1 {} 2\nsentinel down-after-milliseconds {SERVICE} 2000\n\
             sentinel failover-timeout {SERVICE} 3000",
            primary.service_port()
        );
        let setup = Setup { wrapper: &[], ..setup };
        let sentinels = (0..3).map(|_| Node::launch(setup, &config, &["--sentinel"])).collect();
        let all = Self { nodes: vec![primary, replica], sentinels, scheme: setup.scheme() };
        all.until_settled();
        all
    }

    pub fn url(&self) -> String {
        let address = |index: usize| self.sentinels[index].service_port().address();
        let others = format!("node={}&node={}", address(1), address(2));
        format!("{}-sentinel://{}/0?sentinelServiceName={SERVICE}&{others}", self.scheme, address(0))
    }

    /// The place in `nodes` of the primary, as the last Sentinel sees it.
    pub fn primary(&self) -> usize {
        let (_, port): (String, u16) = self.sentinels[2].call(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE]);
        self.nodes.iter().position(|node| node.service_port().number == port).unwrap()
    }

    /// Promotes the replica while the primary lives, which goes on taking writes for some seconds.
    pub fn fail_over(&self) {
        let old = self.primary();
        self.promote();
        until("a Sentinel names the new primary", || self.primary() != old);
    }

    /// The first half of [`Self::fail_over`]. For about a second more, every Sentinel names the old primary.
    pub fn promote(&self) {
        let replica = &self.nodes[1 - self.primary()];
        eventually("a failover starts", || self.sentinels[2].try_call::<()>(&["SENTINEL", "FAILOVER", SERVICE]).ok());
        until("the replica is promoted", || replica.is_primary());
    }

    /// Waits until a failover would work.
    pub fn until_settled(&self) {
        let knows_all = |sentinel: &Node| {
            let replicas: Vec<HashMap<String, String>> = sentinel.call(&["SENTINEL", "REPLICAS", SERVICE]);
            // One that last saw the replica as a primary would demote it in the middle of its promotion.
            let is_fit = |seen: &HashMap<String, String>| seen["flags"] == "slave" && seen["role-reported"] == "slave";
            sentinel.says("sentinel", "sentinels=3") && replicas.iter().any(is_fit)
        };
        until("the Sentinels know each other and a replica that follows", || {
            self.nodes[1 - self.primary()].is_being_fed() && self.sentinels.iter().all(knows_all)
        });
    }
}
