//! Alarms are filtered, ordered, counted, acknowledged and silenced in bulk.

use super::*;

/// Six devices with warnings at two sites, and then an older critical alarm and a newer one that is only for info.
fn outage(daemon: &Http, receiver: &Receiver) {
    for (product, level) in [("pump", "critical"), (PRODUCT, "warning"), ("lamp", "info")] {
        daemon.put(&format!("/alarm-rules/{product}"), rule(receiver, json!({"productKey": product, "level": level})));
    }
    let meter = |n| json!({"deviceKey": format!("m{n}"), "productKey": PRODUCT, "attributes": {"site": if n < 4 { "north" } else { "south" }}});
    daemon.post("/devices", (0..6).map(meter).collect());
    for key in ["pump", "lamp"] {
        daemon.put(&format!("/devices/{key}"), json!({"productKey": key}));
    }
    for (keys, total) in [(&["pump"][..], 1), (&["m0", "m1", "m2", "m3", "m4", "m5"], 7), (&["lamp"], 8)] {
        fail(daemon, keys);
        until_listed(daemon, "/alarms", total);
    }
}

fn devices(daemon: &Http, query: &str) -> Vec<String> {
    let page = daemon.get(&format!("/alarms?{query}"));
    page["items"].as_array().unwrap().iter().map(|alarm| alarm["deviceKey"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_severe_and_unacknowledged_come_first_and_every_daemon_filters_alike() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let [daemon, other] = ["a", "b"].map(|name| launch(&rig).set("INSTANCE", name).start());
    assert_eq!(other.get("/alarms")["total"], 0);
    outage(&daemon, &receiver);
    assert_eq!([devices(&other, "pageSize=1"), devices(&other, "pageSize=1&page=8")], [["pump"], ["lamp"]]);
    assert_eq!(devices(&other, "order=newest&pageSize=1"), ["lamp"]);
    let newest = &daemon.get("/alarms?device=lamp")["items"][0]["raisedAt"];
    for (query, total) in [
        ("attr.site=south", 2),
        ("rule=meter", 6),
        ("level=CRITICAL", 1),
        (&format!("from={newest}"), 1),
        (&format!("to={newest}"), 7),
    ] {
        until_listed(&other, &format!("/alarms?{query}"), total);
    }
    let counts = other.get("/alarms/counts?by=site&product=meter");
    assert_eq!(counts["groups"][0], json!({"value": "north", "total": 4, "unacknowledged": 4}));
    assert_eq!([&counts["groupCount"], &counts["total"]], [2, 6]);

    assert_eq!(daemon.post("/alarms/ack?level=critical", json!({"by": "ana"}))["acknowledged"], 1);
    assert_eq!(devices(&other, "pageSize=1&page=8"), ["pump"]);
    set(&daemon, &["m5"], "online");
    until_listed(&other, "/alarms?state=resolved&attr.site=south", 1);
    daemon.delete("/devices/m5");
    until_listed(&other, "/alarms", 7);
}

#[test]
fn the_command_line_counts_and_acknowledges_by_a_filter() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    outage(&daemon, &receiver);
    daemon.cli(&["alarms", "count", "--by", "site"]).prints(&["north", "(none)"]);
    daemon.cli(&["alarms", "ack", "--attr", "site=north", "--newer-than", "1h", "-m", "power"]).prints(&["4 alarms"]);
    daemon.cli(&["alarms", "list", "--unacknowledged", "--level", "warning"]).prints(&["m4", "m5"]);
    assert_eq!(until_listed(&daemon, "/alarms?acknowledged=true", 4)[0]["comment"], "power");
    assert_eq!(daemon.call("POST", "/alarms/ack", json!({})).status, 400);
    assert_eq!(daemon.call("POST", "/alarms/ack?site=south", json!({})).status, 400);
    daemon.cli(&["alarms", "ack", "--all"]).prints(&["4 alarms"]);
}

#[test]
fn a_filter_becomes_one_silence() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    outage(&daemon, &receiver);
    let silence = daemon.post("/alarms/silence?level=warning", json!({"duration": "1h"}));
    let silenced = |device| daemon.get(&format!("/alarms?device={device}"))["items"][0]["silencedBy"].clone();
    assert_eq!([silenced("m0"), silenced("pump")], [silence["id"].clone(), Value::Null]);
    let by_time = daemon.post("/alarms/silence?from=1&product=lamp", json!({"duration": "1h"}));
    assert_eq!(by_time["deviceKeys"], json!(["lamp"]));
    assert_eq!(daemon.call("POST", "/alarms/silence?to=1", json!({"duration": "1h"})).status, 400);
}
