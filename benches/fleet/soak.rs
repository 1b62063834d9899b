//! A long run with churn, to show that memory stays flat.

use rumqttc::mqttbytes::QoS;
use serde_json::json;

use crate::Servers;
use crate::load::{Tap, Wire, key, packets};
use crate::measure::{megabytes, redis_bytes, row, take_slow_commands};

/// Devices that come and go: each reports once, times out, and is later deleted, for a new one to take its place.
const VISITORS_A_SECOND: usize = 200;
const VISIT_SECONDS: usize = 10;

pub fn run(devices: usize, minutes: usize) {
    let servers = Servers::start();
    // History and the log must be able to fill up within the run.
    let daemon = servers.daemon().timeout("10m").set("HISTORY__LIMIT", 3).set("EVENTS__RETENTION", "1m").start();
    daemon.put("/products/visitor", json!({"timeout": "2s"}));
    let (tap, wire) = (Tap::new(&servers.broker.port), Wire::publisher(&servers.broker.port));
    let round = packets("meter", 0..devices, QoS::AtMostOnce);
    tap.bring_online(&wire, &round, devices);

    let visitors = |second: usize| devices + second * VISITORS_A_SECOND..devices + (second + 1) * VISITORS_A_SECOND;
    let mut samples = Vec::new();
    wire.stream(&round, devices, |tick| {
        let second = tick / 100;
        if tick % 100 == 0 {
            wire.send(&packets("visitor", visitors(second), QoS::AtMostOnce));
            daemon.get(&format!("/devices/{}", key(second % devices)));
        }
        if tick % (100 * VISIT_SECONDS) == 50 && second > 0 {
            let staying =
                (second - VISIT_SECONDS / 2..=second).flat_map(visitors).map(|number| (key(number), "offline"));
            let statuses: serde_json::Value = staying.take(VISITORS_A_SECOND).collect();
            daemon.put("/status", json!({"productKey": "visitor", "statuses": statuses, "prune": true}));
        }
        if tick > 0 && tick % (minutes * 6000 / 5) == 0 {
            take_slow_commands(&servers.redis);
            let (resident, keys) = (megabytes(&daemon.process, "VmRSS"), servers.redis.call(&["DBSIZE"]));
            samples.push([resident, redis_bytes(&servers.redis) / f64::from(1 << 20), keys]);
        }
        samples.len() < 5
    });
    assert_eq!(daemon.get("/stats?product=meter")["online"], devices);
    for (index, name) in ["Daemon memory in MB", "Redis memory in MB", "Keys in Redis"].into_iter().enumerate() {
        let figures: Vec<_> = samples.iter().map(|sample| format!("{:.0}", sample[index])).collect();
        row(&format!("{name}, after each fifth of {minutes} minutes with churn"), figures.join(", "), "");
    }
}
