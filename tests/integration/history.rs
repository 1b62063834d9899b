//! What is kept of each device's transitions and reports, and how it reads.

use serde_json::{Value, json};

use crate::rig::*;

/// The device's list as another program reads it.
pub fn list(redis: &Redis, device: &str) -> Vec<Value> {
    let entries: Vec<String> = redis.call(&["LRANGE", &format!("deviceCacheData:{device}"), "0", "-1"]);
    entries.iter().map(|entry| serde_json::from_str(entry).unwrap()).collect()
}

pub fn items(daemon: &Http, device: &str, query: &str) -> Vec<Value> {
    daemon.get(&format!("/devices/{}/history?{query}", escaped(device)))["items"].as_array().unwrap().clone()
}

pub fn column(entries: &[Value], name: &str) -> Vec<Value> {
    entries.iter().map(|entry| entry[name].clone()).collect()
}

pub fn set_status(daemon: &Http, device: &str, status: &str) {
    daemon.put("/status", json!({"productKey": PRODUCT, "statuses": {device: status}}));
}

/// Reports whose payloads are these numbers.
pub fn send_numbers(rig: &Rig, device: &str, numbers: std::ops::Range<u32>) {
    rig.devices.burst(0, numbers.map(|number| (report_topic(PRODUCT, device), number.to_string())));
}

#[test]
fn transitions_and_raw_payloads_are_kept_newest_first() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let device = "电表 {7}";
    set_status(&daemon, device, "online");
    until_equal("the entries", || list(&rig.redis, device).len(), 1);
    rig.report(&[device]);
    until_equal("the entries", || list(&rig.redis, device).len(), 2);
    set_status(&daemon, device, "offline");
    until_equal("the types", || column(&list(&rig.redis, device), "type"), ["offline", "report", "online"]);

    let stored = list(&rig.redis, device);
    let topic = report_topic(PRODUCT, device);
    assert_eq!(stored[0], json!({"at": stored[0]["at"], "type": "offline", "seq": 2, "reason": "snapshot"}));
    assert_eq!(stored[1], json!({"at": stored[1]["at"], "type": "report", "topic": topic, "payload": REPORT}));
    let read = items(&daemon, device, "");
    assert_eq!(column(&read, "at"), column(&stored, "at"));
    assert_eq!(read[0], stored[0]);
    assert_eq!(read[1]["payload"]["params"]["voltage"], 230.1);
    assert_eq!(column(&items(&daemon, device, "type=report"), "type"), ["report"]);
    assert_eq!(items(&daemon, device, "pageSize=2&page=2"), read[2..]);
    assert_eq!(items(&daemon, device, &format!("type=transition&from={}", read[0]["at"])), read[..1]);
    assert_eq!(items(&daemon, device, &format!("type=transition&to={}", read[2]["at"])), read[2..]);
    daemon.cli(&["why", device]).prints(&["TRANSITION", "offline     a snapshot said so", "online      a snapshot"]);

    assert_eq!(daemon.call("GET", "/devices/nobody/history", json!(null)).status, 404);
    let refusal = daemon.call("GET", "/devices/nobody/history?type=all", json!(null));
    assert!(refusal.status == 400 && refusal.text.contains("transition"), "{}", refusal.text);
}

#[test]
fn any_payload_makes_a_valid_entry() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let large = "x".repeat(20_000);
    let payloads: [&[u8]; 6] =
        [b"", b"say \"hi\"\n", b"\xff\x00", deep.as_bytes(), large.as_bytes(), b"[123456789012345678901234567890]\0"];
    payloads.iter().rev().for_each(|payload| rig.devices.publish(&report_topic(PRODUCT, "a"), payload));
    until_equal("the entries", || list(&rig.redis, "a").len(), 7);

    let answer = daemon.call("GET", "/devices/a/history?type=report", json!(null));
    let read = answer.json["items"].as_array().unwrap();
    assert_eq!(column(read, "encoding"), ["text", "text", "base64", "text", "omitted", "json"]);
    assert_eq!(column(read, "size"), payloads.map(<[u8]>::len));
    assert_eq!(
        column(read, "payload")[..5],
        [json!(""), json!("say \"hi\"\n"), json!("/wA="), json!(deep), json!(null)]
    );
    assert!(answer.text.contains("[123456789012345678901234567890]"));
    until_equal("those too large", || daemon.metric(r#"presenced_history_payloads_dropped_total{reason="size"}"#), 1.0);
    assert_eq!(daemon.get("/devices/a/latest")["properties"], json!([]));
}

#[test]
fn reports_are_capped_and_leave_transitions_in_reach() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("HISTORY__LIMIT", 4).set("PRESENCE__FLAP_COUNT", 0).start();
    for status in ["online", "offline", "online", "offline", "online"] {
        set_status(&daemon, "a", status);
    }
    until_equal("the transitions", || column(&list(&rig.redis, "a"), "seq"), [5, 4, 3, 2]);
    send_numbers(&rig, "a", 0..100);
    until_equal("the payloads", || column(&list(&rig.redis, "a"), "payload"), ["99", "98", "97", "96"]);
    assert_eq!(column(&items(&daemon, "a", "type=transition"), "seq"), [5, 4, 3, 2]);
    assert_eq!(daemon.get("/devices/a/history")["total"], 8);
}

#[test]
fn a_long_history_reads_whole_while_it_grows() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("HISTORY__LIMIT", 100_000).start();
    for start in (0..2500).step_by(500) {
        send_numbers(&rig, "a", start..start + 500);
        until_equal("the reports", || daemon.metric("presenced_history_reports_total"), f64::from(start + 500));
    }
    for next in 2500..2510 {
        send_numbers(&rig, "a", 2500 + (next - 2500) * 20..2520 + (next - 2500) * 20);
        let numbers = column(&items(&daemon, "a", "type=report&pageSize=10000"), "payload");
        assert!(numbers.len() >= 2500);
        assert_eq!(numbers, Vec::from_iter((0..numbers.len()).rev()));
    }
}

#[test]
fn the_settings_turn_off_payloads_or_all_of_it() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().set("HISTORY__REPORTS", false).timeout("1s").start();
    rig.bring_online(&["a"]);
    until_equal("the types", || column(&list(&rig.redis, "a"), "type"), ["offline", "online"]);
    assert_eq!(daemon.get("/devices/a/latest")["keeping"], false);
    daemon.process.terminate();

    let daemon = rig.daemon().set("HISTORY__LIMIT", 0).timeout("1s").start();
    rig.bring_online(&["b"]);
    rig.north.until("offline", 2);
    daemon.delete("/devices/a");
    for pattern in ["deviceCacheData:*", "*timelines"] {
        assert_eq!(rig.redis.call::<Vec<String>>(&["KEYS", pattern]), [""; 0]);
    }
}

#[test]
fn latest_has_the_newest_of_each_property_as_the_product_describes_it() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let properties = json!({
        "voltage": {"name": "Voltage", "type": "float", "unit": "V"},
        "relay": {"type": "bool"}, "count": {"type": "int"}, "spare": {"unit": "A"},
    });
    daemon.put("/products/meter", json!({"properties": properties}));
    let topic = report_topic(PRODUCT, "a");
    rig.devices.publish(&topic, r#"{"params":{"voltage":1,"relay":1,"count":"many"}}"#);
    rig.devices.publish(&topic, r#"{"params":{"voltage":{"value":"230.5","time":1700000000000},"extra":[1]}}"#);
    rig.devices.publish(&topic, "not json");
    rig.devices.publish("/sys/meter/a/thing/event/fault/post", r#"{"params":{"voltage":0}}"#);
    let child = json!({"identity": {"deviceKey": "child"}, "properties": {"voltage": 12}});
    let pack = json!({"params": {"subDevices": [child]}});
    rig.devices.publish("/sys/meter/a/thing/event/property/pack/post", pack.to_string());
    until_equal("the reports", || daemon.metric("presenced_history_reports_total"), 6.0);

    let latest = daemon.get("/devices/a/latest");
    let readings = latest["properties"].as_array().unwrap();
    assert_eq!(column(readings, "key"), ["count", "extra", "relay", "spare", "voltage"]);
    assert_eq!(column(readings, "value"), [json!("many"), json!([1]), json!(true), json!(null), json!(230.5)]);
    assert_eq!(readings[0]["error"], "expected an int");
    let voltage = json!({
        "key": "voltage", "name": "Voltage", "type": "float", "unit": "V", "value": 230.5,
        "at": latest["at"], "time": 1_700_000_000_000_i64, "error": null,
    });
    assert_eq!((&readings[4], &latest["keeping"]), (&voltage, &json!(true)));
    assert_eq!(daemon.get("/devices/child/latest")["properties"][3]["value"], 12.0);
}

#[test]
fn delete_prune_and_clear_remove_history_at_once() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.bring_online(&["deleted", "pruned", "cleared"]);
    for device in ["deleted", "pruned", "cleared"] {
        until_equal("the entries", || list(&rig.redis, device).len(), 2);
    }
    let lists = || rig.redis.call::<Vec<String>>(&["KEYS", "deviceCacheData:*"]).len();
    daemon.delete("/devices/deleted");
    assert_eq!(lists(), 2);
    daemon.put("/status", json!({"productKey": PRODUCT, "statuses": {"cleared": "online"}, "prune": true}));
    assert_eq!(lists(), 1);
    daemon.cli(&["devices", "clear", "--confirm", "1"]).success();
    assert_eq!(lists(), 0);
    assert_eq!(rig.redis.call::<Vec<String>>(&["KEYS", "*timelines"]), [""; 0]);

    set_status(&daemon, "deleted", "online");
    until_equal("its new life", || column(&list(&rig.redis, "deleted"), "seq"), [1]);
}

#[test]
fn a_payload_in_flight_does_not_bring_a_deleted_history_back() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    // A lone payload waits for company, and its device is deleted meanwhile.
    for (device, count) in fleet("brief", 10).iter().zip(1..) {
        rig.report(&[device]);
        until("it is known", || daemon.device(device)["status"] == "online");
        daemon.delete(&format!("/devices/{device}"));
        until_equal("the reports", || daemon.metric("presenced_history_reports_total"), f64::from(count));
    }
    until_equal("the lists", || rig.redis.call::<Vec<String>>(&["KEYS", "deviceCacheData:*"]), [""; 0]);
}
