//! Somebody is told when the daemon cannot hear the fleet.

use super::*;

fn watching(rig: &Rig, receiver: &Receiver, heartbeat: &Receiver) -> Daemon {
    let daemon = launch(rig).set("HEARTBEAT__URL", &heartbeat.url).set("HEARTBEAT__INTERVAL", "100ms").start();
    daemon.put("/alarm-rules/blind", rule(receiver, json!({"trigger": "blind", "for": "1s"})));
    daemon.post("/alarm-rules/blind/test", Value::Null);
    until("the heartbeat is called", || heartbeat.requests().len() > 3);
    daemon
}

#[track_caller]
fn pages_and_resolves(receiver: &Receiver, heartbeat: &Receiver, cause: &str, mend: impl FnOnce()) {
    let summary = receiver.until("alarm.raised", 1)[0]["summary"].take();
    assert!(summary.as_str().unwrap().contains(cause), "{summary}");
    let beats = heartbeat.requests().len();
    stays("the heartbeat is not called", 0.5, || heartbeat.requests().len() == beats);
    mend();
    receiver.until("alarm.resolved", 1);
    until("the heartbeat is called again", || heartbeat.requests().len() > beats);
    assert_eq!(receiver.of("alarm.raised").len(), 1);
}

#[test]
fn a_lost_broker_is_an_alarm_like_any_other() {
    let (mut rig, receiver, heartbeat) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = watching(&rig, &receiver, &heartbeat);
    rig.broker.stop();
    pages_and_resolves(&receiver, &heartbeat, "broker", || {
        assert_eq!(until_listed(&daemon, "/alarms?state=firing", 1)[0]["trigger"], "blind");
        rig.broker.restart();
    });
    assert_eq!(daemon.get("/stats")["total"], 0);
}

#[test]
fn a_lost_redis_is_paged_from_memory() {
    let (mut rig, receiver, heartbeat) = (Rig::start(), Receiver::start(), Receiver::start());
    let _daemon = watching(&rig, &receiver, &heartbeat);
    rig.redis.stop();
    pages_and_resolves(&receiver, &heartbeat, "Redis", || rig.redis.restart());
}
