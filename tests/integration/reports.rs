//! Availability reports, through a real daemon.

use serde_json::{Value, json};

use crate::rig::*;

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn launch(rig: &Rig) -> Launch {
    rig.daemon().timeout("1h").set("HISTORY__LIMIT", 0)
}

/// Lets a time pass in which nothing happens, and returns a part of it.
fn quiet_period() -> (i64, i64) {
    let from = now() + 2;
    until("time has passed", || now() > from + 102);
    (from, from + 100)
}

fn report(daemon: &Http, (from, to): (i64, i64), more: &str) -> Value {
    daemon.get(&format!("/availability?by=customer&from={from}&to={to}&{more}"))
}

#[test]
fn the_past_stays_as_it_was_after_moves_deletions_edits_and_a_crash() {
    let rig = Rig::start();
    let mut daemon = launch(&rig).start();
    for (device, customer) in [
        ("up", "acme"),
        ("down", "acme"),
        ("serviced", "acme"),
        ("asleep", "acme"),
        ("new", "acme"),
        ("off", "acme"),
        ("r", "=rival"),
    ] {
        daemon.register_for(device, customer);
    }
    rig.bring_online(&["up", "down", "serviced", "asleep", "off", "r"]);
    daemon.put(
        "/schedules/never",
        json!({"timeZone": "UTC", "windows": [{"days": ["mon"], "from": "00:00", "to": "00:01"}]}),
    );
    daemon.call("PATCH", "/devices/asleep", json!({"schedule": "never"})).success();
    daemon.call("PATCH", "/devices/off", json!({"enabled": false})).success();
    let silence =
        daemon.post("/silences", json!({"deviceKeys": ["serviced"], "duration": "1h", "startsAt": now() - 60_000}));
    daemon.post("/silences", json!({"deviceKeys": ["down"], "duration": "1h", "level": "critical"}));
    daemon.post("/silences", json!({"status": "offline", "duration": "1h"}));
    daemon.set_statuses(&["down", "serviced", "asleep"], "offline");
    let period = quiet_period();

    let before = report(&daemon, period, "target=99.5&daily=true");
    let acme = &before["items"][0];
    let expected = json!({
        "value": "acme", "availability": 0.5, "meetsTarget": false, "devices": 5, "neverHeard": 1, "outages": 1, "longestOutageMs": 100,
        "meanTimeToRecoverMs": null, "onlineMs": 100, "offlineMs": 100, "blindMs": 0, "maintenanceMs": 100, "offScheduleMs": 100,
        "disabledMs": 100, "neverHeardMs": 100, "totalMs": 600, "daily": acme["daily"],
    });
    assert_eq!((acme, &acme["daily"][0]), (&expected, &json!(0.5)));

    daemon.set_statuses(&["down"], "online");
    daemon.delete("/devices/down");
    daemon.register_for("up", "=rival");
    daemon.delete(&format!("/silences/{}", silence["id"].as_str().unwrap()));
    daemon.put("/schedules/never", json!({"timeZone": "UTC", "windows": [{"from": "00:00", "to": "24:00"}]}));
    daemon.post("/silences", json!({"duration": "1h", "startsAt": period.0 - 1000, "product": "meter"}));
    daemon.restart();
    assert_eq!(report(&daemon, period, "target=99.5&daily=true"), before);

    let outages = daemon.get(&format!("/availability/outages?from={}&device=down", period.0))["items"].take();
    assert_eq!((&outages[0]["recovered"], outages.as_array().unwrap().len()), (&json!(true), 1));
    let later = report(&daemon, quiet_period(), "attr.customer=%3Drival");
    assert_eq!((&later["total"], &later["overall"]["devices"]), (&json!(1), &json!(2)));

    let csv = daemon.cli(&["report", "--by", "customer", "--range", "1h", "--format", "csv"]).success();
    assert!(csv.starts_with("\u{feff}customer,availability,") && csv.contains("\n'=rival,1.0,"), "{csv}");
    let table = daemon.cli(&["report", "--by", "device", "--range", "1h", "--target", "99.5%"]);
    assert!(table.code == 3 && table.out.contains("MISSED"), "{}", table.out);
}

#[test]
fn the_devices_of_a_daemon_that_kept_no_timelines_count_from_their_last_change() {
    let rig = Rig::start();
    let earlier = launch(&rig).set("AVAILABILITY__RETENTION", 0).start();
    earlier.register_for("m1", "<b>acme</b>");
    rig.bring_online(&["m1"]);
    let period = quiet_period();
    assert_eq!(earlier.call("GET", "/availability", Value::Null).status, 409);
    drop(earlier);

    let daemon = launch(&rig).start();
    let row = report(&daemon, period, "")["items"][0].take();
    assert_eq!((&row["value"], &row["totalMs"]), (&json!("<b>acme</b>"), &json!(100)));
    let page =
        daemon.cli(&["report", "--by", "customer", "--time-zone", "Asia/Shanghai", "--format", "html"]).success();
    assert!(page.contains("&lt;b&gt;acme") && page.contains("Asia/Shanghai"), "{page}");
    for (query, field) in [
        ("month=2026-13", "month"),
        ("month=2999-01", "month"),
        ("from=1&to=2", "from"),
        ("target=101", "target"),
        ("timeZone=Mars", "timeZone"),
    ] {
        assert_eq!(daemon.call("GET", &format!("/availability?{query}"), Value::Null).json["field"], field, "{query}");
    }
}
