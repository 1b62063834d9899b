//! What looking for incidents costs a real daemon, and how soon it names a cause in a large fleet.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rumqttc::mqttbytes::QoS;
use serde_json::{Value, json};

use crate::Servers;
use crate::load::{Tap, Wire, five_attributes, key, packets, register};
use crate::measure::{PATIENCE, cpu_of_both, median_time, megabytes, quantile, row, seconds, wait};
use crate::rig::{Answer, Daemon};

const DYING: usize = 500;
const DYING_TIMEOUT: Duration = Duration::from_secs(3);

struct Fleet {
    daemon: Daemon,
    tap: Tap,
    wire: Wire,
    servers: Servers,
}

/// Two fleets report side by side at 10,000 a second each, and only one has a rule with `groupBy`.
pub fn run(devices: usize) {
    let (round, period) = (packets("meter", 0..devices, QoS::AtMostOnce), Duration::from_micros(devices as u64 * 100));
    let group_by = json!(["site", "customer", "carrier", "model", "firmware"]);
    let fleets = [json!([]), group_by].map(|group_by| Fleet::start(devices, group_by, &round));
    let (is_measured, grouping) = (AtomicBool::new(false), &fleets[1]);
    std::thread::scope(|scope| {
        for Fleet { wire, .. } in &fleets {
            scope.spawn(|| wire.stream(&round, devices, |_| !is_measured.load(Ordering::Relaxed)));
        }
        std::thread::sleep(4 * period);
        let before = fleets.each_ref().map(Fleet::cpu);
        std::thread::sleep(3 * period);
        let [plain, grouped] = [0, 1].map(|it| (fleets[it].cpu() - before[it]) / (3 * devices) as f64 * 1e6);
        let figure = format!("{grouped:.1} µs, {:.2} times", grouped / plain);
        row("CPU per report with groupBy, without history", figure, format!("{plain:.1} µs without"));
        let [plain, grouped] = fleets.each_ref().map(|fleet| megabytes(&fleet.daemon.process, "VmRSS"));
        row("Daemon memory with groupBy", format!("{grouped:.0} MB"), format!("{plain:.0} MB without"));
        assert_eq!(grouping.daemon.get("/incidents")["total"], 0);
        is_measured.store(true, Ordering::Relaxed);
    });
    let [plain, grouping] = fleets;
    plain.list_many_alarms(devices);
    drop(grouping);
    lose_a_carrier(devices, &round);
}

/// Every third device falls silent, while others die one by one so that the delay of their verdicts can be measured.
fn lose_a_carrier(devices: usize, round: &[u8]) {
    let Fleet { daemon, tap, wire, servers: _servers } =
        &Fleet::start(devices, json!(["site", "customer", "carrier", "model", "firmware"]), round);
    daemon.put("/products/dying", json!({"timeout": DYING_TIMEOUT.as_secs()}));
    let (size, ticks) = (round.len() / devices, devices / 100);
    wire.stream(round, devices, |tick| tick + 1 < 4 * ticks);
    let (start, mut deadlines, mut named_after) = (Instant::now(), Vec::new(), None);
    for (tick, slice) in round.chunks(size * 100).cycle().enumerate().take(4 * DYING + 400) {
        std::thread::sleep(Duration::from_millis(10 * tick as u64).saturating_sub(start.elapsed()));
        let living = slice.chunks(size).zip(tick % ticks * 100..).filter(|(_, number)| number % 3 != 0);
        wire.send(&Vec::from_iter(living.flat_map(|(packet, _)| packet).copied()));
        if tick % 4 == 0 && deadlines.len() < DYING {
            let number = devices + deadlines.len();
            deadlines.push((key(number), Instant::now() + DYING_TIMEOUT));
            wire.send(&packets("dying", number..number + 1, QoS::AtMostOnce));
        }
        if tick % 20 == 0 && named_after.is_none() && daemon.get("/incidents")["total"] == 1 {
            named_after = Some(start.elapsed());
        }
    }
    assert_eq!(daemon.get("/incidents")["items"][0]["cause"], json!({"carrier": "0"}));
    row("From a carrier's failure to its incident", format!("{:.1} s", named_after.unwrap().as_secs_f64()), "");
    let late = |(device, at): (String, Instant)| {
        let (_, deadline) = deadlines.iter().find(|(other, _)| *other == device).unwrap();
        at.saturating_duration_since(*deadline).as_secs_f64() * 1000.0
    };
    let delays = Vec::from_iter(tap.take_deaths().into_iter().map(late));
    let [median, p99] = [0.5, 0.99].map(|share| quantile(delays.clone(), share));
    row("Deadline to northbound event, meanwhile", format!("median {median:.0} ms, p99 {p99:.0} ms"), "");
}

impl Fleet {
    fn start(devices: usize, group_by: Value, round: &[u8]) -> Self {
        let servers = Servers::start();
        let daemon = servers.daemon().start();
        let rule = json!({"trigger": "offline", "productKey": "meter", "level": "critical", "groupBy": group_by});
        daemon.put("/alarm-rules/down", rule);
        register(&daemon, devices, five_attributes);
        let (tap, wire) = (Tap::new(&servers.broker.port), Wire::publisher(&servers.broker.port));
        tap.bring_online(&wire, round, devices);
        Self { daemon, tap, wire, servers }
    }

    fn cpu(&self) -> f64 {
        cpu_of_both(&self.servers, &self.daemon)
    }

    fn list_many_alarms(self, devices: usize) {
        let request = self.daemon.request("PUT", "/api/v1/products/meter").body(r#"{"timeout": 1}"#);
        Answer::to(request.timeout(PATIENCE)).success();
        wait("every alarm is raised", || self.daemon.metric("presenced_alarms_raised_total") as usize >= devices);
        let first = seconds(|| drop(self.daemon.get("/alarms")));
        row(&format!("The first list of {devices} firing alarms"), format!("{first:.1} s"), "");
        for (name, path) in [
            ("A page of them", "/alarms"),
            ("Those of one site", "/alarms?attr.site=7"),
            ("Counts by site", "/alarms/counts?by=site"),
        ] {
            row(name, format!("{:.0} ms", median_time(|_| drop(self.daemon.get(path)))), "");
        }
    }
}
