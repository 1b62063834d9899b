//! What becomes of northbound messages whose topics the broker refuses.

use serde_json::json;

use crate::rig::*;

fn acl_that_denies(topic: &str) -> String {
    format!("topic deny /message/device/{topic}\ntopic readwrite #\ntopic read $SYS/#\n")
}

fn rig_that_denies(topic: &str) -> Rig {
    Rig::with(Redis::start(), Mosquitto::with_acl(&acl_that_denies(topic), &[]))
}

#[test]
fn a_refused_topic_holds_up_no_other_however_many_of_its_messages_come_first() {
    let mut rig = rig_that_denies("add");
    let daemon = rig.daemon().set("REDIS__PARTITIONS", 1).start();
    let entries = Vec::from_iter(fleet("m", 1500).iter().map(|key| json!({"deviceKey": key, "productKey": PRODUCT})));
    daemon.post("/devices", json!(entries));
    rig.bring_online(&fleet("m", 10));
    until_equal("the refusals", || daemon.metric("presenced_announcements_refused_total{type=\"add\"}"), 1500.0);
    assert!(daemon.log().contains("/message/device/add"), "{}", daemon.log());

    rig.broker.set_acl(&acl_that_denies("none"));
    let mut numbers = 0..;
    until("the topic is used again", || {
        daemon.put(&format!("/devices/new{}", numbers.next().unwrap()), json!({"productKey": PRODUCT}));
        rig.north.count("add") > 0
    });
}

#[test]
fn while_every_topic_is_refused_nothing_is_lost_or_reordered() {
    let mut rig = rig_that_denies("+");
    let daemon = rig.daemon().set("REDIS__PARTITIONS", 1).start();
    let devices = fleet("m", 150);
    // The first online event and the first offline event are then those of different devices.
    daemon.put("/status", json!({"statuses": {"first": "online"}}));
    for status in ["online", "offline", "online"] {
        daemon.set_statuses(&devices, status);
    }
    until("it has tried a few times", || daemon.metric("presenced_hook_failures_total{hook=\"northbound\"}") >= 5.0);
    rig.broker.set_acl(&acl_that_denies("none"));
    rig.north.until("online", 301);
    assert!(devices.iter().all(|device| rig.north.story(device) == ["online", "offline", "online"]));
}
