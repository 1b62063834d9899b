//! Partitions spread over a cluster's primaries, and follow their slots.

use super::daemon_on;
use super::load::{Load, TIMEOUT};
use super::tour;
use crate::rig::*;

#[test]
fn every_feature_works_on_a_cluster() {
    let (rig, cluster) = (Rig::start(), Cluster::with(Setup::default(), false));
    let daemon = tour::equip(daemon_on(&rig, &cluster.url())).start();
    tour::take(&rig, &daemon);
    for (index, node) in cluster.nodes.iter().enumerate() {
        assert!((10..=13).contains(&cluster.busy_slots(index).len()));
        until("each primary has a subscription", || node.expiry_subscribers() == 1);
    }
}

#[test]
fn a_killed_primary_is_replaced_under_load() {
    let (rig, mut cluster) = (Rig::start(), Cluster::start());
    let daemon = daemon_on(&rig, &cluster.url()).timeout(TIMEOUT).start();
    let mut load = Load::start(&rig, &daemon);
    load.silence_some();
    // The only one that the URL names.
    cluster.nodes[0].process.kill();
    load.finish("a primary of a cluster was killed");
    until("the new primary has a subscription", || cluster.nodes[cluster.partner(0)].expiry_subscribers() == 1);
}

#[test]
fn an_orderly_failover_loses_nothing() {
    let (rig, cluster) = (Rig::start(), Cluster::start());
    let daemon = daemon_on(&rig, &cluster.url()).timeout(TIMEOUT).start();
    let mut load = Load::start(&rig, &daemon);
    load.silence_some();
    (0..3).for_each(|primary| cluster.fail_over(primary));
    assert_eq!(load.finish("CLUSTER FAILOVER"), 0);
    until("the subscriptions have moved", || {
        cluster.nodes.iter().map(|node| node.expiry_subscribers()).eq([0, 0, 0, 1, 1, 1])
    });
}

#[test]
fn resharding_under_load_loses_nothing() {
    let (rig, cluster) = (Rig::start(), Cluster::with(Setup::default(), false));
    let daemon = daemon_on(&rig, &cluster.url()).timeout(TIMEOUT).start();
    let mut load = Load::start(&rig, &daemon);
    load.silence_some();
    // The slot of the keys that belong to no partition moves too, and one slot lingers for a whole timeout.
    let fleet_slot: u16 = cluster.nodes[0].call(&["CLUSTER", "KEYSLOT", "{fleet}"]);
    let from = (0..3).find(|&index| cluster.busy_slots(index).contains(&fleet_slot)).unwrap();
    for (turn, slot) in cluster.busy_slots(from).into_iter().enumerate() {
        let linger = std::time::Duration::from_millis(if turn == 0 { 2500 } else { 50 });
        cluster.move_slot(slot, from, (from + 1 + turn % 2) % 3, || std::thread::sleep(linger));
    }
    assert_eq!(load.finish("resharding"), 0);
    assert_eq!(daemon.metric("presenced_redis_emptied_total"), 0.0);
}

#[test]
fn a_plain_url_for_a_cluster_names_the_fix() {
    let (rig, cluster) = (Rig::start(), Cluster::with(Setup::default(), false));
    let said = daemon_on(&rig, &cluster.nodes[0].url()).refusal();
    assert!(said.contains("use the scheme redis-cluster"), "{said}");
}
