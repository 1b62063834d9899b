//! An alarm fires, is sent with others of its rule, and resolves.

use super::*;

#[test]
fn an_alarm_fires_is_acknowledged_and_resolves_on_return() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let (daemon, topic) = (launch(&rig).timeout("1s").start(), rig.listen("alarms/#"));
    let notify = json!([{"webhook": receiver.url}, {"mqtt": "alarms/{level}/{rule}"}]);
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"notify": notify})));
    // The word is one that Redis clients take for pub/sub traffic.
    rig.bring_online(&["message"]);
    let raised = receiver.until("alarm.raised", 1).remove(0);
    assert_eq!(
        [&raised["rule"], &raised["level"], &raised["summary"]],
        ["down", "critical", "1 device is offline: message"]
    );
    let published = topic.until_received(1).remove(0);
    assert_eq!((published.topic.as_str(), &published.json()["data"]), ("alarms/critical/down", &raised));

    let alarm = until_listed(&daemon, "/alarms?state=firing", 1).remove(0);
    assert_eq!([&alarm["deviceKey"], &alarm["reason"]], ["message", "timeout"]);
    until_equal("the gauge", || daemon.metric("presenced_alarms_firing"), 1.0);
    let id = alarm["id"].as_str().unwrap();
    daemon.cli(&["alarms", "ack", id, "--by", "ann", "-m", "on my way"]).prints(&["acknowledged by ann"]);
    let again = daemon.post(&format!("/alarms/{id}/ack"), Value::Null);
    assert_eq!([&again["state"], &again["acknowledgedBy"], &again["comment"]], ["firing", "ann", "on my way"]);
    daemon.cli(&["alarms", "list", "--state", "firing"]).prints(&[id, "critical", "acknowledged by ann"]);

    until_told(&receiver, &["raised message", "acknowledged message"]);
    let _back = rig.keep_reporting(&["message"]);
    until_told(&receiver, &["raised message", "acknowledged message", "resolved message"]);
    assert_eq!(until_listed(&daemon, "/alarms?state=resolved&device=message", 1)[0]["resolution"], "recovered");
    assert_eq!(daemon.call("POST", &format!("/alarms/{id}/ack"), Value::Null).status, 409);
    assert_eq!(daemon.call("POST", "/alarms/none/ack", Value::Null).status, 404);
    daemon.cli(&["why", "message"]).prints(&["raised", "down: alarm.raised", "acknowledged", "down: alarm.resolved"]);
}

#[test]
fn a_rule_selects_by_product_and_all_of_its_tags_and_follows_the_registry() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"productKey": "pump", "tags": ["north", "vital"]})));
    let register = |key: &str, product: &str, tags: &[&str], enabled: bool| {
        daemon.put(&format!("/devices/{key}"), json!({"productKey": product, "tags": tags, "enabled": enabled}))
    };
    register("one-tag", "pump", &["north"], true);
    register("meter", "meter", &["north", "vital"], true);
    let selected = ["deleted", "disabled", "untagged"];
    for key in selected.iter().chain(&["retired"]) {
        register(key, "pump", &["vital", "north", "more"], true);
    }
    set(&daemon, &["retired"], "online");
    register("retired", "pump", &["vital", "north"], false);
    fail(&daemon, &["one-tag", "meter"]);
    fail(&daemon, &selected);
    until_equal("raised", || receiver.alarms_in("alarm.raised"), 3);
    until_listed(&daemon, "/alarms", 3);

    daemon.delete("/devices/deleted");
    register("disabled", "pump", &["vital", "north"], false);
    register("untagged", "pump", &[], true);
    until_equal("resolved", || receiver.alarms_in("alarm.resolved"), 3);
    let kept = until_listed(&daemon, "/alarms", 2);
    assert_eq!([&kept[0]["resolution"], &kept[1]["resolution"]], ["withdrawn", "disabled"]);
    assert_eq!(rig.redis.call::<Vec<String>>(&["KEYS", "presenced:*deleted"]), [""; 0]);
}

#[test]
fn an_alarm_waits_out_for_across_a_restart_and_is_dropped_by_a_return() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let mut daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"for": "1h"})));
    fail(&daemon, &["back", "gone"]);
    set(&daemon, &["back"], "online");
    until_noted(&daemon, "back", "dropped");
    assert!(until_noted(&daemon, "gone", "pending").contains("offline for 1h"));
    daemon.restart();
    assert_eq!(daemon.get("/alarms")["total"], 0);
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"for": "2s"})));
    until_told(&receiver, &["raised gone"]);
    let alarm = until_listed(&daemon, "/alarms", 1).remove(0);
    assert!(alarm["raisedAt"].as_i64().unwrap() - alarm["since"].as_i64().unwrap() >= 2000, "{alarm}");
}

#[test]
fn for_does_not_run_out_while_the_daemon_cannot_hear() {
    let (mut rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"for": "1s"})));
    rig.broker.stop();
    fail(&daemon, &["m1"]);
    until_noted(&daemon, "m1", "pending");
    stays("nothing is raised", 2.0, || daemon.get("/alarms")["total"] == 0);
    rig.broker.restart();
    until_told(&receiver, &["raised m1"]);
}

#[test]
fn an_online_rule_gives_a_notice_which_is_forgotten_after_the_retention() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).set("ALARMS__RETENTION", "3s").start();
    daemon.put("/alarm-rules/up", rule(&receiver, json!({"trigger": "online"})));
    fail(&daemon, &["m1"]);
    let notice = until_listed(&daemon, "/alarms", 1).remove(0);
    assert_eq!([&notice["state"], &notice["resolution"]], ["resolved", "notice"]);
    until_listed(&daemon, "/alarms", 0);
    assert_eq!(story(&receiver), ["raised m1"]);
    assert!(!rig.redis.call::<bool>(&["EXISTS", "presenced:{hooks}:alarms:records"]));
}

#[test]
fn a_resolution_goes_only_where_the_alarm_went_and_a_deleted_rule_ends_its_alarms() {
    let (rig, first, added) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&first, json!({})));
    fail(&daemon, &["a"]);
    until_told(&first, &["raised a"]);
    daemon.put("/alarm-rules/down", rule(&first, json!({"notify": [{"webhook": added.url}, {"webhook": first.url}]})));
    set(&daemon, &["a"], "online");
    fail(&daemon, &["b"]);
    until_told(&first, &["raised a", "resolved a", "raised b"]);
    until_told(&added, &["raised b"]);
    daemon.delete("/alarm-rules/down");
    assert_eq!(until_listed(&daemon, "/alarms?state=resolved", 2)[0]["resolution"], "withdrawn");
}

#[test]
fn flips_within_one_group_wait_leave_the_receiver_with_the_truth() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"groupWait": "2s"})));
    fail(&daemon, &["brief", "twice"]);
    set(&daemon, &["brief"], "online");
    fail(&daemon, &["twice"]);
    let last_word = |device| story(&receiver).into_iter().rfind(|line| line.contains(device)).unwrap_or_default();
    until("both are told", || last_word("brief").starts_with("resolved") && last_word("twice").starts_with("raised"));
    assert!(story(&receiver)[0].starts_with("raised brief"), "{:?}", story(&receiver));
    assert_eq!(until_listed(&daemon, "/alarms?state=firing", 1)[0]["deviceKey"], "twice");
}

#[test]
fn five_thousand_devices_dropping_together_are_a_handful_of_messages() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"groupWait": "2s"})));
    let devices = fleet("m", 5000);
    set(&daemon, &devices, "online");
    for (status, kind) in [("offline", "alarm.raised"), ("online", "alarm.resolved")] {
        set(&daemon, &devices, status);
        until_equal(kind, || receiver.alarms_in(kind), 5000);
        let messages = receiver.of(kind);
        assert!(messages.len() <= 6, "{} messages", messages.len());
        for data in messages {
            assert_eq!(data["deviceKeys"].as_array().unwrap().len() as u64, data["count"].as_u64().unwrap().min(100));
        }
    }
    assert_eq!(daemon.metric("presenced_alarms_raised_total"), 5000.0);
    assert_eq!(daemon.get("/alarms?state=resolved&page=50")["items"].as_array().unwrap().len(), 100);
}

#[test]
fn an_alarm_raised_before_a_kill_is_sent_once_after_it() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let mut daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"groupWait": "4s"})));
    fail(&daemon, &["m1"]);
    assert!(until_listed(&daemon, "/alarms?state=firing", 1)[0]["notifiedAt"].is_null());
    daemon.process.kill();
    assert!(receiver.requests().is_empty());
    // As if it had died before it could record how far it had read.
    for state in rig.redis.call::<Vec<String>>(&["KEYS", "presenced:{[0-9]*}:state"]) {
        rig.redis.call::<()>(&["HSET", &state, "position:alarm", "0-0"]);
    }
    daemon.restart();
    until_told(&receiver, &["raised m1"]);
    assert_eq!(daemon.get("/alarms")["total"], 1);
}

#[test]
fn two_daemons_on_a_cluster_tell_each_alarm_once_and_outlive_each_other() {
    let (cluster, broker, receiver) = (Cluster::start(), Mosquitto::start(), Receiver::start());
    let start = |name| Daemon::at(&cluster.url(), &broker.url()).set("INSTANCE", name).timeout("1h").start();
    let (mut first, second) = (start("a"), start("b"));
    until_equal("they share the work", || second.metric("presenced_partitions_held"), 16.0);
    first.put("/alarm-rules/down", rule(&receiver, json!({})));
    let devices = fleet("m", 200);
    fail(&second, &devices);
    until_equal("raised", || receiver.alarms_in("alarm.raised"), 200);
    until_listed(&second, "/deliveries", 0);
    first.process.kill();
    set(&second, &devices, "online");
    until_equal("resolved", || receiver.alarms_in("alarm.resolved"), 200);
    assert_eq!((receiver.alarms_in("alarm.raised"), &second.get("/alarms")["total"]), (200, &json!(200)));
}
