//! A timeout of `auto` is learned from each device's reports.

use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::*;

const PERIOD: Duration = Duration::from_millis(400);
/// A loaded machine delays reports, which must not take a device offline in these tests.
const AUTO: &str = "auto min=4s";

fn learning(daemon: &Http, device: &str) -> Value {
    daemon.device(device)["learning"].take()
}

fn until_trained(daemon: &Http, device: &str) {
    daemon.until_status(device, "online");
    until("the device is trained", || {
        learning(daemon, device)["period"].is_number() && learning(daemon, device)["trained"] == true
    });
}

#[test]
fn a_timeout_is_learned_and_explained_and_then_runs_out() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1h").start();
    daemon.put("/products/meter", json!({"timeout": AUTO}));
    rig.bring_online(&["a"]);
    let device = daemon.device("a");
    assert_eq!([&device["timeout"], &device["timeoutSource"]], [&json!(3600), &json!("default")]);
    assert_eq!([&device["learning"]["basis"], &device["learning"]["setting"]], ["fixed", AUTO]);

    let reporting = rig.devices.repeat(PERIOD, reports(PRODUCT, &["a"]));
    until_trained(&daemon, "a");
    until_equal("the timeout", || daemon.device("a")["timeout"].take(), 4);
    assert_eq!(daemon.device("a")["timeoutSource"], "learned");
    daemon.cli(&["why", "a"]).prints(&["4s, learned from its reports", "It reports every", "▁"]);
    daemon.cli(&["links"]).prints(&["PERIOD", "meter"]);
    drop(reporting);

    // The first deadline was an hour away, so this shows that the sweep follows a timeout that shrinks.
    rig.north.until("offline", 1);
    let device = daemon.device("a");
    let silence = device["since"].as_i64().unwrap() - device["lastSeen"].as_i64().unwrap();
    assert!(silence >= 4000, "{silence}");
    assert_eq!(device["learning"]["trained"], true);
    assert_eq!(rig.north.count("online"), 1);

    daemon.put("/products/meter", json!({"timeout": "1h"}));
    assert_eq!(daemon.get("/links")["total"], 0);
}

#[test]
fn what_is_learned_is_shared_by_daemons_and_outlives_them_and_their_outage() {
    let rig = Rig::start();
    let start = |name| rig.daemon().timeout(AUTO).set("INSTANCE", name).start();
    let (mut one, mut two) = (start("one"), start("two"));
    let reporting = rig.devices.repeat(PERIOD, reports(PRODUCT, &["a"]));
    until_trained(&one, "a");
    drop(reporting);
    rig.north.until("offline", 1);
    let before = learning(&one, "a");
    assert!((0.3..0.7).contains(&before["period"].as_f64().unwrap()), "each daemon gets every other report: {before}");

    assert_eq!(learning(&two, "a"), before);

    two.process.kill();
    one.restart();
    // Until then, the broker may give the report to the dead daemon's session.
    until("the dead daemon is evicted", || rig.redis.call::<usize>(&["HLEN", "presenced:{fleet}:members"]) == 1);
    rig.report(&["a"]);
    until("the report restores the key", || rig.redis.call(&["EXISTS", "deviceStatus:a"]));
    assert_eq!(learning(&one, "a"), before, "the gap in which no daemon ran was learned");
}

#[test]
fn being_switched_off_every_night_teaches_a_device_with_a_schedule_nothing() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout(AUTO).set("PRESENCE__FLAP_COUNT", 20).start();
    daemon.put("/schedules/days", json!({"timeZone": "UTC", "windows": [{"from": "08:00", "to": "18:00"}]}));
    daemon.put("/products/kiosk", json!({"schedule": "days"}));
    daemon.put("/devices/own", json!({"productKey": PRODUCT, "schedule": "days"}));
    let messages = || [reports(PRODUCT, &["own", "none"]), reports("kiosk", &["inherited"])].concat();
    let (devices, gaps) = (["own", "inherited", "none"], || daemon.get("/devices/own/rhythm")["gaps"].take());
    let typical_gap = |device| learning(&daemon, device)["typicalGap"].as_f64().unwrap();
    for night in 1.. {
        let (before, reporting) = (gaps().as_array().unwrap().len(), rig.devices.repeat(PERIOD, messages()));
        devices.iter().for_each(|device| until_trained(&daemon, device));
        until("a day has passed", || gaps().as_array().unwrap().len() >= before + 4);
        if typical_gap("none") > 1.2 {
            break;
        }
        assert!(night < 8, "the device without a schedule never learns its nights");
        drop(reporting);
        rig.north.until("offline", night * devices.len());
    }
    let [own, inherited, none] = devices.map(typical_gap);
    assert!(own.max(inherited) * 1.5 < none, "{own}, {inherited}, {none}");
}

#[test]
fn a_new_device_starts_with_what_its_product_has_shown() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("auto min=4s initial=1h").start();
    let _reporting = rig.devices.repeat(PERIOD, reports(PRODUCT, &["a", "b", "c"]));
    daemon.put("/devices/new", json!({"productKey": PRODUCT}));
    daemon.put("/devices/other", json!({"productKey": "lamp"}));
    until_equal("its basis", || learning(&daemon, "new")["basis"].take(), "product");
    assert_eq!(daemon.device("other")["timeout"], 3600);

    rig.report(&["new"]);
    assert_eq!(rig.north.until("offline", 1)[0].device, "new");
}

#[test]
fn links_are_listed_with_the_worst_first() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout(AUTO).start();
    daemon.put("/devices/fixed", json!({"productKey": PRODUCT, "timeout": "1h"}));
    let mut tick = 0;
    until("both are ranked", || {
        rig.report(&["clean", "fixed", "lossy"][..if tick % 4 == 3 { 2 } else { 3 }]);
        std::thread::sleep(PERIOD);
        tick += 1;
        daemon.get("/links")["items"][1]["loss"].is_number()
    });
    let links = daemon.get("/links");
    assert_eq!([&links["items"][0]["deviceKey"], &links["items"][1]["deviceKey"]], ["lossy", "clean"]);
    assert!((0.1..0.35).contains(&links["items"][0]["loss"].as_f64().unwrap()), "{links}");
    assert_eq!(links["total"], 2);
    assert_eq!(daemon.get("/links?page=2&pageSize=1")["items"][0]["deviceKey"], "clean");
    assert_eq!(daemon.get("/links?q=clea")["total"], 1);
    daemon.cli(&["why", "fixed"]).prints(&["It reports every", "With a timeout of auto, it would have"]);
}

#[test]
fn auto_is_set_like_any_timeout_and_its_bounds_apply_at_once() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1h").start();
    let format = || rig.redis.call::<u32>(&["HGET", "presenced:{fleet}:state", "format"]);
    rig.bring_online(&["a"]);
    assert_eq!(format(), 1);

    daemon.cli(&["devices", "edit", "a", "--timeout", "Auto max=30m"]).prints(&["30m", "until its own is learned"]);
    daemon.cli(&["devices", "edit", "a", "--name", "Roof"]).success();
    assert_eq!(daemon.device("a")["ownTimeout"], "auto max=30m");
    assert_eq!(format(), 2);
    let exported = daemon.cli(&["devices", "export"]).success();
    daemon.cli(&["devices", "edit", "a", "--timeout", ""]).success();
    assert_eq!(learning(&daemon, "a"), Value::Null);
    daemon.cli_on(&["devices", "import"], &exported).success();
    assert_eq!(daemon.device("a")["ownTimeout"], "auto max=30m");

    let refusal = daemon.call("PUT", "/products/meter", json!({"timeout": "auto min=2h max=1h"}));
    assert_eq!(refusal.status, 400);
    assert!(refusal.json["detail"].as_str().unwrap().contains("min=2h is longer than max=1h"));
    rig.bring_online(&["b"]);
    daemon.cli_on(&["apply"], "[products.meter]\ntimeout = \"auto max=1s\"").success();
    assert_eq!(rig.north.until("offline", 1)[0].device, "b");
}

#[test]
fn a_cluster_learns_too() {
    let (cluster, broker) = (Cluster::start(), Mosquitto::start());
    let daemon = Daemon::at(&cluster.url(), &broker.url()).timeout(AUTO).start();
    let devices = Mqtt::to(&broker.port).connect();
    let _reporting = devices.repeat(PERIOD, reports(PRODUCT, &fleet("d", 40)));
    until_equal("the trained devices", || daemon.get("/links")["total"].take(), 40);
}
