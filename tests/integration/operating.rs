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
    assert_eq!(daemon.get("/events?limit=3")["items"], daemon.get("/events?after=0&limit=3")["items"]);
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

#[test]
fn sighup_takes_other_presets_and_names_what_needs_a_restart() {
    let (rig, config) = (Rig::start(), file("[ingest]\npresets = ['sagoo']"));
    let mut daemon = rig.daemon().args(&["--config", config.path().to_str().unwrap()]).start();
    rig.bring_online(&["before"]);
    std::fs::write(config.path(), "[ingest]\npresets = ['tasmota']\n[history]\nlimit = 5").unwrap();
    daemon.process.signal(Signal::HUP);
    daemon.process.until_logged("a restart is needed for the changes to history");
    until("the new preset is heard", || {
        rig.report(&["after"]);
        rig.devices.publish("tele/plug/LWT", "Online");
        rig.north.count("online") > 1
    });
    assert_eq!(rig.north.announced("online"), ["before", "plug"]);
    assert_eq!(daemon.get("/ingest")["presets"], json!(["tasmota"]));
}

#[test]
fn metrics_count_the_largest_groups_apart_and_the_rest_together() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("METRICS__ATTRIBUTES", "site").set("METRICS__MAX_GROUPS", 2).start();
    let sites = ["a\"b", "a\"b", "a\"b", "c", "c", "d", "e"];
    let entry = |(key, site)| json!({"deviceKey": key, "productKey": PRODUCT, "attributes": {"site": site}});
    daemon.post("/devices", json!(Vec::from_iter(fleet("m", 7).iter().zip(sites).map(entry))));
    rig.bring_online(&["m-000000", "m-000006"]);
    let counts = || {
        let text = daemon.fetch("/metrics").text;
        let lines = text.lines().filter(|line| line.contains("_devices{") && !line.ends_with(" 0"));
        let mut lines = Vec::from_iter(lines.filter(|line| !line.starts_with("presenced_devices")).map(str::to_owned));
        lines.sort();
        lines
    };
    let expected = [
        r#"presenced_attribute_devices{attribute="site",value="(other)",status="offline"} 1"#,
        r#"presenced_attribute_devices{attribute="site",value="(other)",status="online"} 1"#,
        r#"presenced_attribute_devices{attribute="site",value="a\"b",status="offline"} 2"#,
        r#"presenced_attribute_devices{attribute="site",value="a\"b",status="online"} 1"#,
        r#"presenced_attribute_devices{attribute="site",value="c",status="offline"} 2"#,
        r#"presenced_product_devices{product="meter",status="offline"} 5"#,
        r#"presenced_product_devices{product="meter",status="online"} 2"#,
    ];
    until_equal("the counts", counts, expected);
}

#[test]
fn a_cluster_of_one_shard_is_refused_at_the_start_under_the_wrong_scheme_and_works_under_its_own() {
    let (rig, node) = (Rig::start(), Node::start(Setup::default(), "cluster-enabled yes"));
    let slots = Vec::from_iter((0..16_384).map(|slot| slot.to_string()));
    node.call::<()>(&Vec::from_iter(["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(String::as_str))));
    until("the cluster is up", || node.call::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
    let launch = |scheme| rig.daemon().set("REDIS__URL", format!("{scheme}://{}", node.port.address()));
    assert!(launch("redis").refusal().contains("use the scheme redis-cluster"));
    let _daemon = launch("redis-cluster").start();
    rig.bring_online(&fleet("m", 50));
}
