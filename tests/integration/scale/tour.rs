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

    daemon.put("/products/meter", json!({"timeout": "1s"}));
    assert_eq!(rig.north.until("offline", devices.len()).len(), devices.len());
    daemon.delete("/products/meter");

    daemon.put("/status", json!({"productKey": PRODUCT, "statuses": {"{rack}9": "unstable"}, "prune": true}));
    rig.north.until("delete", devices.len() - 1);
    daemon.until_status("{rack}9", "unstable");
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
