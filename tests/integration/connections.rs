//! Connects hold a device online, and only the right disconnect ends that.

use serde_json::{Value, json};

use crate::rig::*;

/// Mosquitto lets no client publish under `$SYS`, so EMQX's events travel under `_SYS`, and a proxy
/// shows them to the daemon by their real name.
struct Emqx {
    daemon: Daemon,
    rig: Rig,
    _link: Proxy,
}

impl Emqx {
    fn start(settings: impl FnOnce(Launch) -> Launch) -> Self {
        let rig = Rig::start();
        let link = Proxy::to(&rig.broker.port);
        link.rename("$SYS/", "_SYS/");
        let launch = Daemon::at(&rig.redis.url(), &link.url("mqtt")).timeout("1s").set("INGEST__CONNECTIONS", "emqx");
        let daemon = settings(launch).start();
        daemon.put("/devices/d", json!({"productKey": "meter"}));
        Self { daemon, rig, _link: link }
    }

    fn tell(&self, device: &str, kind: &str, body: Value) {
        self.rig.devices.publish(&format!("_SYS/brokers/emqx@n1/clients/{device}/{kind}"), body.to_string());
    }

    fn connect(&self, at: u64) {
        self.tell("d", "connected", json!({"clientid": "d", "connected_at": at}));
    }

    fn disconnect(&self, at: u64) {
        self.tell("d", "disconnected", json!({"clientid": "d", "connected_at": at, "reason": "tcp_closed"}));
    }

    fn report(&self) {
        self.rig.devices.publish(&report_topic(PRODUCT, "d"), REPORT);
    }

    fn stays_online(&self) {
        self.rig.north.until("online", 1);
        stays("it stays online", 2.0, || self.rig.north.count("online") == 1 && self.rig.north.count("offline") == 0);
    }

    fn goes_offline(&self, reason: &str) {
        assert_eq!(self.rig.north.until("offline", 1)[0].reason, reason);
    }
}

#[test]
fn a_late_disconnect_of_an_earlier_connection_changes_nothing() {
    let emqx = Emqx::start(|launch| launch);
    emqx.connect(1000);
    assert_eq!(emqx.rig.north.until("online", 1)[0].reason, "connect");
    // The later connection has the earlier time, as it can between nodes.
    emqx.connect(900);
    emqx.disconnect(1000);
    emqx.stays_online();
    assert_eq!(emqx.daemon.device("d")["connected"], true);
    emqx.disconnect(900);
    emqx.goes_offline("disconnect");
}

#[test]
fn a_report_does_not_shorten_the_lease() {
    let emqx = Emqx::start(|launch| launch);
    emqx.connect(1);
    emqx.rig.north.until("online", 1);
    emqx.report();
    emqx.stays_online();
    assert!(emqx.rig.redis.call::<i64>(&["TTL", "deviceStatus:d"]) > 86_000);
}

#[test]
fn a_straggler_after_a_disconnect_restores_nothing() {
    let emqx = Emqx::start(|launch| launch.timeout("1h"));
    emqx.connect(1);
    emqx.rig.north.until("online", 1);
    emqx.disconnect(1);
    emqx.report();
    emqx.goes_offline("disconnect");
}

#[test]
fn a_connect_whose_disconnect_never_comes_ends_with_its_lease() {
    let emqx = Emqx::start(|launch| launch.timeout("1h").set("PRESENCE__CONNECTION_LEASE", "2s"));
    emqx.connect(1);
    emqx.goes_offline("lease");
    let [online, offline] = ["online", "offline"]
        .map(|state| emqx.rig.north.events(state)[0].message.json()["data"]["timestamp"].as_i64().unwrap());
    assert!(offline - online >= 2000);
}

#[test]
fn reports_keep_a_device_online_beyond_its_lease() {
    let emqx = Emqx::start(|launch| launch.timeout("1h").set("PRESENCE__CONNECTION_LEASE", "1h"));
    emqx.connect(1);
    emqx.rig.north.until("online", 1);
    emqx.report();
    until("the report is in", || {
        let device = emqx.daemon.with_header("Cache-Control", "no-cache").device("d");
        device["lastSeen"].as_i64() > device["since"].as_i64()
    });
    emqx.daemon.put("/products/meter", json!({"connectionLease": "1s"}));
    emqx.stays_online();
}

#[test]
fn with_require_reports_a_connected_but_silent_device_times_out() {
    let emqx = Emqx::start(|launch| launch);
    emqx.daemon.put("/products/meter", json!({"requireReports": true}));
    emqx.connect(1);
    emqx.goes_offline("timeout");
}

#[test]
fn events_count_only_for_known_and_enabled_devices() {
    let emqx = Emqx::start(|launch| launch);
    emqx.daemon.put("/devices/off", json!({"productKey": "meter", "enabled": false}));
    for client in ["dashboard", "off"] {
        emqx.tell(client, "connected", json!({"connected_at": 1}));
    }
    until("both are ignored", || emqx.daemon.metric("presenced_ingest_ignored_total") == 2.0);
    assert_eq!((emqx.daemon.get("/stats")["total"].clone(), emqx.rig.north.count("online")), (json!(2), 0));
}

#[test]
fn a_real_mosquitto_tells_of_connects_takeovers_and_lost_links() {
    let rig = Rig::with(Redis::start(), Mosquitto::with(&["log_dest topic", "log_dest stderr"]));
    let daemon = rig.daemon().timeout("1s").set("INGEST__CONNECTIONS", "mosquitto").start();
    daemon.put(&format!("/devices/{}", escaped("pump 7")), json!({"productKey": "pump"}));
    let to_broker = Proxy::to(&rig.broker.port);
    let first = Mqtt::to(&to_broker.port).id("pump 7").connect();
    rig.north.until("online", 1);

    to_broker.stall();
    let second = Mqtt::to(&rig.broker.port).id("pump 7").connect();
    drop((first, to_broker));
    stays("a takeover makes no noise", 2.0, || rig.north.story("pump 7") == ["add", "online"]);
    drop(second);
    assert_eq!(rig.north.until("offline", 1)[0].reason, "disconnect");
}
