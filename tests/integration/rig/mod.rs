//! Real servers and the real binary on loopback, all ended when the test's values are dropped.
//!
//! ```ignore
//! let rig = Rig::start();
//! let daemon = rig.daemon().timeout("1s").start();
//! rig.bring_online(&["a"]);
//! rig.north.until("offline", 1);
//! assert_eq!(daemon.device("a")["status"], "offline");
//! ```

mod background;
mod base;
mod brokers;
mod certificates;
mod cli;
mod clock;
mod cluster;
mod daemon;
mod disk;
mod http;
mod mailpit;
mod mosquitto;
mod mqtt;
mod mqtt_link;
mod mqtt_v3;
mod network;
mod node;
mod north;
mod packet_proxy;
mod proxy;
mod receiver;
mod sentinel;
mod services;
mod sse;
mod transcript;

use std::time::Duration;

pub use base::{PATIENCE, Port, Process, Redis, Signal, eventually, stays, until, until_equal, within};
pub use brokers::{AnyBroker, Make};
pub use certificates::Certificates;
pub use cli::{Ran, file};
pub use clock::Clock;
pub use cluster::Cluster;
pub use daemon::{Daemon, Launch, presenced};
pub use disk::SURVIVES_A_FULL_DISK;
pub use http::{Answer, Http, escaped};
pub use mailpit::Mailpit;
pub use mosquitto::Mosquitto;
pub use mqtt::{Message, Mqtt, Repeating};
pub use network::Network;
pub use node::{Node, Setup};
pub use north::{Event, North};
pub use packet_proxy::{Action, PacketProxy};
pub use proxy::Proxy;
pub use receiver::{Delivery, Receiver};
pub use sentinel::Sentinels;
pub use services::{Service, StandIn};
pub use sse::{EventStream, StreamEvent};

/// The product of the devices that report through [`Rig::report`].
pub const PRODUCT: &str = "meter";
pub const REPORT: &str =
    r#"{"id":"1","version":"1.0","method":"thing.event.property.post","params":{"voltage":230.1}}"#;

pub struct Rig {
    pub north: North,
    /// The connection that devices publish on.
    pub devices: Mqtt,
    pub broker: Mosquitto,
    pub redis: Redis,
}

impl Rig {
    pub fn start() -> Self {
        Self::with(Redis::start(), Mosquitto::start())
    }

    pub fn with(redis: Redis, broker: Mosquitto) -> Self {
        Self { north: North::new(&broker.port), devices: Mqtt::to(&broker.port).connect(), broker, redis }
    }

    pub fn daemon(&self) -> Launch {
        Daemon::at(&self.redis.url(), &self.broker.url())
    }

    /// A new client that collects what is published under `filter`.
    pub fn listen(&self, filter: &str) -> Mqtt {
        Mqtt::to(&self.broker.port).persistent().subscribe(filter).connect()
    }

    /// One report from each device, at QoS 0.
    pub fn report(&self, devices: &[impl AsRef<str>]) {
        self.devices.burst(0, reports(PRODUCT, devices));
    }

    /// Reports five times a second until the result is dropped.
    pub fn keep_reporting(&self, devices: &[impl AsRef<str>]) -> Repeating {
        self.devices.repeat(Duration::from_millis(200), reports(PRODUCT, devices))
    }

    /// Reports, and waits for as many more online events.
    #[track_caller]
    pub fn bring_online(&self, devices: &[impl AsRef<str>]) {
        let expected = self.north.count("online") + devices.len();
        self.report(devices);
        until("the devices come online", || self.north.count("online") >= expected);
    }
}

/// Keys such as `live-000007`, in sorted order.
pub fn fleet(prefix: &str, size: usize) -> Vec<String> {
    (0..size).map(|number| format!("{prefix}-{number:06}")).collect()
}

pub fn report_topic(product: &str, device: &str) -> String {
    format!("/sys/{product}/{device}/thing/event/property/post")
}

/// Messages for [`Mqtt::burst`] and [`Mqtt::repeat`].
pub fn reports(product: &str, devices: &[impl AsRef<str>]) -> Vec<(String, &'static str)> {
    devices.iter().map(|device| (report_topic(product, device.as_ref()), REPORT)).collect()
}
