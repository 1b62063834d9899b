//! Nothing is lost when a rule, a contact or an endpoint changes.

use super::*;

#[test]
fn what_waits_and_what_resolves_follows_a_channel_to_its_new_address() {
    let (rig, old, new) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/contacts/ops", json!({"notify": [{"webhook": old.url}]}));
    daemon.put("/alarm-rules/down", rule(&old, json!({"notify": [{"contact": "ops"}]})));
    fail(&daemon, &["a"]);
    until_told(&old, &["raised a"]);
    old.set_status(503);
    for (count, key) in [(1, "b"), (2, "c")] {
        fail(&daemon, &[key]);
        until("it waits", || until_listed(&daemon, "/deliveries", count)[0]["summary"].as_str().unwrap().contains(key));
    }
    daemon.put("/contacts/ops", json!({"notify": [{"webhook": new.url}]}));
    set(&daemon, &["a", "b"], "online");
    until_told(&new, &["raised b", "raised c", "resolved a b"]);
    assert_eq!(story(&old), ["raised a"]);
}

#[test]
fn parked_notices_resume_by_themselves_and_in_order() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).set("DELIVERY__PARK_AFTER", "1s").start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"groupWait": 0})));
    for (status, keys) in [(503, fleet("down", 4)), (404, fleet("refused", 3))] {
        let before = story(&receiver);
        receiver.set_status(status);
        for (count, key) in keys.iter().enumerate() {
            fail(&daemon, &[key]);
            until_listed(&daemon, "/deliveries?state=parked", count + 1);
        }
        receiver.set_status(200);
        let expected = Vec::from_iter(before.into_iter().chain(keys.iter().map(|key| format!("raised {key}"))));
        until_equal("what was sent", || story(&receiver), expected);
        until_listed(&daemon, "/deliveries", 0);
    }
}

#[test]
fn firing_alarms_take_a_new_level_and_are_resolved_when_their_rule_goes() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"level": "warning"})));
    fail(&daemon, &["a"]);
    until_told(&receiver, &["raised a"]);
    daemon.put("/alarm-rules/down", rule(&receiver, json!({})));
    until_listed(&daemon, "/alarms?level=critical", 1);
    daemon.delete("/alarm-rules/down");
    until_told(&receiver, &["raised a", "resolved a"]);
    assert_eq!(receiver.of("alarm.resolved")[0]["level"], "critical");
}

#[test]
fn a_scene_warns_of_runs_that_it_would_cancel_and_of_a_rule_that_it_cannot_raise() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    let scene = |last: Value| json!({"trigger": "offline", "actions": [{"wait": "1h"}, last]});
    assert!(
        daemon.put("/scenes/late", scene(json!({"publish": {"topic": "t", "payload": "x"}})))["warnings"].is_null()
    );
    fail(&daemon, &["a"]);
    until_listed(&daemon, "/scenes/late/runs", 1);
    let warnings = daemon.put("/scenes/late?dryRun=true", scene(json!({"alarm": {"rule": "none"}})))["warnings"].take();
    assert!(warnings[0].as_str().unwrap().ends_with("waiting runs, which are 1"), "{warnings}");
    assert!(warnings[1].as_str().unwrap().contains("alarm rule none"), "{warnings}");
}

#[test]
fn a_channel_keeps_its_alarms_when_it_moves_into_a_contact_and_a_new_one_is_paged() {
    let (rig, moved, added) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&moved, json!({})));
    fail(&daemon, &["a"]);
    until_told(&moved, &["raised a"]);
    daemon.put("/contacts/team", json!({"notify": [{"webhook": moved.url}, {"webhook": added.url}]}));
    daemon.put("/alarm-rules/down", rule(&moved, json!({"notify": [{"contact": "team"}]})));
    until_told(&added, &["raised a"]);
    set(&daemon, &["a"], "online");
    for receiver in [&moved, &added] {
        until_told(receiver, &["raised a", "resolved a"]);
    }
}

#[test]
fn what_waits_for_a_removed_channel_is_set_aside_but_pagerduty_is_still_resolved() {
    let (rig, [of_rule, of_contact, kept, pager]) = (Rig::start(), [(); 4].map(|()| Receiver::start()));
    let mut daemon = launch(&rig).start();
    daemon.put("/contacts/ops", json!({"notify": [{"slack": of_contact.url}, {"webhook": kept.url}]}));
    let notify = json!([{"webhook": of_rule.url}, {"pagerduty": "key", "url": pager.url}, {"contact": "ops"}]);
    daemon.put("/alarm-rules/down", rule(&kept, json!({"notify": notify})));
    [&of_rule, &of_contact, &kept].iter().for_each(|receiver| receiver.set_status(503));
    fail(&daemon, &["a"]);
    until("PagerDuty is paged", || pager.accepted().len() == 1);
    until_listed(&daemon, "/deliveries", 3);
    pager.set_status(503);
    set(&daemon, &["a"], "online");
    until_listed(&daemon, "/deliveries", 7);

    daemon.put("/contacts/ops", json!({"notify": [{"webhook": kept.url}]}));
    daemon.put("/alarm-rules/down", rule(&kept, json!({"notify": [{"contact": "ops"}]})));
    daemon.restart();
    for parked in until_listed(&daemon, "/deliveries?state=parked", 4) {
        assert_eq!((&parked["retrying"], &parked["error"]), (&json!(false), &json!("its channel has been removed")));
    }
    [&of_rule, &of_contact, &kept, &pager].iter().for_each(|receiver| receiver.set_status(200));
    until_told(&kept, &["raised a", "resolved a"]);
    until_listed(&daemon, "/deliveries?state=waiting", 0);
    assert_eq!(pager.accepted().last().unwrap().json["event_action"], "resolve");
    assert!(of_rule.accepted().is_empty() && of_contact.accepted().is_empty());
    daemon.post("/deliveries/replay", Value::Null);
    until_told(&of_rule, &["raised a", "resolved a"]);
}
