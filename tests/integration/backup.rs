//! A fleet moves between Redis set-ups through a backup file.

use serde_json::{Value, json};

use crate::rig::*;

fn on(url: &str, rig: &Rig) -> Launch {
    Daemon::at(url, &rig.broker.url()).timeout("1h")
}

/// What must be the same after a move.
fn contents(daemon: &Http, until: i64) -> Vec<Value> {
    let report = format!("/availability?by=site&range=1h&to={until}");
    let paths = [
        "/devices",
        "/products",
        "/alarm-rules",
        "/api-keys",
        "/audit",
        "/devices/down/history?type=transition",
        &report,
    ];
    let mut answers = Vec::from_iter(paths.map(|path| daemon.get(path)));
    // A deadline is read from a key's time to live, which is exact only to a millisecond.
    for device in answers[0]["items"].as_array_mut().unwrap() {
        device.as_object_mut().unwrap().retain(|field, _| field != "deadline" && field != "lastSeen");
    }
    answers
}

#[test]
fn a_fleet_moves_to_a_cluster_and_back_with_no_false_verdict() {
    let (rig, folder) = (Rig::start(), tempfile::tempdir().unwrap());
    let (cluster, single, file) = (Cluster::start(), Redis::start(), folder.path().join("fleet").display().to_string());
    let mut daemon = on(&rig.redis.url(), &rig).start();
    daemon.put("/products/learner", json!({"timeout": "auto"}));
    daemon.put(
        "/alarm-rules/down",
        json!({"trigger": "offline", "level": "info", "notify": [{"webhook": "http://127.0.0.1:9/secret"}]}),
    );
    daemon.post("/api-keys", json!({"name": "portal", "role": "viewer"}));
    daemon.put("/devices/message", json!({"productKey": "learner", "name": "锅炉", "attributes": {"site": "north"}}));
    rig.bring_online(&[fleet("m", 600), vec!["message".into(), "down".into()]].concat());
    daemon.put("/status", json!({"statuses": {"down": "offline"}}));
    rig.north.until("offline", 1);
    until_equal("its history", || daemon.get("/devices/down/history?type=transition")["total"].take(), 2);
    let (until, mut source) = (jiff::Timestamp::now().as_millisecond() - 1, rig.redis.url());
    let expected = contents(&daemon, until);

    for target in [cluster.url(), single.url()] {
        on(&source, &rig).instead(&["backup", &file]).prints(&["602 devices"]);
        drop(daemon);
        on(&source, &rig).instead(&["restore", &file]).fails_with(&["holds a fleet already"]);
        on(&target, &rig).instead(&["restore", &file]).prints(&["602 devices"]);
        (daemon, source) = (on(&target, &rig).start(), target);
        let found = contents(&daemon, until);
        assert_eq!(found[..6], expected[..6]);
        assert_eq!(found[6]["overall"]["totalMs"], expected[6]["overall"]["totalMs"]);
    }
    assert_eq!((rig.north.count("online"), rig.north.count("offline")), (602, 1));
    daemon.put("/products/meter", json!({"timeout": 1}));
    rig.north.until("offline", 601);
}

#[test]
fn a_damaged_file_restores_nothing() {
    let (rig, target, folder) = (Rig::start(), Redis::start(), tempfile::tempdir().unwrap());
    let (_daemon, path) = (rig.daemon().start(), folder.path().join("fleet").display().to_string());
    rig.bring_online(&["m1"]);
    on(&target.url(), &rig).instead(&["backup", &path]).fails_with(&["holds no fleet"]);
    rig.daemon().instead(&["backup", &path]).success();
    let whole = std::fs::read_to_string(&path).unwrap();
    for (text, cause) in [
        (&whole[..whole.len() - 30], "cut short"),
        (&whole.replace("m1", "m2"), "damaged"),
        ("deviceKey", "not made by"),
    ] {
        on(&target.url(), &rig).instead(&["restore", file(text).path().to_str().unwrap()]).fails_with(&[cause]);
    }
    assert_eq!(target.call::<u64>(&["DBSIZE"]), 0);
}
