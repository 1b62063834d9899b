//! What can be done to a site, and undone.

use std::thread::sleep;
use std::time::Duration;

use super::servers::Servers;
use super::site::Site;

const HOUR: f64 = 3600.0;
/// With `appendfsync everysec`, a power cut loses up to two seconds of writes.
const UNSYNCED_SECONDS: [f64; 3] = [0.5, 1.0, 2.0];
/// The smallest step is too short for the heartbeats to show a gap.
const STEPS_FORWARD: [f64; 3] = [1.8, 60.0, HOUR];
/// A step back may delay events by its length, so a run cannot wait for a long one.
const STEPS_BACK: [f64; 3] = [-1.8, -5.0, -10.0];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillRedis,
    PauseRedis,
    CutRedisLinks,
    StallRedisLink,
    FailOver,
    Reshard,
    PowerCut,
    FullDisk,
    SplitDaemons,
    SplitSentinels,
    RedisClockForward,
    RedisClockBack,
    KillBroker,
    StopBroker,
    PauseBroker,
    CutBrokerLink,
    StallBrokerLink,
    KillDaemon,
    StopDaemon,
    PauseDaemon,
    DaemonClockForward,
    DaemonClockBack,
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
        let redis = [KillRedis, PauseRedis, CutRedisLinks, PowerCut, FullDisk, RedisClockForward, RedisClockBack];
        let broker = [KillBroker, StopBroker, PauseBroker, CutBrokerLink, StallBrokerLink];
        let special: &[Self] = match site.servers {
            Servers::Single(..) => &[StallRedisLink],
            Servers::Sentinel(_) => &[FailOver, SplitDaemons, SplitSentinels],
            Servers::Cluster(_) => &[FailOver, Reshard, SplitDaemons],
        };
        let daemon = [KillDaemon, StopDaemon, PauseDaemon, DaemonClockForward, DaemonClockBack];
        [&redis[..], special, &broker, &daemon].concat()
    }

    /// Whether Redis may lose events that have been announced.
    pub fn may_lose_writes(self) -> bool {
        matches!(self, PowerCut | SplitSentinels)
    }

    pub fn part(self) -> Part {
        match self {
            KillRedis | PauseRedis | CutRedisLinks | StallRedisLink | FailOver | Reshard => Part::Redis,
            PowerCut | FullDisk | SplitDaemons | SplitSentinels | RedisClockForward | RedisClockBack => Part::Redis,
            KillBroker | StopBroker | PauseBroker | CutBrokerLink | StallBrokerLink => Part::Broker,
            KillDaemon | StopDaemon | PauseDaemon | DaemonClockForward | DaemonClockBack => Part::Daemon,
        }
    }

    /// `choice`, from 0 to 2, picks a daemon or a primary, and a form of the fault. Returns the place of the one picked.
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
                let linger = || sleep(Duration::from_secs(1));
                cluster
                    .busy_slots(victim)
                    .iter()
                    .take(2)
                    .for_each(|&slot| cluster.move_slot(slot, victim, target, linger));
            }
            (PowerCut, servers) => {
                let synced = servers.node(victim).sync_point();
                sleep(Duration::from_secs_f64(UNSYNCED_SECONDS[choice]));
                servers.node(victim).cut_power(synced);
                site.timeline.end_loss();
            }
            (FullDisk, servers) => servers.node(victim).fill_disk(),
            // One daemon loses Redis. The broker is lost by that one too, by another, or by none.
            (SplitDaemons, _) => {
                site.network.split(&[], &[&site.daemons[choice].process]);
                site.links.first().filter(|_| choice < 2).into_iter().for_each(|link| link.stall());
            }
            // The primary is left with one Sentinel. The daemons are on the other side, or reach both.
            (SplitSentinels, Servers::Sentinel(group)) => {
                let daemons: Vec<_> = site.daemons.iter().map(|daemon| &daemon.process).collect();
                let minority = [&group.nodes[victim], &group.sentinels[choice]];
                site.network.split_except(&minority, &[], if choice == 0 { &[] } else { &daemons });
            }
            (RedisClockForward, _) => site.step_redis_clock(STEPS_FORWARD[choice]),
            (RedisClockBack, _) => site.step_redis_clock(STEPS_BACK[choice]),
            (StallRedisLink | FailOver | Reshard | SplitSentinels, _) => {
                unreachable!("{self:?} does not fit these servers")
            }
            (KillBroker, _) => site.broker.process.kill(),
            (StopBroker, _) => site.broker.stop(),
            (PauseBroker, _) => site.broker.process.pause(),
            (CutBrokerLink, _) => site.links[victim].refuse(),
            (StallBrokerLink, _) => site.links[victim].stall(),
            (KillDaemon, _) => site.daemons[victim].process.kill(),
            (StopDaemon, _) => site.daemons[victim].process.signal(crate::rig::Signal::TERM),
            (PauseDaemon, _) => site.daemons[victim].process.pause(),
            (DaemonClockForward, _) => site.step_daemon_clock(victim, HOUR),
            (DaemonClockBack, _) => site.step_daemon_clock(victim, -HOUR),
        }
        victim
    }

    pub fn end(self, site: &mut Site, victim: usize) {
        match (self, &mut site.servers) {
            (KillRedis | PowerCut, servers) => servers.node(victim).restart(),
            (FullDisk, servers) => servers.node(victim).free_disk(),
            (SplitDaemons, _) => {
                site.network.heal();
                site.links[0].restore();
            }
            (SplitSentinels, _) => site.network.heal(),
            // A clock stays where it was put.
            (RedisClockForward | RedisClockBack | DaemonClockForward | DaemonClockBack, _) => {}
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
