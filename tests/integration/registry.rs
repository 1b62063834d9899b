//! Devices and products are added, changed, disabled and deleted.

use serde_json::json;

use crate::rig::*;

#[test]
fn a_registered_device_is_offline_and_is_announced_once() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let entry = json!({"productKey": "meter", "name": "Boiler\troom", "tags": ["east", "east", "电"], "gateway": "gw"});
    daemon.put("/devices/m1", entry.clone());
    let mut device = daemon.put("/devices/m1", entry);
    assert!(device["since"].take().is_i64());
    let expected = json!({
        "deviceKey": "m1", "productKey": "meter", "status": "offline", "reachable": false, "since": null,
        "reason": "registered", "seq": 0, "lastSeen": null, "deadline": null, "timeout": 120, "timeoutSource": "default",
        "connected": false, "enabled": true, "name": "Boiler\troom", "tags": ["east", "电"], "gateway": "gw",
        "aliases": [], "attributes": {}, "ownTimeout": null, "learning": null, "schedule": null, "scheduleSource": null,
        "expected": false, "opensAt": null, "closesAt": null,
    });
    assert_eq!(device, expected);
    rig.bring_online(&["m1", "unasked"]);
    assert_eq!(rig.north.story("m1"), ["add", "online"]);
    assert_eq!(rig.north.story("unasked"), ["online"]);
}

#[test]
fn a_shorter_timeout_reaches_devices_that_are_already_silent() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().timeout("1h").start();
    daemon.put("/devices/own", json!({"productKey": "meter", "timeout": "1h"}));
    let inheriting = fleet("m", 3000);
    rig.bring_online(&[&inheriting[..], &["own".into()]].concat());
    rig.devices.burst(1, reports("lamp", &["lamp"]));

    daemon.put("/products/meter", json!({"timeout": "1s"}));
    assert!(
        inheriting
            .iter()
            .step_by(97)
            .all(|key| rig.redis.call::<i64>(&["PTTL", &format!("deviceStatus:{key}")]) <= 1000)
    );
    rig.north.until("offline", 3000);
    assert_eq!(rig.north.announced("offline"), inheriting);

    daemon.put("/devices/own", json!({"productKey": "meter"}));
    assert_eq!(rig.north.until("offline", 3001)[3000].device, "own");
    daemon.process.terminate();
    let _daemon = rig.daemon().timeout("1s").start();
    assert_eq!(rig.north.until("offline", 3002)[3001].device, "lamp");
}

#[test]
fn a_longer_timeout_counts_from_the_last_report() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1h").start();
    daemon.put("/products/meter", json!({"timeout": "3s"}));
    daemon.post("/reports", json!([{"deviceKey": "m1", "productKey": "meter"}]));
    let before = daemon.device("m1");
    daemon.delete("/products/meter");
    stays("it outlives the old timeout", 4.0, || rig.north.count("offline") == 0);
    let after = daemon.device("m1");
    let allowed = after["deadline"].as_i64().unwrap() - before["lastSeen"].as_i64().unwrap();
    assert!((allowed - 3_600_000).abs() < 100, "{before} {after}");
}

#[test]
fn a_disabled_device_goes_offline_and_its_reports_are_ignored() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.bring_online(&["m1"]);
    daemon.put("/devices/m1", json!({"productKey": "meter", "enabled": false}));
    assert_eq!(rig.north.until("offline", 1)[0].reason, "disabled");
    rig.report(&["m1"]);
    until("the report is ignored", || daemon.metric("presenced_ingest_ignored_total{reason=\"disabled\"}") == 1.0);
    assert_eq!(rig.redis.call::<i64>(&["EXISTS", "deviceStatus:m1"]), 0);
    daemon.put("/devices/m1", json!({"productKey": "meter"}));
    rig.bring_online(&["m1"]);
    assert_eq!(rig.north.story("m1"), ["online", "offline", "online"]);
}

#[test]
fn unknown_devices_can_be_ignored() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("PRESENCE__UNKNOWN_DEVICES", "ignore").start();
    daemon.put("/devices/known", json!({"productKey": "meter"}));
    rig.report(&["stranger", "known"]);
    rig.north.until("online", 1);
    let answer = daemon.post(
        "/reports",
        json!([{"deviceKey": "stranger", "productKey": "meter"}, {"deviceKey": "known", "productKey": "meter"}]),
    );
    assert_eq!(answer, json!({"accepted": 1, "ignored": {"stranger": "unknown"}}));
    assert_eq!(daemon.get("/stats")["total"], 1);
    assert_eq!(rig.redis.call::<Vec<String>>(&["KEYS", "*stranger*"]), [""; 0]);
}

#[test]
fn deleting_leaves_nothing_of_the_device_outside_the_log_the_audit_trail_and_the_reports() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("PRESENCE__FLAP_COUNT", 2).set("MIRROR__ENABLED", true).start();
    daemon.put("/devices/doomed", json!({"productKey": "meter", "name": "n", "tags": ["t"]}));
    daemon.put("/status", json!({"statuses": {"doomed": "online"}}));
    daemon.put("/status", json!({"statuses": {"doomed": "offline"}}));
    rig.north.until("offline", 1);
    rig.bring_online(&["doomed"]);
    daemon.delete("/devices/doomed");
    assert_eq!(daemon.call("GET", "/devices/doomed", json!(null)).status, 404);
    assert_eq!(daemon.call("DELETE", "/devices/doomed", json!(null)).status, 404);
    until_equal("the story", || rig.north.story("doomed"), ["add", "online", "offline", "online", "delete"]);

    let mentions = |key: &String| {
        let content: Vec<String> = match rig.redis.call::<String>(&["TYPE", key]).as_str() {
            "hash" => rig.redis.call(&["HGETALL", key]),
            "zset" => rig.redis.call(&["ZRANGE", key, "0", "-1"]),
            "set" => rig.redis.call(&["SMEMBERS", key]),
            "string" => rig.redis.call::<Option<String>>(&["GET", key]).into_iter().collect(),
            _ => Vec::new(),
        };
        content.iter().chain([key]).any(|text| text.contains("doomed"))
    };
    let is_kept = |key: &String| key.ends_with(":availability") || key.ends_with(":trail");
    let traces = || {
        rig.redis
            .call::<Vec<String>>(&["KEYS", "*"])
            .into_iter()
            .filter(|key| !is_kept(key) && mentions(key))
            .collect::<Vec<_>>()
    };
    until_equal("keys that mention it", traces, [""; 0]);
}

#[test]
fn an_import_is_all_or_nothing() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("PRESENCE__MAX_DEVICES", 3).start();
    let entry = |key: &str| json!({"deviceKey": key, "productKey": "meter"});
    for (entries, cause) in [
        (json!([entry("a"), entry("b/c")]), "[1].deviceKey"),
        (json!([entry("a"), entry("b"), entry("a")]), "also at [0]"),
        (json!([entry("a"), {"deviceKey": "b", "productKey": "meter", "tags": [""]}]), "[1].tags"),
        (json!(["a", "b", "c", "d"].map(entry)), "presence.max_devices"),
    ] {
        let answer = daemon.call("POST", "/devices", entries);
        assert!(answer.status >= 400 && answer.text.contains(cause), "{}", answer.text);
        assert_eq!(daemon.get("/stats")["total"], 0);
    }
    daemon.put("/devices/a", json!({"productKey": "meter"}));
    assert_eq!(daemon.post("/devices", json!(["a", "b", "c"].map(entry))), json!({"added": 2, "replaced": 1}));
}

#[test]
fn clearing_the_fleet_takes_its_size_as_proof() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.bring_online(&fleet("m", 1000));
    for path in ["/devices", "/devices?confirm=999"] {
        assert!(daemon.call("DELETE", path, json!(null)).text.contains("confirm=1000"));
    }
    assert_eq!(daemon.delete("/devices?confirm=1000"), json!({"deleted": 1000}));
    assert_eq!(daemon.get("/stats")["total"], 0);
    rig.north.until("delete", 1000);
    assert_eq!(rig.redis.call::<Vec<String>>(&["KEYS", "deviceStatus:*"]), [""; 0]);
}
