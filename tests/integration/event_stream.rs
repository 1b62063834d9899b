//! Server-sent events: live, resumed, and for a reader that cannot keep up.

use std::collections::BTreeSet;

use serde_json::json;

use crate::rig::*;

#[test]
fn an_event_has_the_id_that_northbound_gives_it() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.bring_online(&["earlier"]);
    let mut stream = daemon.stream("/events");
    rig.bring_online(&["m1"]);
    let (event, announced) = (stream.next().unwrap(), rig.north.events("online").remove(1));
    let at = &announced.message.json()["data"]["timestamp"];
    let expected = json!({"id": announced.id, "type": "online", "deviceKey": "m1", "productKey": "meter", "seq": 1, "at": at, "reason": "report"});
    assert_eq!((event.json, event.id), (expected, announced.id));
}

#[test]
fn a_stream_resumes_exactly_after_any_event_even_across_a_restart() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().set("REDIS__PARTITIONS", 4).start();
    let devices = fleet("m", 3000);
    let stream = daemon.stream("/events");
    daemon.set_statuses(&devices, "online");
    daemon.set_statuses(&devices, "offline");
    let ids: Vec<_> = stream.take(6000).map(|event| event.id).collect();
    assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), 6000);

    daemon.restart();
    for (place, marker) in [(0, "a"), (2777, "b"), (5999, "c")] {
        let mut resumed = daemon.with_header("Last-Event-ID", &ids[place]).stream("/events");
        rig.bring_online(&[marker]);
        assert_eq!(resumed.by_ref().take(5999 - place).map(|event| event.id).collect::<Vec<_>>(), ids[place + 1..]);
        assert_eq!(resumed.next().unwrap().json["deviceKey"], "a");
    }
    assert_eq!(daemon.with_header("Last-Event-ID", "yesterday").fetch("/api/v1/events").status, 400);
}

#[test]
fn resuming_from_beyond_the_log_is_told_of_the_gap() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("EVENTS__RETENTION", "1s").set("REDIS__PARTITIONS", 1).start();
    rig.bring_online(&["first"]);
    daemon.set_statuses(&fleet("m", 1000), "online");
    let log = rig.redis.call::<Vec<String>>(&["KEYS", "presenced:*:log"]).remove(0);
    until_equal("entries in the log", || rig.redis.call::<i64>(&["XLEN", &log]), 0);
    let mut resumed = daemon.with_header("Last-Event-ID", &rig.north.all()[0].id).stream("/events");
    assert_eq!(resumed.next().unwrap().name, "gap");
    rig.report(&["later"]);
    assert_eq!(resumed.next().unwrap().json["deviceKey"], "later");
}

#[test]
fn a_slow_reader_is_cut_off_and_told_and_holds_nobody_up() {
    let (redis, broker) = (Redis::start(), Mosquitto::start());
    let launch = Daemon::at(&redis.url(), &broker.url()).set("PRESENCE__FLAP_COUNT", 0).set("HISTORY__LIMIT", 0);
    let daemon = launch.start();
    let (slow, mut quick) = (daemon.stream("/events"), daemon.stream("/events"));
    // Long keys fill the socket's buffers sooner.
    let devices = fleet(&"m".repeat(240), 5000);
    for status in ["online", "offline"].repeat(10) {
        daemon.set_statuses(&devices, status);
        assert!(quick.by_ref().take(devices.len()).all(|event| event.json["type"] == status));
    }
    assert_eq!(slow.last().unwrap().name, "overflow");
    assert_eq!(daemon.metric("presenced_streams_cut_off_total"), 1.0);
}

#[test]
fn streams_are_limited_and_end_with_the_daemon() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().start();
    let mut streams: Vec<_> = (0..256).map(|_| daemon.stream("/events")).collect();
    assert_eq!(daemon.fetch("/api/v1/events").status, 429);
    streams.truncate(1);
    until("a place is free", || daemon.fetch("/api/v1/export").status == 200);
    assert!(daemon.process.terminate().success());
    assert!(streams[0].next().is_none());
}
