//! Runs that wait: across restarts, and while their device or their scene changes.

use super::scenes::{heard, publish, until_ran};
use super::*;

fn waiting(length: &str, cancel_if_changed: bool) -> Value {
    let wait = json!({"wait": length, "cancelIfChanged": cancel_if_changed});
    json!({"trigger": "offline", "actions": [publish("out/before"), wait, publish("out/after")]})
}

#[test]
fn a_wait_survives_a_kill_and_no_action_is_taken_twice() {
    let rig = Rig::start();
    let (mut daemon, all) = (launch(&rig).start(), rig.listen("out/#"));
    daemon.put("/scenes/slow", waiting("3s", false));
    fail(&daemon, &["a"]);
    let resumes_at = until_ran(&daemon, "slow", &["waiting"])[0]["resumesAt"].as_i64();
    until_listed(&daemon, "/deliveries", 0);
    set(&daemon, &["a"], "online");
    daemon.restart();
    assert!(until_ran(&daemon, "slow", &["succeeded"])[0]["endedAt"].as_i64() >= resumes_at);
    until_equal("what was published", || heard(&all), ["out/before a", "out/after a"]);
}

#[test]
fn a_return_cancels_the_rest_at_once() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    daemon.put("/scenes/slow", waiting("1h", true));
    fail(&daemon, &["a"]);
    fail(&daemon, &["a"]);
    assert_eq!(until_ran(&daemon, "slow", &["waiting", "cancelled"])[1]["detail"], "the device's status changed");
    daemon.delete("/devices/a");
    until_ran(&daemon, "slow", &[]);
}

#[test]
fn a_return_while_the_daemon_was_down_cancels_a_wait_that_ran_out_meanwhile() {
    let rig = Rig::start();
    let (mut daemon, after) = (launch(&rig).start(), rig.listen("out/after"));
    daemon.put("/scenes/slow", waiting("3s", true));
    fail(&daemon, &["back", "gone"]);
    until_ran(&daemon, "slow", &["waiting", "waiting"]);
    daemon.process.kill();
    rig.devices.publish(&report_topic(PRODUCT, "back"), REPORT);
    stays("the wait runs out unattended", 3.0, || after.inbox().is_empty());
    daemon.restart();
    until_noted(&daemon, "back", "cancelled");
    until_equal("what was published", || heard(&after), ["out/after gone"]);
}

#[test]
fn a_waiting_run_takes_up_an_edit_of_the_same_outline_and_no_other() {
    let rig = Rig::start();
    let (daemon, all) = (launch(&rig).start(), rig.listen("new/#"));
    for name in ["alike", "unlike"] {
        daemon.put(&format!("/scenes/{name}"), waiting("3s", false));
    }
    fail(&daemon, &["a"]);
    until_ran(&daemon, "unlike", &["waiting"]);
    let scene = |actions| json!({"trigger": "offline", "actions": actions});
    daemon.put("/scenes/alike", scene(json!([publish("new/before"), {"wait": "1h"}, publish("new/after")])));
    daemon.put("/scenes/unlike", scene(json!([publish("new/only")])));
    until_ran(&daemon, "unlike", &["cancelled"]);
    until_equal("what was published", || heard(&all), ["new/after a"]);
}

#[test]
fn a_new_scene_of_a_deleted_one_s_name_does_not_take_over_its_runs() {
    let rig = Rig::start();
    let (daemon, after) = (launch(&rig).start(), rig.listen("out/after"));
    daemon.put("/scenes/slow", waiting("2s", false));
    fail(&daemon, &["a"]);
    until_ran(&daemon, "slow", &["waiting"]);
    daemon.delete("/scenes/slow");
    daemon.put("/scenes/slow", waiting("2s", false));
    until_noted(&daemon, "a", "cancelled");
    assert_eq!(heard(&after), [""; 0]);
}
