//! Data that an earlier release stored opens whole. A fixture is the contents of Redis, and what the API said of them.

mod dump;
mod record;

use serde_json::{Map, Value, json};

use crate::rig::*;

/// Without the times that follow from a key's TTL.
fn answer(daemon: &Http, path: &str) -> Value {
    let mut answer = daemon.get(path);
    answer.as_object_mut().unwrap().retain(|field, _| !["lastSeen", "deadline"].contains(&field.as_str()));
    answer
}

/// A later release may add fields.
fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(field, then)| now.get(field).is_some_and(|now| includes(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| includes(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn format_1_opens_whole_and_goes_on_where_it_stopped() {
    let answers = include_str!("../../fixtures/format-1.answers.json");
    assert_opens(include_str!("../../fixtures/format-1.redis.jsonl"), answers, 3);
}

#[test]
fn format_2_opens_whole_and_goes_on_where_it_stopped() {
    let answers = include_str!("../../fixtures/format-2.answers.json");
    assert_opens(include_str!("../../fixtures/format-2.redis.jsonl"), answers, 5);
}

#[test]
fn format_3_opens_whole_and_goes_on_where_it_stopped() {
    let answers = include_str!("../../fixtures/format-3.answers.json");
    assert_opens(include_str!("../../fixtures/format-3.redis.jsonl"), answers, 5);
}

#[test]
fn a_burst_that_waits_in_format_3_is_sent() {
    let rig = Rig::start();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-3.burst.redis.jsonl");
    dump::restore(&rig.redis, &std::fs::read_to_string(fixture).unwrap());
    let shared = ["EXISTS", "presenced:{hooks}:outbox:bundles", "presenced:{hooks}:alarms:due-together"];
    assert_eq!(rig.redis.call::<u32>(&shared), 2);
    let (listener, _daemon) = (rig.listen("out/#"), rig.daemon().start());
    listener.until_received(22);
    assert_eq!(Vec::from_iter(listener.on("out/valves").iter().map(Message::text)), fleet("m", 21));
    assert_eq!(listener.on("out/alarms")[0].json()["data"]["count"], 21);
}

fn format(rig: &Rig) -> u32 {
    rig.redis.call(&["HGET", "presenced:{fleet}:state", "format"])
}

fn until_older_release_is_long_gone(rig: &Rig) {
    until_equal("the daemons", || rig.redis.call::<u32>(&["HLEN", "presenced:{fleet}:members"]), 1);
    let two_days = (-2 * 86_400_000).to_string();
    rig.redis.call::<()>(&["HINCRBY", "presenced:{fleet}:state", "older_release", &two_days]);
}

#[test]
fn an_alarm_of_format_1_is_packed_at_its_next_change_and_nothing_of_it_stays_behind() {
    let rig = Rig::start();
    dump::restore(&rig.redis, include_str!("../../fixtures/format-1.redis.jsonl"));
    let mut daemon = rig.daemon().set("ALARMS__RETENTION", "3650d").start();
    let old = daemon.get("/alarms")["items"][0].take();
    until_older_release_is_long_gone(&rig);
    daemon.put("/devices/up", json!({"productKey": PRODUCT, "tags": ["roof"]}));
    daemon.put("/status", json!({"statuses": {"up": "offline"}}));
    until_equal("an alarm in each form", || daemon.metric("presenced_alarms_firing"), 2.0);
    assert_eq!(format(&rig), 3);

    let path = format!("/alarms/{}", old["id"].as_str().unwrap());
    let mut rule = daemon.get("/alarm-rules/roof");
    rule["level"] = json!("warning");
    daemon.put("/alarm-rules/roof", rule);
    until_equal("its level", || daemon.get(&path)["level"].take(), "warning");
    daemon.restart();
    let mut now = daemon.get(&path);
    now["level"] = old["level"].clone();
    assert_eq!(now, old);
    assert_eq!(
        rig.redis.call::<u32>(&["EXISTS", "presenced:{hooks}:alarms:firing", "presenced:{hooks}:alarms:records"]),
        0
    );

    rig.report(&["up", "down"]);
    until_equal("the resolved", || daemon.get("/alarms?state=resolved")["total"].take(), 2);
    until_equal("the firing", || daemon.metric("presenced_alarms_firing"), 0.0);
}

#[test]
fn the_format_stays_while_the_setting_or_an_older_daemon_needs_it() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let fail = |daemon: &Daemon, device: &str, told: usize| {
        rig.bring_online(&[device]);
        daemon.put("/status", json!({"statuses": {device: "offline"}}));
        receiver.until("alarm.raised", told);
        assert_eq!(daemon.get("/alarms?state=firing")["total"], told);
        format(&rig)
    };
    let mut daemon = rig.daemon().set("ALARMS__PACKED", false).start();
    let rule = json!({"trigger": "offline", "level": "info", "groupWait": 0, "notify": [{"webhook": receiver.url}]});
    daemon.put("/alarm-rules/down", rule);
    assert_eq!(fail(&daemon, "a", 1), 1);
    daemon.process.terminate();

    let daemon = rig.daemon().start();
    let set_mark = |value: &str| {
        let script = "local name, json = unpack(redis.call('HGETALL', KEYS[1])) local member = cjson.decode(json) \
            member.reads3 = member[ARGV[1]] redis.call('HSET', KEYS[1], name, cjson.encode(member))";
        rig.redis.call::<()>(&["EVAL", script, "1", "presenced:{fleet}:members", value]);
    };
    // Without this mark, a member looks like one of the previous release.
    set_mark("none");
    assert_eq!(fail(&daemon, "b", 2), 1);
    set_mark("token");
    assert_eq!(fail(&daemon, "c", 3), 1);
    until_older_release_is_long_gone(&rig);
    assert_eq!(fail(&daemon, "d", 4), 3);
}

fn assert_opens(commands: &str, answers: &str, online: usize) {
    let rig = Rig::start();
    dump::restore(&rig.redis, commands);
    let daemon = rig.daemon().start();
    let answers: Map<_, _> = serde_json::from_str(answers).unwrap();
    assert_eq!(rig.north.until("online", 1)[0].device, "untold");
    for (path, then) in &answers {
        let now = answer(&daemon, path);
        assert!(includes(&now, then), "{path} was {then:#} and is {now:#}");
    }
    assert!(includes(&daemon.get("/stats"), &json!({"online": online, "offline": 2, "unstable": 1})));

    daemon.put("/status", json!({"statuses": {"up": "offline"}}));
    assert_eq!(rig.north.until("offline", 1)[0].seq, 2);
    assert!(!daemon.log().contains("ERROR"), "{}", daemon.log());
}
