//! The `device:status:*` keys, as a Java program would read them.

use std::collections::BTreeMap;

use serde_json::json;

use crate::rig::*;

/// Device keys to status codes.
type Statuses = BTreeMap<String, usize>;

fn java_shard(device: &str, count: i64) -> i64 {
    let hash = device.encode_utf16().fold(0, |hash, unit| (31 * hash + i64::from(unit)) % (1 << 32));
    (if hash >= 1 << 31 { hash - (1 << 32) } else { hash } % count).abs()
}

fn mixed_fleet() -> Statuses {
    let odd = ["电表 7号", "😀", "{rack}9", "O'Neil\"s\\", "polygenelubricants", "message"].map(String::from);
    fleet("m", 90).into_iter().chain(odd).zip((0..3).cycle()).collect()
}

fn load(daemon: &Http, statuses: &Statuses) {
    daemon.put("/status", json!({"productKey": PRODUCT, "statuses": statuses}));
}

/// Waits until the servers together hold exactly the mirror of `statuses`.
#[track_caller]
fn until_mirrored(servers: &[&Redis], shards: i64, statuses: &Statuses) {
    let mut expected = BTreeMap::new();
    for (device, code) in statuses {
        expected.insert(format!("device:status:shard:{} {device}", java_shard(device, shards)), code.to_string());
    }
    for (code, name) in ["offline", "online", "online_offline"].iter().enumerate() {
        let devices: Vec<_> = statuses.keys().filter(|device| statuses[*device] == code).collect();
        expected.insert(format!("device:status:{name}:json"), json!(devices).to_string());
    }
    let found = || {
        let mut found = BTreeMap::new();
        for server in servers {
            for key in server.call::<Vec<String>>(&["KEYS", "device:status:*"]) {
                if key.ends_with(":json") {
                    found.insert(key.clone(), server.call(&["GET", &key]));
                } else {
                    let fields: BTreeMap<String, String> = server.call(&["HGETALL", &key]);
                    found.extend(fields.into_iter().map(|(device, code)| (format!("{key} {device}"), code)));
                }
            }
        }
        found
    };
    until_equal("the mirror", found, expected);
}

#[test]
fn it_follows_changes_and_deletions_and_is_quiet_otherwise() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("MIRROR__ENABLED", true).start();
    until_mirrored(&[&rig.redis], 30, &Statuses::new());
    let mut statuses = mixed_fleet();
    load(&daemon, &statuses);
    until_mirrored(&[&rig.redis], 30, &statuses);

    daemon.delete("/devices/message");
    daemon.put("/devices/registered", json!({"productKey": PRODUCT}));
    daemon.put("/devices/m-000001", json!({"productKey": PRODUCT, "timeout": "1s"}));
    rig.bring_online(&["m-000000"]);
    statuses.remove("message");
    statuses.extend([("registered".into(), 0), ("m-000001".into(), 0), ("m-000000".into(), 1)]);
    until_mirrored(&[&rig.redis], 30, &statuses);

    let fills = daemon.metric("presenced_mirror_fills_total");
    stays("its audits find nothing", 4.5, || daemon.metric("presenced_mirror_fills_total") == fills);
}

#[test]
fn turning_it_on_fills_it_and_clears_what_is_stale() {
    let rig = Rig::start();
    let mut statuses = mixed_fleet();
    let mut daemon = rig.daemon().start();
    load(&daemon, &statuses);
    daemon.process.terminate();
    assert_eq!(rig.redis.call::<Vec<String>>(&["KEYS", "device:status:*"]), [""; 0]);

    let mut daemon = rig.daemon().set("MIRROR__ENABLED", true).start();
    until_mirrored(&[&rig.redis], 30, &statuses);
    until("the fill has ended", || daemon.metric("presenced_mirror_fills_total") > 0.0);
    daemon.process.terminate();

    let mut daemon = rig.daemon().start();
    daemon.delete("/devices/message");
    statuses.remove("message");
    daemon.process.terminate();
    let _daemon = rig.daemon().set("MIRROR__ENABLED", true).set("MIRROR__SHARDS", 7).start();
    until_mirrored(&[&rig.redis], 7, &statuses);
}

#[test]
fn it_recovers_from_lost_keys_lost_writes_and_an_empty_redis() {
    let mut rig = Rig::start();
    let daemon = rig.daemon().set("MIRROR__ENABLED", true).start();
    let statuses = mixed_fleet();
    load(&daemon, &statuses);
    until_mirrored(&[&rig.redis], 30, &statuses);
    rig.redis.call::<()>(&["DEL", "device:status:shard:3", "device:status:online:json"]);
    until_mirrored(&[&rig.redis], 30, &statuses);

    rig.redis.call::<()>(&["SAVE"]);
    let all_offline = statuses.keys().map(|device| (device.clone(), 0)).collect();
    load(&daemon, &all_offline);
    until_mirrored(&[&rig.redis], 30, &all_offline);
    rig.redis.process.kill();
    rig.redis.restart();
    until_equal("the index", || daemon.get("/stats")["online"].clone(), 32);
    until_mirrored(&[&rig.redis], 30, &statuses);

    rig.redis.restart_empty();
    let _reporting = rig.keep_reporting(&["survivor"]);
    until_mirrored(&[&rig.redis], 30, &[("survivor".into(), 1)].into());
}

#[test]
fn on_a_cluster_a_peer_takes_it_over() {
    let (cluster, broker) = (Cluster::with(Setup::default(), false), Mosquitto::start());
    let servers: Vec<&Redis> = cluster.nodes.iter().map(|node| &**node).collect();
    let start =
        |name| Daemon::at(&cluster.url(), &broker.url()).set("INSTANCE", name).set("MIRROR__ENABLED", true).start();
    let (mut first, second) = (start("a"), start("b"));
    let mut statuses = mixed_fleet();
    load(&second, &statuses);
    until_mirrored(&servers, 30, &statuses);
    assert_eq!(second.metric("presenced_mirror_fills_total"), 0.0);

    first.process.kill();
    second.delete("/devices/m-000000");
    statuses.remove("m-000000");
    statuses.insert("late".into(), 1);
    load(&second, &statuses);
    until_mirrored(&servers, 30, &statuses);
}
