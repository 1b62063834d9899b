//! `presenced apply` brings the daemon in line with a file, or changes nothing.

use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn a_dry_run_shows_what_applying_then_does_once() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let meter = "\u{feff}[products.meter]\r\ntimeout = \"2m\"\r\nproperties.v = { unit = \"V\" }\r\n";
    daemon.cli_on(&["apply", "--dry-run"], meter).prints(&["+ products.meter", "timeout = \"2m\"", "1 to create"]);
    assert_eq!(daemon.call("GET", "/products/meter", Value::Null).status, 404);
    daemon.cli_on(&["apply"], meter).prints(&["1 created"]);
    daemon.cli_on(&["apply"], meter.replace("\"2m\"", "120")).prints(&["0 created, 0 updated, 1 unchanged"]);
    daemon.cli_on(&["apply"], meter.replace('V', "kV")).prints(&["properties.v.unit: \"V\" -> \"kV\"", "1 updated"]);
    assert_eq!(daemon.get("/products/meter")["properties"]["v"]["unit"], "kV");
}

#[test]
fn a_plan_shows_durations_with_units_and_its_json_has_seconds() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let site = r#"
        [products.meter]
        timeout = "5m"
        connectionLease = "never"
        [alarm-rules.down]
        trigger = "offline"
        level = "info"
        for = 90
        groupWait = "500ms"
        repeat = "2h"
        escalate = [{ after = "10m", notify = [{ mqtt = "out/late" }] }]
        [scenes.tell]
        trigger = "offline"
        actions = [{ wait = "1d" }, { publish = { topic = "out", payload = { wait = 60 } } }]
        [ota-campaigns.next]
        productKey = "meter"
        version = "2"
        url = "https://example.com/2.bin"
        size = 60
        sign = "00"
        signMethod = "MD5"
        retryAfter = "3m"
        timeout = "20m"
    "#;
    daemon.cli_on(&["apply"], site).prints(&[
        r#"timeout = "5m""#,
        r#"connectionLease = "never""#,
        r#"for = "1m 30s""#,
        r#"groupWait = "500ms""#,
        r#"repeat = "2h""#,
        r#""after":"10m""#,
        r#"{"wait":"1d"}"#,
        r#""payload":{"wait":60}"#,
        "size = 60",
        r#"retryAfter = "3m""#,
        r#"timeout = "20m""#,
    ]);

    let edited = site.replace(r#""5m""#, r#""auto""#).replace("10m", "1h");
    let changes = [r#"timeout: "5m" -> "auto""#, r#"escalate[0].after: "10m" -> "1h""#];
    daemon.cli_on(&["apply", "--dry-run"], &edited).prints(&changes);
    let plan = daemon.cli_on(&["apply", "--dry-run", "--json"], &edited).json();
    assert_eq!(plan["items"][1]["changes"], json!([{"field": "escalate[0].after", "from": 600, "to": 3600}]));
}

#[test]
fn an_invalid_file_changes_nothing() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    for (rest, cause) in [
        ("[products.z]\ntimeout = 0", "products.z: timeout: "),
        ("[products.z]\ntimout = 5", "`timeout`"),
        ("[product.z]", "use schedules, products, contacts"),
        ("[[scenes]]\nname = 'z'", "[scenes.my-name]"),
        ("[products.z]\nsecret = hunter2", "line 4"),
    ] {
        let ran = daemon.cli_on(&["apply"], format!("[products.a]\ntimeout = 5\n{rest}"));
        ran.fails_with(&["nothing was applied", cause]);
        assert!(!ran.err.contains("hunter2"), "{ran:?}");
    }
    assert_eq!(daemon.get("/products")["total"], 0);
}
