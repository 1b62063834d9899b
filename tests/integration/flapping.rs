//! A device that keeps flipping is unstable until it has been still for a window.

use serde_json::json;

use crate::rig::*;

#[test]
fn flips_make_a_device_unstable_while_its_events_go_on() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("PRESENCE__FLAP_COUNT", 4).set("PRESENCE__FLAP_WINDOW", "3s").start();
    let events = daemon.stream("/events");
    for status in ["online", "offline", "online", "offline", "online"] {
        daemon.put("/status", json!({"statuses": {"m1": status}}));
    }
    let device = daemon.device("m1");
    assert_eq!((&device["status"], &device["reachable"]), (&json!("unstable"), &json!(true)));
    assert_eq!(daemon.get("/stats")["unstable"], 1);

    let events: Vec<_> = events.take(7).map(|event| event.json).collect();
    let story: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(story, ["online", "offline", "online", "offline", "unstable", "online", "stable"]);
    assert_eq!([&events[4]["reason"], &events[6]["reason"]], ["flapping", "settled"]);
    assert!(events[6]["at"].as_i64().unwrap() - events[5]["at"].as_i64().unwrap() >= 3000);
    assert!(events.windows(2).all(|pair| pair[0]["seq"].as_u64() < pair[1]["seq"].as_u64()));
    daemon.until_status("m1", "online");
    until_equal("northbound", || rig.north.story("m1"), ["online", "offline", "online", "offline", "online"]);
}

#[test]
fn flips_further_apart_than_the_window_do_not_add_up() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("PRESENCE__FLAP_COUNT", 3).set("PRESENCE__FLAP_WINDOW", "1s").start();
    for status in ["online", "offline", "online", "offline"] {
        daemon.put("/status", json!({"statuses": {"m1": status}}));
        stays("it is not unstable", 0.6, || daemon.device("m1")["status"] == status);
    }
}
