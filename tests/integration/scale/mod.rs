//! Beyond one machine: several daemons, Sentinel, Cluster, TLS and access lists.

mod acl;
mod cluster;
mod daemons;
mod load;
mod sentinel;
mod tls;
mod tour;

use crate::rig::{Launch, Rig};

/// A daemon with the rig's broker, and other servers in place of its Redis.
fn daemon_on(rig: &Rig, redis_url: &str) -> Launch {
    rig.daemon().set("REDIS__URL", redis_url)
}
