//! The shipped access lists let the daemon do everything, and allow nothing that it does not do.

use std::collections::BTreeSet;
use std::path::Path;

use super::{daemon_on, tour};
use crate::rig::*;

const REDIS_ACL: &str = include_str!("../../../deploy/redis-acl.conf");
const SENTINEL_ACL: &str = include_str!("../../../deploy/sentinel-acl.conf");
const BROKER_ACL: &str = include_str!("../../../deploy/mosquitto.acl");
const PASSWORD: &str = "a-long-random-password";
/// Sent by the Redis client library, so they are not spelled out in our source.
const IMPLIED: [&str; 5] = ["client", "evalsha", "script", "select", "subscribe"];

fn logged_in(url: &str) -> String {
    url.replacen("://", &format!("://presenced:{PASSWORD}@"), 1)
}

fn expect_no_refusal<'a>(nodes: impl IntoIterator<Item = &'a Node>) {
    for node in nodes {
        assert_eq!(node.call::<redis::Value>(&["ACL", "LOG"]), redis::Value::Array(Vec::new()));
    }
}

/// The rig's own clients are anonymous, and may do anything.
fn guarded_broker(acl: &str) -> Mosquitto {
    Mosquitto::configured(|port, folder| {
        std::fs::write(folder.join("acl"), format!("topic readwrite #\n{acl}")).unwrap();
        std::fs::write(folder.join("passwords"), format!("presenced:{PASSWORD}\n")).unwrap();
        Ran::of(std::process::Command::new("mosquitto_passwd").arg("-U").arg(folder.join("passwords"))).success();
        format!("listener {port} 127.0.0.1\nallow_anonymous true\npassword_file passwords\nacl_file acl")
    })
}

#[test]
fn every_feature_works_with_the_least_rights() {
    let rig = Rig::with(Redis::start(), guarded_broker(BROKER_ACL));
    let redis = Node::start(Setup::default(), REDIS_ACL);
    let url = logged_in(&format!("redis://{}/3", redis.port.address()));
    let daemon = tour::equip(Daemon::at(&url, &logged_in(&rig.broker.url()))).start();
    tour::take(&rig, &daemon);
    expect_no_refusal([&redis]);
    assert!(redis.call::<String>(&["CLIENT", "LIST"]).contains("user=presenced"));
    assert!(!daemon.log().contains("ERROR") && !daemon.log().contains(PASSWORD), "{}", daemon.log());
}

#[test]
fn they_suffice_on_a_cluster() {
    let (rig, cluster) = (Rig::start(), Cluster::with(Setup { lines: REDIS_ACL, ..Setup::default() }, false));
    tour::take(&rig, &tour::equip(daemon_on(&rig, &logged_in(&cluster.url()))).start());
    expect_no_refusal(&cluster.nodes);
}

#[test]
fn they_suffice_with_sentinels() {
    let (rig, servers) = (Rig::start(), Sentinels::with(Setup { lines: REDIS_ACL, ..Setup::default() }));
    let user = SENTINEL_ACL.lines().find_map(|line| line.strip_prefix("user ")).unwrap();
    for sentinel in &servers.sentinels {
        sentinel.call::<()>(&["ACL", "SETUSER"].into_iter().chain(user.split(' ')).collect::<Vec<_>>());
    }
    let url = format!("{}&sentinelUsername=presenced&sentinelPassword={PASSWORD}", logged_in(&servers.url()));
    let daemon = daemon_on(&rig, &url).timeout("1s").start();
    rig.bring_online(&["d"]);
    rig.north.until("offline", 1);
    expect_no_refusal(servers.nodes.iter().chain(&servers.sentinels));
    assert!(servers.sentinels[2].call::<String>(&["CLIENT", "LIST"]).contains("user=presenced"));
    assert!(!daemon.log().contains(PASSWORD), "{}", daemon.log());
}

#[test]
fn a_wrong_password_is_named_and_not_shown() {
    let rig = Rig::with(Redis::start(), guarded_broker(BROKER_ACL));
    let redis = Node::start(Setup::default(), REDIS_ACL);
    for (section, url) in [("REDIS", redis.url()), ("MQTT", rig.broker.url())] {
        let launch = rig.daemon().set(&format!("{section}__URL"), logged_in(&url));
        let daemon = launch.set(&format!("{section}__PASSWORD"), "mistyped").spawn();
        until("the cause is given", || daemon.port.is_open() && daemon.fetch("/readyz").text.contains("the login"));
        assert!(!daemon.log().contains("mistyped"), "{}", daemon.log());
    }
}

/// No test takes every branch of every script, so this reads them: a quoted word in capitals that the
/// server knows as a command is taken for one.
#[test]
fn the_redis_list_has_the_commands_in_the_source_and_no_other() {
    let redis = Redis::start();
    let is_command = |word: &String| redis.call::<Vec<redis::Value>>(&["COMMAND", "INFO", word]) != [redis::Value::Nil];
    let mut used = BTreeSet::from(IMPLIED.map(String::from));
    let words = quoted_capitals(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    used.extend(words.into_iter().filter(is_command));
    // Every server knows READONLY, which is here the name of an error, and some know SENTINEL and POST.
    used.retain(|word| !["readonly", "sentinel", "post"].contains(&word.as_str()));

    let rules = REDIS_ACL.lines().find(|line| line.starts_with("user ")).unwrap().split(' ');
    let allowed: BTreeSet<_> =
        rules.filter_map(|rule| Some(rule.strip_prefix('+')?.split('|').next()?.into())).collect();
    let (missing, unused): (Vec<_>, Vec<_>) =
        (used.difference(&allowed).collect(), allowed.difference(&used).collect());
    assert!(
        missing.is_empty() && unused.is_empty(),
        "deploy/redis-acl.conf lacks {missing:?} and need not have {unused:?}"
    );
}

/// In Rust, only the first on a line counts, as a subcommand may follow it. Unit tests are left out, and
/// so are files that cannot reach Redis.
fn quoted_capitals(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| quoted_capitals(&entry.unwrap().path())).collect();
    } else if ["properties.rs", "tests.rs", "testing.rs"].iter().any(|name| path.ends_with(name)) {
        return BTreeSet::new();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let is_rust = path.extension().is_some_and(|extension| extension == "rs");
    if is_rust && !text.contains("crate::redis") && !path.parent().unwrap().ends_with("redis") {
        return BTreeSet::new();
    }
    let most = if is_rust { 1 } else { usize::MAX };
    let is_capitals = |word: &&str| word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    let words = lines.flat_map(|line| line.split(['\'', '"']).skip(1).filter(is_capitals).take(most));
    words.map(str::to_lowercase).collect()
}
