//! Drives a fleet whose truth is known through seeded faults, and compares what was announced.
//!
//! `FAULT_SECONDS`, `FAULT_SEED` and `FAULT_DEVICES` make a longer or another run. The seed fixes the
//! faults, their order and their lengths; what each one interrupts is up to the scheduler.

mod fault;
mod fleet;
mod site;
mod tally;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use self::fault::Fault;
use self::fleet::Fleet;
use self::site::{Servers, Site};
use self::tally::Tally;
use crate::rig::{Cluster, PATIENCE, Sentinels, within};

const TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough for a daemon to be given up by its peers, and for a device to time out after that.
const LONGEST_FAULT: f64 = 8.0;
const LONGEST_CALM: f64 = 5.0;

#[test]
fn one_daemon() {
    run(Site::start(Servers::single(), 1), 1);
}

#[test]
fn three_daemons_on_sentinel() {
    run(Site::start(Servers::Sentinel(Sentinels::start()), 3), 2);
}

#[test]
fn three_daemons_on_a_cluster() {
    run(Site::start(Servers::Cluster(Cluster::start()), 3), 3);
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn run(mut site: Site, seed: u64) {
    let (seed, seconds) = (setting("FAULT_SEED", seed), setting("FAULT_SECONDS", 20));
    let mut random = StdRng::seed_from_u64(seed);
    let fleet = Fleet::start(&site, setting("FAULT_DEVICES", 150) as usize, seed);
    let (started, mut deck, mut dealt) = (Instant::now(), Vec::new(), BTreeMap::new());
    while started.elapsed().as_secs() < seconds {
        sleep(Duration::from_secs_f64(random.random_range(0.0..LONGEST_CALM)));
        if deck.is_empty() {
            deck = Fault::all(&site);
            deck.shuffle(&mut random);
        }
        let mut faults = Vec::from_iter(deck.pop());
        faults.extend(deck.pop_if(|next| next.part() != faults[0].part() && random.random()));
        // Servers come back first, since a daemon's start waits for them.
        faults.sort_by_key(|fault| fault.part());
        let length = Duration::from_secs_f64(random.random_range(0.1..LONGEST_FAULT));
        println!("{:6.1?} {faults:?} for {length:.1?}", started.elapsed());
        let victims: Vec<_> = faults.iter().map(|fault| fault.begin(&mut site, random.random_range(0..3))).collect();
        sleep(length);
        for (fault, victim) in faults.into_iter().zip(victims) {
            fault.end(&mut site, victim);
            *dealt.entry(fault).or_insert(0) += 1;
        }
    }

    fleet.freeze();
    let tally = || Tally::of(&fleet.truth(), &site.north.mqtt.inbox());
    within(PATIENCE, || (tally().missed.is_empty() && site.disagreements(&fleet.truth()).is_empty()).then_some(()));
    // A false verdict from the last fault would come when its grace ends.
    sleep(TIMEOUT + Duration::from_secs(1));
    let tally = tally();
    println!("seed {seed}, {} faults: {dealt:?}\n{tally}", dealt.values().sum::<u32>());
    assert!(tally.deaths > 0, "no device died, so the run shows nothing");
    assert!(tally.is_clean(), "{tally:#?}");
    assert_eq!(tally.repeated, [""; 0], "Redis lost events that had been announced");
    assert_eq!(site.disagreements(&fleet.truth()), [""; 0]);
}
