//! The subscription to expiry events looks after itself, and the sweep does without it.

use crate::rig::*;

fn rebuilds(daemon: &Daemon, cause: &str) -> f64 {
    daemon.metric(&format!("presenced_expiry_rebuilds_total{{cause=\"{cause}\"}}"))
}

/// Only an expiry event can show this: the device's entry among the deadlines is an hour away.
fn expect_expiry_events_to_work(rig: &Rig, device: &str) {
    until_equal("subscriptions", || rig.redis.expiry_subscribers(), 1);
    rig.bring_online(&[device]);
    rig.redis.call::<()>(&["PEXPIRE", &format!("deviceStatus:{device}"), "1"]);
    until_equal("the story", || rig.north.story(device), ["online", "offline"]);
}

#[test]
fn a_killed_subscription_is_rebuilt() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1h").start();
    expect_expiry_events_to_work(&rig, "before");
    rig.redis.call::<()>(&["CLIENT", "KILL", "TYPE", "pubsub"]);
    until("the loss is noticed", || rebuilds(&daemon, "closed") == 1.0);
    expect_expiry_events_to_work(&rig, "after");
}

#[test]
fn the_subscription_pauses_for_a_flood_and_returns() {
    let rig = Rig::start();
    let (daemon, devices) = (rig.daemon().timeout("1h").start(), fleet("m", 2));
    rig.bring_online(&devices);
    // Redis publishes the same when keys expire, though seldom this fast in a small fleet.
    let flood = "for i = 1, 3000 do redis.call('PUBLISH', '__keyevent@0__:expired', 'deviceStatus:m-000001') end";
    until_equal("subscriptions", || rig.redis.expiry_subscribers(), 1);
    rig.redis.call::<()>(&["EVAL", flood, "0"]);
    until("the flood is noticed", || rebuilds(&daemon, "flood") == 1.0);
    expect_expiry_events_to_work(&rig, "after");
    assert_eq!(rig.north.count("offline"), 1);
}

#[test]
fn unanswered_pings_rebuild_it() {
    let rig = Rig::start();
    let link = Proxy::to(&rig.redis.port);
    let daemon = Daemon::at(&link.url("redis"), &rig.broker.url())
        .set("EXPIRY__PING_INTERVAL", "100ms")
        .set("EXPIRY__PING_TIMEOUT", "500ms")
        .set("EXPIRY__PING_FAILURES", 3)
        .start();
    until_equal("subscriptions", || rig.redis.expiry_subscribers(), 1);
    link.stall_open();
    stays("one or two failures are borne", 1.0, || rebuilds(&daemon, "pings") == 0.0);
    until("the third rebuilds", || {
        rebuilds(&daemon, "pings") >= 1.0 && daemon.metric("presenced_expiry_subscribed") == 1.0
    });
}

#[test]
fn silence_rebuilds_it_but_a_quiet_fleet_does_not() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("EXPIRY__SILENCE_CHECK", "100ms").set("EXPIRY__SILENCE_LIMIT", "1500ms").start();
    stays("the canary keeps it alive", 3.0, || rebuilds(&daemon, "silence") == 0.0);
    rig.redis.call::<()>(&["CONFIG", "SET", "notify-keyspace-events", ""]);
    until("silence is noticed", || rebuilds(&daemon, "silence") >= 1.0);
}

#[test]
fn an_old_one_is_replaced_with_no_moment_between() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("EXPIRY__REBUILD_INTERVAL", "100ms").start();
    until_equal("subscriptions", || rig.redis.expiry_subscribers(), 1);
    until("several rebuilds", || {
        assert!((0..50).all(|_| rig.redis.expiry_subscribers() > 0), "nobody was subscribed");
        rebuilds(&daemon, "age") >= 8.0
    });
    until_equal("the old ones are closed", || rig.redis.expiry_subscribers(), 1);
}

#[test]
fn attempts_back_off_between_the_settings() {
    let mut rig = Rig::start();
    let daemon = rig
        .daemon()
        .set("EXPIRY__BACKOFF_MIN", "40ms")
        .set("EXPIRY__BACKOFF_MAX", "320ms")
        .set("LOG__LEVEL", "debug")
        .start();
    until_equal("subscriptions", || rig.redis.expiry_subscribers(), 1);
    rig.redis.stop();
    let delays: Vec<f64> = eventually("seven attempts", || {
        let log = daemon.log();
        let delays: Vec<_> = log.lines().filter_map(|line| line.split_once("delay_ms=")?.1.parse().ok()).collect();
        (delays.len() >= 7).then_some(delays)
    });
    for (delay, middle) in delays.iter().zip([40.0, 80.0, 160.0, 320.0, 320.0, 320.0, 320.0]) {
        assert!((0.7..1.3).contains(&(delay / middle)), "{delays:?}");
    }
    assert!(delays[3..].iter().any(|&delay| delay != delays[3]), "no jitter in {delays:?}");
}

#[test]
fn the_sweep_works_alone_and_the_log_says_what_to_set() {
    for (options, advice) in [
        (&["--notify-keyspace-events", ""][..], "sends no expiry events"),
        (&["--notify-keyspace-events", "", "--rename-command", "CONFIG", ""], "CONFIG is denied"),
    ] {
        let rig = Rig::with(Redis::with(options), Mosquitto::start());
        let daemon = rig.daemon().timeout("1s").start();
        let log = daemon.log();
        assert!(log.contains(advice) && log.contains("set notify-keyspace-events Ex"), "{log}");
        rig.bring_online(&fleet("m", 2000));
        rig.north.until("offline", 2000);
    }
}
