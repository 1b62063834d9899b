//! Births, wills and reports in other dialects, through a real broker.

use serde_json::json;

use crate::bridges::bd_seq;
use crate::rig::*;

#[test]
fn a_real_will_takes_a_device_offline_and_a_quick_birth_cancels_one() {
    let rig = Rig::start();
    let _daemon = rig.daemon().timeout("1s").set("INGEST__PRESETS", "tasmota").start();
    let plug = Mqtt::to(&rig.broker.port).will("tele/plug/LWT", "Offline", true).connect();
    plug.retain("tele/plug/LWT", "Online");
    rig.north.until("online", 1);

    rig.devices.publish("tele/plug/LWT", "Offline");
    std::thread::sleep(std::time::Duration::from_millis(50));
    rig.devices.publish("tele/plug/LWT", "Online");
    stays("no event", 2.0, || rig.north.story("plug") == ["online"]);
    drop(plug);
    assert_eq!(rig.north.until("offline", 1)[0].reason, "disconnect");
}

#[test]
fn retained_messages_change_nothing_but_the_first_status_of_a_trusted_birth() {
    let rig = Rig::start();
    let launch =
        rig.daemon().timeout("1h").set("INGEST__PRESETS", "tasmota,sagoo").set("INGEST__TRUST_RETAINED", "tasmota");
    let mut daemon = launch.set("INSTANCE", "a").start();
    rig.devices.retain("tele/live/LWT", "Offline");
    rig.devices.publish("tele/live/LWT", "Online");
    rig.devices.retain("tele/dead/LWT", "Online");
    rig.devices.retain("tele/dead/SENSOR", "{}");
    rig.devices.retain(&report_topic(PRODUCT, "dead"), REPORT);
    rig.north.until("online", 2);
    rig.devices.publish("tele/dead/LWT", "Offline");
    rig.north.until("offline", 1);

    daemon.process.terminate();
    // Ends the session, so that what follows reaches the daemon only as a retained message.
    Mqtt::to(&rig.broker.port).id("presenced-a-in").connect().disconnect();
    rig.devices.retain("tele/unseen/LWT", "Online");
    daemon.restart();
    assert_eq!(rig.north.until("online", 3)[2].reason, "retained");
    stays("the replay changes nothing else", 2.0, || rig.north.all().len() == 4);
    assert_eq!(
        [daemon.device("live")["status"].clone(), daemon.device("dead")["status"].clone()],
        ["online", "offline"]
    );
}

#[test]
fn zigbee_devices_follow_their_bridge() {
    let rig = Rig::start();
    let _daemon = rig.daemon().set("INGEST__PRESETS", "zigbee2mqtt").start();
    rig.devices.publish("zigbee2mqtt/bridge/state", r#"{"state":"online"}"#);
    rig.devices.publish("zigbee2mqtt/lamp/availability", "online");
    rig.devices.publish("zigbee2mqtt/door", r#"{"contact":true}"#);
    rig.north.until("online", 3);
    rig.devices.publish("zigbee2mqtt/bridge/state", r#"{"state":"offline"}"#);
    rig.north.until("offline", 3);
    assert_eq!(rig.north.reasons("offline"), ["bridge disconnect", "door gateway", "lamp gateway"]);
}

#[test]
fn a_gateway_lives_by_what_it_passes_on() {
    let rig = Rig::start();
    let launch = rig.daemon().timeout("1h").set("INGEST__PRESETS", "zigbee2mqtt");
    let _daemon = launch.set("PRESENCE__CONNECTION_LEASE", "2s").start();
    rig.devices.publish("zigbee2mqtt/bridge/state", "online");
    rig.north.until("online", 1);
    rig.devices.publish("zigbee2mqtt/door", "{}");
    stays("the bridge outlasts its lease", 3.0, || rig.north.count("offline") == 0);
}

#[test]
fn homie_states_are_births_and_wills() {
    let rig = Rig::start();
    let _daemon = rig.daemon().set("INGEST__PRESETS", "homie").start();
    for (state, event) in [("ready", "online"), ("lost", "offline")] {
        rig.devices.publish("homie/four/$state", state);
        rig.devices.publish("homie/5/five/$state", state);
        rig.north.until(event, 2);
        assert_eq!(rig.north.announced(event), ["five", "four"]);
    }
}

#[test]
fn a_sparkplug_death_counts_for_its_own_birth_and_takes_the_devices() {
    let rig = Rig::start();
    let _daemon = rig.daemon().set("INGEST__PRESETS", "sparkplug").start();
    rig.devices.publish("spBv1.0/plant/NBIRTH/node", bd_seq(2));
    rig.devices.publish("spBv1.0/plant/DBIRTH/node/press", "");
    rig.north.until("online", 2);
    rig.devices.publish("spBv1.0/plant/NDEATH/node", bd_seq(1));
    stays("an earlier session's death is ignored", 2.0, || rig.north.count("offline") == 0);
    rig.devices.publish("spBv1.0/plant/NDEATH/node", bd_seq(2));
    let reasons: Vec<_> = rig.north.until("offline", 2).into_iter().map(|event| event.reason).collect();
    assert_eq!(reasons, ["disconnect", "gateway"]);
}

#[test]
fn own_patterns_take_keys_from_the_topic() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("INGEST__TOPICS", "plant/{product}/{device}/up,beacons/{device}").start();
    rig.devices.publish("plant/pump/p1/up", "{}");
    rig.devices.publish("beacons/b1", "{}");
    rig.north.until("online", 2);
    assert_eq!(
        [&daemon.device("p1")["productKey"], &daemon.device("b1")["productKey"]],
        [&json!("pump"), &json!("default")]
    );
}
