//! Many alarms and messages at once are stored together, and still behave as if each were stored alone.

use super::scenes::{heard, publish};
use super::*;

const BUNDLES: &str = "presenced:{hooks}:outbox:bundles";
const DUE_TOGETHER: &str = "presenced:{hooks}:alarms:due-together";

/// With one partition, a snapshot of up to 125 devices is one entry of the log.
fn launch_with_scene(rig: &Rig, launch: Launch) -> (Daemon, Mqtt) {
    let daemon = launch.set("REDIS__PARTITIONS", 1).start();
    daemon.put("/scenes/shut", json!({"trigger": "offline", "actions": [publish("out/{deviceKey}")]}));
    (daemon, rig.listen("out/#"))
}

fn lines(devices: &[String]) -> Vec<String> {
    devices.iter().map(|device| format!("out/{device} {device}")).collect()
}

fn exists(rig: &Rig, key: &str) -> bool {
    rig.redis.call(&["EXISTS", key])
}

fn until_waiting(daemon: &Http, count: usize) {
    until_equal("the waiting", || daemon.metric("presenced_deliveries_waiting"), count as f64);
}

fn delivery_for(daemon: &Http, device: &str) -> String {
    let runs = daemon.get("/scenes/shut/runs?pageSize=1000")["items"].take();
    let run = runs.as_array().unwrap().iter().find(|run| run["deviceKey"] == device).unwrap();
    run["steps"][0]["delivery"].as_str().unwrap().to_owned()
}

#[test]
fn a_burst_is_sent_once_and_in_order_and_leaves_nothing_behind() {
    let rig = Rig::start();
    let ((daemon, listener), devices) = (launch_with_scene(&rig, launch(&rig)), fleet("m", 1005));
    fail(&daemon, &devices);
    until_equal("the messages", || heard(&listener), lines(&devices));
    until_waiting(&daemon, 0);
    until("the outbox is empty", || !exists(&rig, BUNDLES) && !exists(&rig, "presenced:{hooks}:outbox:deliveries"));
    assert_eq!(heard(&listener).len(), devices.len());
}

#[test]
fn each_message_of_a_waiting_burst_can_be_counted_read_discarded_and_listed() {
    let mut rig = Rig::start();
    let ((mut daemon, listener), mut devices) = (launch_with_scene(&rig, launch(&rig)), fleet("m", 1000));
    rig.broker.stop();
    fail(&daemon, &devices);
    until_waiting(&daemon, 1000);
    daemon.process.kill();
    daemon.respawn();
    until("it answers", || {
        daemon.request("GET", "/api/v1/scenes/shut").send().is_ok_and(|it| it.status().is_success())
    });
    until_waiting(&daemon, 1000);

    let unwanted = devices.remove(700);
    let path = format!("/deliveries/{}", delivery_for(&daemon, &unwanted));
    let delivery = daemon.get(&path);
    assert_eq!([&delivery["state"], &delivery["body"]], [&json!("waiting"), &json!(unwanted)]);
    daemon.delete(&path);
    assert_eq!(daemon.call("GET", &path, Value::Null).status, 404);
    until_listed(&daemon, "/deliveries", 999);
    let page = |number| daemon.get(&format!("/deliveries?pageSize=170&page={number}"))["items"].take();
    let listed = (1..=7).flat_map(|number| page(number).as_array().unwrap().clone()).map(|it| it["body"].clone());
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(devices.iter().rev().map(String::as_str)));
    assert!(exists(&rig, BUNDLES), "no bundle was listed");
    let bundle: String = rig.redis.call(&["HRANDFIELD", BUNDLES]);
    assert_eq!(daemon.call("GET", &format!("/deliveries/{bundle}"), Value::Null).status, 404);
    until_waiting(&daemon, 999);

    rig.broker.restart();
    until_equal("the messages", || heard(&listener), lines(&devices));
}

#[test]
fn the_queue_limit_and_the_time_limit_count_each_message_of_a_burst() {
    let mut rig = Rig::start();
    let limited = launch(&rig).set("DELIVERY__QUEUE_LIMIT", 900).set("DELIVERY__PARK_AFTER", "5s");
    let ((daemon, listener), devices) = (launch_with_scene(&rig, limited), fleet("m", 1000));
    rig.broker.stop();
    fail(&daemon, &devices);
    let parked = until_listed(&daemon, "/deliveries?state=parked", 100);
    assert_eq!(parked[0]["body"], devices[99]);
    until_listed(&daemon, "/deliveries?state=parked", 1000);
    until_waiting(&daemon, 0);

    rig.broker.restart();
    assert_eq!(daemon.post("/deliveries/replay", json!({}))["replayed"], 1000);
    until_equal("the messages", || heard(&listener), lines(&devices));
}

#[test]
fn only_the_message_of_a_burst_that_the_broker_refuses_is_set_aside() {
    let acl = "topic deny out/m-000030\ntopic readwrite #\ntopic read $SYS/#\n";
    let rig = Rig::with(Redis::start(), Mosquitto::with_acl(acl, &[]));
    let ((daemon, listener), mut devices) = (launch_with_scene(&rig, launch(&rig)), fleet("m", 100));
    fail(&daemon, &devices);
    let refused = devices.remove(30);
    until_equal("the messages", || heard(&listener), lines(&devices));
    assert_eq!(until_listed(&daemon, "/deliveries", 1)[0]["id"], delivery_for(&daemon, &refused));
}

#[test]
fn alarms_that_fall_due_together_are_each_decided_by_their_own_state() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let (mut daemon, devices) = (launch(&rig).set("REDIS__PARTITIONS", 1).start(), fleet("m", 1000));
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"for": "5s", "groupWait": "3s"})));
    fail(&daemon, &devices);
    until("they share entries", || exists(&rig, DUE_TOGETHER));
    set(&daemon, &devices[..300], "online");
    until_listed(&daemon, "/alarms?state=firing", 700);
    daemon.restart();

    until_equal("the raised", || receiver.alarms_in("alarm.raised"), 700);
    set(&daemon, &devices, "online");
    until_equal("the resolved", || receiver.alarms_in("alarm.resolved"), 700);
    until("no entry is left", || !exists(&rig, DUE_TOGETHER) && !exists(&rig, "presenced:{hooks}:alarms:due"));
    assert_eq!(receiver.alarms_in("alarm.raised"), 700);
}
