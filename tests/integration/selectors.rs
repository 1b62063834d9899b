//! One selector means the same wherever it is given, and no filter is ignored.

use serde_json::{Value, json};

use crate::rig::*;

fn described(rig: &Rig) -> Daemon {
    let daemon = rig.daemon().timeout("1h").start();
    let devices = json!([
        {"deviceKey": "m1", "productKey": PRODUCT, "name": "Boiler", "tags": ["a", "b,c"], "attributes": {"site": "s1"}},
        {"deviceKey": "m2", "productKey": PRODUCT, "aliases": ["modem"], "tags": ["a"], "attributes": {"site": "s2"}},
        {"deviceKey": "x3", "productKey": PRODUCT, "gateway": "m1", "enabled": false},
    ]);
    daemon.post("/devices", devices);
    daemon.put("/status", json!({"statuses": {"m1": "online"}}));
    daemon
}

#[test]
fn lists_counts_exports_uptime_and_batches_agree() {
    let rig = Rig::start();
    let daemon = described(&rig);
    for (query, body, expected) in [
        ("tag=a&tag=b%2Cc", json!({"tags": ["a", "b,c"]}), &["m1"][..]),
        ("attr.site=s2", json!({"attributes": {"site": "s2"}}), &["m2"]),
        ("attr.site=", json!({"attributes": {"site": ""}}), &["x3"]),
        ("q=BOIL", json!({"q": "BOIL"}), &["m1"]),
        ("q=dem&keyword=M", json!({"q": "dem", "keyword": "M"}), &["m2"]),
        ("enabled=true&status=offline", json!({"enabled": true, "status": "offline"}), &["m2"]),
        ("gateway=m1&_=17", json!({"gateway": "m1"}), &["x3"]),
        ("product=meter&tag=a", json!({"productKey": "meter", "tags": ["a"]}), &["m1", "m2"]),
    ] {
        let keys =
            |page: Value| Vec::from_iter(page["items"].as_array().unwrap().iter().map(|it| it["deviceKey"].clone()));
        assert_eq!(keys(daemon.get(&format!("/devices?{query}"))), expected, "{query}");
        assert_eq!(daemon.get(&format!("/stats?{query}"))["total"], expected.len(), "{query}");
        assert_eq!(daemon.get(&format!("/products/meter/uptime?{query}"))["devices"], expected.len(), "{query}");
        assert_eq!(daemon.fetch(&format!("/api/v1/export?{query}")).text.lines().count(), expected.len(), "{query}");
        let batch = daemon.post("/batches", json!({"selector": body, "service": "reboot", "trackOnly": true}));
        assert_eq!(keys(daemon.get(&format!("/batches/{}/results", batch["id"].as_str().unwrap()))), expected);
    }
}

#[test]
fn the_event_stream_carries_only_selected_devices() {
    let rig = Rig::start();
    let daemon = described(&rig);
    let events = daemon.stream("/events?attr.site=s2");
    daemon.put("/status", json!({"statuses": {"m1": "offline"}}));
    daemon.put("/status", json!({"statuses": {"m2": "online"}}));
    daemon.delete("/devices/m1");
    daemon.delete("/devices/m2");
    let seen: Vec<_> = events.take(2).map(|event| json!([event.json["deviceKey"], event.json["type"]])).collect();
    assert_eq!(json!(seen), json!([["m2", "online"], ["m2", "delete"]]));
}

#[test]
fn every_route_refuses_a_parameter_that_it_does_not_have() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    for (path, operations) in daemon.get("/openapi.json")["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let route = path.trim_start_matches("/api/v1").replace(['{', '}'], "");
            let answer = daemon.call(&method.to_uppercase(), &format!("{route}?site=a"), json!({}));
            assert_eq!((answer.status, &answer.json["field"]), (400, &json!("site")), "{method} {path}");
        }
    }
    for (path, field) in [
        ("/alarms?from=x", "from"),
        ("/devices?status=1&status=0", "status"),
        ("/stats?by=a=b", "by"),
        ("/devices?attr=s1", "attr"),
    ] {
        assert_eq!(daemon.call("GET", path, Value::Null).json["field"], field, "{path}");
    }
    assert_eq!(daemon.get("/alarms?deviceKey=m1")["total"], 0);
}

#[test]
fn commands_say_how_many_devices_they_select() {
    let rig = Rig::start();
    let daemon = described(&rig);
    for (arguments, notice) in [
        (&["devices", "list", "--attr", "site=s1"][..], "This selects 1 of 3 devices."),
        (&["devices", "export", "--tag", "typo"], "Warning: this selects none"),
        (&["uptime", "--product", "meter", "--search", "boiler"], "This selects 1 of 3"),
        (&["alarms", "silence", "--for", "1h", "--all"], "Warning: this selects the whole fleet"),
        (&["alarms", "silence", "--for", "1h", "--attr", "site=s2"], "This selects 1 of 3"),
        (&["batch", "send", "reboot", "--tag", "a", "--no-wait"], "This selects 2 of 3"),
    ] {
        let ran = daemon.cli(arguments);
        assert!(ran.err.contains(notice), "{ran:?}");
        ran.success();
    }
    let rule = "[alarm-rules.down]\ntrigger = 'offline'\nlevel = 'info'\nattributes = { site = 'S1' }";
    assert!(daemon.cli_on(&["apply"], rule).err.contains("Warning: this selects none"));
}
