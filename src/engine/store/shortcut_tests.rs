//! Holds the shortcuts for plain devices to what the general code gives, and checks when one call may give a verdict.

use super::Store;
use super::members::WatermarkState;
use crate::model::{Evidence, Key, Millis, Signal, Status, now};
use crate::runtime::settings::Settings;
use crate::testing::{Server, fresh_store};

fn heard_until(watermark: Millis) -> WatermarkState {
    WatermarkState { watermark, ..WatermarkState::default() }
}

fn signal(device: &Key, evidence: Evidence) -> Signal {
    Signal::new(device.clone(), Key::trusted("p"), evidence)
}

async fn is_reachable(store: &Store, device: &Key) -> bool {
    store.inspect(std::slice::from_ref(device)).await.unwrap()[0].as_ref().unwrap().record.reachable
}

/// Both devices change in the same calls, and so at the same times. Only the first can take the shortcuts.
#[tokio::test]
async fn the_shortcuts_write_the_same_records_and_events_up_to_flapping() {
    let server = Server::start();
    let store = fresh_store(&server, Settings::default()).await;
    let partition = store.partition_of("d0");
    let names = (0..).map(|number| Key::trusted(&format!("d{number}")));
    let pair = Vec::from_iter(names.filter(|name| store.partition_of(name) == partition).take(2));
    let [_, records, _, deadlines, .., log] = store.partition_keys(partition).core() else { unreachable!() };
    let [records, deadlines, log] = [records, deadlines, log].map(|key| key.as_str().unwrap());
    let assert_same = || {
        let [one, other] = [0, 1].map(|index| server.call::<String>(&["HGET", records, &pair[index]]));
        assert_eq!(one, other);
        let ((_, [.., events]),): ((String, [String; 4]),) = server.call(&["XREVRANGE", log, "+", "-", "COUNT", "1"]);
        let of = |device: &Key| Vec::from_iter(events.lines().filter_map(|line| line.split_once(device.as_str())));
        assert!(!of(&pair[0]).is_empty() && of(&pair[0]) == of(&pair[1]), "{events}");
        let [one, other] = [0, 1].map(|index| {
            let value: Option<String> = server.call(&["GET", &format!("deviceStatus:{}", pair[index])]);
            (value, server.call::<Option<i64>>(&["ZSCORE", deadlines, &pair[index]]))
        });
        assert_eq!(one, other);
    };
    for round in 0..5 {
        let evidence = if round == 1 { Evidence::Snapshot(Status::Online) } else { Evidence::Report };
        // A state message is a report that has no shortcut, and after any signal that has none, no later one takes it.
        let general = if round == 0 { Evidence::State { seen_at: None } } else { evidence.clone() };
        let signals = vec![signal(&pair[0], evidence), signal(&pair[1], Evidence::Retime), signal(&pair[1], general)];
        store.apply(Vec::new(), signals).await.into_result().unwrap();
        assert_same();

        let deadline = (now() - 1).to_string();
        for device in &pair {
            server.call::<()>(&["DEL", &format!("deviceStatus:{device}")]);
            server.call::<()>(&["ZADD", deadlines, &deadline, device]);
        }
        store.offline(partition, &pair[1..], heard_until(0)).await.unwrap();
        store.offline(partition, &pair, heard_until(i64::MAX / 2)).await.unwrap();
        assert_same();
    }
    assert_eq!(store.inspect(&pair).await.unwrap()[0].as_ref().unwrap().record.status(), Status::Unstable);
}

#[tokio::test]
async fn one_call_gives_a_verdict_only_if_no_report_can_have_come_since_the_expiry_was_read() {
    let server = Server::start();
    let store = fresh_store(&server, Settings::default()).await;
    for (name, checked_ago, lag, goes_offline) in [("a", 0, 0, true), ("b", 0, 1, false), ("c", 120_000, 0, false)] {
        let (device, partition) = (Key::trusted(name), store.partition_of(name));
        store.apply(vec![signal(&device, Evidence::Report)], Vec::new()).await.into_result().unwrap();
        server.call::<()>(&["DEL", &format!("deviceStatus:{name}")]);
        server.call::<()>(&["ZADD", store.partition_keys(partition).deadlines().as_str().unwrap(), "1", name]);
        let (mut expiries, _) = store.expiries(partition, std::slice::from_ref(&device)).await.unwrap();
        expiries[0].checked_at -= checked_ago;
        tokio::time::sleep(std::time::Duration::from_millis(3)).await;
        store.offline_after(partition, &expiries, heard_until(expiries[0].gone_at - lag)).await.unwrap();
        assert_eq!(is_reachable(&store, &device).await, !goes_offline, "{name}");
    }
}

#[tokio::test]
async fn a_plain_device_is_read_with_the_times_that_the_general_code_gives() {
    let server = Server::start();
    let store = fresh_store(&server, Settings::default()).await;
    let device = Key::trusted("d");
    for evidence in [Evidence::Snapshot(Status::Offline), Evidence::Report, Evidence::Snapshot(Status::Offline)] {
        store.apply(Vec::new(), vec![signal(&device, evidence)]).await.into_result().unwrap();
        let times = async || {
            let presence = store.inspect(std::slice::from_ref(&device)).await.unwrap().remove(0).unwrap();
            (presence.last_seen, presence.deadline, presence.timeout)
        };
        // A report that moves only the key.
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        if is_reachable(&store, &device).await {
            store.apply(vec![signal(&device, Evidence::Report)], Vec::new()).await.into_result().unwrap();
        }
        let short = times().await;
        // The flag of a retained message has no effect on the times, but the device is no longer read as plain.
        let records = store.partition_keys(store.partition_of(&device)).records();
        let record: String = server.call(&["HGET", records.as_str().unwrap(), &device]);
        server.call::<()>(&["HSET", records.as_str().unwrap(), &device, &record.replacen('\t', "k\t", 1)]);
        let general = times().await;
        server.call::<()>(&["HSET", records.as_str().unwrap(), &device, &record]);
        // Redis reads its clock once for the script and once for the TTL, so two reads can differ slightly.
        for (short, general) in [(short.0, general.0), (short.1, general.1)] {
            assert_eq!(short.is_some(), general.is_some(), "{record}");
            assert!(short.unwrap_or(0).abs_diff(general.unwrap_or(0)) < 200, "{record}");
        }
        assert_eq!(short.2, general.2);
    }
}
