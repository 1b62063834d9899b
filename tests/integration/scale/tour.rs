//! One use of every feature, for servers that could stand in the way of any of them.

use serde_json::json;

use crate::rig::*;

pub fn equip(launch: Launch) -> Launch {
    launch.timeout("1h").set("MIRROR__ENABLED", true).set("EXPIRY__SILENCE_CHECK", "1s")
}

pub fn take(rig: &Rig, daemon: &Daemon) {
    // Braces in a key must not choose a slot.
    let devices = [fleet("d", 60), vec!["{rack}9".into()]].concat();
    rig.bring_online(&devices);
    hear_every_uplink(rig);
    assert_eq!(daemon.get("/devices?product=meter")["total"], devices.len());
    until("history is kept", || daemon.get("/devices/%7Brack%7D9/history")["total"] == 2);
    send_a_batch(rig, daemon);
    upgrade_a_device(rig, daemon);
    let receiver = Receiver::start();
    let notify = json!([{"webhook": receiver.url}]);
    daemon.put("/alarm-rules/down", json!({"trigger": "offline", "level": "info", "groupWait": 0, "notify": notify}));
    daemon.put("/scenes/later", json!({"trigger": "offline", "actions": [{"wait": "50ms"}, notify[0]]}));

    daemon.put("/products/meter", json!({"timeout": "1s"}));
    assert_eq!(rig.north.until("offline", devices.len()).len(), devices.len());
    daemon.delete("/products/meter");
    receiver.until("scene.triggered", devices.len());
    until("every alarm fires", || daemon.get("/alarms?state=firing")["total"] == devices.len());
    assert_eq!(daemon.get("/products/meter/uptime")["devices"], devices.len());

    daemon.put("/status", json!({"productKey": PRODUCT, "statuses": {"{rack}9": "unstable"}, "prune": true}));
    rig.north.until("delete", devices.len() - 1);
    daemon.until_status("{rack}9", "unstable");
}

fn send_a_batch(rig: &Rig, daemon: &Daemon) {
    let commands = rig.listen("/sys/meter/+/thing/service/reboot");
    let batch = json!({"deviceKeys": ["{rack}9", "d-000001"], "service": "reboot", "params": {}, "timeout": "1h"});
    let path = format!("/batches/{}", daemon.post("/batches", batch)["id"].as_str().unwrap());
    for command in commands.until_received(2) {
        let reply = json!({"id": command.json()["id"], "code": 200});
        rig.devices.publish(&format!("{}_reply", command.topic), reply.to_string());
    }
    until("the batch succeeds", || daemon.get(&path)["statistics"]["success"] == 2);
}

fn upgrade_a_device(rig: &Rig, daemon: &Daemon) {
    let offers = rig.listen("/ota/device/upgrade/#");
    let inform = |version| json!({"params": {"version": version}}).to_string();
    let campaign = json!({
        "productKey": PRODUCT, "version": "2", "url": "https://example.com/", "size": 1, "sign": "0", "signMethod": "MD5",
    });
    daemon.put("/ota-campaigns/two", campaign);
    rig.devices.publish("/ota/device/inform/meter/{rack}9", inform("1"));
    offers.until_received(1);
    rig.devices.publish("/ota/device/inform/meter/{rack}9", inform("2"));
    until("it succeeds", || daemon.get("/ota-campaigns/two/devices?state=succeeded")["total"] == 1);
}

fn hear_every_uplink(rig: &Rig) {
    let topics = [
        "/sys/other/{d}/thing/event/alarm/post",
        "/sys/other/{d}/thing/event/property/pack/post",
        "/sys/other/{d}/thing/service/reboot_reply",
        "/sys/other/{d}/thing/service/property/set_reply",
        "/sys/other/{d}/thing/config/get",
        "/sys/other/{d}/thing/config/push/reply",
        "/ota/device/inform/other/{d}",
        "/ota/device/progress/other/{d}",
    ];
    for (topic, device) in topics.iter().zip(fleet("uplink", topics.len())) {
        rig.devices.publish(&topic.replace("{d}", &device), "{}");
        until(&format!("{topic} is heard"), || rig.north.story(&device) == ["online"]);
    }
}
