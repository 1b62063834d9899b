//! A scope holds on every route of the OpenAPI document.

use std::collections::BTreeMap;

use super::*;

/// Fields that count devices, or things about them.
const COUNTS: &str =
    "total fleetTotal online offline unstable devices count of groupCount outages neverHeard unknown unacknowledged";

/// Gives a customer one of everything that a route can name. All of it has the customer's name in it, other than ids.
/// Returns the name or id for each collection.
fn populate(daemon: &Http, rig: &Rig, customer: &str) -> BTreeMap<&'static str, String> {
    let (keys, selector) = (fleet(customer, 12), json!({"attributes": {"customer": customer}}));
    let with = |mut body: Value| (body["attributes"] = selector["attributes"].clone(), body).1;
    let device = |key| with(json!({"deviceKey": key, "productKey": PRODUCT, "tags": [customer]}));
    daemon.post("/devices", keys.iter().map(device).collect());
    daemon.put(&format!("/devices/{customer}-own"), with(json!({"productKey": customer})));
    daemon.put(&format!("/products/{customer}"), json!({}));
    let file = json!({"productKey": PRODUCT, "module": "MCU", "version": "2.0", "url": "http://127.0.0.1:9/", "size": 1, "sign": "0".repeat(32), "signMethod": "MD5"});
    let notify = json!([{"webhook": "http://127.0.0.1:9/"}]);
    for (collection, body) in [
        ("ota-campaigns", with(file)),
        ("schedules", json!({"timeZone": "UTC", "windows": [{"from": "01:00", "to": "02:00"}]})),
        ("contacts", json!({"notify": []})),
        ("users", json!({"role": "viewer"})),
        ("scenes", with(json!({"trigger": "offline", "actions": [{"wait": 60}]}))),
        ("alarm-rules", with(json!({"trigger": "offline", "level": "info", "groupWait": 0, "notify": notify}))),
        ("silences", with(json!({"endsAt": jiff::Timestamp::now().as_millisecond() + 600_000, "level": "none"}))),
    ] {
        daemon.put(&format!("/{collection}/{customer}"), body);
    }
    daemon.put(
        &format!("/alarm-rules/{customer}-2"),
        with(json!({"trigger": "offline", "level": "info", "groupBy": ["site"]})),
    );
    daemon.set_statuses(&keys, "online");
    let version = json!({"params": {"version": format!("1.0-{customer}"), "module": "MCU"}}).to_string();
    rig.devices.burst(1, [(format!("/ota/device/inform/{PRODUCT}/{}", keys[0]), version)]);
    until("it is offered", || daemon.get(&format!("/ota-campaigns/{customer}/devices"))["total"] == 1);
    let starter = key(daemon, &format!("{customer}-key"), "operator", selector.clone());
    let batch = starter
        .post("/batches", json!({"selector": selector, "service": customer, "trackOnly": true, "timeout": "1h"}))["id"]
        .take();
    daemon.set_statuses(&keys, "offline");
    let first = |path: &str| {
        let is_own = |item: &&Value| item.to_string().contains(customer);
        eventually(path, || Some(daemon.get(path)["items"].as_array()?.iter().find(is_own)?["id"].as_str()?.to_owned()))
    };
    let ids = [("alarms", first("/alarms")), ("incidents", first("/incidents")), ("deliveries", first("/deliveries"))];
    until("all alarms are raised", || daemon.get(&format!("/alarms?attr.customer={customer}"))["total"] == 12);
    ids.into_iter().chain([("batches", batch.as_str().unwrap().to_owned()), ("devices", keys[0].clone())]).collect()
}

/// Every route as its method and its path, with the customer's items filled in.
fn routes(daemon: &Http, customer: &str, ids: &BTreeMap<&str, String>) -> Vec<(String, String, bool)> {
    let mut routes = Vec::new();
    for (pattern, operations) in daemon.get("/openapi.json")["paths"].as_object().unwrap() {
        let mut parts = Vec::from_iter(pattern.trim_start_matches("/api/v1/").split('/'));
        let names_item = parts.len() > 1 && parts[1].starts_with('{');
        if names_item {
            parts[1] = ids.get(parts[0]).map_or(customer, String::as_str);
        }
        let query = match parts.join("/").as_str() {
            "stats" | "alarms/counts" | "availability" => "?by=customer",
            "values" => "?of=tag",
            "alarms/ack" | "alarms/silence" => "?all=true",
            _ => "",
        };
        let methods = operations.as_object().unwrap().keys();
        routes
            .extend(methods.map(|method| (method.to_uppercase(), format!("/{}{query}", parts.join("/")), names_item)));
    }
    routes.retain(|(_, path, _)| !["/session", "/password"].contains(&path.as_str()));
    routes
}

fn counts(value: &Value, path: &str, found: &mut BTreeMap<String, Value>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, it)| counts(it, &format!("{path}.{index}"), found))
        }
        Value::Object(fields) => fields.iter().for_each(|(name, it)| counts(it, &format!("{path}.{name}"), found)),
        Value::Number(_) if COUNTS.split(' ').any(|name| path.ends_with(&format!(".{name}"))) => {
            _ = found.insert(path.into(), value.clone())
        }
        _ => {}
    }
}

/// Reads every route but the streams, and returns all counts and all text.
fn read_all(client: &Http, routes: &[(String, String, bool)]) -> (BTreeMap<String, Value>, String) {
    let shared = [
        "/products/meter/versions",
        "/products/meter/uptime",
        "/values?of=attr.customer",
        "/values?of=product",
        "/stats?attr.customer=other",
    ];
    let reads =
        routes.iter().filter(|(method, path, _)| method == "GET" && !path.ends_with("/events")).map(|it| it.1.as_str());
    let (mut found, mut text) = (BTreeMap::new(), String::new());
    for path in reads.chain(shared).filter(|path| !path.ends_with("/activity")) {
        let answer = client.call("GET", path, Value::Null);
        assert!([200, 403].contains(&answer.status), "{path}: {answer:?}");
        counts(&answer.json, path, &mut found);
        text += &format!("{path}: {}\n", answer.text);
    }
    found.retain(|path, _| !path.contains(".plot."));
    (found, text)
}

#[test]
fn no_route_shows_or_changes_what_is_outside_a_scope() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    let own = routes(&daemon, "acme", &populate(&daemon, &rig, "acme"));
    let client = key(&daemon, "portal", "admin", acme());
    let (before, _) = read_all(&client, &own);
    assert_eq!(before["/stats?by=customer.fleetTotal"], 13);

    let foreign = routes(&daemon, "rival", &populate(&daemon, &rig, "rival"));
    let (after, text) = read_all(&client, &own);
    assert_eq!(before, after, "a count has changed with another customer's devices");
    assert!(!text.contains("rival"), "{:?}", text.lines().find(|line| line.contains("rival")));

    let (victim, entries) = ("rival-000001", daemon.get("/audit")["total"].take());
    let device = json!({"deviceKey": victim, "productKey": PRODUCT, "attributes": {"customer": "acme"}});
    for (method, path, names_item) in &foreign {
        let (body, expected) = match (method.as_str(), path.as_str()) {
            ("GET", _) if !names_item => continue,
            (_, "/alarms/ack?all=true" | "/alarms/silence?all=true") => continue,
            (_, "/devices") if method == "POST" => (json!([device]), 404),
            (_, "/import") => (Value::Null, 400),
            (_, "/reports") => (json!([{"deviceKey": victim, "productKey": PRODUCT}]), 200),
            (_, "/status") => (json!({"statuses": {victim: "online"}}), 200),
            (_, "/status/query") => (json!({"deviceKeys": [victim]}), 200),
            (_, "/batches") => (json!({"deviceKeys": [victim], "service": "reboot"}), 404),
            (_, "/silences") => (json!({"deviceKeys": [victim], "duration": "1h"}), 404),
            ("PUT", "/devices/rival-000000") => {
                (json!({"productKey": PRODUCT, "attributes": {"customer": "acme"}}), 404)
            }
            _ if path.ends_with("/responses") => (json!([]), 404),
            _ => (json!({}), if *names_item { 404 } else { 403 }),
        };
        let answer = client.call(method, path, body);
        let is_closed = answer.status == 403 && answer.text.contains("the whole fleet");
        assert!(answer.status == expected || is_closed, "{method} {path}: {answer:?}");
        assert!(!answer.text.contains("offline"), "{method} {path}: {answer:?}");
    }
    let import = client.request("POST", "/api/v1/import").body(format!("deviceKey,attr.customer\n{victim},acme\n"));
    assert_eq!(Answer::to(import).status, 404);
    assert_eq!(
        (daemon.get("/audit")["total"].take(), daemon.device(victim)["status"].take()),
        (entries, json!("offline"))
    );

    assert_eq!(client.post("/alarms/ack?all=true", json!({}))["acknowledged"], 12);
    assert_eq!(client.post("/alarms/silence?all=true", json!({"duration": "1h"}))["attributes"], acme()["attributes"]);
    assert_eq!(client.post("/batches", json!({"selector": {"all": true}, "service": "reboot"}))["total"], 13);
}

#[test]
fn a_scoped_key_edits_its_devices_but_cannot_move_one_in_or_out() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    daemon.register_for("r1", "rival");
    let client = key(&daemon, "night", "operator", acme());
    client.register_for("a1", "acme");
    for (method, body, expected) in [
        ("PATCH", json!({"attributes": {"site": "s1"}}), 200),
        ("PUT", json!({"productKey": PRODUCT}), 200),
        ("PATCH", json!({"attributes": {"customer": "rival"}}), 403),
        ("PATCH", json!({"attributes": null}), 403),
        ("PATCH", json!({"aliases": ["r2"]}), 403),
        ("PATCH", json!({"gateway": "r1"}), 404),
    ] {
        assert_eq!(status(&client, method, "/devices/a1", body.clone()), expected, "{body}");
    }
    assert_eq!(status(&client, "PUT", "/devices/new", json!({"productKey": PRODUCT})), 403);
    assert_eq!(
        client.post("/reports", json!([{"deviceKey": "new", "productKey": PRODUCT}]))["ignored"]["new"],
        "unknown"
    );
    daemon.call("PATCH", "/devices/r1", json!({"gateway": "unregistered"})).success();
    assert_eq!(
        status(
            &client,
            "PUT",
            "/devices/unregistered",
            json!({"productKey": PRODUCT, "attributes": {"customer": "acme"}})
        ),
        404
    );

    let batch =
        client.post("/batches", json!({"deviceKeys": ["a1"], "service": "reboot", "waitForOffline": true}))["id"]
            .take();
    daemon.register_for("a1", "rival");
    rig.bring_online(&["a1"]);
    let results = format!("/batches/{}/results", batch.as_str().unwrap());
    until_equal("the batch leaves it alone", || client.get(&results)["items"][0]["reason"].take(), "unknown");
    assert_eq!(client.get("/availability?by=device&status=online")["total"], 0);
    assert_eq!(status(&client, "GET", "/devices/a1/history", Value::Null), 404);
}

#[test]
fn a_scoped_bulk_write_leaves_a_device_that_is_edited_after_its_scope_was_checked() {
    let rig = Rig::start();
    let link = Proxy::to(&rig.redis.port);
    let daemon = launch(&rig).set("REDIS__URL", link.url("redis")).start();
    let peer = launch(&rig).set("INSTANCE", "peer").start();
    let client = key(&daemon, "night", "operator", acme());
    ["kept", "moved"].iter().for_each(|device| daemon.register_for(device, "acme"));
    let entry = |key| json!({"deviceKey": key, "productKey": PRODUCT, "name": "Renamed in bulk"});
    let send = || client.call("POST", "/devices", json!(["kept", "moved"].map(entry)));

    // The name first goes to Redis in the audit entry, after the devices were read and before they are written.
    link.stall_at("Renamed in bulk");
    let answer = std::thread::scope(|scope| {
        let request = scope.spawn(send);
        until("the scope has been checked", || link.is_stalled());
        peer.register_for("moved", "rival");
        link.restore();
        request.join().unwrap()
    });
    let detail = answer.json["detail"].as_str().unwrap_or_default();
    assert!(answer.status == 409 && detail.starts_with(r#"1 of the devices, such as "moved""#), "{answer:?}");
    let moved = daemon.device("moved");
    assert_eq!(json!([moved["name"], moved["attributes"]]), json!([null, {"customer": "rival"}]));
    assert_eq!(daemon.device("kept")["name"], "Renamed in bulk");
    assert_eq!(send().status, 404);
}

#[test]
fn an_incident_of_several_customers_shows_each_their_own_part() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", json!({"trigger": "offline", "level": "info", "groupBy": ["site"]}));
    let keys = fleet("m", 60);
    let device = |(number, key)| {
        let customer = if number % 3 == 0 { "acme" } else { "rival" };
        json!({"deviceKey": key, "productKey": PRODUCT, "attributes": {"site": number / 15, "customer": customer}})
    };
    daemon.post("/devices", keys.iter().enumerate().map(device).collect());
    daemon.set_statuses(&keys, "online");
    daemon.set_statuses(&keys[..15], "offline");
    let client = key(&daemon, "night", "operator", acme());
    let incident = eventually("the incident", || client.get("/incidents")["items"].get(0).cloned());
    assert_eq!(
        (&incident["summary"], incident["deviceKeys"].as_array().unwrap().len()),
        (&json!("site=0 is down: 5 of 5 devices"), 5)
    );
    assert_eq!(
        status(&client, "POST", &format!("/incidents/{}/ack", incident["id"].as_str().unwrap()), json!({})),
        403
    );
}
