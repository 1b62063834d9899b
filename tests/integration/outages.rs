//! No device is called offline for a silence that was ours.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::rig::*;

const TIMEOUT: Duration = Duration::from_secs(3);

struct Scene {
    rig: Rig,
    daemon: Daemon,
    to_redis: Proxy,
    to_broker: Proxy,
}

impl Scene {
    fn new() -> Self {
        let rig = Rig::start();
        let (to_redis, to_broker) = (Proxy::to(&rig.redis.port), Proxy::to(&rig.broker.port));
        let daemon = Daemon::at(&to_redis.url("redis"), &to_broker.url("mqtt"))
            .timeout("3s")
            .set("HISTORY__REPORTS", false)
            .start();
        Self { rig, daemon, to_redis, to_broker }
    }
}

/// 1,000 devices are online. Nothing is heard for three timeouts, and then 990 resume.
fn outage(cause: Option<&str>, begin: impl FnOnce(&mut Scene), end: impl FnOnce(&mut Scene)) {
    let mut scene = Scene::new();
    let devices = fleet("m", 1000);
    let reporting = scene.rig.keep_reporting(&devices);
    scene.rig.north.until("online", devices.len());
    begin(&mut scene);
    drop(reporting);
    sleep(3 * TIMEOUT);
    if let Some(cause) = cause {
        let ready = scene.daemon.fetch("/readyz");
        assert!(ready.status == 503 && ready.text.contains(cause), "{}", ready.text);
        assert_eq!(scene.daemon.get("/stats")["hearing"], false);
        assert_eq!(scene.daemon.metric("presenced_verdicts_held"), 1.0);
        assert_eq!(
            scene.daemon.log().lines().rfind(|line| line.contains("the fleet")).map(|line| line.contains("holding")),
            Some(true)
        );
    }
    end(&mut scene);
    scene.daemon.until_ready();
    sleep(TIMEOUT / 6);

    let Scene { rig, daemon, .. } = &scene;
    let _reporting = rig.keep_reporting(&devices[10..]);
    rig.north.until("offline", 10);
    stays("no other goes offline", 1.0, || rig.north.count("offline") == 10);
    assert_eq!(rig.north.announced("offline"), devices[..10]);
    assert_eq!(rig.north.announced("online"), devices);
    assert_eq!(daemon.get("/stats")["online"], 990);
}

#[test]
fn the_daemon_is_down() {
    outage(None, |scene| scene.daemon.process.kill(), |scene| scene.daemon.restart());
}

#[test]
fn the_daemon_is_stalled() {
    outage(None, |scene| scene.daemon.process.pause(), |scene| scene.daemon.process.resume());
}

#[test]
fn the_broker_is_down() {
    outage(Some("broker"), |scene| scene.rig.broker.stop(), |scene| scene.rig.broker.restart());
}

#[test]
fn the_broker_is_stalled() {
    outage(Some("broker"), |scene| scene.rig.broker.process.pause(), |scene| scene.rig.broker.process.resume());
}

#[test]
fn the_broker_is_cut_off() {
    outage(Some("broker"), |scene| scene.to_broker.stall(), |scene| scene.to_broker.restore());
}

#[test]
fn redis_is_down() {
    outage(Some("Redis"), |scene| scene.rig.redis.stop(), |scene| scene.rig.redis.restart());
}

#[test]
fn redis_is_stalled() {
    outage(Some("Redis"), |scene| scene.rig.redis.process.pause(), |scene| scene.rig.redis.process.resume());
}

#[test]
fn redis_is_cut_off() {
    outage(Some("Redis"), |scene| scene.to_redis.refuse(), |scene| scene.to_redis.restore());
}

/// The backlog is of both QoS levels, so this also shows that the broker keeps the watermark behind both.
#[test]
fn ingest_is_more_than_a_timeout_behind() {
    let Scene { rig, daemon, to_broker, .. } = &Scene::new();
    let (healthy, dead) = (fleet("healthy", 20), fleet("dead", 2));
    let _reporting = rig.keep_reporting(&healthy);
    rig.report(&dead);
    rig.north.until("online", 22);

    to_broker.slow(Duration::from_millis(20));
    for qos in [0, 1] {
        rig.devices.burst(qos, (0..300).map(|_| (report_topic(PRODUCT, &healthy[0]), vec![b'x'; 8000])));
    }
    until("a healthy device's key expires", || {
        !rig.redis.call::<bool>(&["EXISTS", &format!("deviceStatus:{}", healthy[1])])
    });
    until("the daemon says that it is behind", || daemon.fetch("/readyz").text.contains("ingest is 4 s behind"));
    to_broker.restore();

    rig.north.until("offline", 2);
    stays("no healthy device goes offline", 1.0, || rig.north.announced("offline") == dead);
}

#[test]
fn a_will_gets_no_grace() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().timeout("1h").set("INGEST__PRESETS", "tasmota").start();
    rig.devices.publish("tele/plug/LWT", "Online");
    rig.north.until("online", 1);
    daemon.process.kill();
    rig.devices.publish("tele/plug/LWT", "Offline");
    daemon.restart();
    assert_eq!(rig.north.until("offline", 1)[0].reason, "disconnect");
}

#[test]
fn a_broker_that_forbids_the_watermark_is_called_out_and_pinged() {
    let others = "topic readwrite /sys/#\ntopic readwrite /ota/#\ntopic readwrite /message/#\n";
    // It may refuse the publish, or accept it and deliver nothing.
    for own in ["", "topic write presenced/#\n"] {
        let broker = Mosquitto::configured(|port, folder| {
            std::fs::write(folder.join("acl"), format!("{others}{own}")).unwrap();
            format!("listener {port} 127.0.0.1\nallow_anonymous true\nacl_file acl")
        });
        let rig = Rig::with(Redis::start(), broker);
        let daemon = rig.daemon().timeout("1s").start();
        assert!(daemon.log().contains("DOES NOT RETURN OUR WATERMARK"));
        rig.bring_online(&["m1"]);
        rig.north.until("offline", 1);
        assert_eq!(daemon.get("/stats")["total"], json!(1));
    }
}

/// The watermark relies on it, and MQTT does not promise it.
#[test]
fn mosquitto_lets_no_qos_1_message_overtake_another_of_any_topic_or_qos() {
    let rig = Rig::start();
    let (slow, other) = (Proxy::to(&rig.broker.port), Mqtt::to(&rig.broker.port).connect());
    let subscriber = Mqtt::to(&slow.port).subscribe("$share/group/reports/+").subscribe("probe").connect();
    slow.stall();
    for round in 0..20 {
        for qos in [1, 0] {
            rig.devices.burst(qos, (0..100).map(|number| (format!("reports/{number}"), round.to_string())));
        }
        rig.devices.publish("fence", "");
        other.publish("probe", round.to_string());
    }
    slow.restore();
    let mut probes = 0;
    for message in subscriber.until_received(20 * 201) {
        assert!(message.text().parse::<u32>().unwrap() >= probes, "a probe overtook {}", message.topic);
        probes += u32::from(message.topic == "probe");
    }
}
