//! An alarm or an incident goes further until somebody has it.

use super::*;

fn escalating(first: &Receiver, steps: &[(&str, &Receiver)], changes: Value) -> Value {
    let step = |(after, to): &(&str, &Receiver)| json!({"after": after, "notify": [{"webhook": to.url}]});
    with(rule(first, json!({"escalate": Value::from_iter(steps.iter().map(step))})), changes)
}

#[test]
fn the_steps_go_on_after_a_crash_and_an_acknowledgement_stops_them() {
    let (rig, [first, second, third]) = (Rig::start(), [(); 3].map(|()| Receiver::start()));
    let mut daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", escalating(&first, &[("2s", &second), ("1h", &third)], json!({})));
    fail(&daemon, &["a", "b"]);
    until_told(&first, &["raised a b"]);
    until_listed(&daemon, "/deliveries", 0);
    assert!(second.requests().is_empty());
    daemon.restart();
    assert_eq!(second.until("alarm.raised", 1)[0]["escalated"], true);

    daemon.post("/alarms/ack?device=a", json!({"by": "Kim", "comment": "on my way"}));
    for told in [&first, &second] {
        let data = told.until("alarm.acknowledged", 1).remove(0);
        assert_eq!([&data["acknowledgedBy"], &data["comment"]], ["Kim", "on my way"]);
    }
    daemon.put("/alarm-rules/down", escalating(&first, &[("2s", &second), ("2s", &third)], json!({})));
    until_told(&third, &["raised b"]);
    set(&daemon, &["a", "b"], "online");
    until_told(&second, &["raised a b", "acknowledged a", "resolved a b"]);
    until_told(&third, &["raised b", "resolved b"]);
}

#[test]
fn reminders_end_with_an_acknowledgement_and_steps_with_a_resolution() {
    let (rig, first, second) = (Rig::start(), Receiver::start(), Receiver::start());
    let (daemon, _peer) = (launch(&rig).start(), launch(&rig).set("INSTANCE", "peer").start());
    daemon.put("/alarm-rules/down", escalating(&first, &[("6s", &second)], json!({"repeat": "1s"})));
    fail(&daemon, &["a", "b"]);
    assert_eq!(first.until("alarm.reminder", 2)[1]["deviceKeys"], json!(["a", "b"]));
    set(&daemon, &["a"], "online");
    daemon.post("/alarms/ack?device=b", json!({}));
    first.until("alarm.acknowledged", 1);
    first.until("alarm.resolved", 1);
    let count = first.requests().len();
    stays("nobody is paged", 5.0, || first.requests().len() == count && second.requests().is_empty());
    assert_eq!(first.of("alarm.raised").len(), 1);
}

#[test]
fn an_incident_escalates_across_a_crash_and_its_acknowledgement_is_told() {
    let (rig, first, second) = (Rig::start(), Receiver::start(), Receiver::start());
    let mut daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", escalating(&first, &[("2s", &second)], json!({"groupBy": ["site"]})));
    let keys = fleet("m", 60);
    let device = |(number, key)| json!({"deviceKey": key, "productKey": PRODUCT, "attributes": {"site": format!("s{}", number / 15)}});
    daemon.post("/devices", keys.iter().enumerate().map(device).collect());
    set(&daemon, &keys, "online");
    set(&daemon, &keys[..15], "offline");
    first.until("incident.opened", 1);
    until_listed(&daemon, "/deliveries", 0);
    daemon.restart();
    assert_eq!(second.until("incident.opened", 1)[0]["escalated"], true);
    let id = until_listed(&daemon, "/incidents", 1)[0]["id"].take();
    daemon.post(&format!("/incidents/{}/ack", id.as_str().unwrap()), json!({"by": "Kim"}));
    assert_eq!(second.until("incident.acknowledged", 1)[0]["acknowledgedBy"], "Kim");
    set(&daemon, &keys, "online");
    for told in [&first, &second] {
        told.until("incident.resolved", 1);
        assert_eq!((told.of("incident.opened").len(), told.of("alarm.raised").len()), (1, 0));
    }
}

#[test]
fn removing_a_step_that_is_done_loses_no_later_one() {
    let (rig, [first, second, third]) = (Rig::start(), [(); 3].map(|()| Receiver::start()));
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", escalating(&first, &[("200ms", &second), ("3s", &third)], json!({})));
    fail(&daemon, &["a"]);
    until_told(&second, &["raised a"]);
    daemon.put("/alarm-rules/down", escalating(&first, &[("3s", &third)], json!({})));
    until_told(&third, &["raised a"]);
}

#[test]
fn reminders_do_not_pile_up_behind_a_failing_endpoint() {
    let (rig, failing, working) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = launch(&rig).start();
    let notify = json!([{"webhook": failing.url}, {"webhook": working.url}]);
    daemon.put("/alarm-rules/down", rule(&failing, json!({"repeat": "1s", "notify": notify})));
    failing.set_status(503);
    fail(&daemon, &["a"]);
    working.until("alarm.reminder", 3);
    until_listed(&daemon, "/deliveries", 1);
    daemon.cli(&["why", "a"]).prints(&["discarded"]);
    failing.set_status(200);
    failing.until("alarm.reminder", 1);
    assert_eq!(story(&failing)[..2], ["raised a", "reminder a"]);
}
