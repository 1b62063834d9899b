//! Roles, and the life of a key.

use super::*;

#[test]
fn each_role_does_its_part_and_no_more() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    daemon.register_for("m1", "acme");
    let requests = [
        ("GET", "/devices", Value::Null),
        ("POST", "/reports", json!([{"deviceKey": "m1", "productKey": PRODUCT}])),
        ("PUT", "/status", json!({"statuses": {"m1": "online"}})),
        ("PUT", "/status", json!({"productKey": PRODUCT, "statuses": {"m1": "online"}, "prune": true})),
        ("PATCH", "/devices/m1", json!({"name": "Boiler"})),
        ("POST", "/alarms/ack?all=true", json!({})),
        ("PUT", "/products/meter", json!({})),
        ("GET", "/audit", Value::Null),
        ("GET", "/api-keys", Value::Null),
    ];
    for (role, allowed) in [
        ("viewer", &[0][..]),
        ("reporter", &[1, 2]),
        ("operator", &[0, 1, 2, 3, 4, 5]),
        ("admin", &[0, 1, 2, 3, 4, 5, 6, 7, 8]),
    ] {
        let client = key(&daemon, role, role, Value::Null);
        assert_eq!(client.get("/access")["role"], role);
        for (number, (method, path, body)) in requests.iter().enumerate() {
            let expected = if allowed.contains(&number) { 200 } else { 403 };
            assert_eq!(status(&client, method, path, body.clone()), expected, "{role}: {method} {path}");
        }
    }
}

#[test]
fn a_key_is_stored_as_a_hash_and_revoking_it_ends_its_stream_on_another_daemon() {
    let rig = Rig::start();
    let (daemon, peer) = (launch(&rig).start(), launch(&rig).set("INSTANCE", "peer").start());
    let token = cli(&daemon, &["keys", "create", "portal", "--role", "viewer", "--attr", "customer=acme"]).success();
    let stored: Vec<String> = rig.redis.call(&["HVALS", "presenced:{hooks}:rules:API-key"]);
    let shown = [stored.concat(), daemon.get("/api-keys").to_string(), daemon.get("/audit").to_string(), daemon.log()];
    assert!(!stored.is_empty() && shown.iter().all(|text| !text.contains(token.trim())));
    cli(&daemon, &["keys", "list"]).prints(&["portal", "viewer", "customer=acme", "never"]);
    cli(&daemon, &["keys", "create", "portal", "--role", "admin"]).fails_with(&["already"]);

    let portal = peer.with_token(token.trim());
    let stream = portal.request("GET", "/api/v1/events").send().unwrap();
    for (device, customer) in [("r1", "rival"), ("a1", "acme")] {
        peer.register_for(device, customer);
    }
    assert_eq!(portal.get("/stats")["total"], 1);
    cli(&daemon, &["keys", "revoke", "portal"]).success();
    assert_eq!(status(&portal, "GET", "/stats", Value::Null), 401);
    let events = stream.text().unwrap();
    assert!(events.contains("\"a1\"") && !events.contains("\"r1\""), "{events}");
}

#[test]
fn a_key_expires_and_a_scope_that_would_be_wider_than_meant_is_refused() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let brief = daemon.post("/api-keys", json!({"name": "brief", "role": "viewer", "expiresIn": "1s"}));
    let brief = daemon.with_token(brief["token"].as_str().unwrap());
    until("it has expired", || brief.call("GET", "/stats", Value::Null).text.contains("expired"));
    assert_eq!(daemon.get("/access")["role"], "admin", "loopback needs no sign-in");
    for scope in [
        json!({}),
        json!({"customer": "acme"}),
        json!({"tags": ["a"], "atributes": {}}),
        json!({"q": "acme"}),
        json!({"attributes": {"customer": ""}}),
    ] {
        assert_eq!(
            status(&daemon, "POST", "/api-keys", json!({"name": "k", "role": "viewer", "scope": scope})),
            400,
            "{scope}"
        );
    }
}

#[test]
fn the_command_line_offers_exactly_the_options_that_a_scope_can_have() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    let options = ["--role", "viewer", "--product", "p", "--gateway", "gw", "--tag", "roof", "--attr", "site=s1"];
    let scope = json!({"productKey": "p", "gateway": "gw", "tags": ["roof"], "attributes": {"site": "s1"}});
    for (command, path) in [
        (&["keys", "create", "portal"][..], "/api-keys/portal"),
        (&["users", "set", "ana", "--no-password"], "/users/ana"),
    ] {
        let help = cli(&daemon, &[command, &["--help"]].concat()).success();
        for filter in ["--status", "--enabled", "--keyword", "--search"] {
            assert!(!help.contains(filter), "{filter} is in\n{help}");
        }
        cli(&daemon, &[command, &options].concat()).success();
        assert_eq!(daemon.get(path)["scope"], scope);
    }
}
