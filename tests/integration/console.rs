//! The console's files, and the list of latest changes that it polls. Its screens are tested in `tests/browser`.

use serde_json::json;

use crate::rig::*;

#[test]
fn its_files_need_no_token_and_come_with_a_strict_policy() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("HTTP__TOKEN", "secret").start();
    for (path, kind) in [("/", "text/html"), ("/console/js/main.js", "text/javascript")] {
        let answer = daemon.anonymous().fetch(path);
        assert_eq!((answer.status, answer.header("content-type")), (200, &*format!("{kind}; charset=utf-8")));
        let policy = answer.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        assert_eq!(daemon.with_header("If-None-Match", answer.header("etag")).fetch(path).status, 304);
    }
    for path in ["/console/missing.js", "/console/..%2FCargo.toml"] {
        assert_eq!(daemon.fetch(path).status, 404, "{path}");
    }
}

#[test]
fn the_latest_changes_are_the_newest_thirty_of_all_partitions() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    assert_eq!(daemon.get("/events/latest"), json!([]));
    let report = |number: u32| json!({"deviceKey": format!("m{number}"), "productKey": "meter"});
    daemon.post("/reports", (1000..3000).map(report).collect());
    for number in 0..40 {
        daemon.post("/reports", json!([report(number)]));
    }
    daemon.put("/devices/only-registered", json!({"productKey": "meter"}));

    let latest = daemon.get("/events/latest");
    let keys: Vec<_> = latest.as_array().unwrap().iter().map(|event| event["deviceKey"].as_str().unwrap()).collect();
    assert_eq!(keys, (10..40).rev().map(|number| format!("m{number}")).collect::<Vec<_>>());
    assert_eq!((&latest[0]["type"], &latest[0]["reason"]), (&json!("online"), &json!("report")));
}
