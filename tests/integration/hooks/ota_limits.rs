//! What holds a campaign back: its rate, its attempts, pauses, halts and outages.

use std::collections::BTreeSet;

use super::ota::*;
use super::*;

#[test]
fn two_daemons_keep_to_one_rate_and_a_kill_loses_or_doubles_no_offer() {
    let rig = Rig::start();
    let mut daemons = ["one", "two"].map(|name| launch(&rig).set("INSTANCE", name).start());
    let (devices, offers) = (fleet("m", 120), rig.listen(OFFERS));
    daemons[0].put(CAMPAIGN, campaign(json!({"rate": 40})));
    inform(&rig, &devices, "1.0.0");
    until_equal("the total", || daemons[1].get(&format!("{CAMPAIGN}/progress"))["total"].take(), 120);
    offers.until_received(20);
    daemons.iter_mut().for_each(Daemon::restart);
    until_counted(&daemons[1], json!({"offered": 120}));

    // A redelivery has the same id.
    let distinct = || BTreeSet::from_iter(offers.inbox().iter().map(|it| (it.topic.clone(), it.json()["id"].as_i64())));
    until_listed(&daemons[1], "/deliveries", 0);
    until_equal("the offers", || distinct().len(), 120);
    let upgrades = daemons[1].get(&format!("{CAMPAIGN}/devices?pageSize=200"))["items"].take();
    let times: Vec<_> = upgrades.as_array().unwrap().iter().map(|it| it["at"].as_i64().unwrap()).collect();
    assert!(times.windows(43).all(|window| window[0] - window[42] >= 990), "{times:?}");
}

#[test]
fn failures_are_tracked_by_code_and_retried_a_bounded_number_of_times() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({"attempts": 2, "retryAfter": "1h"})));
    inform(&rig, &["a"], "1.0.0");
    offers.until_received(1);
    step(&rig, "a", json!("-2"));
    until_counted(&daemon, json!({"retrying": 1}));
    assert_eq!(until_noted(&daemon, "a", "failed"), "two: attempt 1 of 2 (download: so it says)");

    inform(&rig, &["a"], "1.0.0");
    offers.until_received(2);
    step(&rig, "a", json!(-4));
    until_counted(&daemon, json!({"failed": 1}));
    assert_eq!(daemon.get(&format!("{CAMPAIGN}/progress"))["failures"], json!({"flash": 1}));
    daemon.cli(&["ota", "devices", "two", "--state", "failed"]).prints(&["flash", "so it says"]);
    set(&daemon, &["a"], "offline");
    inform(&rig, &["a", "b"], "1.0.0");
    until_counted(&daemon, json!({"failed": 1, "offered": 1}));

    daemon.put(CAMPAIGN, campaign(json!({"attempts": 3, "retryAfter": "1h"})));
    until_equal("the offers", || offered(&offers), ["a", "a", "a", "b"]);
}

#[test]
fn a_silent_upgrade_times_out_and_may_still_succeed() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({"attempts": 2, "retryAfter": "100ms", "timeout": "1s"})));
    inform(&rig, &["a"], "1.0.0");
    until_counted(&daemon, json!({"failed": 1}));
    assert_eq!(daemon.get(&format!("{CAMPAIGN}/progress"))["failures"], json!({"timeout": 1}));
    assert_eq!(offered(&offers), ["a", "a"]);
    inform(&rig, &["a"], "2.0.0");
    until_counted(&daemon, json!({"succeeded": 1}));
    assert_eq!(daemon.get(&format!("{CAMPAIGN}/progress"))["failures"], json!({}));
}

#[test]
fn an_upgrade_that_ends_while_the_daemon_is_down_is_no_failure() {
    let rig = Rig::start();
    let (mut daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({"timeout": "3s", "abortAbove": 0})));
    inform(&rig, &["a"], "1.0.0");
    offers.until_received(1);
    until_listed(&daemon, "/deliveries", 0);
    daemon.process.kill();
    stays("no offer is repeated", 3.5, || offers.inbox().len() == 1);
    inform(&rig, &["a"], "2.0.0");
    daemon.restart();
    until_counted(&daemon, json!({"succeeded": 1}));
    assert_eq!(daemon.metric(r#"presenced_ota_upgrades_total{outcome="failed"}"#), 0.0);
    assert_eq!(daemon.get(&format!("{CAMPAIGN}/progress"))["state"], "active");
}

#[test]
fn a_pause_outlasts_an_edit() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({})));
    daemon.cli(&["ota", "pause", "two"]).prints(&["paused"]);
    daemon.put(CAMPAIGN, campaign(json!({"rate": 5})));
    inform(&rig, &["a"], "1.0.0");
    until_counted(&daemon, json!({"pending": 1}));
    stays("nothing is offered", 0.5, || offers.inbox().is_empty());
    daemon.cli(&["ota", "resume", "two"]).prints(&["active"]);
    offers.until_received(1);
    daemon.cli(&["ota", "pause", "three"]).fails_with(&["there is no OTA campaign"]);
}

#[test]
fn too_many_failures_halt_a_campaign_until_it_is_resumed() {
    for limit in [json!(1), json!(0.3)] {
        let rig = Rig::start();
        let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
        let state = || daemon.get(&format!("{CAMPAIGN}/progress"))["state"].take();
        daemon.put(CAMPAIGN, campaign(json!({"abortAbove": limit, "attempts": 1})));
        inform(&rig, &["a", "b", "c", "d"], "1.0.0");
        offers.until_received(4);
        step(&rig, "a", json!(-3));
        until_counted(&daemon, json!({"failed": 1, "offered": 3}));
        assert_eq!(state(), "active");
        step(&rig, "b", json!(-1));
        until_equal("the gauge", || daemon.metric("presenced_ota_campaigns_halted"), 1.0);

        inform(&rig, &["b"], "2.0.0");
        inform(&rig, &["late"], "1.0.0");
        until_counted(&daemon, json!({"failed": 1, "offered": 2, "pending": 1, "succeeded": 1}));
        stays("it stays halted", 0.5, || state() == "halted" && offers.inbox().len() == 4);
        assert_eq!(daemon.post(&format!("{CAMPAIGN}/resume"), json!({}))["state"], "active");
        offers.until_received(5);
    }
}

#[test]
fn a_device_that_fails_again_after_a_resume_halts_it_again_and_a_higher_limit_lifts_that() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({"abortAbove": 0, "retryAfter": 0})));
    inform(&rig, &["a"], "1.0.0");
    for attempt in 1..=2 {
        daemon.post(&format!("{CAMPAIGN}/resume"), json!({}));
        offers.until_received(attempt);
        step(&rig, "a", json!(-4));
        until_equal("the state", || daemon.get(CAMPAIGN)["state"].take(), "halted");
    }
    assert_eq!(daemon.put(CAMPAIGN, with(daemon.get(CAMPAIGN), json!({"abortAbove": 5})))["state"], "active");
    offers.until_received(3);
}
