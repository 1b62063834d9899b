//! Daemons on one Redis share the work, and take it over from each other without a false or missed event.

use std::time::{Duration, Instant};

use serde_json::json;

use super::load::{Load, TIMEOUT};
use crate::rig::*;

const PARTITIONS: f64 = 32.0;
const MESSAGES: &str = "presenced_ingest_messages_total";

fn start<const N: usize>(launch: impl Fn(usize) -> Launch) -> [Daemon; N] {
    let daemons = std::array::from_fn(|index| launch(index).set("INSTANCE", format!("daemon-{index}")).start());
    until_shared(&daemons);
    daemons
}

fn until_shared(daemons: &[Daemon]) {
    until("the partitions are shared evenly", || {
        let held: Vec<_> = daemons.iter().map(|daemon| daemon.metric("presenced_partitions_held")).collect();
        held.iter().sum::<f64>() == PARTITIONS
            && held.iter().all(|held| (held - PARTITIONS / daemons.len() as f64).abs() < 1.0)
    });
}

fn until_committed(daemon: &Daemon, messages: f64) {
    until("the messages are in Redis", || {
        daemon.metric(MESSAGES) >= messages && daemon.metric("presenced_ingest_pending") == 0.0
    });
}

#[test]
fn they_split_the_reports_announce_each_event_once_and_answer_alike() {
    let rig = Rig::start();
    let [a, b] = start(|_| rig.daemon());
    rig.bring_online(&fleet("d", 400));
    assert_eq!([a.metric(MESSAGES), b.metric(MESSAGES)], [200.0; 2]);
    assert_eq!(rig.north.mqtt.inbox().len(), 400);
    for daemon in [&a, &b] {
        until_equal("the count", || daemon.get("/stats")["online"].clone(), 400);
    }

    assert_eq!(b.device("d-000007")["name"], json!(null));
    a.put("/devices/d-000007", json!({"productKey": PRODUCT, "name": "Pump", "timeout": "1s"}));
    until_equal("the other's cache is refreshed", || b.device("d-000007")["name"].clone(), "Pump");
    b.until_status("d-000007", "offline");
    a.until_status("d-000007", "offline");
}

#[test]
fn a_killed_daemon_causes_no_false_or_missed_event() {
    let rig = Rig::start();
    let [a, mut b, _c] = start(|_| rig.daemon().timeout(TIMEOUT));
    let mut load = Load::start(&rig, &a);
    load.silence_some();
    b.process.kill();
    assert_eq!(load.finish("a daemon was killed"), 0);
}

/// A busy machine can only make a takeover slower, so one that is in time shows that the design is.
#[test]
fn its_partitions_are_taken_over_within_five_seconds() {
    let rig = Rig::start();
    let mut daemons: [_; 3] = start(|_| rig.daemon());
    let is_in_time = |_| {
        until_shared(&daemons);
        let killed = Instant::now();
        daemons[0].process.kill();
        until_shared(&daemons[1..]);
        let taken = killed.elapsed();
        println!("the partitions were taken over in {taken:.1?}");
        daemons[0].restart();
        taken < Duration::from_secs(5)
    };
    assert!((0..5).any(is_in_time));
}

#[test]
fn a_rolling_restart_makes_no_noise() {
    let rig = Rig::start();
    let mut daemons: [_; 2] = start(|_| rig.daemon().timeout("1h"));
    let gaps = || rig.redis.call::<u32>(&["ZCARD", "presenced:{fleet}:gaps"]);
    let (gaps_before, mut newcomers) = (gaps(), Vec::new());
    // Each reports once, at QoS 0, so any report that the handover drops is a missing event.
    let mut report = || {
        newcomers.push(format!("d-{:06}", newcomers.len()));
        rig.report(&newcomers[newcomers.len() - 1..]);
    };
    for index in 0..daemons.len() {
        let daemon = &mut daemons[index];
        daemon.process.signal(Signal::TERM);
        until("it stops", || {
            report();
            !daemon.process.is_running()
        });
        assert!(daemon.process.wait().success());
        assert!(!daemon.log().contains("WARN"), "{}", daemon.log());
        daemon.respawn();
        until("it is back", || {
            report();
            daemon.is_ready()
        });
        until_shared(&daemons);
    }
    until_equal("every report is announced", || rig.north.announced("online"), newcomers);
    assert_eq!(gaps(), gaps_before);
}

#[test]
fn a_second_daemon_with_the_same_name_is_refused_and_disturbs_nothing() {
    let rig = Rig::start();
    let first = rig.daemon().set("INSTANCE", "twin").start();
    let said = rig.daemon().set("INSTANCE", "twin").refusal();
    assert!(said.contains("\"twin\"") && said.contains("PRESENCED_INSTANCE"), "{said}");
    rig.bring_online(&["a"]);
    assert!(!first.log().contains("WARN"), "{}", first.log());
}

#[test]
fn a_paused_daemon_does_not_revive_a_device_with_old_reports() {
    let rig = Rig::start();
    let [_a, mut b] = start(|_| rig.daemon().timeout("1s"));
    let reports = rig.keep_reporting(&["d"]);
    rig.north.until("online", 1);
    b.process.pause();
    drop(reports);
    rig.report(&["d"; 4]);
    rig.north.until("offline", 1);
    b.process.resume();
    until("it is back", || b.metric("presenced_daemons") == 2.0 && b.is_ready());
    stays("the device stays offline", 2.0, || rig.north.story("d") == ["online", "offline"]);
}

#[test]
fn wills_and_births_keep_their_order() {
    let rig = Rig::start();
    let _daemons: [_; 3] = start(|_| rig.daemon().set("INGEST__PRESETS", "tasmota"));
    let (back, gone) = (fleet("back", 50), fleet("gone", 50));
    let say = |devices: &[String], states: &[&str]| {
        let each = |device| states.iter().map(move |state| (format!("tele/{device}/LWT"), state));
        rig.devices.burst(1, devices.iter().flat_map(each));
    };
    say(&back, &["Online", "Offline", "Online"]);
    say(&gone, &["Online", "Offline", "Online", "Offline"]);
    rig.north.until("offline", gone.len());
    stays("nothing more is announced", 1.5, || rig.north.announced("offline") == gone);
    assert_eq!(rig.north.count("online"), back.len() + gone.len());
}

#[test]
fn a_lagging_daemon_that_dies_between_a_will_and_a_birth_takes_no_device_with_it() {
    let rig = Rig::start();
    let slow = Proxy::to(&rig.broker.port);
    let urls = [rig.broker.url(), slow.url("mqtt")];
    let [a, mut b] = start(|index| rig.daemon().set("MQTT__URL", &urls[index]).set("INGEST__PRESETS", "tasmota"));
    rig.devices.publish("tele/plug/LWT", "Online");
    until_committed(&b, 1.0);

    slow.slow(Duration::from_millis(300));
    let filler = "x".repeat(1000);
    let between = std::iter::repeat_n(("tele/other/STATE", &*filler), 200);
    let messages = [("tele/plug/LWT", "Offline")].into_iter().chain(between).chain([("tele/plug/LWT", "Online")]);
    rig.devices.burst(0, messages);
    until_committed(&b, 2.0);
    b.process.kill();

    until("the other takes over", || a.log().contains("taking over") && a.metric("presenced_verdicts_held") == 0.0);
    stays("the plug stays online", 2.5, || rig.north.story("plug") == ["online"]);
}
