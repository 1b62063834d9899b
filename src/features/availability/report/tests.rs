//! Compares reports with a plain replay of the events, hour by hour.

use std::collections::BTreeMap;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::calculation::{Calculation, Question};
use super::exclusions::Exclusions;
use super::figures::Figures;
use super::settings_history::{Setting, Version};
use super::timeline::{State, Timeline};
use super::wire::ReportPeriod;
use crate::features::alarms::Maintenance;
use crate::model::{Details, Event, EventId, EventKind, Key, Millis, Reason, Record, Selector};

const HOUR: Millis = 3_600_000;
const HOURS: Millis = 72;
const CUSTOMERS: [&str; 3] = ["", "acme", "rival"];

/// From this hour on, the device has this state and this customer, and a schedule or none.
type Step = (Millis, State, &'static str, bool);

#[derive(Debug)]
struct Case {
    devices: Vec<Vec<Step>>,
    period: Range<Millis>,
    blind: Range<Millis>,
    /// For the customer acme.
    maintenance: Range<Millis>,
    /// The schedule opens at 08:00 until this hour, and at 12:00 afterwards. It closes at 18:00.
    edited_at: Millis,
}

fn cases() -> impl Strategy<Value = Case> {
    let hours = || (0..HOURS, 1..HOURS).prop_map(|(start, length)| start..start + length);
    let states = vec![
        State::Absent,
        State::NeverHeard,
        State::Disabled,
        State::Online,
        State::Online,
        State::Offline,
        State::Offline,
    ];
    let step = (prop::sample::select(states), prop::sample::select(&CUSTOMERS[..]), any::<bool>());
    let steps = prop::collection::btree_map(1..HOURS, step, 0..12).prop_map(|steps| {
        Vec::from_iter(steps.into_iter().map(|(at, (state, customer, scheduled))| (at, state, customer, scheduled)))
    });
    (prop::collection::vec(steps, 1..4), hours(), hours(), hours(), 0..HOURS).prop_map(
        |(devices, period, blind, maintenance, edited_at)| Case {
            devices,
            period,
            blind: blind.start..blind.end.min(blind.start + 5),
            maintenance,
            edited_at,
        },
    )
}

fn details(customer: &str, is_scheduled: bool) -> Details {
    let attributes = [("customer", customer)].into_iter().filter(|_| !customer.is_empty()).collect();
    Details {
        attributes: Some(attributes),
        schedule: Some(is_scheduled.then(|| Key::trusted("day"))),
        ..Details::default()
    }
}

fn event(&(at, state, customer, is_scheduled): &Step) -> Event {
    let reason = if state == State::NeverHeard { Reason::Registered } else { Reason::Report };
    let record = Record {
        product: Key::trusted("meter"),
        reachable: state == State::Online,
        enabled: state != State::Disabled,
        flapping: false,
        marked_unstable: false,
        connected: false,
        seq: 0,
        since: at * HOUR,
        gateway: None,
        gateway_is_assigned: false,
        reason,
    };
    let kind = if state == State::Absent { EventKind::Delete } else { EventKind::Update };
    let (id, details) =
        (EventId { micros: (at * HOUR * 1000) as u64, ..EventId::default() }, Some(details(customer, is_scheduled)));
    Event { id, kind, device: Key::trusted("m"), reason, record, due: None, details: details.map(Box::new), note: None }
}

fn calculate(case: &Case) -> BTreeMap<String, (Figures, Vec<[i64; 2]>)> {
    let millis = |hours: &Range<Millis>| hours.start * HOUR..hours.end * HOUR;
    let schedule = |from: &str, during| {
        let json = format!(r#"{{"timeZone": "UTC", "windows": [{{"from": "{from}", "to": "18:00"}}]}}"#);
        Version { setting: Setting::Schedule(Key::trusted("day"), serde_json::from_str(&json).unwrap()), during }
    };
    let selector = Selector { attributes: [("customer", "acme")].into_iter().collect(), ..Selector::default() };
    let window =
        Maintenance { selector, device_keys: Default::default(), during: millis(&case.maintenance), schedule: None };
    let versions = vec![
        schedule("08:00", 0..case.edited_at * HOUR),
        schedule("12:00", case.edited_at * HOUR..Millis::MAX),
        Version { setting: Setting::Maintenance(Key::trusted("s"), window), during: 0..Millis::MAX },
    ];
    let (period, utc) =
        (millis(&case.period), ReportPeriod { month: None, time_zone: None, range: None, from: None, to: None });
    let question = Question {
        period: period.clone(),
        by: Some("customer".into()),
        days: utc.days(&period),
        ..Question::default()
    };
    let mut calculation =
        Calculation::new(question, Exclusions::new(period.clone(), vec![millis(&case.blind)], versions));
    for steps in &case.devices {
        let mut stored = Timeline::default().encode();
        // Every event arrives a second time, as after a crash.
        for step in (0..steps.len()).flat_map(|last| &steps[last.saturating_sub(2)..=last]) {
            let mut timeline = Timeline::decode(&stored, Millis::MIN).unwrap();
            if timeline.apply(&event(step), &Details::default()) {
                stored = timeline.encode();
            }
        }
        calculation.add("m", &Timeline::decode(&stored, period.start).unwrap());
    }
    calculation.finish(None).1.into_iter().map(|row| (row.value.into(), (row.figures, row.days))).collect()
}

fn replay(case: &Case, customer: &str) -> (Figures, Vec<[i64; 2]>) {
    let (mut figures, first_day) = (Figures::default(), case.period.start / 24);
    let mut days = vec![[0; 2]; ((case.period.end - 1) / 24 - first_day + 1) as usize];
    for steps in &case.devices {
        let at =
            |hour: Millis| steps.iter().rfind(|step| step.0 <= hour).copied().unwrap_or((0, State::Absent, "", false));
        let (mut states, mut outage) = (Vec::new(), 0);
        for hour in case.period.clone() {
            let (_, state, owner, is_scheduled) = at(hour);
            let is_open = (if hour < case.edited_at { 8 } else { 12 }..18).contains(&(hour % 24));
            let (is_member, offline_before, online_before) =
                (owner == customer && state != State::Absent, figures.offline_ms, figures.online_ms);
            states.extend(is_member.then_some(state));
            match state {
                _ if !is_member => {}
                State::NeverHeard => figures.never_heard_ms += HOUR,
                State::Disabled => figures.disabled_ms += HOUR,
                _ if case.blind.contains(&hour) => figures.blind_ms += HOUR,
                _ if owner == "acme" && case.maintenance.contains(&hour) => figures.maintenance_ms += HOUR,
                _ if is_scheduled && !is_open => figures.off_schedule_ms += HOUR,
                State::Online => figures.online_ms += HOUR,
                _ => figures.offline_ms += HOUR,
            }
            let [online, offline] = &mut days[(hour / 24 - first_day) as usize];
            (*online, *offline) =
                (*online + figures.online_ms - online_before, *offline + figures.offline_ms - offline_before);
            outage += figures.offline_ms - offline_before;
            let next = at(hour + 1).1;
            if outage > 0 && (next != State::Offline || hour + 1 == case.period.end) {
                (figures.outages, figures.longest_outage_ms) =
                    (figures.outages + 1, figures.longest_outage_ms.max(outage));
                if next == State::Online && is_member {
                    figures.recoveries = (figures.recoveries.0 + 1, figures.recoveries.1 + outage);
                }
                outage = 0;
            }
        }
        let was_heard = states.iter().any(|&state| state != State::NeverHeard);
        figures.devices += u64::from(was_heard);
        figures.never_heard += u64::from(!was_heard && !states.is_empty());
    }
    (figures.finish(None), days)
}

#[test]
fn a_report_agrees_with_a_plain_replay() {
    let config = Config { cases: 1000, failure_persistence: None, ..Config::default() };
    let check = |case: Case| {
        let replayed = CUSTOMERS.map(|customer| (customer.to_owned(), replay(&case, customer)));
        prop_assert_eq!(
            calculate(&case),
            BTreeMap::from_iter(replayed.into_iter().filter(|(_, (it, _))| it.total_ms > 0))
        );
        Ok(())
    };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha)).run(&cases(), check).unwrap();
}

#[test]
fn a_month_and_its_days_follow_the_time_zone() {
    let (month, time_zone) = (Some("2026-10".into()), "Europe/Berlin".parse().ok());
    let when = ReportPeriod { month, time_zone, range: None, from: None, to: None };
    let period = when.resolve(0..Millis::MAX).unwrap();
    assert_eq!(crate::notify::rfc3339(period.start), "2026-09-30T22:00:00.000Z");
    let hours = Vec::from_iter(when.days(&period).iter().map(|day| (day.end - day.start) / HOUR));
    assert_eq!((hours.len(), hours[24], hours.iter().sum()), (31, 25, 31 * 24 + 1));
}

#[test]
fn trimming_keeps_the_state_and_the_profile_that_hold_at_the_cutoff() {
    let mut timeline = Timeline::default();
    for step in
        [(1, State::Online, "rival", false), (2, State::Offline, "acme", false), (9, State::Absent, "acme", false)]
    {
        timeline.apply(&event(&step), &Details::default());
    }
    timeline.trim(5 * HOUR);
    assert_eq!(Vec::from_iter(timeline.stretches().map(|it| it.state)), [State::Offline, State::Absent]);
    assert_eq!(Vec::from_iter(timeline.profiles().map(|(_, it)| it.labels.attributes.get("customer"))), ["acme"]);
    assert!(timeline.was_deleted_before(10 * HOUR) && !timeline.was_deleted_before(9 * HOUR));
}
