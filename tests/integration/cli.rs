//! The command line finds the daemon, and prints what it says for people and for scripts.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn status_counts_the_fleet_and_says_when_it_is_not_heard() {
    let mut rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.bring_online(&["a", "b"]);
    daemon.put("/devices/c", json!({"productKey": "valve"}));
    daemon.cli(&["status"]).prints(&["3 devices: 2 online, 1 offline, 0 unstable", "valve"]);
    let status = daemon.cli(&["status", "--json"]).json();
    assert_eq!((&status["online"], &status["products"][1]["devices"]["offline"]), (&json!(2), &json!(1)));

    rig.broker.stop();
    let deaf = eventually("status fails", || Some(daemon.cli(&["status"])).filter(|ran| ran.code == 3));
    assert!(deaf.out.contains("NO: "), "{}", deaf.out);
    daemon.cli(&["why", "a"]).prints(&["cannot hear"]);

    rig.broker.restart();
    rig.redis.stop();
    let deaf = eventually("it names Redis", || Some(daemon.cli(&["status"])).filter(|ran| ran.out.contains("Redis")));
    assert!(deaf.code == 3 && !daemon.log().contains("Os {"), "{}", daemon.log());
}

#[test]
fn tables_align_wide_characters_and_pass_no_escapes() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let name = "\u{1b}[2J\u{9b}1m\r\n\u{202e}x";
    daemon.put(&format!("/devices/{}", escaped("电表 7?%")), json!({"productKey": "meter", "name": name}));
    daemon.put("/devices/abcdefgh", json!({"productKey": "meter", "tags": ["roof"]}));

    daemon.cli(&["devices", "list"]).prints(&["abcdefgh  meter", "电表 7?%  meter"]);
    for command in [&["devices", "list"][..], &["devices", "show", "电表 7?%"], &["devices", "list", "--json"]] {
        let out = daemon.cli(command).success();
        assert!(out.contains("[2J") && !out.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}']), "{out:?}");
    }
    assert_eq!(daemon.cli(&["--json", "devices", "show", "电表 7?%"]).json()["name"], name);
    assert_eq!(daemon.cli(&["devices", "list", "--json", "--tag", "roof", "--status", "0", "CDE"]).json()["total"], 1);
    assert!(daemon.cli(&["devices", "list", "-n", "1"]).err.contains("1 of 2"));
    daemon.cli(&["devices", "show", "nobody"]).fails_with(&["there is no device \"nobody\""]);
}

#[test]
fn a_long_list_is_whole_and_a_closed_pipe_ends_it_quietly() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    daemon
        .cli_on(&["devices", "import", "--product", "p"], format!("key\n{}", fleet("d", 10_001).join("\n")))
        .success();
    assert_eq!(daemon.cli(&["devices", "list", "--all", "--json"]).json()["items"][10_000]["deviceKey"], "d-010000");
    for arguments in [&["devices", "export"][..], &["status"], &["completions", "zsh"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = Ran::of(daemon.command(arguments).stdout(Stdio::from(closed)));
        assert_eq!((ran.code, ran.err.as_str()), (141, ""));
    }
}

#[test]
fn deleting_needs_known_keys_and_clearing_needs_the_count() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    daemon.post("/devices", json!(["a", "b", "c"].map(|key| json!({"deviceKey": key, "productKey": "p"}))));
    daemon.cli(&["devices", "delete", "a", "z"]).fails_with(&["\"z\"", "nothing was deleted"]);
    daemon.cli(&["devices", "delete", "a", "a"]).prints(&["Deleted 1 device."]);
    daemon.cli(&["devices", "clear"]).fails_with(&["--confirm 2"]);
    daemon.cli(&["devices", "clear", "--confirm", "3"]).fails_with(&["--confirm 2"]);
    assert_eq!(daemon.get("/stats")["total"], 2);
    daemon.cli(&["devices", "clear", "--confirm", "2"]).prints(&["Deleted 2 devices."]);
    assert_eq!(daemon.get("/stats")["total"], 0);
}

#[test]
fn the_daemon_and_its_token_are_found_by_option_or_variable() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("HTTP__TOKEN", "hunter2").start();
    daemon.cli(&["status"]).fails_with(&["--token"]);
    daemon.cli(&["status", "--token", "hunter2"]).success();
    daemon.cli_on(&["status", "--token-file"], "\u{feff}hunter2\r\n").success();
    Ran::of(daemon.command(&["status"]).env("PRESENCED_TOKEN", "hunter2")).success();

    let dead = Port::free();
    let mut beside_the_daemon = presenced(&["status"]);
    beside_the_daemon.env("PRESENCED_HTTP__LISTEN", daemon.port.address().to_string());
    beside_the_daemon.env("http_proxy", format!("http://{}", dead.address())).env("no_proxy", "").env("NO_PROXY", "");
    Ran::of(beside_the_daemon.env("PRESENCED_HTTP__TOKEN", "hunter2")).success();

    daemon.cli(&["--url", &dead.address().to_string(), "status"]).fails_with(&["no daemon is running at"]);
    let help = Ran::of(presenced(&["status", "--help"]).env("PRESENCED_TOKEN", "hunter2")).success();
    assert!(help.contains("PRESENCED_TOKEN") && !help.contains("hunter2"), "{help}");
    Ran::of(&mut presenced(&["serve", "--token", "hunter2", "--config", "missing"])).fails_with(&["http.token"]);
}

#[test]
fn watch_resumes_where_its_connection_broke() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().start();
    let mut watch = Process::spawn(&mut daemon.command(&["watch", "--json", "--type", "online", "--count", "3"]));
    watch.until_logged("Watching");
    // The first break comes before any event, and the second after one.
    for device in ["a", "b"] {
        watch.pause();
        daemon.restart();
        daemon.put(&format!("/devices/{device}"), json!({"productKey": PRODUCT}));
        rig.report(&[device]);
        daemon.until_status(device, "online");
        watch.resume();
        watch.until_logged(&format!("\"deviceKey\":\"{device}\""));
    }
    rig.report(&["c"]);
    assert!(watch.wait().success());
    let events: Vec<Value> = watch.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert_eq!(events.iter().map(|event| &event["deviceKey"]).collect::<Vec<_>>(), ["a", "b", "c"]);
    let after = events[0]["id"].as_str().unwrap();
    daemon.cli(&["watch", "c", "--after", after, "-n", "1"]).prints(&["online    c (meter): it reported"]);
}

#[test]
fn why_explains_a_status_in_words() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    daemon.put("/products/meter", json!({"timeout": "1s"}));
    daemon.put("/devices/new", json!({"productKey": "valve", "enabled": false}));
    daemon.cli(&["why", "new"]).prints(&["never been heard", "disabled", "2m, from presence.default_timeout"]);
    rig.bring_online(&["a"]);
    rig.north.until("offline", 1);
    let parts =
        ["a has been offline since", "silent for longer", "last heard", "1s, from its product meter", "northbound"];
    daemon.cli(&["why", "a"]).prints(&parts);
}

#[test]
fn completions_and_the_manual_cover_nested_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Ran::of(&mut presenced(&["completions", shell])).prints(&["import", "encoding"]);
    }
    Ran::of(&mut presenced(&["man"])).prints(&[".TH presenced 1", ".SS \"presenced devices import\"", "encoding"]);
}
