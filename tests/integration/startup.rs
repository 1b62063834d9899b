//! What a start checks, waits for and refuses.

use serde_json::Value;

use crate::rig::*;

#[test]
fn it_waits_for_redis_and_the_broker_and_says_which() {
    let mut rig = Rig::start();
    rig.redis.stop();
    rig.broker.stop();
    let mut daemon = rig.daemon().spawn();
    daemon.process.until_up(|| daemon.port.is_open());
    let says = |path: &str, cause: &str| {
        let answer = daemon.fetch(path);
        answer.status == 503 && answer.text.contains(cause)
    };
    until("it waits for Redis", || says("/readyz", "Redis") && says("/api/v1/stats", "Redis"));
    assert_eq!(daemon.fetch("/healthz").status, 200);
    rig.redis.restart();
    until("it waits for the broker", || says("/readyz", "broker"));
    rig.broker.restart();
    daemon.until_ready();
    rig.devices.until_connected();
    rig.bring_online(&["m1"]);
}

#[test]
fn it_can_be_stopped_while_it_waits() {
    let (redis, broker) = (Port::free(), Port::free());
    let mut daemon =
        Daemon::at(&format!("redis://{}", redis.address()), &format!("mqtt://{}", broker.address())).spawn();
    daemon.process.until_logged("cannot open Redis");
    assert!(daemon.process.terminate().success());
}

#[test]
fn data_in_a_newer_format_is_refused_untouched() {
    let rig = Rig::start();
    rig.redis.call::<()>(&["HSET", "presenced:{fleet}:state", "format", "4", "partitions", "32"]);
    let said = rig.daemon().refusal();
    assert!(said.contains("format 4") && said.contains("newer presenced"), "{said}");
    assert_eq!(rig.redis.call::<i64>(&["DBSIZE"]), 1);
}

#[test]
fn the_stored_number_of_partitions_holds() {
    let rig = Rig::start();
    let mut first = rig.daemon().set("REDIS__PARTITIONS", 4).start();
    rig.bring_online(&fleet("m", 20));
    first.process.terminate();
    let second = rig.daemon().start();
    assert!(second.log().contains("using the stored number"));
    until("it holds them all", || second.metric("presenced_partitions_held") == 4.0);
    assert_eq!(second.get("/stats")["online"], 20);
}

#[test]
fn a_policy_that_evicts_is_called_out() {
    let rig = Rig::with(Redis::with(&["--maxmemory-policy", "volatile-lru"]), Mosquitto::start());
    assert!(rig.daemon().start().log().contains("set maxmemory-policy noeviction"));
}

#[test]
fn bad_settings_stop_the_start_and_name_the_fix() {
    let rig = Rig::start();
    let taken = Port::free();
    let _listener = taken.listen();
    for (launch, expected) in [
        (rig.daemon().config("[presence]\ndefault_timout = 5\n"), "presence.default_timout"),
        (rig.daemon().set("HTTP__LISTEN", "0.0.0.0:0"), "set http.token"),
        (rig.daemon().set("HTTP__LISTEN", taken.address()), "choose another address"),
        (rig.daemon().set("INGEST__TOPICS", "/message/device/{device}"), "ingest.topics"),
    ] {
        let said = launch.refusal();
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn json_logs_hold_no_secret_and_no_line_per_report() {
    let rig = Rig::with(Redis::with(&["--requirepass", "hunter2"]), Mosquitto::start());
    let redis = format!("redis://:hunter2@{}", rig.redis.port.address());
    let mqtt = format!("mqtt://me:hunter2@{}", rig.broker.port.address());
    let launch =
        Daemon::at(&redis, &mqtt).set("HTTP__TOKEN", "hunter2").set("LOG__FORMAT", "json").set("LOG__LEVEL", "debug");
    let mut daemon = launch.start();
    rig.bring_online(&fleet("m", 500));
    assert!(daemon.process.terminate().success());
    let log = daemon.log();
    assert!(!log.contains("hunter2") && (3..30).contains(&log.lines().count()), "{log}");
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["message"].is_string()), "{log}");
}
