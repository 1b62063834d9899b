//! Another system states the statuses of a whole fleet.

use serde_json::json;

use crate::rig::*;

#[test]
fn only_differences_become_events() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1h").start();
    let first = json!({"productKey": "meter", "statuses": {"a": "online", "b": 1, "c": "0"}});
    assert_eq!(daemon.put("/status", first.clone()), json!({"received": 3, "changed": 3, "ignored": 0, "pruned": 0}));
    rig.redis.call::<()>(&["PEXPIRE", "deviceStatus:a", "600000"]);
    assert_eq!(daemon.put("/status", first)["changed"], 0);
    assert!(rig.redis.call::<i64>(&["PTTL", "deviceStatus:a"]) > 600_000, "online is a report");

    daemon.put("/status", json!({"statuses": {"a": "online", "b": "offline", "c": "online"}}));
    assert_eq!(daemon.device("b")["status"], "offline");
    rig.north.until("online", 3);
    rig.north.until("offline", 1);
    assert_eq!(["a", "b", "c"].map(|key| rig.north.story(key).join(" ")), ["online", "online offline", "online"]);
    assert!(rig.north.all().iter().all(|event| event.reason == "snapshot"));
}

#[test]
fn unstable_holds_until_a_snapshot_or_a_timeout_says_otherwise() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1h").start();
    daemon.put("/status", json!({"productKey": "meter", "statuses": {"cleared": "unstable", "silent": "unstable"}}));
    daemon.post("/reports", json!([{"deviceKey": "cleared", "productKey": "meter"}]));
    assert_eq!(daemon.get("/stats")["unstable"], 2);
    daemon.put("/status", json!({"statuses": {"cleared": "online"}}));
    assert_eq!(daemon.device("cleared")["status"], "online");
    daemon.put("/devices/silent", json!({"productKey": "meter", "timeout": 1}));
    daemon.until_status("silent", "offline");
    assert_eq!(rig.north.story("cleared"), ["online"]);
}

#[test]
fn pruning_deletes_only_what_that_product_left_out() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    daemon.put("/status", json!({"productKey": "meter", "statuses": {"kept": 1, "dropped": 1}}));
    daemon.put("/status", json!({"productKey": "lamp", "statuses": {"other": 1}}));
    assert_eq!(
        daemon.put("/status", json!({"productKey": "meter", "statuses": {"kept": 1}, "prune": true}))["pruned"],
        1
    );
    assert_eq!(rig.north.until("delete", 1)[0].device, "dropped");
    assert_eq!(daemon.get("/stats")["online"], 2);
}

#[test]
fn an_invalid_snapshot_changes_nothing() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    daemon.put("/status", json!({"productKey": "meter", "statuses": {"a": 1}}));
    for (body, cause) in [
        (r#"{"statuses": {"a": 0, "z": "asleep"}}"#, "statuses.z"),
        (r#"{"statuses": {"a": 0, "z": 3}}"#, "statuses.z"),
        (r#"{"statuses": {"a": 0, "y/z": 1}}"#, "'/'"),
        (r#"{"statuses": {"a": 0, "z": 1, "z": 0}}"#, "two different statuses"),
        (r#"{"statuses": {"a": 0, "z": 1"#, "not JSON"),
        (r#"{"productKey": "meter", "statuses": {}, "prune": true}"#, "empty"),
        (r#"{"statuses": {"z": 1}, "prune": true}"#, "productKey"),
    ] {
        let answer = Answer::to(daemon.request("PUT", "/api/v1/status").body(body));
        assert!(answer.status == 400 && answer.text.contains(cause), "{}", answer.text);
    }
    let stats = daemon.get("/stats");
    assert_eq!([&stats["online"], &stats["total"]], [1, 1]);
}

#[test]
fn readers_see_the_whole_fleet_throughout() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let snapshot = |code: u8| {
        let statuses: serde_json::Value = fleet("m", 5000).into_iter().map(|key| (key, code)).collect();
        json!({"productKey": "meter", "statuses": statuses, "prune": true})
    };
    daemon.put("/status", snapshot(0));
    std::thread::scope(|scope| {
        let (http, next) = (daemon.http.clone(), snapshot(1));
        let writer = scope.spawn(move || http.put("/status", next));
        while !writer.is_finished() {
            assert_eq!(daemon.get("/stats")["total"], 5000);
        }
    });
    assert_eq!(daemon.get("/stats")["online"], 5000);
}
