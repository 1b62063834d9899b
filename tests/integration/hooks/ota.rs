//! Who is offered firmware, and how an upgrade is followed.

use super::*;

pub const OFFERS: &str = "/ota/device/upgrade/+/+";
pub const CAMPAIGN: &str = "/ota-campaigns/two";

/// Takes the module MCU to 2.0.0.
pub fn campaign(changes: Value) -> Value {
    let campaign = json!({
        "productKey": PRODUCT, "module": "MCU", "version": "2.0.0", "url": "https://example.com/2.bin",
        "size": 4096, "sign": "00", "signMethod": "MD5",
    });
    with(campaign, changes)
}

pub fn inform(rig: &Rig, devices: &[impl AsRef<str>], version: &str) {
    let payload = json!({"params": {"version": version, "module": "MCU"}}).to_string();
    rig.devices.burst(1, devices.iter().map(|key| (format!("/ota/device/inform/meter/{}", key.as_ref()), &payload)));
}

pub fn step(rig: &Rig, device: &str, step: Value) {
    let payload = json!({"params": {"step": step, "desc": "so it says", "module": "MCU"}});
    rig.devices.publish(&format!("/ota/device/progress/meter/{device}"), payload.to_string());
}

/// Sorted.
pub fn offered(offers: &Mqtt) -> Vec<String> {
    let mut devices: Vec<_> = offers.inbox().iter().map(|it| it.topic.rsplit('/').next().unwrap().to_owned()).collect();
    devices.sort();
    devices
}

/// Waits for the counts that are not zero.
#[track_caller]
pub fn until_counted(daemon: &Http, expected: Value) {
    let counts = || {
        let mut counts = daemon.get(&format!("{CAMPAIGN}/progress"))["statistics"].take();
        counts.as_object_mut().unwrap().retain(|_, count| count != 0);
        counts
    };
    until_equal("the campaign's counts", counts, expected);
}

#[track_caller]
pub fn until_versions(daemon: &Http, expected: Value) {
    until_equal("the versions", || daemon.get("/products/meter/versions")["modules"][0]["versions"].clone(), expected);
}

#[test]
fn only_devices_that_are_online_and_known_to_be_outdated_get_an_offer() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    rig.bring_online(&["unknown"]);
    inform(&rig, &["message", "away", "moved-on"], "1.9.0");
    inform(&rig, &["current"], "2.0.0");
    inform(&rig, &["ahead"], "10.0.0");
    rig.devices.publish("/ota/device/inform/meter/radio", r#"{"params": {"version": "1.0.0", "module": "LTE"}}"#);
    rig.devices.publish("/ota/device/inform/valve/valve", r#"{"params": {"version": "1.0.0", "module": "MCU"}}"#);
    rig.north.until("online", 8);
    set(&daemon, &["away", "moved-on"], "offline");

    daemon.put(CAMPAIGN, campaign(json!({})));
    until_counted(&daemon, json!({"offered": 1, "pending": 2}));
    inform(&rig, &["moved-on"], "2.0.0");
    rig.report(&["away"]);
    inform(&rig, &["unknown"], "1.0.0");
    until_counted(&daemon, json!({"offered": 3, "succeeded": 1}));
    until_equal("the offers", || offered(&offers), ["away", "message", "unknown"]);
    assert_eq!(until_noted(&daemon, "away", "offered"), "two: 2.0.0, attempt 1 of 3");
}

#[test]
fn an_upgrade_is_offered_once_and_succeeds_only_with_the_new_version() {
    let rig = Rig::start();
    let (mut daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({})));
    inform(&rig, &["a"], "1.0.0");
    offers.until_received(1);
    step(&rig, "a", json!("40"));
    until_counted(&daemon, json!({"upgrading": 1}));
    until_listed(&daemon, "/deliveries", 0);

    daemon.restart();
    set(&daemon, &["a"], "offline");
    inform(&rig, &["a"], "1.0.0");
    step(&rig, "a", json!(100));
    let upgrade = || daemon.get("/devices/a/versions")["items"][0]["upgrade"].clone();
    until("the last step shows", || upgrade()["step"] == 100);
    assert_eq!(upgrade()["state"], "upgrading");

    inform(&rig, &["a"], "2.0.0");
    until_counted(&daemon, json!({"succeeded": 1}));
    until_versions(&daemon, json!([{"version": "2.0.0", "devices": 1}]));
    assert_eq!(offered(&offers), ["a"]);

    inform(&rig, &["a"], "1.0.0");
    until_counted(&daemon, json!({"retrying": 1}));
    assert_eq!(upgrade()["failure"], "reverted");
}

#[test]
fn the_highest_campaign_counts_and_waits_for_an_upgrade_under_way() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({})));
    inform(&rig, &["busy"], "1.0.0");
    offers.until_received(1);
    daemon.put("/ota-campaigns/ten", campaign(json!({"version": "10.0.0"})));
    inform(&rig, &["fresh"], "1.0.0");
    offers.until_received(2);
    inform(&rig, &["busy"], "2.0.0");
    let story =
        |it: &Message| format!("{} {}", &it.topic["/ota/device/upgrade/meter/".len()..], it.json()["data"]["version"]);
    let stories: Vec<_> = offers.until_received(3).iter().map(story).collect();
    assert_eq!(stories, [r#"busy "2.0.0""#, r#"fresh "10.0.0""#, r#"busy "10.0.0""#]);
    until_counted(&daemon, json!({"succeeded": 1}));
}

#[test]
fn a_campaign_follows_tags_and_nothing_is_left_of_what_is_deleted() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    inform(&rig, &["a", "b"], "1.0.0");
    until_versions(&daemon, json!([{"version": "1.0.0", "devices": 2}]));
    daemon.put(CAMPAIGN, campaign(json!({"tags": ["canary"]})));
    daemon.put("/devices/a", json!({"productKey": PRODUCT, "tags": ["canary"]}));
    until_equal("the offers", || offered(&offers), ["a"]);
    daemon.put(CAMPAIGN, campaign(json!({})));
    until_equal("the offers", || offered(&offers), ["a", "b"]);

    daemon.delete("/devices/a");
    until_counted(&daemon, json!({"offered": 1}));
    until_versions(&daemon, json!([{"version": "1.0.0", "devices": 1}]));
    daemon.delete(CAMPAIGN);
    daemon.delete("/devices/b");
    let keys = || rig.redis.call::<Vec<String>>(&["KEYS", "*:ota:*"]);
    until_equal("the keys", keys, ["presenced:{hooks}:ota:board"]);
    until_equal("the board", || rig.redis.call::<Vec<String>>(&["HKEYS", &keys()[0]]), ["review"]);
}

#[test]
fn an_invalid_campaign_is_refused_by_field_and_a_signed_url_reaches_only_devices() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    for (field, value) in [
        ("productKey", json!(null)),
        ("version", json!("")),
        ("url", json!("2.bin")),
        ("size", json!(-1)),
        ("rate", json!(0)),
        ("abortAbove", json!(2.5)),
        ("attempts", json!(0)),
        ("timeout", json!("soon")),
        ("colour", json!("red")),
    ] {
        let answer = daemon.call("PUT", CAMPAIGN, campaign(json!({field: value})));
        assert!(answer.status == 400 && answer.json["detail"].as_str().unwrap().contains(field), "{}", answer.json);
    }
    let url = "https://example.com/2.bin?token=hush";
    let shown = daemon.put(CAMPAIGN, campaign(json!({"url": url})));
    assert!(!shown.to_string().contains("hush"), "{shown}");
    assert_eq!(daemon.put(CAMPAIGN, shown.clone()), shown);
    inform(&rig, &["a"], "1.0.0");
    assert_eq!(offers.until_received(1)[0].json()["data"]["url"], url);
}

#[test]
fn a_missed_offer_is_repeated_on_return_and_a_device_that_tries_again_by_itself_is_left_alone() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({"retryAfter": "1h"})));
    inform(&rig, &["a"], "1.0.0");
    offers.until_received(1);
    set(&daemon, &["a"], "offline");
    rig.report(&["a"]);
    offers.until_received(2);

    step(&rig, "a", json!(-2));
    rig.devices.publish("/ota/device/progress/meter/a", r#"{"params": {"step": -2}}"#);
    step(&rig, "a", json!(100));
    until_counted(&daemon, json!({"upgrading": 1}));
    set(&daemon, &["a"], "offline");
    inform(&rig, &["a"], "1.0.0");
    until_equal(
        "the failures",
        || daemon.get(&format!("{CAMPAIGN}/progress"))["failures"].take(),
        json!({"reverted": 1}),
    );
    assert_eq!(offered(&offers), ["a", "a"]);

    inform(&rig, &["a"], "3.0.0-rc1");
    until_counted(&daemon, json!({}));
    assert_eq!(daemon.get(&format!("{CAMPAIGN}/progress"))["failures"], json!({}));
}

#[test]
fn a_change_of_tags_forgets_no_attempt() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(OFFERS));
    daemon.put(CAMPAIGN, campaign(json!({"attempts": 1})));
    inform(&rig, &["a"], "1.0.0");
    offers.until_received(1);
    rig.devices.publish("/ota/device/progress/meter/a", r#"{"params": {"step": -4}}"#);
    until_counted(&daemon, json!({"failed": 1}));
    daemon.put(CAMPAIGN, campaign(json!({"attempts": 1, "tags": ["other"]})));
    inform(&rig, &["a", "b"], "1.1.0");
    until_versions(&daemon, json!([{"version": "1.1.0", "devices": 2}]));
    daemon.put(CAMPAIGN, campaign(json!({"attempts": 1})));
    until_counted(&daemon, json!({"failed": 1, "offered": 1}));
    until_equal("the offers", || offered(&offers), ["a", "b"]);
}
