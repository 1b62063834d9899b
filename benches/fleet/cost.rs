//! CPU per report, the highest rate of reports, and CPU at rest.

use std::time::Duration;

use rumqttc::mqttbytes::QoS;
use rumqttc::{Client, Event, MqttOptions, Packet};
use serde_json::json;

use crate::Servers;
use crate::load::{Tap, Wire, key, packets};
use crate::measure::{cpu, cpu_of_this_thread, row, seconds};
use crate::rig::{Launch, REPORT, Redis, report_topic};

const DEVICES: usize = 100_000;
const ROUNDS: usize = 5;
/// Mosquitto searches its list of unacknowledged messages, so a far longer burst would measure that.
const QOS_1_BURST: usize = 20_000;

struct Cost {
    daemon: f64,
    redis: f64,
    rate: f64,
}

pub fn run() {
    let ((counting, counting_rate), pexpire) = (counting_subscriber(), bare_pexpire());
    let plain = steady(QoS::AtMostOnce, |launch| launch);
    let total = |cost: &Cost| cost.daemon + cost.redis;
    let parts = |cost: &Cost| format!("{:.1} µs (daemon {:.1}, Redis {:.1})", total(cost), cost.daemon, cost.redis);
    let floor =
        format!("{:.1} µs (counting subscriber {counting:.1}, bare `PEXPIRE` {pexpire:.1})", counting + pexpire);
    row("CPU per report", parts(&plain), floor);
    row("Reports a second", format!("{:.0}", plain.rate), format!("{counting_rate:.0} to the counting subscriber"));
    let beside_plain = |cost: Cost| format!("{}, {:.2} times", parts(&cost), total(&cost) / total(&plain));
    row("CPU per report at QoS 1", beside_plain(steady(QoS::AtLeastOnce, |launch| launch)), "");
    let with_history = steady(QoS::AtMostOnce, |launch| launch.set("HISTORY__LIMIT", 1000));
    let floor = format!("{:.1} µs more in Redis for a bare `LPUSH`", bare_lpush());
    row("CPU per report with payload history", beside_plain(with_history), floor);
}

/// Every device is online and reports once a round. A new device ends each burst, and shows that it is in Redis.
fn steady(qos: QoS, settings: impl FnOnce(Launch) -> Launch) -> Cost {
    let servers = Servers::start();
    let daemon = settings(servers.daemon()).start();
    let (tap, wire) = (Tap::new(&servers.broker.port), Wire::publisher(&servers.broker.port));
    tap.bring_online(&wire, &packets("meter", 0..DEVICES, QoS::AtMostOnce), DEVICES);
    std::thread::sleep(Duration::from_secs(2));

    let round = packets("meter", 0..DEVICES, qos);
    let burst = round.len() / DEVICES * if qos == QoS::AtMostOnce { DEVICES } else { QOS_1_BURST };
    let before = (cpu(&daemon.process), cpu(&servers.redis.process));
    let took = seconds(|| {
        for (burst, marker) in (0..ROUNDS).flat_map(|_| round.chunks(burst)).zip(DEVICES..) {
            wire.send(burst);
            tap.bring_online(&wire, &packets("meter", marker..marker + 1, qos), 1);
        }
    });
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(daemon.metric("presenced_ingest_payloads_dropped_total"), 0.0);
    let reports = (ROUNDS * DEVICES) as f64;
    Cost {
        daemon: (cpu(&daemon.process) - before.0) / reports * 1e6,
        redis: (cpu(&servers.redis.process) - before.1) / reports * 1e6,
        rate: reports / took,
    }
}

/// rumqttc's own event loop, doing nothing with the messages: its µs a message, and its rate.
fn counting_subscriber() -> (f64, f64) {
    let servers = Servers::start();
    let (client, mut events) =
        Client::new(MqttOptions::new("counter", "127.0.0.1", servers.broker.port.address().port()), 1);
    client.subscribe("/sys/+/+/thing/event/+/post", QoS::AtMostOnce).unwrap();
    let mut packets_in = events.iter().filter_map(|event| match event.unwrap() {
        Event::Incoming(packet) => Some(packet),
        Event::Outgoing(_) => None,
    });
    packets_in.find(|packet| matches!(packet, Packet::SubAck(_)));

    let (wire, round) = (Wire::publisher(&servers.broker.port), packets("meter", 0..DEVICES, QoS::AtMostOnce));
    let (before, messages) = (cpu_of_this_thread(), ROUNDS * DEVICES);
    let took = seconds(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| (0..ROUNDS).for_each(|_| wire.send(&round)));
            packets_in.filter(|packet| matches!(packet, Packet::Publish(_))).nth(messages - 1);
        });
    });
    ((cpu_of_this_thread() - before) / messages as f64 * 1e6, messages as f64 / took)
}

fn bare_pexpire() -> f64 {
    bare("deviceStatus", &["SET", "1", "EX", "3600"], &["PEXPIRE", "3600000"])
}

/// Of an entry like those that the daemon writes.
fn bare_lpush() -> f64 {
    let topic = report_topic("meter", &key(0));
    let entry = json!({"at": 1_800_000_000_000_u64, "type": "report", "topic": topic, "payload": REPORT}).to_string();
    bare("deviceCacheData", &["LPUSH", "{}"], &["LPUSH", &entry])
}

/// Redis's µs for one pipelined `command`, on keys that `first` has made. The key goes after the first word.
fn bare(prefix: &str, first: &[&str], command: &[&str]) -> f64 {
    let redis = Redis::start();
    let mut connection = redis.connection().unwrap();
    let mut for_every_key = |words: &[&str]| {
        for start in (0..DEVICES).step_by(2000) {
            let mut pipeline = redis::pipe();
            for number in start..start + 2000 {
                pipeline.cmd(words[0]).arg(format!("{prefix}:{}", key(number))).arg(&words[1..]);
            }
            pipeline.exec(&mut connection).unwrap();
        }
    };
    for_every_key(first);
    let before = cpu(&redis.process);
    (0..ROUNDS).for_each(|_| for_every_key(command));
    (cpu(&redis.process) - before) / (ROUNDS * DEVICES) as f64 * 1e6
}

/// With the default settings and 100 devices online.
pub fn idle() {
    const WATCH: Duration = Duration::from_secs(20);
    let (servers, unused) = (Servers::start(), Redis::start());
    let daemon = servers.daemon().set("HISTORY__LIMIT", 1000).start();
    let (tap, wire) = (Tap::new(&servers.broker.port), Wire::publisher(&servers.broker.port));
    tap.bring_online(&wire, &packets("meter", 0..100, QoS::AtMostOnce), 100);
    std::thread::sleep(Duration::from_secs(2));

    let processes = [&daemon.process, &servers.redis.process, &unused.process];
    let before = processes.map(cpu);
    std::thread::sleep(WATCH);
    let [daemon, redis, unused] = [0, 1, 2].map(|n| (cpu(processes[n]) - before[n]) / WATCH.as_secs_f64() * 100.0);
    let figure = format!("{:.2}% of a core (daemon {daemon:.2}, Redis {redis:.2})", daemon + redis);
    row("Idle CPU, 100 devices", figure, format!("{unused:.2}% for an unused Redis"));
}
