//! `simulate` sends what its options say, fails as told, and answers commands and upgrade offers.

use serde_json::{Value, json};

use crate::rig::{Mosquitto, Mqtt, Port, Process, Rig, presenced, until, until_equal};

fn simulate(url: &str, options: &str) -> Process {
    Process::spawn(presenced(&["simulate", "--broker", url]).args(options.split(' ')))
}

fn listen(broker: &Mosquitto, filter: &str) -> Mqtt {
    Mqtt::to(&broker.port).persistent().subscribe(filter).connect()
}

/// Topics and payloads of a whole run of `count` messages.
fn sent(options: &str, count: usize) -> Vec<(String, Value)> {
    let broker = Mosquitto::start();
    let listener = listen(&broker, "#");
    let mut run = simulate(&broker.url(), options);
    assert!(run.wait().success());
    assert!(run.log().contains(&format!("Sent {count} reports")), "{}", run.log());
    listener.until_received(count).iter().map(|message| (message.topic.clone(), message.json())).collect()
}

#[test]
fn every_device_reports_once_a_period_at_either_qos() {
    for qos in [0, 1] {
        let messages = sent(&format!("--devices 1250 --period 500ms --duration 1s --qos {qos}"), 2500);
        assert_eq!(messages.len(), 2500);
        for (turn, (topic, payload)) in messages.iter().enumerate() {
            assert_eq!(*topic, format!("/sys/meter/sim-{:06}/thing/event/property/post", turn % 1250));
            assert!(payload["params"]["voltage"].is_number(), "{payload}");
        }
    }
}

#[test]
fn the_seed_decides_the_readings() {
    let run = |seed| sent(&format!("--devices 5 --period 50ms --duration 100ms --seed {seed}"), 10);
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

#[test]
fn the_daemon_sees_each_kind_of_failure() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("2s").start();
    let fleet = "--devices 4 --period 100ms --gateways 2 --children 2";
    let failures = "--deaths 1 --dropouts 1 --flappers 1 --gateway-outages 1 --uptime 500ms --downtime 3s";
    let mut run = simulate(&rig.broker.url(), &format!("{fleet} {failures}"));
    for returning in ["sim-000001", "sim-000002", "sim-gw0", "sim-gw0-1"] {
        until(&format!("{returning} returns"), || rig.north.story(returning).len() >= 3);
    }
    until_equal("the dead stay dead", || rig.north.story("sim-000000"), ["online", "offline"]);
    for steady in ["sim-000003", "sim-gw1", "sim-gw1-0"] {
        assert_eq!(rig.north.story(steady), ["online"], "{steady}");
    }
    assert_eq!(daemon.device("sim-gw1-0")["gateway"], "sim-gw1");
    assert!(run.terminate().success());
}

#[test]
fn commands_and_offers_are_answered_with_success_or_failure() {
    for (fail_rate, code) in [(0, 200), (1, 500)] {
        let broker = Mosquitto::start();
        let cloud = listen(&broker, "#");
        let options =
            format!("--devices 1 --gateways 1 --children 2 --period 200ms --firmware 1.0 --fail-rate {fail_rate}");
        let mut run = simulate(&broker.url(), &options);
        let values = |topic: &str, at: &str| -> Vec<Value> {
            cloud.on(topic).iter().map(|message| message.json().pointer(at).unwrap().clone()).collect()
        };
        let versions = || values("/ota/device/inform/meter/sim-gw0-1", "/params/version");
        until_equal("the first inform", versions, ["1.0"]);

        cloud.publish("/sys/meter/sim-000000/thing/service/reboot", "not JSON");
        for device in ["sim-000099", "sim-0", "sim-000000"] {
            cloud.publish(&format!("/sys/meter/{device}/thing/service/reboot"), r#"{"id":"c1","params":{}}"#);
        }
        cloud.publish("/sys/gateway/sim-gw0/thing/service/property/set", r#"{"id":"c2","params":{}}"#);
        let offer = json!({"id": 1, "data": {"version": "2.0", "module": "default"}}).to_string();
        cloud.burst(1, [("/ota/device/upgrade/meter/sim-gw0-1", &offer); 2]);

        until_equal("the reply", || values("/sys/meter/sim-000000/thing/service/reboot_reply", "/code"), [code]);
        until_equal("its id", || values("/sys/gateway/sim-gw0/thing/service/property/set_reply", "/id"), ["c2"]);
        let steps = || values("/ota/device/progress/meter/sim-gw0-1", "/params/step");
        if fail_rate == 0 {
            until_equal("the new version", versions, ["1.0", "2.0"]);
            assert_eq!(steps(), ["10", "60", "100"]);
        } else {
            until("a failed step", || steps().last().is_some_and(|step| step.as_str().unwrap().starts_with('-')));
            assert_eq!(versions(), ["1.0"]);
        }
        assert!(run.terminate().success());
        assert!(run.log().contains("Took 2 commands and 1 upgrades"), "{}", run.log());
    }
}

#[test]
fn it_carries_on_after_the_broker_restarts() {
    let mut broker = Mosquitto::start();
    let _run = simulate(&broker.url(), "--devices 2 --period 50ms");
    listen(&broker, "#").until_received(1);
    broker.restart_empty();
    assert!(listen(&broker, "#").until_received(1)[0].topic.starts_with("/sys/meter/sim-"));
}

#[test]
fn bad_options_and_a_missing_broker_are_named() {
    let nobody = Port::free();
    for (scheme, options, cause) in [
        ("mqtt", "--devices 0", "--devices"),
        ("mqtt", "--devices 4000000000", "--devices"),
        ("mqtt", "--period 0", "--period"),
        ("mqtt", "--prefix a/b", "--prefix"),
        ("mqtt", "--devices 2 --deaths 2 --flappers 1", "more than --devices"),
        ("mqtt", "--gateway-outages 1", "more than --gateways"),
        ("mqtt", "--fail-rate 5", "from 0 to 1"),
        ("http", "--devices 1", "mqtt or mqtts"),
        ("mqtt", "--devices 1", "cannot connect to the broker"),
    ] {
        let mut run = simulate(&format!("{scheme}://me:hunter2@{}", nobody.address()), options);
        assert!(!run.wait().success());
        assert!(run.log().contains(cause) && !run.log().contains("hunter2"), "{}", run.log());
    }
}
