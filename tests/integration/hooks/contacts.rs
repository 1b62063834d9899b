//! Contacts, and the schedules that contacts, steps and silences follow.

use super::*;

/// A schedule that is open or closed for the next hour at least.
fn schedule(is_open: bool) -> Value {
    let hour = |ahead: i8| {
        format!("{:02}:00", (jiff::Timestamp::now().to_string()[11..13].parse::<i8>().unwrap() + ahead) % 24)
    };
    let (from, to) = if is_open { (hour(23), hour(3)) } else { (hour(3), hour(4)) };
    json!({"timeZone": "UTC", "windows": [{"from": from, "to": to}]})
}

#[test]
fn a_file_sets_contacts_steps_and_a_maintenance_window() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    let file = format!(
        r#"
        [alarm-rules.down]
        trigger = "offline"
        level = "critical"
        escalate = [{{ after = "10m", notify = [{{ contact = "ops" }}], schedule = "sunday" }}]
        [contacts.ops]
        notify = [{{ webhook = "{}?token=hidden" }}]
        [silences.maintenance]
        schedule = "sunday"
        tags = ["north"]
        [schedules.sunday]
        timeZone = "UTC"
        windows = [{{ days = ["sun"], from = "02:00", to = "04:00" }}]
        "#,
        receiver.url
    );
    daemon.cli_on(&["apply"], file.replace("contacts.ops", "contacts.other")).fails_with(&["ops"]);
    until_listed(&daemon, "/schedules", 0);
    daemon.cli_on(&["apply"], &file).success();
    daemon.cli_on(&["apply"], &file).prints(&["0 created, 0 updated"]);
    daemon.cli(&["contacts", "test", "ops"]).success();
    receiver.until("alarm.test", 1);
    assert!(!daemon.cli(&["contacts", "list"]).success().contains("hidden"));
    daemon.cli(&["contacts", "delete", "ops"]).fails_with(&["used by the alarm rules down"]);
    assert_eq!(daemon.call("DELETE", "/schedules/sunday", Value::Null).status, 409);
}

#[test]
fn only_the_shift_on_duty_is_paged_and_the_next_hears_what_nobody_has() {
    let (rig, day, night) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = launch(&rig).start();
    for (name, receiver, is_open) in [("day", &day, true), ("night", &night, false)] {
        daemon.put(&format!("/schedules/{name}"), schedule(is_open));
        daemon.put(&format!("/contacts/{name}"), json!({"notify": [{"webhook": receiver.url}], "schedule": name}));
    }
    daemon.put("/alarm-rules/down", rule(&day, json!({"notify": [{"contact": "day"}, {"contact": "night"}]})));
    fail(&daemon, &["a", "b"]);
    until_told(&day, &["raised a b"]);
    daemon.post("/alarms/ack?device=a", json!({}));
    day.until("alarm.acknowledged", 1);
    assert!(night.requests().is_empty());

    daemon.put("/schedules/day", schedule(false));
    daemon.put("/schedules/night", schedule(true));
    until_told(&night, &["raised b"]);
    set(&daemon, &["a", "b"], "online");
    until_told(&night, &["raised b", "resolved b"]);
    until_told(&day, &["raised a b", "acknowledged a", "resolved a b"]);
}

#[test]
fn a_recurring_silence_holds_only_while_its_schedule_is_open() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({})));
    daemon.put("/schedules/window", schedule(true));
    daemon.cli(&["alarms", "silence", "--schedule", "window", "--rule", "down"]).success();
    fail(&daemon, &["a"]);
    assert!(until_listed(&daemon, "/alarms", 1)[0]["silencedBy"].is_string());
    stays("nothing is sent", 0.5, || receiver.requests().is_empty());
    daemon.put("/schedules/window", schedule(false));
    until_told(&receiver, &["raised a"]);
    assert!(until_listed(&daemon, "/silences", 1)[0]["endsAt"].is_null());
}
