//! What counts as a sign of life, and what bad input does.

use serde_json::json;

use crate::rig::*;

#[test]
fn every_sagoo_uplink_is_a_sign_of_life_and_nothing_else_is() {
    let rig = Rig::start();
    rig.devices.retain(&report_topic("meter", "retained"), REPORT);
    let _daemon = rig.daemon().start();
    for downlink in
        ["thing/event/property/post_reply", "thing/service/reboot", "thing/service/property/set", "thing/config/push"]
    {
        rig.devices.publish(&format!("/sys/meter/spoken-to/{downlink}"), "{}");
    }
    rig.devices.publish("/ota/device/upgrade/meter/spoken-to", "{}");

    let uplinks = [
        "/sys/meter/{}/thing/event/property/post",
        "/sys/meter/{}/thing/event/overheat/post",
        "/sys/meter/{}/thing/event/property/pack/post",
        "/sys/meter/{}/thing/service/reboot_reply",
        "/sys/meter/{}/thing/service/property/set_reply",
        "/sys/meter/{}/thing/config/get",
        "/sys/meter/{}/thing/config/push/reply",
        "/ota/device/inform/meter/{}",
        "/ota/device/progress/meter/{}",
    ];
    let devices = fleet("up", uplinks.len());
    for (topic, device) in uplinks.iter().zip(&devices) {
        rig.devices.publish(&topic.replace("{}", device), "not JSON");
    }
    rig.north.until("online", devices.len());
    assert_eq!(rig.north.announced("online"), devices);
}

#[test]
fn malformed_binary_and_huge_payloads_count_and_disturb_nothing() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let pack = |device: &str| format!("/sys/meter/{device}/thing/event/property/pack/post");
    rig.devices.publish(&pack("binary"), [0xff, 0x00, 0xfe]);
    rig.devices.publish(&pack("deep"), "[".repeat(100_000));
    rig.devices.publish(&pack("empty"), "");
    rig.devices.publish(&pack("huge"), vec![b'x'; 20 << 20]);
    // More than Mosquitto's default window, which loses a slot to each message that a client will not take.
    rig.devices.burst(1, (0..30).map(|_| (report_topic("meter", "large"), vec![b'x'; 200_000])));
    rig.devices.publish(&report_topic("meter", "small"), REPORT);
    rig.north.until("online", 6);
    assert_eq!(rig.north.announced("online"), ["binary", "deep", "empty", "huge", "large", "small"]);
    assert!(!daemon.log().contains("cannot listen"), "{}", daemon.log());
}

#[test]
fn invalid_keys_are_dropped_counted_and_logged_once() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let long = "x".repeat(257);
    rig.report(&[long.as_str(), ""].repeat(50));
    rig.bring_online(&["valid"]);
    assert_eq!(rig.north.announced("online"), ["valid"]);
    assert_eq!(daemon.metric("presenced_ingest_invalid_keys_total"), 100.0);
    assert_eq!(daemon.log().matches("invalid key").count(), 1);
}

#[test]
fn the_cap_on_devices_stops_a_runaway_publisher() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("PRESENCE__MAX_DEVICES", 50).start();
    rig.report(&fleet("runaway", 500));
    until("the rest are refused", || daemon.metric("presenced_ingest_ignored_total{reason=\"full\"}") == 450.0);
    until_equal("the fleet", || daemon.get("/stats")["total"].clone(), 50);
    assert_eq!(daemon.log().matches("presence.max_devices").count(), 1);

    let refused = daemon.call("PUT", "/devices/one-more", json!({"productKey": "meter"}));
    assert!(refused.status == 409 && refused.text.contains("presence.max_devices"), "{}", refused.text);
    daemon.delete(&format!("/devices/{}", rig.north.until("online", 50)[0].device));
    rig.bring_online(&["one-more"]);
}

#[test]
fn a_full_queue_pauses_reading_and_loses_nothing() {
    let mut rig = Rig::start();
    let daemon = rig.daemon().set("INGEST__MAX_PENDING", 100).start();
    rig.redis.process.pause();
    let devices = fleet("m", 10_000);
    rig.devices.burst(1, reports(PRODUCT, &devices));
    until("the queue is full", || daemon.metric("presenced_ingest_pending") >= 100.0);
    stays("most of the backlog waits at the broker", 0.5, || daemon.metric("presenced_ingest_pending") < 8000.0);
    rig.redis.process.resume();
    rig.north.until("online", devices.len());
    assert_eq!(rig.north.announced("online"), devices);
}

#[test]
fn subscriptions_of_earlier_settings_are_dropped_from_the_session() {
    let rig = Rig::start();
    rig.daemon().set("INGEST__TOPICS", "plant/{device}/up").start().process.terminate();
    let daemon = rig.daemon().start();
    rig.devices.publish("plant/old/up", "{}");
    rig.devices.publish(&report_topic(PRODUCT, "m1"), REPORT);
    rig.north.until("online", 1);
    assert_eq!(daemon.metric("presenced_ingest_messages_total"), 1.0);
}
