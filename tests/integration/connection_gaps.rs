//! Connections stay true across a time in which the daemon or the broker was away.

use serde_json::json;

use crate::bridges::bd_seq;
use crate::rig::*;

fn launch(rig: &Rig, timeout: &str) -> Launch {
    rig.daemon().timeout(timeout).set("INGEST__PRESETS", "tasmota")
}

/// Connects as Tasmota does: a retained will at QoS 1, and a retained birth at QoS 0.
fn plug(port: &Port, name: &str) -> Mqtt {
    let topic = format!("tele/{name}/LWT");
    let plug = Mqtt::to(port).will(&topic, "Offline", true).connect();
    plug.retain_qos0(&topic, "Online");
    plug.publish("flush", "");
    plug
}

/// Ends a connection without a goodbye, and waits until the broker has published its will.
fn cut(rig: &Rig, plug: Mqtt, name: &str) {
    let wills = Mqtt::to(&rig.broker.port).subscribe(&format!("tele/{name}/LWT")).connect();
    drop(plug);
    until("the will is published", || wills.inbox().iter().any(|message| message.text() == "Offline"));
}

fn offline(daemon: &Daemon) -> Vec<String> {
    let page = daemon.get("/devices?status=offline");
    page["items"].as_array().unwrap().iter().map(|device| device["deviceKey"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn only_these_go_offline(daemon: &Daemon, names: &[&str]) {
    until_equal("the dead devices are offline", || offline(daemon), names);
    stays("no other goes offline", 2.5, || offline(daemon) == names);
}

#[test]
fn reports_renew_the_lease() {
    let rig = Rig::start();
    let _daemon = launch(&rig, "1s").set("PRESENCE__CONNECTION_LEASE", "3s").start();
    let plug = plug(&rig.broker.port, "plug");
    rig.north.until("online", 1);
    for _ in 0..3 {
        stays("it stays online", 1.5, || rig.north.count("offline") == 0);
        plug.publish("tele/plug/STATE", "{}");
    }
    assert_eq!(rig.north.until("offline", 1)[0].reason, "lease");
}

#[test]
fn births_and_wills_that_the_broker_dropped_are_found_in_its_retained_messages() {
    let rig = Rig::start();
    let mut daemon = launch(&rig, "1h").start();
    let [back, gone, late, _steady, _quiet] =
        ["back", "gone", "late", "steady", "quiet"].map(|name| plug(&rig.broker.port, name));
    rig.north.until("online", 5);
    cut(&rig, late, "late");
    rig.north.until("offline", 1);

    daemon.process.terminate();
    cut(&rig, back, "back");
    cut(&rig, gone, "gone");
    let _returned = ["back", "late"].map(|name| plug(&rig.broker.port, name));
    // As a will at QoS 0, which the broker does not queue.
    rig.devices.retain_qos0("tele/quiet/LWT", "Offline");
    rig.devices.publish("flush", "");
    daemon.restart();
    only_these_go_offline(&daemon, &["gone", "quiet"]);
    assert_eq!(rig.north.story("back"), ["online"]);
    assert_eq!(rig.north.story("late"), ["online", "offline", "online"]);
}

#[test]
fn a_retained_message_that_is_older_than_the_record_changes_nothing() {
    let rig = Rig::start();
    let mut daemon = launch(&rig, "1s").start();
    rig.devices.retain("tele/dead/LWT", "Online");
    rig.devices.retain("tele/live/LWT", "Offline");
    rig.devices.publish("tele/live/LWT", "Online");
    rig.north.until("online", 2);
    rig.devices.publish("tele/dead/LWT", "Offline");
    rig.north.until("offline", 1);
    daemon.restart();
    only_these_go_offline(&daemon, &["dead"]);
    assert_eq!(rig.north.all().len(), 3);
}

#[test]
fn a_sparkplug_node_whose_birth_was_lost_gets_its_connection_back_with_its_data() {
    let rig = Rig::start();
    let mut daemon = launch(&rig, "1h").set("INGEST__PRESETS", "sparkplug").start();
    rig.devices.publish("spBv1.0/plant/NBIRTH/node", bd_seq(1));
    rig.north.until("online", 1);
    daemon.process.terminate();
    rig.devices.publish("spBv1.0/plant/NDEATH/node", bd_seq(1));
    daemon.restart();
    only_these_go_offline(&daemon, &[]);
    rig.devices.publish("spBv1.0/plant/NDATA/node", "");
    until("it is connected", || daemon.with_header("Cache-Control", "no-cache").device("node")["connected"] == true);
    rig.devices.publish("spBv1.0/plant/NDEATH/node", bd_seq(2));
    until_equal("its next death counts", || rig.north.story("node"), ["online", "offline"]);
}

#[test]
fn a_restart_of_the_broker_while_no_daemon_runs_is_told_by_its_uptime() {
    let mut rig = Rig::start();
    let mut daemon = launch(&rig, "5s").start();
    let plugs = ["back", "lost"].map(|name| plug(&rig.broker.port, name));
    // Only a broker that is older than the step of its uptime can be told from a new one.
    stays("both are online", 12.0, || offline(&daemon).is_empty());
    daemon.process.terminate();
    rig.broker.stop();
    drop(plugs);
    rig.broker.restart();
    daemon.restart();
    stays("nobody is blamed yet", 2.0, || offline(&daemon).is_empty());
    let _back = plug(&rig.broker.port, "back");
    only_these_go_offline(&daemon, &["lost"]);
    assert_eq!(daemon.device("back")["seq"], 1);
}

#[test]
fn a_restart_of_the_broker_is_not_forgotten_with_a_daemon_that_dies_before_redis_has_it() {
    let mut rig = Rig::start();
    let link = Proxy::to(&rig.redis.port);
    let mut daemon = launch(&rig, "3s").set("REDIS__URL", link.url("redis")).set("INSTANCE", "one").start();
    let plugs = ["back", "lost"].map(|name| plug(&rig.broker.port, name));
    rig.north.until("online", 2);
    link.stall();
    rig.broker.process.kill();
    drop(plugs);
    rig.broker.restart_empty();
    let _back = plug(&rig.broker.port, "back");
    rig.broker.process.until_logged("Client presenced-one-in disconnected");
    daemon.process.kill();
    link.cut();
    link.restore();
    daemon.restart();
    only_these_go_offline(&daemon, &["lost"]);
    assert_eq!(daemon.device("back")["seq"], 1);
}

#[test]
fn wills_from_a_broker_that_shuts_down_give_devices_their_timeout_to_reconnect() {
    let mut rig = Rig::start();
    let daemon = launch(&rig, "5s").start();
    let plugs = ["early", "late", "lost"].map(|name| plug(&rig.broker.port, name));
    rig.north.until("online", 3);
    rig.broker.stop();
    drop(plugs);
    until("the daemon notices", || !daemon.is_ready());
    rig.broker.restart();
    let _early = plug(&rig.broker.port, "early");
    until("the daemon hears again", || daemon.is_ready());
    stays("nobody is blamed yet", 2.0, || offline(&daemon).is_empty());
    let _late = plug(&rig.broker.port, "late");
    only_these_go_offline(&daemon, &["lost"]);
    assert_eq!([&daemon.device("early")["seq"], &daemon.device("late")["seq"]], [1, 1]);
}

#[test]
fn after_a_broker_is_killed_devices_that_do_not_return_go_offline() {
    let mut rig = Rig::start();
    let mut daemon = launch(&rig, "2s").start();
    let plugs = ["back", "lost"].map(|name| plug(&rig.broker.port, name));
    rig.north.until("online", 2);
    // The plug is back before the daemon, so its birth is known only as a retained message.
    daemon.process.kill();
    rig.broker.process.kill();
    drop(plugs);
    rig.broker.restart_empty();
    let _back = plug(&rig.broker.port, "back");
    daemon.restart();
    only_these_go_offline(&daemon, &["lost"]);
    assert_eq!(daemon.device("back")["seq"], 1);
}

#[test]
fn births_that_a_killed_broker_restores_from_disk_prove_nothing() {
    let mut rig = Rig::with(Redis::start(), Mosquitto::with(&["log_type all"]));
    let mut daemon = launch(&rig, "3s").start();
    let plugs = ["reports", "lost"].map(|name| plug(&rig.broker.port, name));
    rig.north.until("online", 2);
    rig.broker.process.signal(Signal::USR1);
    until("the broker has saved", || rig.broker.folder.path().join("mosquitto.db").exists());
    rig.broker.process.kill();
    drop(plugs);
    until("the daemon is refused", || daemon.get("/stats")["cause"].to_string().contains("refused"));
    rig.broker.restart();
    until("the daemon hears again", || daemon.is_ready());
    rig.devices.publish("tele/reports/STATE", "{}");
    only_these_go_offline(&daemon, &["lost"]);
    daemon.restart();
    only_these_go_offline(&daemon, &["lost"]);
}

#[test]
fn a_sleeping_device_stays_online_across_restarts_until_it_is_awake_and_lost() {
    let mut rig = Rig::start();
    let mut daemon = launch(&rig, "1s").start();
    let soil = plug(&rig.broker.port, "soil");
    soil.publish("tele/soil/DEEPSLEEP", "{}");
    cut(&rig, soil, "soil");
    rig.north.until("online", 1);
    daemon.process.terminate();
    rig.broker.restart_empty();
    rig.devices.until_connected();
    rig.devices.retain("tele/soil/LWT", "Offline");
    daemon.restart();
    only_these_go_offline(&daemon, &[]);
    drop(plug(&rig.broker.port, "soil"));
    only_these_go_offline(&daemon, &["soil"]);
}

#[test]
fn a_break_of_our_own_link_leaves_quiet_connections_alone() {
    let rig = Rig::with(Redis::start(), Mosquitto::with(&["log_dest topic", "log_dest stderr"]));
    let link = Proxy::to(&rig.broker.port);
    let launch = Daemon::at(&rig.redis.url(), &link.url("mqtt")).timeout("1s").set("INGEST__CONNECTIONS", "mosquitto");
    let mut daemon = launch.start();
    daemon.put("/devices/quiet", json!({"productKey": "pump"}));
    let _quiet = Mqtt::to(&rig.broker.port).id("quiet").connect();
    rig.north.until("online", 1);
    link.refuse();
    until("the daemon notices", || !daemon.is_ready());
    link.restore();
    daemon.until_ready();
    only_these_go_offline(&daemon, &[]);
    daemon.restart();
    only_these_go_offline(&daemon, &[]);
}

#[test]
fn after_a_gap_longer_than_mosquitto_keeps_its_log_a_connected_device_must_report() {
    let rig = Rig::with(Redis::start(), Mosquitto::with(&["log_dest topic", "log_dest stderr"]));
    let mut daemon = rig.daemon().timeout("3s").set("INGEST__CONNECTIONS", "mosquitto").start();
    let [dead, _alive] = ["dead", "alive"].map(|name| {
        daemon.put(&format!("/devices/{name}"), json!({"productKey": PRODUCT}));
        Mqtt::to(&rig.broker.port).id(name).connect()
    });
    rig.north.until("online", 2);
    daemon.process.terminate();
    drop(dead);
    // The lines of the log expire after 20 s, which no setting changes.
    std::thread::sleep(std::time::Duration::from_secs(22));
    daemon.restart();
    rig.report(&["alive"]);
    only_these_go_offline(&daemon, &["dead"]);
}
