//! An outage of the whole fleet in little memory, a noisy device, and clients that hold on to the HTTP server.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::rig::*;

fn watch_everything(daemon: &Daemon, receiver: &Receiver) {
    let rule =
        json!({"trigger": "offline", "level": "critical", "groupWait": 0, "notify": [{"webhook": receiver.url}]});
    daemon.put("/alarm-rules/down", rule);
    let actions = json!([{"publish": {"topic": "plant/{deviceKey}/valve", "payload": "close"}}]);
    daemon.put("/scenes/shut", json!({"trigger": "offline", "actions": actions}));
}

fn outcomes(daemon: &Daemon, device: &str) -> Vec<String> {
    let entries = daemon.get(&format!("/devices/{device}/activity"))["items"].take();
    let mut outcomes =
        Vec::from_iter(entries.as_array().unwrap().iter().map(|it| it["outcome"].as_str().unwrap().to_owned()));
    outcomes.sort();
    outcomes
}

#[test]
fn a_large_outage_keeps_every_device_s_activity_without_a_key_for_each() {
    let (rig, receiver, devices) = (Rig::start(), Receiver::start(), fleet("m", 3000));
    let daemon = rig.daemon().start();
    watch_everything(&daemon, &receiver);
    daemon.set_statuses(&devices, "online");
    daemon.set_statuses(&devices, "offline");
    until_equal("the alarms", || daemon.get("/alarms?state=firing")["total"].take(), 3000);
    for device in devices.iter().step_by(300) {
        until_equal("its activity", || outcomes(&daemon, device), ["announced", "raised", "ran", "sent"]);
    }
    assert!(rig.redis.call::<Vec<String>>(&["KEYS", "*:activity:*"]).len() < 1500);
    assert_eq!(daemon.metric("presenced_alarms_firing"), 3000.0);

    for device in devices.iter().step_by(300) {
        daemon.delete(&format!("/devices/{device}"));
        daemon.put(&format!("/devices/{device}"), json!({"productKey": PRODUCT}));
    }
    receiver.until("alarm.resolved", 1);
    for device in devices.iter().step_by(300) {
        until("the deleted device's activity is gone", || outcomes(&daemon, device).is_empty());
    }
}

#[test]
fn short_of_memory_records_are_given_up_and_alarms_and_scenes_go_on() {
    let (rig, receiver, devices) = (Rig::start(), Receiver::start(), fleet("m", 500));
    let (daemon, valves) = (rig.daemon().start(), rig.listen("plant/#"));
    watch_everything(&daemon, &receiver);
    daemon.set_statuses(&devices, "online");
    rig.redis.call::<()>(&["SETRANGE", "another program's", "40000000", "x"]);
    rig.redis.call::<()>(&["CONFIG", "SET", "maxmemory", &(rig.redis.used_memory() * 5 / 4).to_string()]);
    until("history has noticed", || {
        rig.report(&["m-000000"]);
        daemon.metric("presenced_history_payloads_dropped_total{reason=\"budget\"}") > 0.0
    });
    until("activity has", || {
        daemon.set_statuses(&devices[..1], "offline");
        daemon.metric("presenced_activity_dropped_total") > 0.0
    });
    daemon.set_statuses(&devices, "offline");
    valves.until_received(500);
    until_equal("the alarms", || daemon.get("/alarms?state=firing")["total"].take(), 500);
    assert!(daemon.get("/scenes/shut/runs")["total"].as_u64() <= Some(1));
    until_equal("its transitions", || daemon.get("/devices/m-000007/history?type=transition")["total"].take(), 2);
    assert!(rig.redis.call::<usize>(&["LLEN", "deviceCacheData:m-000007"]) <= 1);
}

#[test]
fn a_full_redis_still_sends_the_resolutions_that_wait_and_then_frees_their_alarms() {
    let (rig, receiver, devices) = (Rig::start(), Receiver::start(), fleet("m", 1500));
    let daemon = rig.daemon().start();
    let rule = json!({"trigger": "offline", "level": "info", "groupWait": 4, "notify": [{"webhook": receiver.url}]});
    daemon.put("/alarm-rules/down", rule);
    daemon.set_statuses(&devices, "online");
    daemon.set_statuses(&devices, "offline");
    until_equal("the alarms", || receiver.alarms_in("alarm.raised"), 1500);
    daemon.set_statuses(&devices, "online");
    until_equal("the resolved", || daemon.get("/alarms?state=resolved")["total"].take(), 1500);
    rig.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    until_equal("the resolutions", || receiver.alarms_in("alarm.resolved"), 1500);
    until_equal("those that are kept", || daemon.get("/alarms")["total"].take(), 1000);
}

#[test]
fn a_noisy_device_is_named_and_its_latest_reading_is_kept() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let (key, padding) = ("loud\"1", "x".repeat(15_000));
    let flood = |number: u64| {
        let report = json!({"params": {"number": number, "padding": padding}}).to_string();
        rig.devices.burst(0, std::iter::repeat_n((report_topic(PRODUCT, key), report), 100));
    };
    rig.bring_online(&fleet("m", 2000));
    until("its payloads are merged", || {
        flood(0);
        daemon.metric("presenced_ingest_payloads_dropped_total") > 0.0 && daemon.get("/stats")["noisy"] != json!([])
    });
    let noisy = daemon.get("/stats")["noisy"].take();
    assert!(noisy[0]["deviceKey"] == key && noisy[1] == Value::Null, "{noisy}");
    assert!(daemon.metric(r#"presenced_noisy_device_bytes_per_second{device="loud\"1"}"#) > 500_000.0);
    daemon.cli(&["status"]).prints(&["Noisy", key]);
    flood(7);
    let latest = || daemon.get(&format!("/devices/{}/latest", escaped(key)))["properties"][0]["value"].take();
    until_equal("its latest reading", latest, 7);
}

#[test]
fn uploads_that_stall_are_ended_and_let_others_through() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let start_upload = |_| {
        let mut socket = TcpStream::connect(daemon.port.address()).unwrap();
        let head = "PUT /api/v1/status HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n";
        write!(socket, "{head}Content-Length: 9000000\r\n\r\n{}", " ".repeat(1_200_000)).unwrap();
        socket
    };
    let mut sockets = Vec::from_iter((0..4).map(start_upload));
    for socket in &sockets {
        socket.set_nonblocking(true).unwrap();
    }
    until("a byte now and then keeps none of them open", || {
        sockets.retain_mut(|socket| {
            let mut answer = [0; 12];
            let length = socket.read(&mut answer).unwrap_or(0);
            assert!(length == 0 || &answer == b"HTTP/1.1 408", "{}", String::from_utf8_lossy(&answer));
            length == 0 && socket.write_all(b" ").is_ok()
        });
        sockets.is_empty()
    });
    let body = " ".repeat(2_000_000) + r#"{"statuses": {"m1": "online"}}"#;
    let request = daemon.request("PUT", "/api/v1/status").header("content-type", "application/json").body(body);
    assert_eq!(Answer::to(request).success()["changed"], 1);
}
