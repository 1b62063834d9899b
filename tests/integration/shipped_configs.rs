//! Each shipped config is loaded by the real program, and does what its comments say.

use crate::rig::{Mosquitto, Mqtt, Redis, Rig, fleet, reports};

const EXAMPLE: &str = include_str!("../../deploy/presenced.toml");

fn shipped_broker() -> Mosquitto {
    let shipped = include_str!("../../deploy/mosquitto.conf");
    Mosquitto::configured(|port, _| format!("{shipped}\nlistener {port} 127.0.0.1\nallow_anonymous true"))
}

/// The example with its default settings, and those examples that `wanted` picks, in force.
fn uncommented(wanted: impl Fn(&str) -> bool) -> String {
    let in_force = |line: &&str| !line.starts_with(' ') && (!line.ends_with("# example") || wanted(line));
    EXAMPLE.lines().map(|line| line.strip_prefix('#').filter(in_force).unwrap_or(line).to_owned() + "\n").collect()
}

#[test]
fn the_daemon_runs_on_all_three_without_a_warning_and_redis_keeps_its_data() {
    let mut rig = Rig::with(Redis::with(&[concat!(env!("CARGO_MANIFEST_DIR"), "/redis.conf")]), shipped_broker());
    let mut daemon = rig.daemon().config(EXAMPLE).start();
    rig.bring_online(&["a"]);
    assert!(daemon.process.terminate().success());
    assert!(!daemon.log().contains("WARN"), "{}", daemon.log());
    rig.redis.process.kill();
    rig.redis.restart();
    assert!(rig.redis.call::<bool>(&["EXISTS", "deviceStatus:a"]));
}

#[test]
fn the_example_works_with_its_settings_in_force() {
    let rig = Rig::start();
    let config =
        uncommented(|line| ["instance", "topics", "token ", "read_token "].iter().any(|n| line.starts_with(n)));
    let daemon = rig.daemon().config(&config).start();
    rig.report(&["a"]);
    daemon.with_token("a-long-random-token").until_status("a", "online");
}

/// The daemon answers an unknown setting with the names of all the known ones.
#[test]
fn the_example_has_every_setting_and_no_other() {
    let rig = Rig::start();
    let example = uncommented(|_| true);
    let tables: Vec<_> = example.split("\n[").collect();
    for (place, table) in tables.iter().enumerate() {
        let settings = table.lines().filter(|line| !line.starts_with('#'));
        let mut shown: Vec<_> = settings.filter_map(|line| Some(line.split_once(" = ")?.0)).collect();
        let header = |table| str::split(table, ']').next().unwrap();
        let config = if place == 0 {
            shown.extend(tables[1..].iter().map(|table| header(*table)));
            "zzz = 1".to_owned()
        } else {
            format!("[{}]\nzzz = 1", header(*table))
        };
        let refusal = rig.daemon().config(&config).refusal();
        let mut known: Vec<_> = refusal.split('`').skip(1).step_by(2).filter(|&name| name != "zzz").collect();
        shown.sort_unstable();
        known.sort_unstable();
        assert_eq!(shown, known, "{refusal}");
    }
}

#[test]
fn the_broker_keeps_a_burst_for_a_subscriber_that_is_away() {
    let broker = shipped_broker();
    let subscriber = || Mqtt::to(&broker.port).id("away").persistent().subscribe("/sys/#").connect();
    subscriber().disconnect();
    Mqtt::to(&broker.port).connect().burst(1, reports("meter", &fleet("a", 20_000)));
    assert_eq!(subscriber().until_received(20_000).len(), 20_000);
}
