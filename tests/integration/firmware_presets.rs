//! LoRaWAN servers, ESPHome, Shelly, sleeping devices, gateways in own patterns and replies to posts,
//! through a real broker.

use serde_json::json;

use crate::rig::*;

const ALL_PRESETS: &str = "esphome,shelly,chirpstack,ttn,sagoo,tasmota,zigbee2mqtt,homie,sparkplug";
const GATEWAY: &str = "00aa00aa00aa00aa";
const POST_WITH_ACK: &str = r#"{"id":"7","version":"1.0","sys":{"ack":1},"params":{}}"#;

/// A device that has announced itself, and whose will the broker publishes when it is dropped.
fn connect(rig: &Rig, topic: &str, birth: impl AsRef<[u8]>, will: impl AsRef<[u8]>) -> Mqtt {
    let device = Mqtt::to(&rig.broker.port).will(topic, will, true).connect();
    device.retain(topic, birth);
    device
}

#[test]
fn all_presets_together_hear_each_device_once_and_nothing_else() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("INGEST__PRESETS", ALL_PRESETS).start();
    for (topic, payload) in [
        ("homeassistant/status", "online"),
        ("homeassistant/sensor/hall/state", "21"),
        ("application/1/device/0a0b/event/log", "{}"),
        ("v3/farm@ttn/devices/silo/down/sent", "{}"),
        ("shed/switch/relay/command", "ON"),
        ("shellies/fan/relay/0/command", "on"),
    ] {
        rig.devices.publish(topic, payload);
    }
    let reports = [
        ("application/1/device/70B3D57ED005A1FF/event/up", "70b3d57ed005a1ff", "chirpstack"),
        ("eu868/gateway/00aa00aa00aa00aa/event/stats", GATEWAY, "chirpstack-gateway"),
        ("v3/farm@ttn/devices/tank/up", "tank", "ttn"),
        ("garage/sensor/temperature/state", "garage", "esphome"),
        ("shellies/pump/relay/0", "pump", "shelly"),
        ("heater/status/switch:0", "heater", "shelly"),
        ("tele/plug/SENSOR", "plug", "tasmota"),
        ("homie/boiler/burner/state", "boiler", "homie"),
        ("/sys/meter/m1/thing/event/property/post", "m1", "meter"),
    ];
    reports.iter().for_each(|(topic, ..)| rig.devices.publish(topic, "{}"));
    rig.north.until("online", reports.len());
    stays("nothing else comes online", 1.0, || rig.north.all().len() == reports.len());
    for (_, device, product) in reports {
        assert_eq!(daemon.device(device)["productKey"], product);
    }
    // Four of the messages that are no evidence match a filter: all but the downlink and ESPHome's command.
    // The daemon's own announcements match none.
    assert_eq!(daemon.metric("presenced_ingest_messages_total"), reports.len() as f64 + 4.0);
}

#[test]
fn real_wills_take_gateways_nodes_and_relays_offline() {
    let rig = Rig::start();
    let _daemon = rig.daemon().timeout("1h").set("INGEST__PRESETS", ALL_PRESETS).start();
    let state = format!("eu868/gateway/{GATEWAY}/state/conn");
    let devices = [
        connect(&rig, &state, b"\x10\x01\x1a\x1000aa00aa00aa00aa", b"\x1a\x1000aa00aa00aa00aa"),
        connect(&rig, "garage/status", "online", "offline"),
        connect(&rig, "heater/online", "true", "false"),
        connect(&rig, "tele/plug/LWT", "Connecté", "Déconnecté"),
        connect(&rig, "shellies/pump/online", "true", "false"),
    ];
    rig.north.until("online", 5);
    drop(devices);
    assert!(rig.north.until("offline", 5).iter().all(|event| event.reason == "disconnect"));
    assert_eq!(rig.north.announced("offline"), [GATEWAY, "garage", "heater", "plug", "pump"]);
}

#[test]
fn a_sleeping_device_is_no_outage_until_it_fails_to_wake() {
    let rig = Rig::start();
    let launch = rig.daemon().timeout("5s").set("PRESENCE__CONNECTION_LEASE", "5s");
    let _daemon = launch.set("INGEST__PRESETS", ALL_PRESETS).set("INGEST__SLEEPING_DEVICES", "soil-*").start();
    let devices = [
        connect(&rig, "tele/well/LWT", "Online", "Offline"),
        connect(&rig, "shellies/shellyht-AB12CD/online", "true", "false"),
        connect(&rig, "soil-1/status", "online", "offline"),
    ];
    devices[0].retain("tele/well/DEEPSLEEP", r#"{"DeepSleep":{"DeepSleep":1709806082,"Wakeup":1709809682}}"#);
    rig.north.until("online", 3);
    drop(devices);
    let events = rig.north.until("offline", 3);
    assert!(events.iter().all(|event| ["lease", "timeout"].contains(&event.reason.as_str())), "{events:?}");
}

#[test]
fn children_in_own_patterns_follow_a_gateway_with_separate_birth_and_will_topics() {
    const TOPICS: &str = r#"[
        { pattern = "hubs/{device}/hello", birth = "*", product = "hub" },
        { pattern = "hubs/{device}/bye", will = "*" },
        "hubs/{gateway}/sensors/{device}",
        { pattern = "ble/{device}", gateway_path = "via" },
        { pattern = "rf/{device}", gateway = "h1" },
    ]"#;
    for from_file in [true, false] {
        let rig = Rig::start();
        let launch = rig.daemon().timeout("1h");
        let daemon = match from_file {
            true => launch.config(&format!("[ingest]\ntopics = {TOPICS}")).start(),
            false => launch.set("INGEST__TOPICS", TOPICS).start(),
        };
        let hub = Mqtt::to(&rig.broker.port).will("hubs/h1/bye", "gone", false).connect();
        hub.publish("hubs/h1/hello", "{}");
        hub.publish("hubs/h1/sensors/a", "21");
        hub.publish("ble/b", r#"{"via":"h1"}"#);
        hub.publish("rf/c", "1");
        rig.north.until("online", 4);
        assert_eq!(daemon.device("h1")["productKey"], "hub");
        drop(hub);
        rig.north.until("offline", 4);
        assert_eq!(rig.north.reasons("offline"), ["a gateway", "b gateway", "c gateway", "h1 disconnect"]);
    }
}

#[test]
fn posts_are_not_answered_by_default() {
    let rig = Rig::start();
    let (_daemon, replies) = (rig.daemon().start(), rig.listen("/sys/+/+/thing/event/+/post_reply"));
    rig.devices.publish(&report_topic(PRODUCT, "a"), POST_WITH_ACK);
    rig.north.until("online", 1);
    stays("no reply", 1.0, || replies.inbox().is_empty());
}

#[test]
fn two_daemons_answer_each_post_once_and_no_retained_one() {
    // A pattern with a birth and a will sends the posts to every daemon, and has the retained ones replayed.
    let ordered = "[{ pattern = '/sys/{product}/{device}/thing/event/state/post', birth = 'up', will = 'down' }]";
    for topics in ["[]", ordered] {
        let rig = Rig::start();
        let replies = rig.listen("/sys/+/+/thing/event/+/post_reply");
        rig.devices.retain(&report_topic(PRODUCT, "stale"), POST_WITH_ACK);
        let daemons = ["a", "b"].map(|name| {
            rig.daemon().set("INSTANCE", name).set("INGEST__POST_REPLY", true).set("INGEST__TOPICS", topics).start()
        });
        until("both hold half the partitions", || {
            daemons.iter().all(|daemon| daemon.metric("presenced_partitions_held") == 16.0)
        });
        rig.bring_online(&["asks-for-none"]);
        let posts: Vec<_> = fleet("d", 200).iter().map(|device| report_topic(PRODUCT, device)).collect();
        rig.devices.burst(1, posts.iter().map(|topic| (topic, POST_WITH_ACK)));
        replies.until_received(posts.len());
        stays("no further reply", 1.0, || replies.inbox().len() == posts.len());
        let expected = json!({
            "code": 200, "data": {}, "id": "7", "message": "success", "method": "thing.event.property.post", "version": "1.0",
        });
        for topic in posts {
            assert_eq!(replies.on(&format!("{topic}_reply"))[0].json(), expected);
        }
    }
}

#[test]
fn a_pack_gets_one_reply_however_many_children_it_lists() {
    let rig = Rig::start();
    let _daemon = rig.daemon().set("INGEST__POST_REPLY", true).start();
    let replies = rig.listen("/sys/hub/h1/thing/event/property/pack/post_reply");
    let children = ["a", "b"].map(|key| json!({ "identity": { "deviceKey": key } }));
    let pack = json!({ "id": "9", "sys": { "ack": 1 }, "params": { "subDevices": children } });
    rig.devices.publish("/sys/hub/h1/thing/event/property/pack/post", pack.to_string());
    assert_eq!(replies.until_received(1)[0].json()["method"], "thing.event.property.pack.post");
    stays("no further reply", 1.0, || replies.inbox().len() == 1);
}
