//! No event is lost, reordered or renamed, however the daemon ends.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;

use crate::rig::*;

#[test]
fn kill_9_during_a_burst_loses_no_event_and_gives_none_a_second_id() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().timeout("2s").set("HISTORY__LIMIT", 0).start();
    let devices = fleet("m", 10_000);
    rig.devices.burst(1, reports(PRODUCT, &devices));
    for state in ["online", "offline"] {
        until("the burst is under way", || rig.north.count(state) > 0);
        daemon.restart();
    }
    until("every device has ended offline", || {
        let last: HashMap<_, _> = rig.north.all().into_iter().map(|event| (event.device, event.state)).collect();
        last.len() == devices.len() && last.values().all(|state| state == "offline")
    });

    // Redeliveries of one id are counted once, so a second id would show as a repeated seq.
    let mut seqs: HashMap<String, u64> = HashMap::new();
    for event in rig.north.all() {
        let seq = seqs.entry(event.device.clone()).or_default();
        *seq += 1;
        assert_eq!(
            (event.seq, event.state.as_str()),
            (*seq, ["offline", "online"][*seq as usize % 2]),
            "{}",
            event.device
        );
    }
}

#[test]
fn a_qos_1_report_is_acknowledged_only_once_redis_has_it() {
    let rig = Rig::start();
    let link = Proxy::to(&rig.redis.port);
    let mut daemon = Daemon::at(&link.url("redis"), &rig.broker.url()).start();
    link.refuse();
    rig.devices.publish(&report_topic(PRODUCT, "m1"), REPORT);
    until("the daemon has read it", || daemon.metric("presenced_ingest_pending") == 1.0);
    daemon.process.kill();
    link.restore();
    daemon.restart();
    assert_eq!(rig.north.until("online", 1)[0].device, "m1");
}

#[test]
fn the_session_keeps_qos_1_reports_across_a_restart() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().start();
    assert!(daemon.process.terminate().success());
    rig.devices.burst(1, reports(PRODUCT, &fleet("m", 100)));
    daemon.restart();
    rig.north.until("online", 100);
}

#[test]
fn sigterm_commits_and_announces_what_has_been_sent() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().set("STOP_TIMEOUT", "50s").start();
    rig.report(&fleet("m", 3000));
    rig.devices.publish(&report_topic(PRODUCT, "last"), REPORT);
    assert!(daemon.process.terminate().success());
    rig.north.until("online", 3001);
}

#[test]
fn a_stop_keeps_to_its_deadline_when_redis_hangs() {
    let mut rig = Rig::start();
    let mut daemon = rig.daemon().set("STOP_TIMEOUT", "1s").start();
    rig.redis.process.pause();
    rig.report(&["m1"]);
    assert!(daemon.process.terminate().success());
    assert!(daemon.log().contains("stop_timeout has passed"));
}

#[test]
fn events_wait_for_a_broker_that_is_away() {
    let rig = Rig::start();
    let link = Proxy::to(&rig.broker.port);
    let daemon = Daemon::at(&rig.redis.url(), &link.url("mqtt")).set("EVENTS__RETENTION", "1s").start();
    link.refuse();
    for status in ["online", "offline", "online"] {
        daemon.put("/status", json!({"statuses": {"m1": status}}));
    }
    until("the backlog shows", || daemon.metric("presenced_hook_backlog{hook=\"northbound\"}") == 3.0);
    link.restore();
    until_equal("the story", || rig.north.story("m1"), ["online", "offline", "online"]);
}

#[test]
fn the_log_keeps_to_its_limit_and_says_what_that_cost() {
    let rig = Rig::start();
    let link = Proxy::to(&rig.broker.port);
    let mut daemon =
        Daemon::at(&rig.redis.url(), &link.url("mqtt")).set("EVENTS__LIMIT", 20).set("REDIS__PARTITIONS", 1).start();
    link.refuse();
    let devices = fleet("m", 100);
    for device in &devices {
        daemon.post("/reports", json!([{"deviceKey": device, "productKey": "meter"}]));
    }
    let log = rig.redis.call::<Vec<String>>(&["KEYS", "presenced:*:log"]).remove(0);
    until("the log is trimmed", || rig.redis.call::<i64>(&["XLEN", &log]) < 25);
    // The hook may have read them all before the trim.
    daemon.process.kill();
    link.restore();
    daemon.restart();

    let lost = || daemon.metric("presenced_hook_events_lost_total{hook=\"northbound\"}") as usize;
    until("every event is announced or counted", || lost() + rig.north.count("online") == devices.len());
    let announced: BTreeSet<_> = rig.north.announced("online").into_iter().collect();
    assert!(lost() > 0 && devices[80..].iter().all(|device| announced.contains(device)));
    daemon.process.until_logged("behind events.limit");
}
