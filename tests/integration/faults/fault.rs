//! What can be done to a site, and undone.

use super::site::{Servers, Site};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillRedis,
    PauseRedis,
    CutRedisLinks,
    StallRedisLink,
    FailOver,
    Reshard,
    KillBroker,
    StopBroker,
    PauseBroker,
    CutBrokerLink,
    StallBrokerLink,
    KillDaemon,
    StopDaemon,
    PauseDaemon,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Redis,
    Broker,
    Daemon,
}

use Fault::*;

impl Fault {
    pub fn all(site: &Site) -> Vec<Self> {
        let redis = [KillRedis, PauseRedis, CutRedisLinks];
        let broker = [KillBroker, StopBroker, PauseBroker, CutBrokerLink, StallBrokerLink];
        let special: &[Self] = match site.servers {
            Servers::Single(..) => &[StallRedisLink],
            Servers::Sentinel(_) => &[FailOver],
            Servers::Cluster(_) => &[FailOver, Reshard],
        };
        [&redis[..], special, &broker, &[KillDaemon, StopDaemon, PauseDaemon]].concat()
    }

    pub fn part(self) -> Part {
        match self {
            KillRedis | PauseRedis | CutRedisLinks | StallRedisLink | FailOver | Reshard => Part::Redis,
            KillBroker | StopBroker | PauseBroker | CutBrokerLink | StallBrokerLink => Part::Broker,
            KillDaemon | StopDaemon | PauseDaemon => Part::Daemon,
        }
    }

    /// `choice`, from 0 to 2, picks a daemon or a primary. Returns its place.
    pub fn begin(self, site: &mut Site, choice: usize) -> usize {
        let victim =
            if self.part() == Part::Redis { site.servers.primary(choice) } else { choice % site.daemons.len() };
        match (self, &mut site.servers) {
            (KillRedis, servers) => servers.node(victim).process.kill(),
            (PauseRedis, servers) => servers.node(victim).process.pause(),
            (CutRedisLinks, Servers::Single(_, link)) => link.refuse(),
            (CutRedisLinks, servers) => servers.node(victim).call(&["CLIENT", "KILL", "TYPE", "normal"]),
            (StallRedisLink, Servers::Single(_, link)) => link.stall(),
            (FailOver, Servers::Sentinel(sentinels)) => sentinels.fail_over(),
            (FailOver, Servers::Cluster(cluster)) => cluster.fail_over(victim),
            (Reshard, Servers::Cluster(cluster)) => {
                let target = cluster.primaries()[(choice + 1) % 3];
                let linger = || std::thread::sleep(std::time::Duration::from_secs(1));
                cluster
                    .busy_slots(victim)
                    .iter()
                    .take(2)
                    .for_each(|&slot| cluster.move_slot(slot, victim, target, linger));
            }
            (StallRedisLink | FailOver | Reshard, _) => unreachable!("{self:?} does not fit these servers"),
            (KillBroker, _) => site.broker.process.kill(),
            (StopBroker, _) => site.broker.stop(),
            (PauseBroker, _) => site.broker.process.pause(),
            (CutBrokerLink, _) => site.links[victim].refuse(),
            (StallBrokerLink, _) => site.links[victim].stall(),
            (KillDaemon, _) => site.daemons[victim].process.kill(),
            (StopDaemon, _) => site.daemons[victim].process.signal(crate::rig::Signal::TERM),
            (PauseDaemon, _) => site.daemons[victim].process.pause(),
        }
        victim
    }

    pub fn end(self, site: &mut Site, victim: usize) {
        match (self, &mut site.servers) {
            (KillRedis, servers) => servers.node(victim).restart(),
            (PauseRedis, servers) => servers.node(victim).process.resume(),
            (CutRedisLinks | StallRedisLink, Servers::Single(_, link)) => link.restore(),
            (CutRedisLinks | StallRedisLink | FailOver | Reshard, _) => {}
            // The broker has forgotten the observer, and what it accepts before that is back goes to nobody.
            (KillBroker, _) => {
                site.links.iter().for_each(|link| link.refuse());
                site.broker.restart_empty();
                site.north.mqtt.until_connected();
                site.links.iter().for_each(|link| link.restore());
            }
            (StopBroker, _) => site.broker.restart(),
            (PauseBroker, _) => site.broker.process.resume(),
            (CutBrokerLink | StallBrokerLink, _) => site.links[victim].restore(),
            (KillDaemon | StopDaemon, _) => {
                site.daemons[victim].process.wait();
                site.daemons[victim].restart();
            }
            (PauseDaemon, _) => site.daemons[victim].process.resume(),
        }
    }
}
