//! What `doctor` finds at the broker.

use super::{Report, SECRET};
use crate::rig::{Certificates, Daemon, Mosquitto, Proxy, Redis, Rig};

fn with_acl(acl: &str) -> Rig {
    Rig::with(Redis::start(), Mosquitto::with_acl(acl, &["max_queued_messages 0"]))
}

fn rules(fix: Vec<String>) -> String {
    fix.into_iter().filter(|line| line.starts_with("topic ")).map(|line| line + "\n").collect()
}

#[test]
fn following_its_lines_turns_an_empty_acl_into_one_that_the_daemon_runs_on() {
    // For the test's own device and listener, which are as anonymous as the daemon.
    let mut acl = "topic write /sys/+/+/thing/event/#\ntopic read /message/#\n".to_owned();
    let report = Report::on(&with_acl(&acl).daemon());
    report.finds("publishing", "unknown", "false messages");
    acl += &rules(report.finds("watermark", "failure", "false offline events"));

    let rig = with_acl(&acl);
    let _reports = rig.keep_reporting(&["a"]);
    let report = Report::listening(&rig.daemon(), "1s");
    acl += &rules(report.finds("publishing", "failure", "/message/device/offline"));
    acl += &rules(report.finds("subscribing", "warning", "the ACL hides them"));

    let rig = with_acl(&acl);
    let _reports = rig.keep_reporting(&["a"]);
    let report = Report::listening(&rig.daemon(), "2s");
    report.finds("publishing", "ok", "");
    report.finds("queueing", "ok", "");
    report.finds("subscribing", "unknown", "messages came on /sys/");
    let daemon = rig.daemon().start();
    rig.north.until("online", 1);
    assert!(!daemon.log().contains("ERROR"), "{}", daemon.log());
}

#[test]
fn topics_that_only_commands_and_upgrades_need_are_a_warning() {
    let rig = with_acl("topic presenced/#\ntopic /message/#\n");
    let report = Report::on(&rig.daemon());
    report.finds("publishing", "warning", "topic write /ota/device/upgrade/+/+");
    assert_eq!(report.code, 0);
}

#[test]
fn the_default_queue_of_mosquitto_drops_a_burst_and_the_fix_keeps_it() {
    let rig = Rig::with(Redis::start(), Mosquitto::with(&["max_queued_messages 1000"]));
    let fix = Report::on(&rig.daemon()).finds("queueing", "warning", "kept 1000 of 1500");
    let rig = Rig::with(rig.redis, Mosquitto::with(&[&fix[1..].join("\n")]));
    Report::on(&rig.daemon()).finds("queueing", "ok", "");
}

#[test]
fn a_refused_login_and_a_wrong_scheme_are_told_apart() {
    let (redis, broker) = (Redis::start(), Mosquitto::with(&["allow_anonymous false"]));
    let launch = |url: String| Daemon::at(&redis.url(), &url);
    let address = broker.port.address();
    Report::on(&launch(format!("mqtt://me:{SECRET}@{address}"))).finds("broker", "failure", "mqtt.password_file");
    let files = Certificates::new();
    Report::on(&files.equip(launch(format!("mqtts://{address}")), "MQTT")).finds("broker", "failure", "use mqtt://");
}

/// To Mosquitto, the misspelled prefix is the start of an ordinary topic, as `$share` is to a broker without it.
#[test]
fn a_broker_without_shared_subscriptions_is_found() {
    let rig = Rig::start();
    let proxy = Proxy::to(&rig.broker.port);
    proxy.rename("$share/", "$spare/");
    let launch = rig.daemon().set("MQTT__URL", proxy.url("mqtt"));
    Report::on(&launch).finds("shared subscriptions", "ok", "they do not work here");
    let report = Report::on(&launch.set("MQTT__SHARED_SUBSCRIPTIONS", false));
    report.finds("shared subscriptions", "ok", "Each daemon receives every report");
    assert_eq!(report.code, 0);
}
