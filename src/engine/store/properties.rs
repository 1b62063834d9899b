//! A property test of the Lua scripts. It applies random signals, expiries and repeated calls, and checks that
//! deadlines, records and events stay consistent.

use std::collections::HashMap;

use proptest::prelude::*;

use super::Store;
use super::log::{LogCursor, Position};
use super::members::WatermarkState;
use crate::model::{
    ConnectionDoubt, DurationMs, Event, EventKind, Evidence, Key, Record, Registration, RetainFlag, Signal, Status,
    Timeout, now,
};
use crate::runtime::settings::Settings;
use crate::testing::{Server, fresh_store, seeded_runner};

const DEVICES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Debug, Clone)]
enum Step {
    Signals(Vec<Signal>),
    /// The status key expires, and nothing has noticed yet.
    Expire(&'static str),
    /// The offline script is called, whether or not the device is due.
    Check {
        device: &'static str,
        watermark_is_current: bool,
    },
    Doubt(ConnectionDoubt),
    Register {
        device: &'static str,
        enabled: bool,
        /// 0 stands for `auto`.
        minutes: Option<u64>,
    },
}

fn signal() -> impl Strategy<Value = Signal> {
    let connection = || prop::sample::select(&["1;", "2;", "birth;"]).prop_map(Into::into);
    let evidence = prop_oneof![
        4 => Just(Evidence::Report),
        1 => connection().prop_map(|connection| Evidence::Birth { connection }),
        1 => connection().prop_map(|connection| Evidence::Disconnect { connection }),
        2 => prop::sample::select(&Status::ALL).prop_map(Evidence::Snapshot),
        1 => Just(Evidence::GatewayDown { at: i64::MAX / 2 }),
        1 => Just(Evidence::GatewayUp),
        1 => Just(Evidence::Sleep),
        1 => Just(Evidence::State { seen_at: None }),
        1 => (connection(), any::<bool>()).prop_map(|(connection, trusted)| Evidence::RetainedBirth { connection, trusted }),
        1 => Just(Evidence::RetainedWill),
        1 => Just(Evidence::Retime),
    ];
    (prop::sample::select(&DEVICES), evidence, any::<[bool; 2]>()).prop_map(|(device, evidence, [via, retained])| {
        Signal {
            via: via.then(|| Key::trusted("gateway")),
            retained: if retained { RetainFlag::Yes } else { RetainFlag::No },
            ..Signal::new(Key::trusted(device), Key::trusted("p"), evidence)
        }
    })
}

fn step() -> impl Strategy<Value = Step> {
    let device = || prop::sample::select(&DEVICES);
    prop_oneof![
        3 => prop::collection::vec(signal(), 1..6).prop_map(Step::Signals),
        2 => device().prop_map(Step::Expire),
        1 => any::<bool>().prop_map(|restored| Step::Doubt(ConnectionDoubt::BrokerRestart { restored })),
        4 => (device(), prop::bool::weighted(0.8)).prop_map(|(device, watermark_is_current)| Step::Check { device, watermark_is_current }),
        1 => (device(), prop::bool::weighted(0.7), prop::option::of(prop_oneof![Just(0), 5..60u64]))
            .prop_map(|(device, enabled, minutes)| Step::Register { device, enabled, minutes }),
    ]
}

async fn perform(step: &Step, store: &Store, server: &Server) {
    match step.clone() {
        Step::Signals(signals) => {
            let (reports, others) = signals.into_iter().partition(Signal::is_plain_report);
            store.apply(reports, others).await.into_result().unwrap();
        }
        Step::Doubt(doubt) => {
            store.doubt_connections(doubt).await.unwrap();
            store.retime_all().await.unwrap();
        }
        Step::Expire(device) => server.call(&["DEL", &format!("deviceStatus:{device}")]),
        Step::Check { device, watermark_is_current } => {
            let before = store.inspect(&[Key::trusted(device)]).await.unwrap().remove(0).map(|found| found.record);
            let key_was_live = server.call::<i64>(&["PTTL", &format!("deviceStatus:{device}")]) > 10_000;
            let watermarks = WatermarkState {
                watermark: if watermark_is_current { i64::MAX / 2 } else { 0 },
                ..WatermarkState::default()
            };
            store.offline(store.partition_of(device), &[Key::trusted(device)], watermarks).await.unwrap();
            let after = store.inspect(&[Key::trusted(device)]).await.unwrap().remove(0).map(|found| found.record);
            assert!(after == before || (watermark_is_current && !key_was_live), "a verdict without cause");
        }
        Step::Register { device, enabled, minutes } => {
            let timeout = minutes.map(|minutes| match minutes {
                0 => Timeout::Auto(Default::default()),
                _ => Timeout::Fixed(DurationMs::seconds(minutes * 60)),
            });
            let (device, product) = (Key::trusted(device), Key::trusted("p"));
            let entry = Registration {
                device,
                product,
                timeout,
                enabled,
                expected: None,
                gateway: None,
                details: Default::default(),
            };
            store.register(&[entry]).await.unwrap();
        }
    }
}

async fn whole_log(store: &Store) -> Vec<Event> {
    let mut events = Vec::new();
    for partition in store.partitions() {
        let read = store.read_log(partition, LogCursor::After(Position::default())).await.unwrap();
        assert!(!read.more);
        events.extend(read.events);
    }
    events
}

/// Checks that a reachable device is in exactly one of the sets `deadlines` and `lapsed`, and that its deadline is
/// never later than its key's expiry.
async fn check_deadlines(store: &Store, server: &Server) {
    for (device, found) in DEVICES.iter().zip(store.inspect(&DEVICES.map(Key::trusted)).await.unwrap()) {
        let keys = store.0.keys.of(store.partition_of(device)).core();
        let [entry, lapsed] =
            [3, 4].map(|set| server.call::<Option<i64>>(&["ZSCORE", keys[set].as_str().unwrap(), device]));
        let left: i64 = server.call(&["PTTL", &format!("deviceStatus:{device}")]);
        let reachable = found.is_some_and(|found| found.record.reachable);
        assert_eq!(usize::from(reachable), entry.iter().chain(&lapsed).count(), "{device}");
        assert!(left == -2 || entry.is_some_and(|entry| entry <= now() + left + 1), "{device}");
    }
}

#[test]
fn events_alternate_with_a_rising_seq_whatever_is_repeated() {
    let server = Server::start();
    let steps = prop::collection::vec((step(), 1..3), 1..40);
    let outcome = seeded_runner(60).run(&steps, |steps| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let store = fresh_store(&server, Settings::default()).await;
            for (step, calls) in &steps {
                for _ in 0..*calls {
                    perform(step, &store, &server).await;
                }
                check_deadlines(&store, &server).await;
            }

            let mut announced: HashMap<Key, (Option<u64>, bool, bool)> = HashMap::new();
            let mut records = HashMap::new();
            for event in whole_log(&store).await {
                let (seq, reachable, unstable) = announced.entry(event.device.clone()).or_default();
                match event.kind {
                    EventKind::Online | EventKind::Offline => {
                        assert_ne!(std::mem::replace(reachable, event.kind == EventKind::Online), *reachable)
                    }
                    EventKind::Unstable | EventKind::Stable => {
                        assert_ne!(std::mem::replace(unstable, event.kind == EventKind::Unstable), *unstable)
                    }
                    _ => {}
                }
                assert!(!event.kind.is_public() || seq.replace(event.record.seq) < *seq, "{event:?}");
                records.insert(event.device, event.record);
            }
            for (device, found) in DEVICES.iter().zip(store.inspect(&DEVICES.map(Key::trusted)).await.unwrap()) {
                let state = |record: &Record| (record.seq, record.status(), record.reachable);
                assert_eq!(found.map(|found| state(&found.record)), records.get(*device).map(state), "{device}");
            }
        });
        Ok(())
    });
    outcome.unwrap();
}
