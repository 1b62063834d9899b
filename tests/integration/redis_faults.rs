//! Redis loses its scripts, fills up, or comes back empty.

use serde_json::json;

use crate::rig::*;

#[test]
fn flushed_scripts_are_loaded_again() {
    let rig = Rig::start();
    let _daemon = rig.daemon().timeout("1s").start();
    rig.bring_online(&["before"]);
    rig.redis.call::<()>(&["SCRIPT", "FLUSH"]);
    rig.bring_online(&["after"]);
    rig.north.until("offline", 2);
    assert_eq!(rig.north.announced("offline"), ["after", "before"]);
}

#[test]
fn a_daemon_that_cannot_give_verdicts_does_not_look_well() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("1s").start();
    rig.redis.call::<()>(&["ACL", "SETUSER", "default", "-zmscore"]);
    rig.bring_online(&["m1"]);
    until("it says so", || daemon.fetch("/readyz").text.contains("cannot be swept"));
    rig.redis.call::<()>(&["ACL", "SETUSER", "default", "+zmscore"]);
    rig.north.until("offline", 1);
}

#[test]
fn reports_wait_merged_while_redis_is_away() {
    let mut rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.redis.stop();
    let devices = fleet("m", 100);
    (0..100).for_each(|_| rig.report(&devices));
    until("all are read", || daemon.metric("presenced_ingest_messages_total") == 10_000.0);
    assert!(daemon.metric("presenced_ingest_pending") <= 200.0);
    rig.redis.restart();
    rig.north.until("online", 100);
    assert_eq!(rig.north.announced("online"), devices);
}

#[test]
fn a_full_redis_holds_verdicts_and_loses_no_report() {
    let rig = Rig::start();
    let daemon = rig.daemon().timeout("3s").start();
    let healthy = fleet("healthy", 50);
    let _reporting = rig.keep_reporting(&healthy);
    rig.north.until("online", 50);
    rig.bring_online(&["dead"]);

    rig.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    until("the daemon says why it is not ready", || daemon.fetch("/readyz").text.contains("out of memory"));
    rig.report(&["new"]);
    stays("nothing is announced", 4.0, || rig.north.all().len() == 51);
    assert_eq!(daemon.device("healthy-000000")["status"], "online");
    rig.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "0"]);

    rig.north.until("offline", 2);
    assert_eq!(rig.north.announced("offline"), ["dead", "new"]);
    assert_eq!(rig.north.count("online"), 52);
}

#[test]
fn the_log_drains_and_is_trimmed_while_redis_is_full() {
    let rig = Rig::start();
    let link = Proxy::to(&rig.broker.port);
    let daemon = Daemon::at(&rig.redis.url(), &link.url("mqtt")).set("REDIS__PARTITIONS", 1).start();
    link.refuse();
    let reports: Vec<_> = fleet("m", 2000).iter().map(|key| json!({"deviceKey": key, "productKey": "meter"})).collect();
    daemon.post("/reports", json!(reports));
    rig.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    link.restore();
    rig.north.until("online", 2000);
    let log = rig.redis.call::<Vec<String>>(&["KEYS", "presenced:*:log"]).remove(0);
    until_equal("entries in the log", || rig.redis.call::<i64>(&["XLEN", &log]), 0);
}

#[test]
fn an_empty_redis_is_called_out_and_devices_return_with_new_ids() {
    let mut rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.bring_online(&["returns", "stays-away"]);
    for round in 1..=2 {
        match round {
            1 => rig.redis.restart_empty(),
            _ => rig.redis.call(&["FLUSHALL"]),
        }
        until("the loss is counted", || daemon.metric("presenced_redis_emptied_total") >= f64::from(round));
        until_equal("the fleet", || daemon.get("/stats")["total"].clone(), 0);
        // Counted by id, so a reused one would leave this waiting.
        rig.bring_online(&["returns"]);
        until("the daemon is ready", || daemon.is_ready());
    }
    assert!(daemon.log().contains("REDIS HAS LOST ITS DATA"));
    assert_eq!(daemon.call("GET", "/devices/stays-away", json!(null)).status, 404);
}
