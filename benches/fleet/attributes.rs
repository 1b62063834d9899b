//! Queries by attribute in a large fleet, and the memory that the attributes take.

use serde_json::{Value, json};

use crate::Servers;
use crate::load::register;
use crate::measure::{median_time, megabytes, redis_bytes, row};
use crate::rig::Daemon;

pub fn run(devices: usize) {
    let plain = Fleet::register(devices, |_| json!({})).memory();
    // The serial number differs for every device, which is the worst case for the index.
    let mut fleet = Fleet::register(devices, |number| {
        json!({
            "site": format!("site-{}", number * 7 % 2000), "customer": format!("customer-{}", number % 40),
            "carrier": format!("carrier-{}", number % 3), "firmware": format!("1.{}.0", number % 11),
            "serial": format!("SN-{number:012}"),
        })
    });
    let ask = |path: String| {
        let response = fleet.daemon.request("GET", &path).send().unwrap();
        assert!(response.status().is_success() && response.bytes().is_ok());
    };
    let floor = format!("{:.2} ms for `/healthz`", median_time(|_| ask("/healthz".into())));
    let paths: [(&str, &dyn Fn(usize) -> String); 5] = [
        ("A page filtered by two attributes", &|run| {
            format!("/devices?attr.carrier=carrier-1&attr.customer=customer-{}&page=9", run % 40)
        }),
        ("A search of keys, names and aliases", &|run| format!("/devices?q={}", 700 + run)),
        ("Counts by an attribute of 40 values", &|_| "/stats?by=customer".into()),
        ("The worst 1,000 of 2,000 sites", &|_| "/stats?by=site".into()),
        ("The worst 1,000 of an attribute that differs for every device", &|_| "/stats?by=serial".into()),
    ];
    for (name, path) in paths {
        row(name, format!("{:.2} ms", median_time(|run| ask(format!("/api/v1{}", path(run))))), &floor);
    }
    let described = fleet.memory();
    for (place, name) in ["after the import", "after a start"].into_iter().enumerate() {
        let figure = format!("{:.0} MB more", described[place] - plain[place]);
        row(&format!("Daemon memory with 5 attributes, {name}"), figure, format!("{:.0} MB without", plain[place]));
    }
    row("Redis memory for 5 attributes", format!("{:.0} B a device", (described[2] - plain[2]) / devices as f64), "");
}

struct Fleet {
    daemon: Daemon,
    servers: Servers,
}

impl Fleet {
    fn register(devices: usize, attributes: impl Fn(usize) -> Value) -> Self {
        let servers = Servers::start();
        let daemon = servers.daemon().set("EVENTS__RETENTION", "1s").start();
        register(&daemon, devices, attributes);
        // Every device is announced, and the log is trimmed, before anything is measured.
        std::thread::sleep(std::time::Duration::from_secs(10 + devices as u64 / 30_000));
        Self { daemon, servers }
    }

    /// The daemon's megabytes now and after a restart, and Redis's bytes.
    fn memory(&mut self) -> [f64; 3] {
        let now = megabytes(&self.daemon.process, "VmRSS");
        self.daemon.process.terminate();
        self.daemon.restart();
        [now, megabytes(&self.daemon.process, "VmRSS"), redis_bytes(&self.servers.redis)]
    }
}
