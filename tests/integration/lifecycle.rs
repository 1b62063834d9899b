//! A report brings a device online, and its silence takes it offline.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::rig::*;

#[test]
fn a_report_and_its_silence_are_announced() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("2s").start();
    let reported = SystemTime::now();
    rig.bring_online(&["m1"]);
    assert!((1..=2000).contains(&rig.redis.call::<i64>(&["PTTL", "deviceStatus:m1"])));

    let offline = rig.north.until("offline", 1).remove(0);
    assert!(offline.at >= reported + Duration::from_secs(2), "announced before its deadline");
    let body = offline.message.json();
    assert_eq!((&body["productKey"], &body["deviceKey"]), (&json!("meter"), &json!("m1")));
    assert_eq!(body["meta"], json!({"seq": "2", "reason": "timeout"}));
    assert_eq!(rig.redis.call::<i64>(&["EXISTS", "deviceStatus:m1"]), 0);

    daemon.until_status("m1", "offline");
    let device = daemon.device("m1");
    assert_eq!(device["since"], body["data"]["timestamp"]);
    assert!(device["since"].as_i64().unwrap() - device["lastSeen"].as_i64().unwrap() >= 2000, "{device}");
    assert_eq!(device["deadline"], json!(null));
    until("the delay is measured", || daemon.metric("presenced_offline_delay_seconds_count") == 1.0);
}

#[test]
fn reports_only_extend_the_key() {
    let rig = Rig::start();
    let _daemon = rig.daemon().timeout("1h").start();
    rig.bring_online(&["m1"]);
    rig.redis.call::<()>(&["PEXPIRE", "deviceStatus:m1", "600000"]);
    rig.redis.call::<()>(&["CONFIG", "SET", "notify-keyspace-events", "K$"]);
    let mut connection = rig.redis.connection().unwrap();
    let mut writes = connection.as_pubsub();
    writes.subscribe("__keyspace@0__:deviceStatus:m1").unwrap();

    rig.report(&["m1"]);
    until("the key is extended", || rig.redis.call::<i64>(&["PTTL", "deviceStatus:m1"]) > 600_000);
    writes.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert!(writes.get_message().is_err(), "the key was set again");
    assert_eq!(rig.north.story("m1"), ["online"]);
}

#[test]
fn a_timeout_comes_from_the_device_then_its_product_then_the_default() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1h").start();
    daemon.put("/products/meter", json!({"timeout": "2h"}));
    daemon.put("/devices/own", json!({"productKey": "meter", "timeout": 10_800}));
    daemon.put("/devices/plain", json!({"productKey": "lamp"}));
    let devices = [("own", 3, "device"), ("inherits", 2, "product"), ("plain", 1, "default")];
    rig.bring_online(&devices.map(|(key, ..)| key));

    // Reports that share a batch must each keep their own timeout.
    for (key, ..) in devices {
        rig.redis.call::<()>(&["PEXPIRE", &format!("deviceStatus:{key}"), "600000"]);
    }
    rig.report(&devices.map(|(key, ..)| key));
    for (key, hours, source) in devices {
        let minutes = || (rig.redis.call::<i64>(&["TTL", &format!("deviceStatus:{key}")]) + 59) / 60;
        until_equal("the key's minutes", minutes, hours * 60);
        let device = daemon.device(key);
        assert_eq!((&device["timeout"], &device["timeoutSource"]), (&json!(hours * 3600), &json!(source)));
    }
}

#[test]
fn a_device_that_returns_is_announced_although_the_cache_held_it() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1s").start();
    for round in 1..=2 {
        rig.bring_online(&["m1"]);
        daemon.device("m1");
        rig.north.until("offline", round);
    }
    assert_eq!(rig.north.story("m1"), ["online", "offline", "online", "offline"]);
    assert_eq!(rig.north.all().iter().map(|event| event.seq).collect::<Vec<_>>(), [1, 2, 3, 4]);
}

#[test]
fn odd_keys_are_ordinary() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1s").start();
    let long = "x".repeat(256);
    let mut devices = [
        "a4:cf:12",
        "电表 7号",
        "{rack}9",
        "O'Neil\"s",
        "%d%s",
        "message",
        "pmessage",
        "subscribe",
        "QUEUED",
        "007",
        &long,
    ];
    rig.bring_online(&devices);
    rig.north.until("offline", devices.len());
    devices.sort();
    assert_eq!(rig.north.announced("offline"), devices);
    for key in devices {
        assert_eq!(daemon.device(key)["deviceKey"], key);
    }
}

#[test]
fn a_key_left_by_another_system_does_not_swallow_a_device() {
    let rig = Rig::start();
    rig.redis.call::<()>(&["SET", "deviceStatus:stamped", "1700000000", "EX", "3600"]);
    rig.redis.call::<()>(&["HSET", "deviceStatus:hashed", "status", "online"]);
    let _daemon = rig.daemon().timeout("1s").start();
    rig.bring_online(&["hashed", "stamped"]);
    rig.north.until("offline", 2);
    assert_eq!(rig.north.announced("offline"), ["hashed", "stamped"]);
}

#[test]
fn the_caches_answer_repeats_and_the_log_invalidates_them() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("INSTANCE", "a").timeout("1h").start();
    let other = rig.daemon().set("INSTANCE", "b").timeout("1h").start();
    daemon.put("/devices/m1", json!({"productKey": "meter", "name": "old"}));
    until("both caches are hit", || {
        daemon.device("m1");
        ["status", "details"]
            .iter()
            .all(|cache| daemon.metric(&format!("presenced_cache_hits_total{{cache=\"{cache}\"}}")) > 0.0)
    });

    // The details would otherwise be kept for 5 minutes, far beyond the test's patience.
    other.put("/devices/m1", json!({"productKey": "meter", "name": "new"}));
    until_equal("the name", || daemon.device("m1")["name"].clone(), "new");
    daemon.post("/reports", json!([{"deviceKey": "m1", "productKey": "meter"}]));
    assert_eq!(daemon.device("m1")["status"], "online");
}
