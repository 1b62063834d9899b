//! A daemon follows the primary that Sentinels name, and returns to what that primary holds.

use std::collections::HashMap;

use serde_json::json;

use super::daemon_on;
use super::load::{Load, TIMEOUT};
use crate::rig::*;

#[test]
fn a_killed_primary_is_replaced_and_the_subscription_moves() {
    let (rig, mut servers) = (Rig::start(), Sentinels::start());
    let daemon = daemon_on(&rig, &servers.url()).timeout(TIMEOUT).start();
    let mut load = Load::start(&rig, &daemon);
    load.silence_some();
    servers.nodes[0].process.kill();
    assert_eq!(load.finish("a primary under Sentinel was killed"), 0);
    until("the new primary has the subscription", || servers.nodes[1].expiry_subscribers() == 1);
}

#[test]
fn a_primary_that_is_replaced_while_it_lives_is_left() {
    let (rig, mut servers) = (Rig::start(), Sentinels::start());
    let daemon = daemon_on(&rig, &servers.url()).timeout(TIMEOUT).start();
    let mut load = Load::start(&rig, &daemon);
    // The one that the URL names first.
    servers.sentinels[0].process.kill();
    load.silence_some();
    servers.fail_over();
    assert_eq!(load.finish("SENTINEL FAILOVER"), 0);
    until("the subscription has moved", || servers.nodes.iter().map(|node| node.expiry_subscribers()).eq([0, 1]));
}

#[test]
fn a_replica_that_is_promoted_as_soon_as_it_follows_has_all_that_was_announced() {
    let (rig, mut servers) = (Rig::start(), Sentinels::start());
    servers.nodes[1].process.kill();
    let daemon = daemon_on(&rig, &servers.url()).timeout(TIMEOUT).start();
    let mut load = Load::start(&rig, &daemon);
    servers.nodes[1].restart();
    servers.until_settled();
    load.silence_some();
    servers.fail_over();
    assert_eq!(load.finish("SENTINEL FAILOVER to a new replica"), 0);
}

#[test]
fn a_daemon_that_starts_during_a_promotion_announces_nothing_from_the_old_primary() {
    let (rig, servers) = (Rig::start(), Sentinels::start());
    servers.promote();
    let daemon = daemon_on(&rig, &servers.url()).timeout(TIMEOUT).start();
    let mut load = Load::start(&rig, &daemon);
    load.silence_some();
    assert_eq!(load.finish("SENTINEL FAILOVER before the start"), 0);
}

#[test]
fn a_replica_that_stays_with_the_old_primary_does_not_vouch_for_it() {
    let (rig, servers) = (Rig::start(), Sentinels::start());
    let config = format!("replicaof 127.0.0.1 {}\nreplica-priority 0", servers.nodes[0].service_port());
    let bystander = Node::start(Setup::default(), &config);
    until("the second replica follows", || bystander.is_following());
    let daemon = daemon_on(&rig, &servers.url()).timeout(TIMEOUT).start();
    let mut load = Load::start(&rig, &daemon);
    load.silence_some();
    servers.fail_over();
    assert_eq!(load.finish("SENTINEL FAILOVER with two replicas"), 0);
}

#[test]
fn many_writes_at_once_outlast_a_hung_replica_and_a_hung_sentinel() {
    let (rig, mut servers) = (Rig::start(), Sentinels::start());
    let daemon = daemon_on(&rig, &servers.url()).timeout("1h").start();
    daemon.put("/devices/first", json!({"productKey": PRODUCT}));
    servers.nodes[1].process.pause();
    servers.sentinels[0].process.pause();
    let (http, devices) = (&daemon.http, fleet("new", 60));
    let register = |key| http.call("PUT", &format!("/devices/{key}"), json!({"productKey": PRODUCT})).success();
    std::thread::scope(|scope| devices.iter().for_each(|key| drop(scope.spawn(move || register(key)))));
    rig.north.until("add", 1 + devices.len());
}

#[test]
fn a_batch_that_is_asked_for_again_after_a_failover_is_sent_once() {
    let (rig, servers) = (Rig::start(), Sentinels::start());
    let daemon = daemon_on(&rig, &servers.url()).timeout("1h").start();
    let (lamps, commands) = (fleet("lamp", 5), rig.listen("/sys/+/+/thing/service/reboot"));
    rig.bring_online(&lamps);
    servers.promote();
    let once = daemon.with_header("Idempotency-Key", "order 17");
    let ask = || once.call("POST", "/batches", json!({"service": "reboot", "timeout": "1h", "deviceKeys": lamps}));
    let batch = eventually("the batch is confirmed", || Some(ask()).filter(|answer| answer.status < 300)).json;
    commands.until_received(lamps.len());
    let is_of_the_batch = |command: &Message| command.json()["id"] == batch["commandId"];
    stays("every command is of that batch", 1.5, || commands.inbox().iter().all(is_of_the_batch));
    assert_eq!(daemon.get("/batches")["total"], 1);
}

#[test]
fn after_lost_writes_the_answers_are_what_redis_holds_and_no_id_is_used_again() {
    let (rig, mut servers) = (Rig::start(), Sentinels::start());
    let launch = daemon_on(&rig, &servers.url()).timeout("1h").set("INGEST__PRESETS", "sagoo,tasmota");
    let daemon = launch.start();
    daemon.put("/devices/kept", json!({"productKey": PRODUCT, "name": "Before"}));
    rig.devices.publish("tele/plug/LWT", "Online");
    rig.north.until("online", 1);
    until("the replica has both", || servers.nodes[1].call(&["EXISTS", "deviceStatus:plug"]));

    // Without its replica for long enough, the primary's events are announced all the same.
    servers.nodes[1].process.pause();
    servers.nodes[0].call::<()>(&["CLIENT", "KILL", "TYPE", "replica"]);
    let lost = fleet("lost", 100);
    rig.bring_online(&lost);
    daemon.put("/devices/kept", json!({"productKey": PRODUCT, "name": "After"}));
    assert_eq!(daemon.device("kept")["name"], "After");
    assert_eq!(daemon.device(&lost[0])["status"], "online");
    rig.devices.publish("tele/plug/LWT", "Offline");
    until("the will is in", || servers.nodes[0].call::<i64>(&["PTTL", "deviceStatus:plug"]) <= 1000);
    servers.nodes[0].process.kill();
    servers.nodes[1].process.resume();

    until_equal("the index", || daemon.call("GET", "/stats", json!(null)).json["total"].clone(), 2);
    assert_eq!(daemon.device("kept")["name"], "Before");
    assert_eq!(daemon.device(&lost[0])["status"], 404);
    until_equal("the lost will is applied again", || daemon.device("plug")["reason"].clone(), "disconnect");

    rig.bring_online(&lost);
    assert_eq!(rig.north.story(&lost[0]), ["online", "online"]);
    let mut payloads = HashMap::new();
    for Event { id, message, .. } in rig.north.mqtt.inbox().iter().map(Event::read) {
        assert_eq!(*payloads.entry(id).or_insert(message.payload.clone()), message.payload);
    }
}
