//! Children live on their own timeouts, and follow their gateway offline.

use std::time::Duration;

use serde_json::json;

use crate::rig::*;

fn pack(gateway: &str, children: &[impl AsRef<str>]) -> (String, String) {
    let child = |key: &str| json!({"identity": {"productKey": "probe", "deviceKey": key}, "properties": {"t": 21}});
    let listed: Vec<_> = children.iter().map(|key| child(key.as_ref())).collect();
    (
        format!("/sys/gateway/{gateway}/thing/event/property/pack/post"),
        json!({"params": {"subDevices": listed}}).to_string(),
    )
}

#[test]
fn a_child_that_is_no_longer_listed_goes_offline_alone() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("2s").start();
    rig.devices.burst(1, [pack("gw", &["x", "y"])]);
    let _listing = rig.devices.repeat(Duration::from_millis(200), vec![pack("gw", &["x"])]);
    rig.north.until("offline", 1);
    stays("only y goes", 1.5, || rig.north.reasons("offline") == ["y timeout"]);
    assert_eq!(rig.north.announced("online"), ["gw", "x", "y"]);
    assert_eq!((&daemon.device("y")["gateway"], &daemon.device("y")["productKey"]), (&json!("gw"), &json!("probe")));
    assert_eq!(daemon.get("/devices?gateway=gw")["total"], 2);
}

#[test]
fn children_follow_except_those_since_heard_by_another_route() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1h").start();
    daemon.put("/devices/gw", json!({"productKey": "gateway", "timeout": "2s"}));
    rig.devices.burst(1, [pack("gw", &["follows", "direct", "moved", "hub"]), pack("hub", &["nested"])]);
    rig.devices.burst(1, [pack("gw", &["hub"]), pack("other", &["moved"])]);
    rig.devices.publish(&report_topic("probe", "direct"), REPORT);
    rig.north.until("offline", 4);
    stays("no other follows", 1.0, || {
        rig.north.reasons("offline") == ["follows gateway", "gw timeout", "hub gateway", "nested gateway"]
    });
    assert_eq!(daemon.device("moved")["gateway"], "other");

    rig.devices.burst(1, [pack("gw", &["follows"])]);
    until("the child returns", || {
        rig.north.story("follows").starts_with(&["online", "offline", "online"].map(String::from))
    });
}

#[test]
fn children_follow_although_the_daemon_died_after_the_gateway_did() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().timeout("1h").start();
    let children = fleet("child", 5000);
    rig.devices.burst(1, [pack("gw", &children)]);
    rig.north.until("online", 5001);
    daemon.put("/status", json!({"statuses": {"gw": "offline"}}));
    daemon.restart();
    let offline = rig.north.until("offline", 5001);
    assert_eq!(offline.iter().filter(|event| event.reason == "gateway").count(), 5000);
}
