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

#[test]
fn pagerduty_is_resolved_by_a_daemon_that_was_killed_while_redis_was_away() {
    let (mut rig, pager) = (Rig::start(), Receiver::start());
    let (mut daemon, _peer) = (launch(&rig).start(), launch(&rig).set("INSTANCE", "peer").start());
    let notify = json!([{"pagerduty": "key", "url": pager.url}]);
    daemon.put("/alarm-rules/blind", rule(&pager, json!({"trigger": "blind", "for": "1s", "notify": notify})));
    let alerts = |action: &str| {
        let events = pager.accepted().into_iter().filter(|it| it.json["event_action"] == action);
        std::collections::BTreeSet::from_iter(events.map(|it| it.json["dedup_key"].to_string()))
    };
    stays("nobody is paged while both daemons read the rule", 5.5, || pager.requests().is_empty());
    rig.redis.stop();
    until("each daemon pages", || alerts("trigger").len() == 2);
    daemon.process.kill();
    rig.redis.restart();
    daemon.restart();
    until("every alert is resolved", || alerts("resolve") == alerts("trigger"));

    until_listed(&daemon, "/deliveries", 0);
    let count = pager.requests().len();
    daemon.upgrade();
    stays("an orderly restart sends nothing", 1.0, || pager.requests().len() == count);
}

/// The broker must be stopped, and the page sent or on its way. It is resolved only once the broker is back.
fn assert_page_outlives_a_restart(rig: &mut Rig, daemon: &mut Daemon, receiver: &Receiver) {
    until_listed(daemon, "/deliveries", 0);
    daemon.respawn();
    stays("it is not resolved while the daemon is blind", 2.0, || receiver.of("alarm.resolved").is_empty());
    rig.broker.restart();
    receiver.until("alarm.resolved", 1);
    assert_eq!(receiver.of("alarm.raised").len(), 1);
}

#[test]
fn a_daemon_that_starts_without_the_broker_pages_once_across_restarts() {
    let (mut rig, receiver, heartbeat) = (Rig::start(), Receiver::start(), Receiver::start());
    let mut daemon = watching(&rig, &receiver, &heartbeat);
    assert!(daemon.process.terminate().success());
    rig.broker.stop();
    daemon.respawn();
    receiver.until("alarm.raised", 1);
    assert_page_outlives_a_restart(&mut rig, &mut daemon, &receiver);
}

#[test]
fn a_page_from_memory_outlives_restarts_once_redis_has_been_back() {
    let (mut rig, receiver, heartbeat) = (Rig::start(), Receiver::start(), Receiver::start());
    let mut daemon = watching(&rig, &receiver, &heartbeat);
    receiver.set_status(503);
    rig.redis.stop();
    rig.broker.stop();
    until("it pages", || receiver.requests().iter().any(|it| it.json["type"] == "alarm.raised"));
    rig.redis.restart();
    until("the page is in the outbox", || daemon.call("GET", "/deliveries", Value::Null).json["total"] == 1);
    receiver.set_status(200);
    assert_page_outlives_a_restart(&mut rig, &mut daemon, &receiver);
}

#[test]
fn deleting_the_rule_does_not_say_that_the_fleet_is_heard() {
    let (mut rig, receiver, heartbeat) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = watching(&rig, &receiver, &heartbeat);
    rig.broker.stop();
    receiver.until("alarm.raised", 1);
    daemon.delete("/alarm-rules/blind");
    let summary = receiver.until("alarm.resolved", 1)[0]["summary"].take();
    assert_eq!(summary, "The alarm that presenced cannot hear the fleet has been closed");
}

#[test]
fn reminders_from_memory_do_not_pile_up() {
    let (mut rig, failing, working) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = launch(&rig).start();
    let notify = json!([{"webhook": failing.url}, {"webhook": working.url}]);
    let changes = json!({"trigger": "blind", "for": "1s", "repeat": "1s", "notify": notify});
    daemon.put("/alarm-rules/blind", rule(&failing, changes));
    stays("nobody is paged while the daemon reads the rule", 0.5, || working.requests().is_empty());
    failing.set_status(503);
    rig.redis.stop();
    working.until("alarm.reminder", 4);
    rig.redis.restart();
    working.until("alarm.resolved", 1);
    failing.set_status(200);
    failing.until("alarm.resolved", 1);
    assert!(failing.of("alarm.reminder").len() <= 1, "{:?}", story(&failing));
}
