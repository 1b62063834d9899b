//! A Redis with a config file of its own, which it may rewrite, and perhaps a port for TLS.

use std::ops::{Deref, DerefMut};

use tempfile::TempDir;

use super::network::Front;
use super::{Certificates, Network, Port, Redis};

/// What the servers of one test have in common.
#[derive(Clone, Copy, Default)]
pub struct Setup<'a> {
    /// More config for the servers that hold data.
    pub lines: &'a str,
    /// With these, daemons and other servers come in over TLS and must show a certificate.
    pub tls: Option<&'a Certificates>,
    /// The command under which the servers that hold data run. See [`Redis::under`].
    pub wrapper: &'a [String],
    /// With this, daemons and other servers come in through proxies that can be split. It does not go with `tls`.
    pub network: Option<&'a Network>,
}

impl Setup<'_> {
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "rediss" } else { "redis" }
    }
}

/// It has the methods of [`Redis`], which use its plain port.
pub struct Node {
    redis: Redis,
    tls_port: Option<Port>,
    front: Option<Front>,
    config: TempDir,
}

impl Node {
    /// A server for data, which keeps it through a kill.
    pub fn start(setup: Setup, lines: &str) -> Self {
        let usual = "save \"\"\nappendonly yes\nnotify-keyspace-events Ex\nrepl-diskless-sync-delay 0";
        Self::launch(setup, &format!("{usual}\n{lines}\n{}", setup.lines), &[])
    }

    pub(super) fn launch(setup: Setup, lines: &str, options: &[&str]) -> Self {
        let (config, tls_port) = (TempDir::new().unwrap(), setup.tls.map(|_| Port::free()));
        let tls = setup.tls.zip(tls_port.as_ref()).map(|(files, port)| {
            let [ca, cert, key] = ["ca.pem", "server.pem", "server.key"].map(|file| files.path(file));
            let uses = "tls-replication yes\ntls-cluster yes";
            format!("tls-port {port}\ntls-ca-cert-file {ca}\ntls-cert-file {cert}\ntls-key-file {key}\n{uses}")
        });
        let file = config.path().join("redis.conf");
        let front_port = setup.network.map(|_| Port::free());
        let announced = front_port.as_ref().map(|port| match options {
            ["--sentinel"] => format!("sentinel announce-port {port}"),
            _ => format!("replica-announce-port {port}\ncluster-announce-port {port}"),
        });
        std::fs::write(&file, format!("{}\n{lines}\n", tls.or(announced).unwrap_or_default())).unwrap();
        let redis = Redis::under(setup.wrapper, &[&[file.to_str().unwrap()], options].concat());
        let front = setup.network.zip(front_port).map(|(network, port)| network.front(port, &redis.port));
        Self { redis, tls_port, front, config }
    }

    /// The port that daemons and other servers use.
    pub fn service_port(&self) -> &Port {
        self.front.as_ref().map_or(self.own_port(), |front| &front.port)
    }

    /// The port behind the proxy, if there is one. A cluster's bus is at 10,000 more.
    pub fn own_port(&self) -> &Port {
        self.tls_port.as_ref().unwrap_or(&self.redis.port)
    }

    /// Whether the section of `INFO` has this text. False if the server is away.
    pub fn says(&self, section: &str, text: &str) -> bool {
        self.try_call::<String>(&["INFO", section]).is_ok_and(|info| info.contains(text))
    }

    pub fn is_primary(&self) -> bool {
        self.says("replication", "role:master")
    }

    pub fn is_following(&self) -> bool {
        self.says("replication", "master_link_status:up")
    }

    /// Its link is up for as much as a second before its primary sends it what came after the copy.
    pub fn is_being_fed(&self) -> bool {
        self.is_following() && !self.says("replication", "repl_backlog_histlen:0")
    }
}

impl Deref for Node {
    type Target = Redis;

    fn deref(&self) -> &Redis {
        &self.redis
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Redis {
        &mut self.redis
    }
}
