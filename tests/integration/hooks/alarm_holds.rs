//! What keeps an alarm from being sent: a gateway's alarm, flapping, and silences.

use super::*;

fn register(daemon: &Http, key: &str, gateway: &str) {
    daemon.put(&format!("/devices/{key}"), json!({"productKey": PRODUCT, "gateway": gateway, "timeout": "2s"}));
}

fn pack(gateway: &str, children: &[&str]) -> (String, String) {
    let child = |key: &&str| json!({"identity": {"productKey": PRODUCT, "deviceKey": key}});
    let payload = json!({"params": {"subDevices": Vec::from_iter(children.iter().map(child))}});
    (format!("/sys/gateway/{gateway}/thing/event/property/pack/post"), payload.to_string())
}

#[test]
fn a_gateways_alarm_covers_its_children_and_one_that_stays_away_gets_its_own() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).timeout("2s").start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"groupWait": "2s"})));
    rig.devices.burst(1, [pack("gw", &["back", "lost", "hub"]), pack("hub", &["nested"]), pack("gw", &["hub"])]);
    until_told(&receiver, &["raised gw"]);
    for child in ["back", "lost", "hub", "nested"] {
        assert!(until_noted(&daemon, child, "covered").contains("gateway gw"));
    }
    assert_eq!(until_listed(&daemon, "/alarms", 1)[0]["covered"], 4);
    assert!(receiver.of("alarm.raised")[0]["covered"].as_u64() > Some(0));

    let packs = vec![pack("hub", &["nested"]), pack("gw", &["back", "hub"])];
    let _back = rig.devices.repeat(std::time::Duration::from_millis(200), packs);
    until_told(&receiver, &["raised gw", "resolved gw", "raised lost"]);
}

#[test]
fn children_alarm_when_their_gateway_has_no_alarm_or_they_are_each_others() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).timeout("1s").start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"productKey": PRODUCT})));
    register(&daemon, "x", "y");
    register(&daemon, "y", "x");
    rig.devices.burst(1, [pack("gw", &["child"])]);
    fail(&daemon, &["x", "y"]);
    until_listed(&daemon, "/alarms?state=firing", 3);
    until("all are sent", || {
        ["child", "x", "y"].iter().all(|key| story(&receiver).join(" ").contains(&format!(" {key}")))
    });
}

#[test]
fn an_unstable_device_raises_one_alarm_and_the_offline_one_when_it_settles_so() {
    let (rig, down, flapping) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = launch(&rig).set("PRESENCE__FLAP_COUNT", 2).set("PRESENCE__FLAP_WINDOW", "4s").start();
    daemon.put("/alarm-rules/down", rule(&down, json!({})));
    daemon.put("/alarm-rules/flapping", rule(&flapping, json!({"trigger": "unstable"})));
    (0..6).for_each(|_| fail(&daemon, &["m1"]));
    assert!(until_noted(&daemon, "m1", "held").contains("unstable"));
    until_told(&flapping, &["raised m1", "resolved m1"]);
    until_told(&down, &["raised m1"]);
    let alarms = until_listed(&daemon, "/alarms", 2);
    assert_eq!([&alarms[0]["rule"], &alarms[0]["state"]], ["down", "firing"]);
    assert!(alarms[0]["raisedAt"].as_i64() >= alarms[1]["resolvedAt"].as_i64());
}

#[test]
fn a_silence_holds_back_what_it_selects_until_it_is_ended_or_runs_out() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({})));
    let arguments = ["alarms", "silence", "--for", "1h", "--device", "quiet", "--device", "mended", "-m", "new roof"];
    daemon.cli(&arguments).prints(&["device mended or quiet"]);
    let id = until_listed(&daemon, "/silences", 1)[0]["id"].as_str().unwrap().to_owned();
    daemon.cli(&["alarms", "silences"]).prints(&[&id, "new roof"]);
    fail(&daemon, &["loud", "mended", "quiet"]);
    until_told(&receiver, &["raised loud"]);
    assert_eq!(until_listed(&daemon, "/alarms?state=firing&device=quiet", 1)[0]["silencedBy"], id);

    set(&daemon, &["mended"], "online");
    until_listed(&daemon, "/alarms?state=resolved", 1);
    let next = daemon.post("/silences", json!({"productKey": PRODUCT, "duration": "2s"}));
    daemon.cli(&["alarms", "unsilence", &id]).success();
    set(&daemon, &["loud"], "online");
    until("both are sent", || story(&receiver).len() == 3);
    assert_eq!(
        std::collections::BTreeSet::from_iter(story(&receiver)),
        ["raised loud", "resolved loud", "raised quiet"].map(String::from).into()
    );
    let sent_at = daemon.get("/alarms?device=quiet")["items"][0]["notifiedAt"].as_i64();
    assert!(sent_at >= next["endsAt"].as_i64());
    assert_eq!(daemon.get("/silences")["total"], 0);
}
