//! Makes the fixture of the current format. Never run it for a format that has been released.

use std::time::Duration;

use serde_json::{Map, json};

use super::{answer, dump};
use crate::rig::*;

#[test]
#[ignore = "it writes a fixture"]
fn record_the_current_format() {
    let (mut rig, receiver) = (Rig::start(), Receiver::start());
    let mut daemon = rig.daemon().set("DELIVERY__PARK_AFTER", "1s").start();
    receiver.set_status(503);
    let batch = furnish(&rig, &daemon, &receiver.url);
    furnish_timeouts(&rig, &daemon);
    let paths = [
        "/devices/up",
        "/devices/down",
        "/devices/gw",
        "/devices/child",
        "/devices/%E8%A1%A8%20%7B1%7D",
        "/devices/learned",
        "/links",
        "/products/probe",
        "/schedules/always",
        "/devices/up/history",
        "/devices/down/history",
        "/devices/up/latest",
        "/devices/up/versions",
        "/devices/down/activity",
        "/products/meter",
        "/products/meter/versions",
        "/alarm-rules",
        "/alarms",
        "/deliveries",
        "/scenes",
        "/scenes/tell/runs",
        "/ota-campaigns",
        "/ota-progress",
        "/ota-campaigns/two/devices",
        &batch,
        &format!("{batch}/results"),
    ];
    let answers: Map<_, _> = paths.iter().map(|path| (path.to_string(), answer(&daemon, path))).collect();

    // An event that is in the log and has not been announced.
    rig.broker.stop();
    daemon.put("/status", json!({"productKey": "lamp", "statuses": {"untold": "online"}}));
    daemon.process.kill();
    let format: u32 = rig.redis.call(&["HGET", "presenced:{fleet}:state", "format"]);
    let path = format!("{}/tests/fixtures/format-{format}", env!("CARGO_MANIFEST_DIR"));
    std::fs::write(format!("{path}.redis.jsonl"), dump::take(&rig.redis)).unwrap();
    std::fs::write(format!("{path}.answers.json"), format!("{:#}\n", json!(answers))).unwrap();
}

#[test]
#[ignore = "it writes a fixture"]
fn record_a_burst_that_waits() {
    let mut rig = Rig::start();
    let mut daemon = rig.daemon().timeout("400d").set("REDIS__PARTITIONS", 1).set("HISTORY__LIMIT", 0).start();
    let rule = json!({"trigger": "offline", "level": "info", "groupWait": "20s", "notify": [{"mqtt": "out/alarms"}]});
    daemon.put("/alarm-rules/down", rule);
    let actions = json!([{"publish": {"topic": "out/valves", "payload": "{deviceKey}"}}]);
    daemon.put("/scenes/shut", json!({"trigger": "offline", "actions": actions}));
    rig.bring_online(&fleet("m", 21));
    rig.broker.stop();
    // The first message holds up the queue, so the bundle behind it stays whole.
    for (devices, waiting) in [(&fleet("m", 21)[..1], 1.0), (&fleet("m", 21)[1..], 21.0)] {
        daemon.set_statuses(devices, "offline");
        until_equal("the waiting", || daemon.metric("presenced_deliveries_waiting"), waiting);
    }
    until_equal("the alarms", || daemon.get("/alarms")["total"].take(), 21);
    daemon.process.kill();
    let path = format!("{}/tests/fixtures/format-3.burst.redis.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::write(path, dump::take(&rig.redis)).unwrap();
}

/// Leaves nothing that changes with time, and gives the path of a batch.
fn furnish(rig: &Rig, daemon: &Daemon, failing_url: &str) -> String {
    let properties = json!({"voltage": {"name": "Voltage", "type": "float", "unit": "V"}});
    daemon.put("/products/meter", json!({"timeout": "400d", "properties": properties}));
    daemon.put("/products/lamp", json!({"timeout": "400d"}));
    daemon.put("/devices/down", json!({"productKey": PRODUCT, "name": "Roof", "tags": ["roof"], "timeout": "300d"}));
    daemon.put("/devices/%E8%A1%A8%20%7B1%7D", json!({"productKey": PRODUCT, "enabled": false}));
    let notify = json!([{"webhook": format!("{failing_url}/hidden")}]);
    let rule = json!({"trigger": "offline", "tags": ["roof"], "level": "critical", "groupWait": 0, "notify": notify});
    daemon.put("/alarm-rules/roof", rule);
    let actions = json!([{"publish": {"topic": "lost/{deviceKey}", "payload": "{reason}"}}]);
    daemon.put("/scenes/tell", json!({"trigger": "offline", "tags": ["roof"], "actions": actions}));
    let campaign = json!({
        "productKey": PRODUCT, "version": "2", "url": "https://example.com/2.bin", "size": 1, "sign": "0",
        "signMethod": "MD5", "attempts": 1,
    });
    daemon.put("/ota-campaigns/two", campaign);

    let (offers, commands) = (rig.listen("/ota/device/upgrade/#"), rig.listen("/sys/meter/up/thing/service/reboot"));
    let pack = json!({"params": {"subDevices": [{"identity": {"productKey": PRODUCT, "deviceKey": "child"}}]}});
    rig.devices.publish("/sys/meter/gw/thing/event/property/pack/post", pack.to_string());
    rig.report(&["up", "down"]);
    for device in ["up", "down"] {
        rig.devices.publish(&format!("/ota/device/inform/meter/{device}"), r#"{"params": {"version": "1"}}"#);
    }
    offers.until_received(2);
    rig.devices.publish("/ota/device/inform/meter/up", r#"{"params": {"version": "2"}}"#);
    rig.devices.publish("/ota/device/progress/meter/down", r#"{"params": {"step": -2, "desc": "no route"}}"#);
    until("the upgrade fails", || daemon.get("/ota-campaigns/two/progress")["statistics"]["failed"] == 1);
    daemon.put("/status", json!({"statuses": {"down": "offline", "gw": "unstable"}}));

    let batch = json!({"deviceKeys": ["up", "down"], "service": "reboot", "params": {}, "timeout": "1m"});
    let batch = format!("/batches/{}", daemon.post("/batches", batch)["id"].as_str().unwrap());
    let command = commands.until_received(1).remove(0);
    rig.devices
        .publish(&format!("{}_reply", command.topic), json!({"id": command.json()["id"], "code": 200}).to_string());
    until("the batch is complete", || daemon.get(&batch)["completed"] == 2);
    until("the alarm's message is parked", || daemon.get("/deliveries?state=parked")["total"] == 1);
    daemon.post(&format!("/alarms/{}/ack", daemon.get("/alarms")["items"][0]["id"].as_str().unwrap()), json!({}));
    batch
}

/// A device with a learned timeout, an attribute, an alias and a schedule.
fn furnish_timeouts(rig: &Rig, daemon: &Daemon) {
    daemon.put("/schedules/always", json!({"timeZone": "Asia/Tokyo", "windows": [{"from": "00:00", "to": "24:00"}]}));
    daemon.put("/products/probe", json!({"timeout": "auto min=30d sensitivity=low", "schedule": "always"}));
    let entry = json!({"productKey": "probe", "schedule": "always", "attributes": {"site": "s1"}, "aliases": ["l1"]});
    daemon.put("/devices/learned", entry);
    let reporting = rig.devices.repeat(Duration::from_millis(400), reports("probe", &["learned"]));
    until("the device is trained", || daemon.get("/links")["items"][0]["period"].is_number());
    drop(reporting);
    // Reports are handled in order, so this one shows that no other is still under way.
    rig.devices.publish(&report_topic("lamp", "last"), "{}");
    daemon.until_status("last", "online");
}
