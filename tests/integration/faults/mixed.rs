//! Seeded faults of every kind, up to two at a time.
//!
//! A run lasts for `FAULT_SECONDS`, or until `FAULT_COUNT` faults are dealt. `FAULT_DEVICES` sizes the fleet, and
//! `FAULT_KINDS` takes only the faults that it names, such as `PowerCut,FullDisk`. `FAULT_SEED` fixes the faults,
//! their order and their lengths; what each one interrupts is up to the scheduler.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::fault::Fault;
use super::run::{Outcome, Run};
use super::servers::Servers;
use super::site::Site;

/// Long enough for a daemon to be given up by its peers, and for a device to time out after that.
const LONGEST_FAULT: f64 = 8.0;
const LONGEST_CALM: f64 = 5.0;
/// In a shorter run, faults may hide every failure of the site.
const LONG_ENOUGH_FOR_AN_INCIDENT: Duration = Duration::from_secs(180);

#[test]
fn one_daemon() {
    run("One daemon, one server", Site::start(Servers::single, 1), 1);
}

#[test]
fn three_daemons_on_sentinel() {
    run("Three daemons, Sentinel", Site::start(Servers::sentinel, 3), 2);
}

#[test]
fn three_daemons_on_a_cluster() {
    run("Three daemons, cluster", Site::start(Servers::cluster, 3), 3);
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn kinds(site: &Site) -> Vec<Fault> {
    let mut kinds = Fault::all(site);
    if let Ok(names) = std::env::var("FAULT_KINDS") {
        kinds.retain(|fault| names.split(',').any(|name| name == format!("{fault:?}")));
    }
    assert!(!kinds.is_empty(), "FAULT_KINDS names no fault that fits these servers");
    kinds
}

fn run(name: &str, mut site: Site, number: u64) {
    let (seed, make, kinds) = (setting("FAULT_SEED").unwrap_or(0) + number, site.servers.make(), kinds(&site));
    let mut random = StdRng::seed_from_u64(seed);
    let mut run = Run::start(site, setting("FAULT_DEVICES").unwrap_or(150) as usize, seed);
    let (started, mut deck, mut dealt) = (Instant::now(), Vec::new(), BTreeMap::new());
    let (count, seconds) = (setting("FAULT_COUNT"), setting("FAULT_SECONDS").unwrap_or(15));
    while count.map_or(started.elapsed().as_secs() < seconds, |count| dealt.values().sum::<u64>() < count) {
        sleep(Duration::from_secs_f64(random.random_range(0.0..LONGEST_CALM)));
        if deck.is_empty() {
            deck.clone_from(&kinds);
            deck.shuffle(&mut random);
        }
        let mut faults = Vec::from_iter(deck.pop());
        faults.extend(deck.pop_if(|next| next.part() != faults[0].part() && random.random()));
        let length = Duration::from_secs_f64(random.random_range(0.1..LONGEST_FAULT));
        let chosen: Vec<_> = faults.iter().map(|&fault| (fault, random.random_range(0..3))).collect();
        run.deal(&chosen, length);
        faults.into_iter().for_each(|fault| *dealt.entry(fault).or_insert(0) += 1);
    }

    let (length, outcome) = (started.elapsed(), run.finish());
    println!("{dealt:?}\n| {name} | {make} | {} | {} |", dealt.values().sum::<u64>(), cells(&outcome));
    outcome.assert_clean();
    assert!(outcome.incidents > 0 || length < LONG_ENOUGH_FOR_AN_INCIDENT, "the failing site got no incident");
}

/// The rest of a row in the table that `scripts/test-faults` prints.
fn cells(Outcome { tally, alarms, incidents, excused_alarms, wrong }: &Outcome) -> String {
    let errors = [&tally.false_events, &tally.missed, &tally.out_of_order, &tally.repeated, wrong].map(Vec::len);
    let counts = [tally.changes, *alarms, *incidents, tally.redelivered, tally.excused.len(), *excused_alarms];
    counts.iter().chain(&errors).map(usize::to_string).collect::<Vec<_>>().join(" | ")
}
