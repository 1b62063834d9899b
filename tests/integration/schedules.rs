//! Writing schedules, giving them to products and devices, and what is shown of them. `hooks/schedules.rs` has their
//! alarms.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::rig::*;

const ZONE: &str = "Asia/Kathmandu";
const HOUR: i64 = 3_600_000;

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// A schedule that is open every day between the times of day that these two moments have.
pub fn hours(from: i64, to: i64) -> Value {
    let local = |at| TimeZone::get(ZONE).unwrap().to_datetime(Timestamp::from_millisecond(at).unwrap());
    let [from, to] = [from, to].map(|at| local(at).strftime("%T").to_string());
    json!({"timeZone": ZONE, "windows": [{"from": from, "to": to}]})
}

#[track_caller]
fn assert_refused(answer: Answer, status: u16, detail: &str) {
    assert!(answer.status == status && answer.text.contains(detail), "{} {}", answer.status, answer.text);
}

#[test]
fn a_device_keeps_its_schedule_until_a_write_removes_it() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    for name in ["own", "shared"] {
        daemon.put(&format!("/schedules/{name}"), hours(0, HOUR));
    }
    daemon.put("/products/kiosk", json!({"schedule": "shared"}));
    let in_force = |device: Value| json!([device["schedule"], device["scheduleSource"]]);
    let (own, shared) = (json!(["own", "device"]), json!(["shared", "product"]));
    let put = |entry| in_force(daemon.put("/devices/k1", entry));
    let patch = |patch| in_force(daemon.call("PATCH", "/devices/k1", patch).success());

    // Neither a name nor an attribute can pass for the stored schedule.
    let lookalikes = json!({"productKey": "kiosk", "name": r#"","schedule":"own"#, "attributes": {"schedule": "own"}});
    assert_eq!(put(lookalikes.clone()), shared);
    assert_eq!(put(json!({"productKey": "kiosk"})), shared);
    assert_eq!(put(json!({"productKey": "kiosk", "schedule": "own", "aliases": ["a1"]})), own);
    assert_eq!(put(lookalikes), own);
    daemon.post("/devices", json!([{"deviceKey": "k1", "productKey": "kiosk", "tags": ["schedule"]}]));
    assert_eq!(patch(json!({"name": "Hall"})), own);
    assert_eq!(put(json!({"productKey": "kiosk", "schedule": null})), shared);
    assert_eq!(patch(json!({"schedule": "own"})), own);
    assert_eq!(patch(json!({"schedule": null})), shared);
    let device = daemon.device("k1");
    assert_eq!((&device["attributes"], &device["aliases"]), (&json!({"schedule": "own"}), &json!(["a1"])));

    daemon.cli_on(&["devices", "import"], "deviceKey,productKey,Schedule\nk1,kiosk,own\nk2,kiosk,\n").success();
    daemon.cli_on(&["devices", "import"], "deviceKey,name\nk1,Hall\n").success();
    let exported = daemon.cli(&["devices", "export"]).success();
    daemon.cli(&["devices", "edit", "k1", "--schedule", ""]).prints(&["shared, from its product kiosk"]);
    daemon.cli_on(&["devices", "import"], exported).prints(&["1 changed, 1 unchanged"]);
    assert_eq!([in_force(daemon.device("k1")), in_force(daemon.device("k2"))], [own, shared]);
}

#[test]
fn an_unknown_schedule_is_refused_and_one_in_use_is_not_deleted() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    daemon.put("/devices/k1", json!({"productKey": "kiosk"}));
    let entry = json!({"deviceKey": "k1", "productKey": "kiosk", "schedule": "day"});
    for (method, path, body) in [
        ("PUT", "/products/kiosk", json!({"schedule": "day"})),
        ("PUT", "/devices/k1", entry.clone()),
        ("PATCH", "/devices/k1", json!({"schedule": "day"})),
        ("POST", "/devices", json!([entry])),
    ] {
        assert_refused(daemon.call(method, path, body), 400, "schedule: there is no schedule");
    }
    let sheet = "deviceKey,schedule\nk1,day\n";
    daemon.cli_on(&["devices", "import"], sheet).fails_with(&["row 2: schedule: there is no", "attr.schedule"]);
    daemon.cli_on(&["devices", "import", "--map", "schedule=attr.schedule"], sheet).prints(&["1 changed"]);
    let file = "[products.a]\ntimeout = '1m'\n[products.kiosk]\nschedule = 'day'";
    daemon.cli_on(&["apply"], file).fails_with(&["nothing was applied", "products.kiosk: schedule: there is no"]);
    let backwards = json!({"timeZone": "UTC", "windows": [{"from": "8am", "to": "18:00"}]});
    assert_refused(daemon.call("PUT", "/schedules/day", backwards), 400, r#""field":"windows[0].from""#);

    let set = ["schedules", "set", "day", "--time-zone", "europe/berlin", "--window", "Mon-Wed,sat 8:00-18:00"];
    daemon.cli(&set).prints(&["Europe/Berlin", "mon,tue,wed,sat 08:00-18:00", "Next"]);
    daemon.cli(&["schedules", "list"]).prints(&["day", "s in "]);
    daemon.cli_on(&["apply"], file).prints(&["2 created"]);
    daemon.put("/devices/k1", entry);
    daemon.cli(&["schedules", "delete", "day"]).fails_with(&["is used by the product kiosk"]);
    daemon.delete("/products/kiosk");
    assert_refused(daemon.call("DELETE", "/schedules/day", Value::Null), 409, "is used by the device k1");
    daemon.delete("/devices/k1");
    daemon.cli(&["schedules", "delete", "day"]).success();
    daemon.cli(&["schedules", "show", "day"]).fails_with(&["there is no schedule"]);
}

#[test]
fn the_file_in_the_manual_applies_once() {
    let rig = Rig::start();
    let (daemon, page) = (rig.daemon().start(), include_str!("../../docs/timeouts.md"));
    let (_, section) = page.split_once("## Schedules\n").unwrap();
    let file = section.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    daemon.cli_on(&["apply", "--dry-run"], file).prints(&["2 to create"]);
    daemon.cli_on(&["apply"], file).prints(&["2 created"]);
    daemon.cli_on(&["apply"], file).prints(&["2 unchanged"]);
    let listed = daemon.get("/schedules")["items"][0].take();
    assert_eq!(daemon.put("/schedules/opening-hours", listed)["except"], json!(["2027-12-24", "2027-12-25"]));
}

#[test]
fn a_device_that_is_off_outside_its_hours_is_offline_as_expected_and_loses_no_availability() {
    let rig = Rig::start();
    let (daemon, opening) = (rig.daemon().timeout("1s").start(), now() / 1000 * 1000 + HOUR);
    daemon.put("/schedules/hours", hours(opening, opening + HOUR));
    daemon.put("/devices/kiosk", json!({"productKey": PRODUCT, "schedule": "hours"}));
    rig.bring_online(&["kiosk", "plain"]);
    rig.north.until("offline", 2);
    daemon.until_status("kiosk", "offline");
    let listed = daemon.get("/devices")["items"].take();
    assert_eq!([&listed[0]["expected"], &listed[1]["expected"]], [true, false]);
    assert_eq!(daemon.device("kiosk")["opensAt"], opening);
    daemon.cli(&["devices", "list"]).prints(&["offline (expected)"]);
    daemon.cli(&["devices", "show", "kiosk"]).prints(&["offline (expected)", "hours, set on the device, closed until"]);
    daemon.cli(&["why", "kiosk"]).prints(&["That is expected, and raises no alarm"]);

    let uptime = eventually("its transitions are stored", || {
        Some(daemon.get("/devices/kiosk/uptime")).filter(|uptime| uptime["onlineMs"].as_i64() > Some(0))
    });
    assert_eq!(
        [&uptime["availability"], &uptime["offlineMs"], &uptime["outages"]],
        [&json!(1.0), &json!(0), &json!(0)]
    );
    assert_eq!(uptime["spans"].as_array().unwrap().last().unwrap()["state"], "expected");
    let product = daemon.get(&format!("/products/{PRODUCT}/uptime"));
    assert!(product["expectedMs"].as_i64() > Some(0));
    assert_eq!(Vec::from_iter(product["worst"].as_array().unwrap().iter().map(|it| &it["deviceKey"])), ["plain"]);
    daemon.cli(&["uptime", "kiosk"]).prints(&["100.00%", "while its schedule was closed"]);

    daemon.put("/schedules/hours", hours(now() - HOUR, opening));
    let device = daemon.device("kiosk");
    assert_eq!((&device["expected"], &device["closesAt"]), (&json!(false), &json!(opening)));
    assert_eq!(daemon.get("/devices/kiosk/uptime")["outages"], 1);
}
