//! Alarms, scenes, campaigns, and the delivery of what they send.

mod alarm_filters;
mod alarm_holds;
mod alarms;
mod alertmanager;
mod blind;
mod bursts;
mod channel_changes;
mod channels;
mod contacts;
mod delivery;
mod email;
mod escalation;
mod incidents;
mod missed_alarms;
mod ota;
mod ota_limits;
mod ota_recovery;
mod pages;
mod rules;
mod scene_waits;
mod scenes;
mod schedules;
mod selectors;

use serde_json::{Value, json};

use crate::rig::*;

/// A daemon whose devices change only when told to, and which retries quickly.
fn launch(rig: &Rig) -> Launch {
    let launch = rig.daemon().timeout("1h").set("PRESENCE__FLAP_COUNT", 0);
    launch.set("DELIVERY__BACKOFF_MIN", "50ms").set("DELIVERY__BACKOFF_MAX", "200ms")
}

/// An offline rule that tells `receiver` promptly, with `changes` laid over it.
fn rule(receiver: &Receiver, changes: Value) -> Value {
    let notify = json!([{"webhook": receiver.url}]);
    with(json!({"trigger": "offline", "level": "critical", "groupWait": "100ms", "notify": notify}), changes)
}

fn with(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

#[track_caller]
fn set(daemon: &Http, devices: &[impl AsRef<str>], status: &str) {
    let statuses: serde_json::Map<_, _> = devices.iter().map(|key| (key.as_ref().into(), status.into())).collect();
    daemon.put("/status", json!({"productKey": PRODUCT, "statuses": statuses}));
}

/// Takes devices online, and then offline.
#[track_caller]
fn fail(daemon: &Http, devices: &[impl AsRef<str>]) {
    set(daemon, devices, "online");
    set(daemon, devices, "offline");
}

/// Waits for a list to have exactly `total` items, and gives its first page.
#[track_caller]
fn until_listed(daemon: &Http, path: &str, total: usize) -> Vec<Value> {
    let mut page = Value::Null;
    let look = || {
        page = daemon.get(path);
        page["total"].clone()
    };
    until_equal(path, look, total);
    page["items"].as_array().unwrap().clone()
}

/// Waits for a hook to have done something for a device, and gives its words on that.
#[track_caller]
fn until_noted(daemon: &Http, device: &str, outcome: &str) -> String {
    eventually(&format!("{device} is noted as {outcome}"), || {
        let entries = daemon.get(&format!("/devices/{}/activity", escaped(device)))["items"].take();
        let entry = entries.as_array()?.iter().find(|entry| entry["outcome"] == outcome)?;
        Some(entry["detail"].as_str()?.to_owned())
    })
}

/// What was accepted, as lines such as `raised a b`.
fn story(receiver: &Receiver) -> Vec<String> {
    let line = |request: Delivery| {
        let keys: Vec<String> = serde_json::from_value(request.json["data"]["deviceKeys"].clone()).unwrap();
        format!("{} {}", request.json["type"].as_str().unwrap().trim_start_matches("alarm."), keys.join(" "))
    };
    receiver.accepted().into_iter().map(line).collect()
}

#[track_caller]
fn until_told(receiver: &Receiver, lines: &[&str]) {
    until_equal("what was sent", || story(receiver), lines);
}
