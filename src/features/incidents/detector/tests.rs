use super::cadence::Cadence;
use super::simulation::{Happening, Plan, Simulation, cause};
use super::{DeviceFacts, DeviceState, Millis};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use Happening::{Alarm, Ended, Grown, Opened, Renamed};

const SECOND: Millis = 1000;
const SITE: usize = 0;
const REGION: usize = 1;
const CARRIER: usize = 2;
const MODEL: usize = 3;

const PLAN: Plan = Plan {
    devices: 1200,
    values: [12, 4, 3, 4, 2],
    period: 10 * SECOND,
    timeout: 35 * SECOND,
    step: 500,
    spread: 10 * SECOND,
    loss: [0.0; 2],
    outages_a_day: 0.0,
    seed: 1,
};

fn warm(plan: Plan) -> Simulation {
    let mut fleet = Simulation::new(plan);
    assert_eq!(story(&mut fleet, 4 * plan.period), []);
    fleet
}

/// What happens in the next while, without the alarms that are held.
fn story(fleet: &mut Simulation, length: Millis) -> Vec<Happening> {
    fleet.run(length).into_iter().map(|(_, it)| it).filter(|it| !matches!(it, Alarm(_, false))).collect()
}

fn incidents(fleet: &mut Simulation, length: Millis) -> Vec<Happening> {
    story(fleet, length).into_iter().filter(|it| !matches!(it, Alarm(..))).collect()
}

#[test]
fn a_cause_is_named_within_a_period_holds_every_alarm_and_ends_once() {
    for terms in [&[(SITE, 7)][..], &[(REGION, 1)], &[(CARRIER, 1), (MODEL, 2)], &[(SITE, 3), (MODEL, 0)], &[]] {
        let mut fleet = warm(PLAN);
        // The second time shows that an outage does not become the group's usual behaviour.
        for _ in 0..2 {
            let failed = fleet.fail(terms, 1.0, 60 * SECOND);
            assert_eq!(story(&mut fleet, 12 * SECOND), [Opened(cause(terms))]);
            assert!(fleet.open[0].is_suspected());
            assert_eq!(story(&mut fleet, 45 * SECOND), []);
            assert_eq!((fleet.open[0].count, fleet.open[0].of), (failed.len(), failed.len()));
            assert_eq!(story(&mut fleet, 40 * SECOND), [Ended(cause(terms))]);
        }
    }
}

#[test]
fn several_causes_at_once_are_told_apart() {
    let mut fleet = warm(PLAN);
    // The two sites are most of one region.
    let causes = [&[(SITE, 1)][..], &[(SITE, 5)], &[(CARRIER, 0), (MODEL, 3)]];
    causes.iter().for_each(|terms| drop(fleet.fail(terms, 1.0, 600 * SECOND)));
    let happened = story(&mut fleet, 60 * SECOND);
    assert_eq!(happened.len(), 3, "{happened:?}");
    assert!(causes.iter().all(|terms| happened.contains(&Opened(cause(terms)))), "{happened:?}");
}

#[test]
fn an_outage_that_spreads_is_renamed_and_a_later_one_is_new() {
    let mut fleet = warm(PLAN);
    fleet.fail(&[(SITE, 7), (MODEL, 1)], 1.0, 600 * SECOND);
    assert_eq!(story(&mut fleet, 12 * SECOND), [Opened(cause(&[(SITE, 7), (MODEL, 1)]))]);
    fleet.fail(&[(SITE, 7)], 1.0, 600 * SECOND);
    assert_eq!(story(&mut fleet, 120 * SECOND), [Renamed(cause(&[(SITE, 7)]))]);
    fleet.fail(&[], 1.0, 600 * SECOND);
    assert_eq!(story(&mut fleet, 60 * SECOND), [Opened(cause(&[]))]);
}

#[test]
fn a_partial_outage_does_not_hold_the_alarm_of_a_device_that_dies_later() {
    let mut fleet = warm(PLAN);
    let failed = fleet.fail(&[(CARRIER, 2)], 0.4, 6000 * SECOND);
    assert_eq!(story(&mut fleet, 120 * SECOND), [Opened(cause(&[(CARRIER, 2)]))]);
    let later = (0..).find(|it| fleet.value_of(*it, CARRIER) == 2 && !failed.contains(it)).unwrap();
    fleet.silence_device(later, 600 * SECOND);
    assert_eq!(story(&mut fleet, 60 * SECOND), [Alarm(later, true)]);
}

#[test]
fn devices_that_stay_down_make_an_incident_only_if_they_have_a_cause_of_their_own() {
    let mut fleet = warm(PLAN);
    fleet.fail(&[(SITE, 2)], 0.1, 600 * SECOND);
    fleet.fail(&[(SITE, 2)], 1.0, 60 * SECOND);
    assert_eq!(story(&mut fleet, 200 * SECOND), [Opened(cause(&[(SITE, 2)])), Ended(cause(&[(SITE, 2)]))]);

    let mut fleet = warm(PLAN);
    fleet.fail(&[(SITE, 2)], 1.0, 600 * SECOND);
    fleet.fail(&[], 1.0, 60 * SECOND);
    assert_eq!(
        incidents(&mut fleet, 200 * SECOND),
        [Opened(cause(&[])), Ended(cause(&[])), Opened(cause(&[(SITE, 2)]))]
    );
}

#[test]
fn a_partial_outage_that_later_becomes_total_is_news() {
    let mut fleet = warm(PLAN);
    fleet.fail(&[(SITE, 2)], 0.3, 6000 * SECOND);
    assert_eq!(incidents(&mut fleet, 200 * SECOND), [Opened(cause(&[(SITE, 2)]))]);
    fleet.fail(&[(SITE, 2)], 1.0, 6000 * SECOND);
    assert_eq!(story(&mut fleet, 60 * SECOND), [Grown(cause(&[(SITE, 2)]))]);
}

#[test]
fn the_sites_that_a_larger_outage_leaves_down_are_named() {
    let mut fleet = warm(PLAN);
    [1, 2, 3, 4].into_iter().for_each(|site| drop(fleet.fail(&[(SITE, site)], 1.0, 6000 * SECOND)));
    fleet.fail(&[], 1.0, 60 * SECOND);
    let happened = story(&mut fleet, 200 * SECOND);
    assert_eq!((&happened[..2], fleet.open.len()), (&[Opened(cause(&[])), Ended(cause(&[]))][..], 4));
}

#[test]
fn a_gap_of_our_own_does_not_make_a_partial_outage_seem_to_grow_and_recover() {
    let mut fleet = warm(Plan { timeout: 600 * SECOND, ..PLAN });
    fleet.fail(&[(SITE, 2)], 0.45, 6000 * SECOND);
    assert_eq!(incidents(&mut fleet, 30 * SECOND), [Opened(cause(&[(SITE, 2)]))]);
    fleet.fail(&[], 1.0, 20 * SECOND);
    fleet.table.note_gap(fleet.now + 20 * SECOND, 60 * SECOND);
    assert_eq!(incidents(&mut fleet, 200 * SECOND), []);
}

#[test]
fn many_small_sites_do_not_hide_each_other() {
    let mut fleet = warm(Plan { devices: 900, values: [60, 1, 3, 4, 2], ..PLAN });
    (0..18).for_each(|site| drop(fleet.fail(&[(SITE, site)], 1.0, 6000 * SECOND)));
    assert_eq!(incidents(&mut fleet, 60 * SECOND).len(), 18);
}

#[test]
fn chance_deaths_poor_links_and_reports_on_the_minute_make_no_incident() {
    let lossy = Plan { loss: [0.3, 0.02], timeout: 100 * SECOND, outages_a_day: 1.0, ..PLAN };
    for plan in [lossy, Plan { spread: SECOND, ..lossy }, Plan { spread: SECOND, ..PLAN }] {
        let mut fleet = Simulation::new(plan);
        assert_eq!(incidents(&mut fleet, 300 * SECOND), []);
        fleet.fail(&[], 0.05, 600 * SECOND);
        assert_eq!(incidents(&mut fleet, 300 * SECOND), []);
        fleet.fail(&[(SITE, 4)], 1.0, 600 * SECOND);
        assert_eq!(incidents(&mut fleet, 40 * SECOND), [Opened(cause(&[(SITE, 4)]))]);
    }
}

#[test]
fn a_silence_keeps_an_incident_from_opening_until_it_ends() {
    let mut fleet = warm(PLAN);
    fleet.is_silenced = true;
    fleet.fail(&[(SITE, 7)], 1.0, 6000 * SECOND);
    assert_eq!(incidents(&mut fleet, 900 * SECOND), []);
    fleet.is_silenced = false;
    assert_eq!(incidents(&mut fleet, 15 * SECOND), [Opened(cause(&[(SITE, 7)]))]);
}

#[test]
fn a_silence_of_our_own_is_no_evidence() {
    let mut fleet = warm(Plan { timeout: 600 * SECOND, ..PLAN });
    fleet.fail(&[], 1.0, 50 * SECOND);
    fleet.table.note_gap(fleet.now + 30 * SECOND, 60 * SECOND);
    assert_eq!(story(&mut fleet, 120 * SECOND), []);
}

#[test]
fn what_was_learned_is_saved_and_restored() {
    let mut fleet = warm(PLAN);
    let saved = Vec::from_iter((0..super::SAVED_BUCKETS).flat_map(|bucket| fleet.table.save(bucket)));
    for number in 0..PLAN.devices {
        let key = format!("device-{number}");
        let values = Vec::from_iter((0..5).map(|attribute| fleet.value_of(number, attribute).to_string()));
        let facts = DeviceFacts {
            state: DeviceState::Online { connected: false },
            last_seen: Some(fleet.table.rows[fleet.table.slot_of(&key).unwrap()].heard),
            timeout: PLAN.timeout,
            values: values.iter().map(String::as_str).collect(),
            selected: vec![true],
            ..DeviceFacts::default()
        };
        fleet.table.remove(&key);
        fleet.table.set(&key, &facts);
    }
    fleet.table.restore(&saved);
    fleet.fail(&[(SITE, 7)], 1.0, 600 * SECOND);
    assert_eq!(story(&mut fleet, 10 * SECOND), [Opened(cause(&[(SITE, 7)]))]);
}

#[test]
fn a_period_is_learned_through_jitter_loss_and_bursts_and_not_from_random_events() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut regular_share = |gaps: fn(&mut SmallRng) -> Vec<Millis>| {
        let is_learned = |_: &usize| {
            let mut cadence = Cadence::default();
            (0..60).flat_map(|_| gaps(&mut rng)).for_each(|gap| cadence.learn(gap));
            cadence.period().is_some_and(|period| period > 45 * SECOND)
        };
        (0..200).filter(is_learned).count() as f64 / 200.0
    };
    assert!(regular_share(|rng| vec![rng.random_range(52_000..68_000)]) > 0.95);
    assert!(regular_share(|rng| vec![if rng.random_bool(0.1) { 120_000 } else { 60_000 }]) > 0.95);
    assert!(regular_share(|_| vec![300, 700, 59_000]) > 0.95);
    assert!(regular_share(|rng| vec![(-60_000.0 * rng.random::<f64>().ln()) as Millis]) < 0.03);
}
