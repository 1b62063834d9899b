//! What an outage costs when every device gets an alarm and a scene.

use std::time::{Duration, Instant};

use rumqttc::mqttbytes::QoS;
use serde_json::json;

use crate::Servers;
use crate::load::{Tap, Wire, packets};
use crate::measure::{cpu_of_both, redis_bytes, row, wait};
use crate::rig::Receiver;

const DEVICES: usize = 100_000;
const TIMEOUT: Duration = Duration::from_secs(15);

pub fn run() {
    let (servers, receiver) = (Servers::start(), Receiver::start());
    let daemon = servers.daemon().set("HISTORY__LIMIT", 1000).timeout(&TIMEOUT.as_secs().to_string()).start();
    daemon.put(
        "/alarm-rules/down",
        json!({"trigger": "offline", "level": "critical", "notify": [{"webhook": receiver.url}]}),
    );
    let actions = json!([{"publish": {"topic": "plant/{deviceKey}/valve", "payload": {"close": true}}}]);
    daemon.put("/scenes/shut", json!({"trigger": "offline", "actions": actions}));
    let (tap, wire) = (Tap::new(&servers.broker.port), Wire::publisher(&servers.broker.port));
    let (round, first_deadline) = (packets("meter", 0..DEVICES, QoS::AtMostOnce), Instant::now() + TIMEOUT);
    tap.bring_online(&wire, &round, DEVICES);
    std::thread::sleep(
        first_deadline.checked_duration_since(Instant::now() + Duration::from_secs(1)).expect("too slow"),
    );

    let (before, mut peak) = (redis_bytes(&servers.redis), 0.0_f64);
    let mut until_told = |kind: &str, runs: usize| {
        wait("everyone has been told", || {
            std::thread::sleep(Duration::from_millis(100));
            peak = peak.max(redis_bytes(&servers.redis));
            receiver.alarms_in(kind) == DEVICES as u64
                && daemon.metric("presenced_scene_runs_total{outcome=\"finished\"}") == runs as f64
                && daemon.metric("presenced_deliveries_waiting") == 0.0
        });
        let at = Instant::now();
        std::thread::sleep(Duration::from_secs(2));
        (at, [redis_bytes(&servers.redis), peak].map(|bytes| (bytes - before) / DEVICES as f64))
    };
    let cpu_before = cpu_of_both(&servers, &daemon);
    let (end, [kept, most]) = until_told("alarm.raised", DEVICES);
    let (took, used) = ((end - first_deadline).as_secs_f64(), cpu_of_both(&servers, &daemon) - cpu_before);
    row(
        "An outage of 100,000 with an alarm and a scene, until the last notice",
        format!("{took:.1} s, and {used:.1} s of CPU"),
        "",
    );
    row("More Redis memory for a device", format!("{kept:.0} B, and {most:.0} B at the peak"), "");

    daemon.put("/products/meter", json!({"timeout": "1h"}));
    tap.bring_online(&wire, &round, DEVICES);
    let (_, [kept, most]) = until_told("alarm.resolved", DEVICES);
    row(
        "The same once they are back, with the resolved alarms",
        format!("{kept:.0} B, and {most:.0} B at the peak"),
        "",
    );
}
