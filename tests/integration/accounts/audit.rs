//! The audit trail.

use super::*;

fn lines(daemon: &Http, query: &str) -> Vec<String> {
    let line = |entry: &Value| ["actor", "action", "target"].map(|field| entry[field].as_str().unwrap()).join(" ");
    daemon.get(&format!("/audit?{query}"))["items"].as_array().unwrap().iter().rev().map(line).collect()
}

#[test]
fn every_change_has_one_entry_with_its_values_and_without_secrets() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    let night = key(&daemon, "night", "admin", Value::Null);
    let rule = |token: &str| json!({"trigger": "offline", "level": "info", "notify": [{"webhook": format!("http://127.0.0.1:9/{token}")}]});
    night.put("/alarm-rules/down", rule("hunter2"));
    night.put("/alarm-rules/down", rule("hunter2"));
    night.put("/alarm-rules/down?dryRun=true", rule("hunter3"));
    daemon.put("/alarm-rules/down", rule("hunter3"));
    assert_eq!(status(&night, "PUT", "/alarm-rules/down", json!({"level": 1})), 400);
    night
        .post("/devices", fleet("m", 300).iter().map(|key| json!({"deviceKey": key, "productKey": PRODUCT})).collect());
    night.post("/reports", json!([{"deviceKey": "m-000001", "productKey": PRODUCT}]));
    night.call("PATCH", "/devices/m-000001", json!({"timeout": "9h", "attributes": {"site": "=cmd()"}})).success();
    night.delete("/devices/m-000001");

    let expected = [
        "(token) create api-keys/night",
        "night create alarm-rules/down",
        "(token) update alarm-rules/down",
        "night create devices",
        "night update devices/m-000001",
        "night delete devices/m-000001",
    ];
    assert_eq!(lines(&daemon, ""), expected);
    let entries = daemon.get("/audit")["items"].take();
    assert_eq!(
        entries[1]["changes"],
        json!({"timeout": {"from": null, "to": 32400}, "attributes.site": {"from": null, "to": "=cmd()"}})
    );
    assert_eq!(
        (&entries[0]["changes"]["timeout"]["from"], &entries[2]["changes"]["devices"]["to"]),
        (&json!(32400), &json!(300))
    );
    assert!(
        entries[3]["changes"]["notify[0].webhook"].is_object() && !entries.to_string().contains("hunter"),
        "{entries}"
    );

    assert_eq!(lines(&daemon, "target=devices/m-000001"), expected[3..]);
    assert_eq!(lines(&daemon, "target=devices/m-00000").len(), 0);
    assert_eq!(lines(&daemon, "target=alarm-rules&actor=night"), expected[1..2]);
    assert_eq!(lines(&daemon, "pageSize=2&page=2"), expected[2..4]);
    assert_eq!(lines(&daemon, &format!("action=delete&to={}", entries[0]["at"])).len(), 0);
    cli(&daemon, &["audit", "devices/m-000001", "--action", "update"]).prints(&["night", "timeout: null -> 32400"]);
    assert_eq!(cli(&daemon, &["audit", "--csv"]).success().lines().count(), 7);
}

#[test]
fn the_entry_is_there_before_the_change_and_the_trail_keeps_to_its_limit() {
    let rig = Rig::start();
    let daemon = launch(&rig).set("AUDIT__LIMIT", 3).start();
    let mut monitor = rig.redis.connection().unwrap();
    redis::cmd("MONITOR").exec(&mut monitor).unwrap();
    daemon.register_for("m1", "acme");
    let mut next = || format!("{:?}", monitor.recv_response().unwrap());
    let first = std::iter::repeat_with(&mut next).find(|line| line.contains("acme")).unwrap();
    assert!(first.contains("{audit}:trail"), "{first}");

    fleet("m", 4).iter().for_each(|device| daemon.register_for(device, "acme"));
    assert_eq!(status(&daemon, "DELETE", "/devices/none", Value::Null), 404);
    assert_eq!(lines(&daemon, ""), [1, 2, 3].map(|number| format!("(token) create devices/m-00000{number}")));
}
