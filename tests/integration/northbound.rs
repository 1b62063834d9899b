//! What becomes of northbound messages whose topics the broker refuses.

use serde_json::json;
use tempfile::NamedTempFile;

use crate::rig::*;

fn deny(acl: &NamedTempFile, topic: &str) {
    std::fs::write(acl.path(), format!("topic deny /message/device/{topic}\ntopic readwrite #\ntopic read $SYS/#\n"))
        .unwrap();
}

fn rig_that_denies(topic: &str) -> (Rig, NamedTempFile) {
    let acl = file("");
    deny(&acl, topic);
    (Rig::with(Redis::start(), Mosquitto::with(&[&format!("acl_file {}", acl.path().display())])), acl)
}

#[test]
fn a_refused_topic_holds_up_no_other_however_many_of_its_messages_come_first() {
    let (mut rig, acl) = rig_that_denies("add");
    let daemon = rig.daemon().set("REDIS__PARTITIONS", 1).start();
    let entries = Vec::from_iter(fleet("m", 1500).iter().map(|key| json!({"deviceKey": key, "productKey": PRODUCT})));
    daemon.post("/devices", json!(entries));
    rig.bring_online(&fleet("m", 10));
    until_equal("the refusals", || daemon.metric("presenced_announcements_refused_total{type=\"add\"}"), 1500.0);
    assert!(daemon.log().contains("/message/device/add"), "{}", daemon.log());

    deny(&acl, "none");
    rig.broker.process.signal(Signal::HUP);
    let mut numbers = 0..;
    until("the topic is used again", || {
        daemon.put(&format!("/devices/new{}", numbers.next().unwrap()), json!({"productKey": PRODUCT}));
        rig.north.count("add") > 0
    });
}

#[test]
fn while_every_topic_is_refused_nothing_is_lost_or_reordered() {
    let (mut rig, acl) = rig_that_denies("+");
    let daemon = rig.daemon().set("REDIS__PARTITIONS", 1).start();
    let devices = fleet("m", 150);
    // The first online event and the first offline event are then those of different devices.
    daemon.put("/status", json!({"statuses": {"first": "online"}}));
    for status in ["online", "offline", "online"] {
        let statuses = serde_json::Map::from_iter(devices.iter().map(|key| (key.clone(), json!(status))));
        daemon.put("/status", json!({"statuses": statuses}));
    }
    until("it has tried a few times", || daemon.metric("presenced_hook_failures_total{hook=\"northbound\"}") >= 5.0);
    deny(&acl, "none");
    rig.broker.process.signal(Signal::HUP);
    rig.north.until("online", 301);
    assert!(devices.iter().all(|device| rig.north.story(device) == ["online", "offline", "online"]));
}
