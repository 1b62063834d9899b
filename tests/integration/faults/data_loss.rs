//! Losses of data that the mixed run cannot judge, or would seldom catch at their worst.

use std::time::Duration;

use super::TIMEOUT;
use super::fault::Fault;
use super::fleet::is_alive;
use super::run::Run;
use super::servers::Servers;
use super::site::Site;
use crate::rig::{stays, until, until_equal};

const DEVICES: usize = 60;

#[test]
fn after_redis_comes_back_empty_the_living_return_once_and_the_dead_are_forgotten() {
    let mut run = Run::start(Site::start(Servers::single, 3), DEVICES, 1);
    until("devices die", || run.site.north.count("offline") >= 5);
    run.finish().assert_clean();
    let (site, truth) = (&mut run.site, run.fleet.truth());
    let before = site.north.all().len();
    let living: Vec<_> = truth.iter().filter(|(_, changes)| is_alive(changes)).map(|(key, _)| key.clone()).collect();
    assert!(living.len() < truth.len());

    site.servers.node(0).restart_empty();
    // Events are counted by id, so one that reused an id would be missing.
    let since = || {
        let mut events: Vec<_> = site.north.after(before).into_iter().map(|e| (e.device, e.state, e.seq)).collect();
        events.sort();
        events
    };
    let returns: Vec<_> = living.iter().map(|key| (key.clone(), "online".to_owned(), 1)).collect();
    until_equal("the events since", since, returns.clone());
    stays("nothing else is announced", 1.5 * TIMEOUT.as_secs_f64(), || since() == returns);
    assert_eq!(site.disagreements(&truth), [""; 0]);
    assert!(site.daemons.iter().any(|daemon| daemon.log().contains("REDIS HAS LOST ITS DATA")));
    assert_eq!(site.daemons[0].get("/stats")["total"], living.len());
    assert_eq!(site.daemons[0].get("/alarm-rules")["total"], 0);
    println!("{} dead devices of {} were forgotten", truth.len() - living.len(), truth.len());
}

#[test]
fn a_power_cut_repeats_the_events_that_it_lost_and_no_others() {
    let mut run = Run::start(Site::start(Servers::single, 1), 2 * DEVICES, 1);
    until("devices die", || run.site.north.count("offline") >= 5);
    run.deal(&[(Fault::PowerCut, 2)], Duration::ZERO);
    let outcome = run.finish();
    outcome.assert_clean();
    assert!(!outcome.tally.excused.is_empty(), "the power cut lost no event");
}

/// Without `min-replicas-to-write`, that daemon would go on with the old primary and its share of the reports.
#[test]
fn a_daemon_that_is_split_off_with_the_old_primary_announces_nothing_false() {
    let run = Run::start(Site::start(Servers::sentinel, 3), DEVICES, 1);
    let old = run.site.servers.primary(0);
    let Site { servers: Servers::Sentinel(group), network, daemons, .. } = &run.site else { unreachable!() };
    let set = |name, value| group.nodes[old].call::<()>(&["CONFIG", "SET", name, value]);
    set("min-replicas-max-lag", "2");
    set("min-replicas-to-write", "1");

    network.split(&[&group.nodes[old], &group.sentinels[0]], &[&daemons[0].process]);
    until("the majority promotes the replica", || group.primary() != old);
    let deaths = run.site.north.count("offline");
    until("the majority announces deaths", || run.site.north.count("offline") >= deaths + 20);
    assert!(group.nodes[old].is_primary());
    assert!(!daemons[0].is_ready());
    network.heal();
    run.finish().assert_clean();
}
