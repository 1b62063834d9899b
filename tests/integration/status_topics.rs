//! The retained status of each device, and its discovery by Home Assistant.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::rig::*;

/// What a new subscriber gets.
fn retained(rig: &Rig, filter: &str) -> BTreeMap<String, String> {
    let reader = Mqtt::to(&rig.broker.port).subscribe(filter).subscribe("end").connect();
    reader.publish("end", "");
    until("all have arrived", || !reader.on("end").is_empty());
    reader.inbox().iter().filter(|it| it.retained).map(|it| (it.topic.clone(), it.text())).collect()
}

#[track_caller]
fn until_statuses(rig: &Rig, expected: &[(&str, &str)]) {
    let expected =
        expected.iter().map(|(device, status)| (format!("presenced/devices/{device}/status"), status.to_string()));
    until_equal("the statuses", || retained(rig, "presenced/devices/#"), BTreeMap::from_iter(expected));
}

fn launch(rig: &Rig) -> Launch {
    rig.daemon().set("STATUS_TOPICS__ENABLED", true).set("STATUS_TOPICS__HOME_ASSISTANT", true)
}

#[test]
fn they_follow_each_device_and_go_with_it() {
    let rig = Rig::start();
    let mut before = rig.daemon().start();
    rig.bring_online(&["old"]);
    before.process.terminate();
    let mut daemon = launch(&rig).start();
    until_statuses(&rig, &[("old", "online")]);

    let path = format!("/devices/{}", escaped("表_1"));
    daemon.put(&path, json!({"productKey": "lamp", "name": "Hall \"A\""}));
    daemon.put("/status", json!({"statuses": {"old": "offline"}}));
    rig.bring_online(&["new"]);
    until_statuses(&rig, &[("old", "offline"), ("new", "online"), ("表_1", "offline")]);
    let described = retained(&rig, "homeassistant/#");
    let config: Value =
        serde_json::from_str(&described["homeassistant/binary_sensor/presenced/_e8_a1_a8_5f1/config"]).unwrap();
    assert_eq!([&config["state_topic"], &config["device"]["name"]], ["presenced/devices/表_1/status", "Hall \"A\""]);
    assert_eq!(described.len(), 3);

    daemon.delete(&path);
    daemon.restart();
    until_statuses(&rig, &[("old", "offline"), ("new", "online")]);
    assert_eq!(retained(&rig, "homeassistant/#").len(), 2);
}

#[test]
fn two_daemons_fill_a_broker_that_comes_back_empty() {
    let mut rig = Rig::start();
    let _daemons = ["a", "b"].map(|name| launch(&rig).set("INSTANCE", name).start());
    rig.bring_online(&fleet("m", 1200));
    for _ in 0..2 {
        until_equal("the statuses", || retained(&rig, "presenced/devices/#").len(), 1200);
        rig.broker.restart_empty();
    }
}

#[test]
fn a_refused_device_holds_up_no_other_and_is_published_once_it_is_allowed() {
    let acl = "topic deny presenced/devices/a/status\ntopic readwrite #\n";
    let mut rig = Rig::with(Redis::start(), Mosquitto::with_acl(acl, &[]));
    let daemon = launch(&rig).start();
    rig.bring_online(&["a"]);
    until("it is refused", || daemon.metric("presenced_status_topics_refused_total") > 0.0);
    rig.bring_online(&["b"]);
    until_statuses(&rig, &[("b", "online")]);
    rig.broker.set_acl("topic readwrite #\n");
    until_statuses(&rig, &[("a", "online"), ("b", "online")]);
}

#[test]
fn a_topic_that_the_daemon_would_hear_or_that_lacks_the_key_is_refused() {
    let rig = Rig::start();
    let refusal = |topic| launch(&rig).set("INGEST__PRESETS", "esphome").set("STATUS_TOPICS__TOPIC", topic).refusal();
    assert!(refusal("{deviceKey}/status").contains("would hear its own"));
    assert!(refusal("status/{productKey}").contains("must have {deviceKey}"));
}
