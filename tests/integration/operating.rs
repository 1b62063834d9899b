//! What operators do to a running daemon, and what it meets: reloads, rules in git, newer peers and noisy devices.

use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn sighup_takes_a_new_token_and_keeps_the_old_settings_if_the_new_are_invalid() {
    let (rig, token) = (Rig::start(), file("first"));
    let mut daemon = rig.daemon().set("HTTP__TOKEN_FILE", token.path().display()).start();
    let statuses = |daemon: &Http| {
        ["first", "second"].map(|token| daemon.with_token(token).call("GET", "/stats", Value::Null).status)
    };
    std::fs::write(token.path(), "second").unwrap();
    assert_eq!(statuses(&daemon), [200, 401]);
    daemon.process.signal(Signal::HUP);
    until_equal("the tokens", || statuses(&daemon), [401, 200]);
    std::fs::write(token.path(), "").unwrap();
    daemon.process.signal(Signal::HUP);
    daemon.process.until_logged("were not reloaded");
    assert_eq!(statuses(&daemon), [401, 200]);
}

#[test]
fn an_export_applies_without_drift_and_prune_deletes_only_in_the_files_sections() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = rig.daemon().start();
    let rules = file(
        r#"
        [products.meter]
        timeout = "5m"
        [schedules.night]
        timeZone = "UTC"
        windows = [{ from = "22:00", to = "06:00" }]
        [silences.nightly]
        schedule = "night"
        comment = "$${NOT_A_VARIABLE}"
        [contacts.ops]
        notify = [{ webhook = "${HOOK_URL}" }]
        [alarm-rules.down]
        trigger = "offline"
        level = "info"
        notify = [{ contact = "ops" }]
        [scenes.tell]
        trigger = "offline"
        actions = [{ wait = 1.5 }, { publish = { topic = "lost", payload = { price = "${seq}" } } }]
        [ota-campaigns.next]
        productKey = "meter"
        version = "2"
        url = "https://example.com/2.bin"
        size = 1
        sign = "00"
        signMethod = "MD5"
        "#,
    );
    let apply = |option: &str| daemon.command(&["apply", option, rules.path().to_str().unwrap()]);
    Ran::of(&mut apply("--prune")).fails_with(&["contacts.ops", "HOOK_URL is not set"]);
    assert_eq!(Ran::of(apply("--check").env("HOOK_URL", &receiver.url)).code, 3);
    Ran::of(apply("--prune").env("HOOK_URL", &receiver.url)).prints(&["7 created"]);
    daemon.cli(&["contacts", "test", "ops"]).success();
    daemon.post("/silences", json!({"duration": "1h", "tags": ["a"]}));

    let exported = daemon.cli(&["export"]).success();
    assert!(!exported.contains("/hook"), "{exported}");
    daemon.cli_on(&["apply", "--check", "--prune"], &exported).prints(&["0 to delete, 7 unchanged"]);
    daemon
        .cli_on(&["apply", "--prune"], "[contacts]\n[silences]\n[alarm-rules]")
        .prints(&["- contacts.ops", "3 deleted"]);
    assert_eq!(["/silences", "/scenes", "/alarm-rules"].map(|path| daemon.get(path)["total"].take()), [1, 1, 0]);
}

#[test]
fn events_can_be_read_in_pages_from_any_id() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let (devices, mut seen, mut after) = (fleet("m", 250), Vec::new(), "0".to_owned());
    for part in devices.chunks(200) {
        rig.bring_online(part);
        loop {
            let page = daemon.get(&format!("/events?after={after}&limit=70"));
            seen.extend(
                page["items"].as_array().unwrap().iter().map(|event| event["deviceKey"].as_str().unwrap().to_owned()),
            );
            after = page["next"].as_str().unwrap().to_owned();
            assert_eq!(page["gap"], false);
            if page["more"] == false {
                break;
            }
        }
    }
    seen.sort();
    assert_eq!(seen, devices);
    assert_eq!(daemon.get("/events?after=0&keyword=m-000007")["items"].as_array().unwrap().len(), 1);
    assert_eq!(daemon.get("/events?after=1-0-0-0")["gap"], true);
}

#[test]
fn an_event_and_a_hook_of_a_newer_release_are_left_alone() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().set("REDIS__PARTITIONS", 1).start();
    rig.bring_online(&["a"]);
    daemon.process.terminate();
    let state = rig.redis.call::<Vec<String>>(&["KEYS", "presenced:{0.*}:state"]).remove(0);
    let [head, hooks] = ["head", "hooks"].map(|field| rig.redis.call::<String>(&["HGET", &state, field]));
    let (time, count) = head.split_once('-').unwrap();
    let position = format!("{}-{}", time.parse::<u64>().unwrap() + 1, count.parse::<u64>().unwrap() + 1);
    rig.redis.call::<()>(&["XADD", &state.replace(":state", ":log"), &position, "after", &head, "events", "moved\ta"]);
    rig.redis.call::<()>(&[
        "HSET",
        &state,
        "head",
        &position,
        "hooks",
        &format!("{hooks} newer"),
        "position:newer",
        &head,
    ]);

    daemon.restart();
    rig.bring_online(&["b"]);
    assert_eq!(rig.redis.call::<String>(&["HGET", &state, "position:newer"]), head);
}

#[test]
fn a_flood_of_upgrade_steps_is_limited_and_costs_the_device_no_version() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.bring_online(&["m1"]);
    let step = ("/ota/device/progress/meter/m1", r#"{"params": {"step": 5}}"#);
    let version = ("/ota/device/inform/meter/m1", r#"{"params": {"version": "2"}}"#);
    rig.devices.burst(0, std::iter::repeat_n(step, 900).chain([version]));
    until_equal("its version", || daemon.get("/devices/m1/versions")["items"][0]["version"].clone(), "2");
    assert!(daemon.metric("presenced_ingest_notes_dropped_total") > 0.0 && daemon.log().contains("device=m1"));
}
