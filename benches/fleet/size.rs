//! A large fleet comes online, reports while a few die, and goes offline at once.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rumqttc::mqttbytes::QoS;
use serde_json::json;

use crate::Servers;
use crate::load::{Tap, Wire, key, packets};
use crate::measure::{PATIENCE, cpu_of_both, megabytes, quantile, redis_bytes, row, seconds, take_slow_commands, wait};
use crate::rig::{Answer, Daemon, Redis};

const DYING: usize = 1000;
const DYING_TIMEOUT: Duration = Duration::from_secs(3);

pub fn run(devices: usize) {
    let servers = Servers::start();
    let daemon = servers.daemon().set("EVENTS__RETENTION", "1s").start();
    let (tap, wire) = (Tap::new(&servers.broker.port), Wire::publisher(&servers.broker.port));
    let (empty, round) = (redis_bytes(&servers.redis), packets("meter", 0..devices, QoS::AtMostOnce));

    let before = cpu_of_both(&servers, &daemon);
    let took = seconds(|| tap.bring_online(&wire, &round, devices));
    let used = cpu_of_both(&servers, &daemon) - before;
    row(&format!("{devices} devices come online at once"), format!("{took:.1} s, and {used:.1} s of CPU"), "");
    let peak = megabytes(&daemon.process, "VmHWM");

    let (delays, cost) = deaths_among_the_living(&servers, &daemon, &tap, &wire, &round, devices);
    let [median, p99] = [0.5, 0.99].map(|share| quantile(delays.clone(), share));
    let figure = format!("median {median:.0} ms, p99 {p99:.0} ms");
    row("Deadline to northbound event, at 10,000 reports a second", figure, expiry_events_alone(devices));
    row("CPU at 10,000 reports and 100 transitions a second", format!("{cost:.1}% of a core"), "");
    let mut slow = take_slow_commands(&servers.redis);
    let per_device = (redis_bytes(&servers.redis) - empty) / devices as f64;
    row("Redis memory per device, without history", format!("{per_device:.0} B"), "");
    row("Of that, by key", memory_by_key(&servers.redis, devices), "");
    row("Daemon memory", format!("{:.0} MB, at most {peak:.0} MB", megabytes(&daemon.process, "VmRSS")), "");

    let took = all_fall_silent(&daemon, &tap, &wire, &round, devices);
    row(&format!("{devices} devices go offline at once"), format!("{took:.1} s"), "");
    slow.extend(take_slow_commands(&servers.redis));
    let [longest, usual] = [1.0, 0.99].map(|share| quantile(slow.clone(), share));
    row("Longest script", format!("{longest:.1} ms; of those over 2 ms, 99% end within {usual:.1} ms"), "");
}

/// Redis's own estimates for the keys of the first partition, which has a 32nd of the fleet.
fn memory_by_key(redis: &Redis, devices: usize) -> String {
    let tag = (0..)
        .map(|attempt| format!("presenced:{{0.{attempt}}}"))
        .find(|tag| redis.call(&["EXISTS", &format!("{tag}:state")]));
    let bytes = |name| {
        let key = format!("{}:{name}", tag.as_ref().unwrap());
        format!(
            "{name} {} B",
            redis.call::<Option<usize>>(&["MEMORY", "USAGE", &key, "SAMPLES", "200"]).unwrap_or(0) * 32 / devices
        )
    };
    ["records", "deadlines", "availability"].map(bytes).join(", ")
}

/// Milliseconds from each deadline, counted from when its report was sent, to its announcement; and the CPU used.
fn deaths_among_the_living(
    servers: &Servers,
    daemon: &Daemon,
    tap: &Tap,
    wire: &Wire,
    round: &[u8],
    devices: usize,
) -> (Vec<f64>, f64) {
    set_timeout(daemon, "dying", DYING_TIMEOUT);
    // Setting a timeout makes the sweep go through the fleet once, which is no part of the steady state.
    let took = seconds(|| set_timeout(daemon, "meter", Duration::from_secs(3600)));
    row("Setting the timeout of the fleet's product", format!("{took:.1} s"), "");
    let used = || cpu_of_both(servers, daemon);
    let (mut deadlines, before, start) = (HashMap::new(), used(), Instant::now());
    wire.stream(round, devices, |tick| {
        if tick % 2 == 0 && deadlines.len() < DYING {
            let number = devices + deadlines.len();
            deadlines.insert(key(number), Instant::now() + DYING_TIMEOUT);
            wire.send(&packets("dying", number..number + 1, QoS::AtMostOnce));
        }
        assert!(tick < 10_000, "only {} of {DYING} were announced", tap.offline());
        tap.offline() < DYING
    });
    let cost = (used() - before) / start.elapsed().as_secs_f64() * 100.0;
    let late = |(device, at): &(String, Instant)| {
        at.checked_duration_since(deadlines[device] - Duration::from_millis(1)).expect("announced early")
    };
    (tap.take_deaths().iter().map(|death| late(death).as_secs_f64() * 1000.0).collect(), cost)
}

/// Seconds from the first deadline to the last announcement, when the last reports came in one burst.
fn all_fall_silent(daemon: &Daemon, tap: &Tap, wire: &Wire, round: &[u8], devices: usize) -> f64 {
    let (expected, start, marker) = (tap.offline() + devices, Instant::now(), devices + DYING);
    wire.send(round);
    tap.bring_online(wire, &packets("lamp", marker..marker + 1, QoS::AtMostOnce), 1);
    // Long enough that applying it to the fleet is over before the first deadline.
    let timeout = start.elapsed() + Duration::from_secs(2 + devices as u64 / 12_000);
    set_timeout(daemon, "meter", timeout);
    assert!(start.elapsed() < timeout, "the timeout took too long to apply");
    wait("the devices go offline", || tap.offline() >= expected);
    (start.elapsed() - timeout).as_secs_f64()
}

/// Returns once the timeout applies to every device of the product.
fn set_timeout(daemon: &Daemon, product: &str, timeout: Duration) {
    let body = json!({"timeout": timeout.as_secs_f64()}).to_string();
    Answer::to(daemon.request("PUT", &format!("/api/v1/products/{product}")).body(body).timeout(PATIENCE)).success();
}

/// What a daemon that trusted Redis's own expiry would see.
fn expiry_events_alone(devices: usize) -> String {
    const WATCH: Duration = Duration::from_secs(10);
    let redis = Redis::start();
    let fill = "for i = ARGV[1], ARGV[2] do redis.call('SET', 'deviceStatus:' .. i, 1, 'PX', ARGV[3]) end";
    let mut connection = redis.connection().unwrap();
    let mut events = connection.as_pubsub();
    events.subscribe("__keyevent@0__:expired").unwrap();
    for first in (0..devices).step_by(100_000) {
        redis.call::<()>(&[
            "EVAL",
            fill,
            "0",
            &first.to_string(),
            &(first + 99_999).min(devices - 1).to_string(),
            "3600000",
        ]);
    }
    redis.call::<()>(&["EVAL", fill, "0", &format!("-{DYING}"), "-1", "1"]);
    std::thread::sleep(WATCH);
    events.set_read_timeout(Some(Duration::from_millis(5))).unwrap();
    let seen = std::iter::from_fn(|| events.get_message().ok()).count();
    format!("expiry events alone: {seen} of {DYING} within {} s", WATCH.as_secs())
}
