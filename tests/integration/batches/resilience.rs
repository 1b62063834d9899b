//! A batch goes on through whatever happens to the daemons and the servers.

use std::collections::BTreeSet;

use super::*;

fn asked(commands: &Mqtt) -> usize {
    commands.inbox().iter().map(device_of).collect::<BTreeSet<_>>().len()
}

#[test]
fn after_kill_9_the_rest_is_sent_and_at_most_one_slice_again() {
    let rig = Rig::start();
    let (mut daemon, commands, devices) = (rig.daemon().start(), rig.listen(COMMANDS), fleet("m", 200));
    rig.bring_online(&devices);
    let batch = start(&daemon, json!({"deviceKeys": devices, "rate": 100}));
    commands.until_received(20);
    daemon.restart();
    until_equal("devices asked", || asked(&commands), 200);
    devices.iter().for_each(|device| reply(&rig.devices, &batch, device, 200));
    until_counts(&daemon, &batch, [200, 0, 0, 0]);
    assert!(commands.inbox().len() <= 205, "{}", commands.inbox().len());
    assert_eq!(daemon.get(&batch)["sent"], 200);
}

#[test]
fn a_reply_that_waited_at_the_broker_for_the_daemon_is_not_late() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().start();
    rig.bring_online(&["prompt", "mute"]);
    let batch = start(&daemon, json!({"deviceKeys": ["prompt", "mute"], "timeout": 2}));
    until("both are sent", || daemon.get(&batch)["sent"] == 2);
    daemon.process.kill();
    reply(&rig.devices, &batch, "prompt", 200);
    std::thread::sleep(std::time::Duration::from_secs(2));
    daemon.restart();
    until_counts(&daemon, &batch, [1, 1, 0, 0]);
}

#[test]
fn without_the_broker_commands_wait_but_not_for_ever() {
    let rig = Rig::start();
    let (link, commands) = (Proxy::to(&rig.broker.port), rig.listen(COMMANDS));
    let daemon = Daemon::at(&rig.redis.url(), &link.url("mqtt")).start();
    rig.bring_online(&["a", "b"]);
    link.refuse();
    let [kept, stale] = ["a", "b"].map(|device| start(&daemon, json!({"deviceKeys": [device], "timeout": 1})));
    stays("nobody is blamed", 1.5, || counts(&daemon, &kept) == [0, 0, 0, 1]);
    let state = format!("presenced:batch:{{{}}}:state", stale.strip_prefix("/batches/").unwrap());
    rig.redis.call::<()>(&["HINCRBY", &state, "created", "-3600000"]);
    until_equal("the stale batch", || reasons(&daemon, &stale, ""), "b:unsent");
    link.restore();
    until_equal("the other", || reasons(&daemon, &kept, ""), "a:timeout");
    assert_eq!(commands.until_received(1).iter().map(device_of).collect::<BTreeSet<_>>(), ["a"].into());
}

#[test]
fn a_command_that_the_broker_refuses_fails_that_device_alone() {
    let acl = "topic readwrite #\ntopic deny /sys/meter/b/thing/service/reboot\n";
    // With no limit to its queues, Debian's Mosquitto 2.0 refuses a message by hanging up.
    for queue in ["max_queued_messages 1000", "max_queued_messages 0"] {
        let rig = Rig::with(Redis::start(), Mosquitto::with_acl(acl, &[queue]));
        let (daemon, commands) = (rig.daemon().start(), rig.listen("/sys/meter/a/thing/service/reboot"));
        rig.bring_online(&["a", "b", "c"]);
        let batch = start(&daemon, json!({"deviceKeys": ["a", "b", "c"]}));
        until_equal("the results", || reasons(&daemon, &batch, ""), "a:sent b:refused c:sent");
        assert_eq!(daemon.get(&batch)["sent"], 2);
        assert!(commands.until_received(1).len() <= 2);
    }
}

#[test]
fn two_daemons_on_a_cluster_send_once_and_one_takes_over_from_the_other() {
    let (cluster, broker) = (Cluster::start(), Mosquitto::start());
    let [mut first, second] =
        ["a", "b"].map(|name| Daemon::at(&cluster.url(), &broker.url()).set("INSTANCE", name).start());
    let (devices, keys) = (Mqtt::to(&broker.port).subscribe(COMMANDS).connect(), fleet("m", 60));
    until_equal("the second's share", || second.metric("presenced_partitions_held"), 16.0);
    devices.burst(1, reports(PRODUCT, &keys));
    until("the fleet is online", || second.get("/stats")["online"] == 60);

    let batch = start(&second, json!({"deviceKeys": keys}));
    devices.until_received(60).iter().for_each(|command| reply(&devices, &batch, device_of(command), 200));
    until_counts(&first, &batch, [60, 0, 0, 0]);
    assert_eq!(devices.inbox().len(), 60);
    let stats = format!("batch:{{{}}}:stats", batch.strip_prefix("/batches/").unwrap());
    let successes = cluster.nodes.iter().find_map(|node| node.try_call::<u64>(&["HGET", &stats, "SUCCESS"]).ok());
    assert_eq!(successes, Some(60));

    let batch = start(&first, json!({"deviceKeys": keys, "rate": 30, "timeout": 1}));
    devices.until_received(65);
    first.process.kill();
    until_counts(&second, &batch, [0, 60, 0, 0]);
    assert_eq!(second.get(&batch)["sent"], 60);
    assert!(devices.until_received(120).len() <= 121);
}
