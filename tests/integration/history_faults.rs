//! History when memory is short, events come twice, keys are not ours, and Redis is a cluster.

use serde_json::{Value, json};

use crate::history::{column, items, list, send_numbers, set_status};
use crate::rig::*;

const OVER_BUDGET: &str = "presenced_history_over_budget";

#[test]
fn past_the_budget_history_gives_up_its_oldest_entries_and_the_latest_stay_current() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("HISTORY__MEMORY_BUDGET_MB", 20).start();
    set_status(&daemon, "a", "online");
    send_numbers(&rig, "a", 0..20);
    until_equal("the entries", || list(&rig.redis, "a").len(), 21);

    rig.redis.call::<()>(&["SETRANGE", "ballast", "20000000", "x"]);
    until("it is past the budget", || {
        daemon.get("/devices/a/latest")["keeping"] == true && daemon.metric(OVER_BUDGET) == 1.0
    });
    send_numbers(&rig, "a", 20..25);
    until_equal("the newest", || list(&rig.redis, "a")[0]["payload"].clone(), "24");
    set_status(&daemon, "a", "offline");
    set_status(&daemon, "new", "online");
    until_equal("the newest", || list(&rig.redis, "a")[0]["type"].clone(), "offline");
    until_equal("the newcomer's", || column(&items(&daemon, "new", ""), "type"), ["online"]);
    assert_eq!((list(&rig.redis, "a").len(), list(&rig.redis, "new").len()), (16, 0));
    send_numbers(&rig, "new", 0..7);
    until_equal("its latest", || column(&list(&rig.redis, "new"), "payload"), ["6", "5", "4", "3"]);

    rig.redis.call::<()>(&["DEL", "ballast"]);
    until_equal("the gauge", || daemon.metric(OVER_BUDGET), 0.0);
    send_numbers(&rig, "new", 7..8);
    until_equal("its payload", || column(&list(&rig.redis, "new"), "payload"), ["7", "6", "5", "4", "3"]);
}

#[test]
fn a_flood_of_payloads_leaves_presence_its_memory() {
    let rig = Rig::with(Redis::with(&["--maxmemory", "24mb"]), Mosquitto::start());
    let daemon = rig.daemon().start();
    let (talkers, payload) = (fleet("talker", 200), "x".repeat(15_000));
    for round in 1..=10 {
        rig.devices.burst(0, talkers.iter().map(|device| (report_topic(PRODUCT, device), &payload)));
        let handled = ["history_reports", "history_payloads_dropped", "ingest_payloads_dropped"];
        let handled = || handled.iter().map(|name| daemon.metric(&format!("presenced_{name}_total"))).sum::<f64>();
        until_equal("the payloads", handled, f64::from(round * 200));
    }
    assert_eq!(daemon.metric(OVER_BUDGET), 1.0);
    rig.bring_online(&fleet("late", 500));
    assert!(!rig.redis.call::<String>(&["INFO", "errorstats"]).contains("OOM"));
}

#[test]
fn events_that_come_again_change_nothing() {
    let rig = Rig::start();
    let mut daemon = rig.daemon().start();
    set_status(&daemon, "reborn", "online");
    set_status(&daemon, "reborn", "offline");
    daemon.delete("/devices/reborn");
    for device in ["reborn", "a"] {
        set_status(&daemon, device, "online");
        set_status(&daemon, device, "unstable");
        until_equal("the transitions", || column(&list(&rig.redis, device), "seq"), [2, 1]);
        send_numbers(&rig, device, 0..2);
        until_equal("the entries", || list(&rig.redis, device).len(), 4);
    }
    let state = |daemon: &Daemon| ["reborn", "a"].map(|device| (list(&rig.redis, device), items(daemon, device, "")));
    let before = state(&daemon);

    daemon.process.terminate();
    for partition in rig.redis.call::<Vec<String>>(&["KEYS", "presenced:{[0-9]*}:state"]) {
        rig.redis.call::<()>(&["HSET", &partition, "position:history", "0-0"]);
    }
    daemon.restart();
    until("all are handled again", || daemon.metric(r#"presenced_hook_events_total{hook="history"}"#) >= 7.0);
    assert_eq!(state(&daemon), before);
}

#[test]
fn what_another_program_left_under_a_history_key_harms_no_one() {
    let rig = Rig::start();
    rig.redis.call::<()>(&["SET", "deviceCacheData:string", "theirs"]);
    rig.redis.call::<()>(&["LPUSH", "deviceCacheData:old", r#"{"Timestamp":1}"#, "junk"]);
    let daemon = rig.daemon().start();
    rig.bring_online(&["string", "old", "plain"]);
    for device in ["old", "plain"] {
        until_equal("the entries", || items(&daemon, device, "").len(), 2);
    }
    until_equal("its transitions", || items(&daemon, "string", "type=transition").len(), 1);
    assert_eq!(daemon.metric("presenced_hook_failures_total"), 0.0);
}

#[test]
fn two_daemons_on_a_cluster_keep_each_entry_once() {
    let (cluster, broker) = (Cluster::with(Setup::default(), false), Mosquitto::start());
    let start = |name| Daemon::at(&cluster.url(), &broker.url()).set("INSTANCE", name).start();
    let daemons = [start("one"), start("two")];
    until("they share the work", || daemons.iter().all(|one| one.metric("presenced_partitions_held") == 16.0));
    let devices = [fleet("m", 40), vec!["{rack}9".into(), "a}b".into()]].concat();
    Mqtt::to(&broker.port).connect().burst(1, reports(PRODUCT, &devices));
    let lengths = || -> Vec<usize> {
        let on = |node: &Node| {
            let keys: Vec<String> = node.call(&["KEYS", "deviceCacheData:*"]);
            keys.iter().map(|key| node.call::<usize>(&["LLEN", key])).collect::<Vec<_>>()
        };
        cluster.nodes.iter().flat_map(on).collect()
    };
    until_equal("the lists", lengths, vec![2; devices.len()]);
    assert_eq!(items(&daemons[0], "{rack}9", "").len(), 2);
    assert_eq!(daemons[1].get("/devices/a%7Db/latest")["properties"][0]["value"], 230.1);
    until_equal("the product", || daemons[1].get("/products/meter/uptime")["devices"].clone(), devices.len());
    until("the counts are noted", || {
        daemons[1].get("/stats/series")["points"].as_array().is_some_and(|points: &Vec<Value>| points.len() > 1)
    });

    daemons[0].put("/status", json!({"productKey": PRODUCT, "statuses": {"a}b": "online"}, "prune": true}));
    assert_eq!(lengths(), [2]);
}
