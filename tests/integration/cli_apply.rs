//! `presenced apply` brings the daemon in line with a file, or changes nothing.

use serde_json::Value;

use crate::rig::*;

#[test]
fn a_dry_run_shows_what_applying_then_does_once() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let meter = "\u{feff}[products.meter]\r\ntimeout = \"2m\"\r\nproperties.v = { unit = \"V\" }\r\n";
    daemon.cli_on(&["apply", "--dry-run"], meter).prints(&["+ products.meter", "timeout = 120", "1 to create"]);
    assert_eq!(daemon.call("GET", "/products/meter", Value::Null).status, 404);
    daemon.cli_on(&["apply"], meter).prints(&["1 created"]);
    daemon.cli_on(&["apply"], meter.replace("\"2m\"", "120")).prints(&["0 created, 0 updated, 1 unchanged"]);
    daemon.cli_on(&["apply"], meter.replace('V', "kV")).prints(&["properties.v.unit: \"V\" -> \"kV\"", "1 updated"]);
    assert_eq!(daemon.get("/products/meter")["properties"]["v"]["unit"], "kV");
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
