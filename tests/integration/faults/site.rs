//! The processes of one run, with their clocks and the links between them that can be cut.

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::TIMEOUT;
use super::fleet::{Truth, is_alive};
use super::servers::Servers;
use super::timeline::Timeline;
use crate::rig::{Clock, Daemon, Mosquitto, Network, North, Proxy, SURVIVES_A_FULL_DISK, Setup, until};

pub struct Site {
    pub north: Arc<North>,
    pub daemons: Vec<Daemon>,
    /// From each daemon to the broker.
    pub links: Vec<Proxy>,
    pub broker: Mosquitto,
    pub servers: Servers,
    /// It leads to the Sentinels and to servers that have replicas.
    pub network: Network,
    pub timeline: Timeline,
    /// The servers that hold data share it.
    redis_clock: Clock,
    daemon_clocks: Vec<Clock>,
}

impl Site {
    pub fn start(servers: fn(Setup) -> Servers, daemons: usize) -> Self {
        Self::running(None, servers, daemons)
    }

    /// With `program`, the daemons are of that build.
    pub fn running(program: Option<&Path>, servers: fn(Setup) -> Servers, daemons: usize) -> Self {
        let (network, redis_clock, broker) = (Network::default(), Clock::start(), Mosquitto::start());
        let variables = redis_clock.variables().map(|(name, value)| format!("{name}={value}"));
        let wrapper: Vec<_> = SURVIVES_A_FULL_DISK.map(String::from).into_iter().chain(variables).collect();
        let servers = servers(Setup { wrapper: &wrapper, network: Some(&network), ..Setup::default() });
        let links: Vec<_> = (0..daemons).map(|_| Proxy::to(&broker.port)).collect();
        let daemon_clocks: Vec<_> = (0..daemons).map(|_| Clock::start()).collect();
        let daemon = |index: usize| {
            let launch = Daemon::at(&servers.url(), &links[index].url("mqtt")).program(program);
            let launch = launch.set("INSTANCE", format!("daemon-{index}")).set("INGEST__PRESETS", "sagoo,tasmota");
            let variables = daemon_clocks[index].variables().into_iter();
            let launch = variables.fold(launch, |launch, (name, value)| launch.env(name, value));
            // Flapping would take numbers out of `seq` for events that are not announced.
            launch.set("PRESENCE__FLAP_COUNT", 0).timeout(&TIMEOUT.as_secs().to_string()).start()
        };
        let (north, daemons) = (Arc::new(North::new(&broker.port)), (0..daemons).map(daemon).collect());
        let timeline = Timeline::start();
        Self { north, daemons, links, broker, servers, network, timeline, redis_clock, daemon_clocks }
    }

    /// Returns once every server shows the new time.
    pub fn step_redis_clock(&mut self, seconds: f64) {
        let made = SystemTime::now();
        self.redis_clock.step(seconds);
        for node in self.servers.nodes() {
            until("Redis's clock has stepped", || {
                let Ok((whole, micros)) = node.try_call::<(f64, f64)>(&["TIME"]) else { return false };
                (whole + micros / 1e6 - time_on(&self.redis_clock)).abs() < seconds.abs() / 4.0
            });
        }
        self.timeline.note_step(self.redis_clock.offset, made);
    }

    /// Waits for a step forward to show in the daemon's `Date` header. That header never goes back.
    pub fn step_daemon_clock(&mut self, index: usize, seconds: f64) {
        self.daemon_clocks[index].step(seconds);
        until("the daemon's clock has stepped", || {
            let date = jiff::fmt::rfc2822::parse(self.daemons[index].fetch("/healthz").header("date")).unwrap();
            date.timestamp().as_second() as f64 > time_on(&self.daemon_clocks[index]) - 10.0
        });
    }

    /// Where a daemon's list of devices, or its count of those online, is not the truth.
    pub fn disagreements(&self, truth: &Truth) -> Vec<String> {
        let alive = truth.values().filter(|changes| is_alive(changes)).count();
        let is_wrong = |device: &&Value| {
            let changes = truth.get(device["deviceKey"].as_str().unwrap());
            changes.is_some_and(|changes| is_alive(changes)) != (device["status"] == "online")
        };
        let mut found = Vec::new();
        for daemon in &self.daemons {
            let stats = daemon.call("GET", "/stats", Value::Null).json;
            found.extend((stats["online"] != alive).then(|| format!("{alive} are alive: {stats}")));
            match pages(daemon, "/devices?") {
                Some(devices) => found.extend(devices.iter().filter(is_wrong).map(Value::to_string)),
                None => found.push("a daemon does not list its devices".into()),
            }
        }
        found
    }
}

/// The items of every page of a list, unless a request fails. `path` has a query, which may be empty.
pub fn pages(daemon: &Daemon, path: &str) -> Option<Vec<Value>> {
    let mut items = Vec::new();
    for number in 1.. {
        let separator = if path.ends_with('?') { "" } else { "&" };
        let page = daemon.call("GET", &format!("{path}{separator}pageSize=200&page={number}"), Value::Null).json;
        let more = page["items"].as_array()?;
        items.extend_from_slice(more);
        if more.is_empty() || page["total"] == items.len() {
            break;
        }
    }
    Some(items)
}

fn time_on(clock: &Clock) -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64() + clock.offset
}
