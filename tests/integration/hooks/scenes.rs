//! When a scene runs, what its actions do, and how its runs are recorded.

use super::*;

pub fn publish(topic: &str) -> Value {
    json!({"publish": {"topic": topic, "payload": "{deviceKey}"}})
}

/// As lines such as `out/first a`.
pub fn heard(listener: &Mqtt) -> Vec<String> {
    listener.inbox().iter().map(|message| format!("{} {}", message.topic, message.text())).collect()
}

/// Waits for the outcomes of a scene's runs, in the order of its list, and gives the runs.
#[track_caller]
pub fn until_ran(daemon: &Http, scene: &str, outcomes: &[&str]) -> Vec<Value> {
    let runs = || daemon.get(&format!("/scenes/{scene}/runs"))["items"].as_array().unwrap().clone();
    until_equal("the runs", || runs().iter().map(|run| run["outcome"].clone()).collect::<Vec<_>>(), outcomes);
    runs()
}

#[test]
fn actions_run_in_order_and_keep_a_key_as_text() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let (daemon, all) = (launch(&rig).start(), rig.listen("out/#"));
    let commands = rig.listen("/sys/+/+/thing/service/#");
    let actions = json!([
        {"publish": {"topic": "out/{deviceKey}", "payload": {"key": "{deviceKey}", "why": "{reason}"}}},
        {"publish": {"topic": "out/second", "payload": "{type} {seq}"}},
        {"service": {"name": "property/set", "params": {"owner": "{deviceKey}"}}},
        {"webhook": receiver.url},
    ]);
    daemon.put("/scenes/greet", json!({"trigger": "online", "actions": actions}));
    let device = r#"a", "x": "{reason}\"#;
    set(&daemon, &[device], "online");

    let messages = all.until_received(2);
    assert_eq!(messages[0].topic, format!("out/{device}"));
    assert_eq!(messages[0].json(), json!({"key": device, "why": "snapshot"}));
    assert_eq!(messages[1].text(), "online 1");
    let command = commands.until_received(1).remove(0);
    assert_eq!(command.topic, format!("/sys/meter/{device}/thing/service/property/set"));
    assert_eq!(command.json()["params"], json!({"owner": device}));
    assert_eq!(receiver.until("scene.triggered", 1)[0]["deviceKey"], device);
    assert_eq!(until_ran(&daemon, "greet", &["succeeded"])[0]["steps"].as_array().unwrap().len(), 4);
}

#[test]
fn every_condition_must_hold_and_the_one_that_did_not_is_noted() {
    let rig = Rig::start();
    let (daemon, all) = (launch(&rig).start(), rig.listen("out/#"));
    let local = jiff::Timestamp::now().in_tz("Asia/Shanghai").unwrap().time();
    let hour = |offset| (local + jiff::SignedDuration::from_hours(offset)).strftime("%H:%M").to_string();
    let hours = |from, to| json!({"time": {"from": hour(from), "to": hour(to), "zone": "Asia/Shanghai"}});
    for (name, changes) in [
        ("product", json!({"productKey": "valve"})),
        ("tag", json!({"tags": ["roof"]})),
        ("reason", json!({"conditions": {"reasons": ["timeout"]}})),
        ("hours", json!({"conditions": hours(1, -1)})),
        ("other", json!({"conditions": {"devices": {"pump": "offline"}}})),
        ("yes", json!({"conditions": with(hours(-1, 1), json!({"reasons": ["snapshot"], "devices": {"pump": 1}}))})),
    ] {
        let scene = json!({"trigger": "offline", "actions": [publish("out/{scene}")]});
        daemon.put(&format!("/scenes/{name}"), with(scene, changes));
    }
    set(&daemon, &["pump"], "online");
    fail(&daemon, &["a"]);
    until_ran(&daemon, "yes", &["succeeded"]);
    until_equal("what was published", || heard(&all), ["out/yes a"]);
    until_noted(&daemon, "a", "skipped");
    daemon.cli(&["why", "a"]).prints(&["reason: the reason was snapshot", "other: pump was online", "not between"]);
}

#[test]
fn a_scene_raises_an_alarm_that_resolves_on_return() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/night", rule(&receiver, json!({"trigger": "scene"})));
    daemon.put("/scenes/watch", json!({"trigger": "offline", "actions": [{"alarm": {"rule": "night"}}]}));
    fail(&daemon, &["a"]);
    until_told(&receiver, &["raised a"]);
    set(&daemon, &["a"], "online");
    until_told(&receiver, &["raised a", "resolved a"]);
}

#[test]
fn a_run_shows_what_is_still_being_sent_and_what_failed() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let (daemon, all) = (launch(&rig).start(), rig.listen("out/#"));
    receiver.set_status(503);
    daemon.put("/scenes/call", json!({"trigger": "online", "actions": [{"webhook": receiver.url}]}));
    let actions = json!([{"service": {"name": "start", "deviceKey": "nobody"}}, publish("out/after")]);
    daemon.put("/scenes/stray", json!({"trigger": "online", "actions": actions}));
    set(&daemon, &["a"], "online");
    assert_eq!(until_ran(&daemon, "stray", &["failed"])[0]["detail"], "service.deviceKey: there is no device nobody");
    until_equal("what was published", || heard(&all), ["out/after a"]);
    until_ran(&daemon, "call", &["sending"]);
    receiver.set_status(200);
    until_ran(&daemon, "call", &["succeeded"]);

    daemon.delete("/devices/a");
    until_ran(&daemon, "call", &[]);
}

#[test]
fn an_invalid_scene_is_refused_with_the_field() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    let time = json!({"time": {"from": "22:00", "to": "06:00", "zone": "Mars/Olympus"}});
    for (changes, field) in [
        (json!({"actions": []}), "actions"),
        (json!({"actions": [{}]}), "actions[0]"),
        (json!({"actions": [{"wait": "1s"}, publish("out/#")]}), "actions[1].publish.topic"),
        (json!({"actions": [publish("out/{colour}")]}), "colour"),
        (json!({"actions": [publish("/sys/meter/{deviceKey}/thing/event/property/post")]}), "publish.topic"),
        (json!({"actions": [{"service": {"name": "reboot_reply"}}]}), "service.name"),
        (json!({"actions": [{"wait": "40d"}]}), "actions[0].wait"),
        (json!({"conditions": time}), "conditions.time.zone"),
        (json!({"conditions": {"reasons": ["report"]}}), "conditions.reasons"),
    ] {
        let scene = with(json!({"trigger": "offline", "actions": [publish("out")]}), changes);
        let answer = daemon.call("PUT", "/scenes/bad", scene);
        assert!(answer.status == 400 && answer.json["detail"].as_str().unwrap().contains(field), "{}", answer.json);
    }
    until_listed(&daemon, "/scenes", 0);
}

#[test]
fn a_large_outage_runs_a_scene_for_every_device_and_fills_its_list_of_runs() {
    let rig = Rig::start();
    let (daemon, all) = (launch(&rig).start(), rig.listen("out/#"));
    daemon.put("/scenes/shut", json!({"trigger": "offline", "actions": [publish("out/shut")]}));
    let devices = fleet("m", 2500);
    fail(&daemon, &devices);

    let mut told = Vec::from_iter(all.until_received(devices.len()).iter().map(|message| message.text().to_owned()));
    told.sort();
    assert_eq!(told, devices);
    assert_eq!(daemon.get("/scenes/shut/runs")["total"], 1000);
}
