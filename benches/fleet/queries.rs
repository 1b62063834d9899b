//! Questions about a large fleet, snapshots of it, and a start with it.

use serde_json::{Value, json};

use crate::Servers;
use crate::load::{Tap, key};
use crate::measure::{PATIENCE, median_time, row, seconds, wait};
use crate::rig::Answer;

pub fn run(devices: usize) {
    let servers = Servers::start();
    let mut daemon = servers.daemon().start();
    let tap = Tap::new(&servers.broker.port);
    // Every other device is online. Each later snapshot turns over another twentieth of the fleet.
    let snapshot = |turned: usize| {
        let statuses: Value =
            (0..devices).map(|number| (key(number), (number + usize::from(number / 2 % 20 < turned)) % 2)).collect();
        json!({"productKey": "meter", "statuses": statuses}).to_string()
    };
    let send =
        |body: String| Answer::to(daemon.request("PUT", "/api/v1/status").body(body).timeout(PATIENCE)).success();
    send(snapshot(0));
    wait("the first snapshot is announced", || tap.online() >= devices / 2);
    let times = [1, 2, 3, 4, 5].map(|turned| {
        std::thread::sleep(std::time::Duration::from_secs(2));
        let body = snapshot(turned);
        seconds(|| assert_eq!(send(body)["changed"], devices / 20)) * 1000.0
    });
    row("A snapshot with 5% changed", format!("{:.0} ms", crate::measure::quantile(times.into(), 0.5)), "");
    std::thread::sleep(std::time::Duration::from_secs(2));

    // Answers are read but not parsed, which would cost this process more than it costs the daemon to make them.
    let ask = |method: &str, path: &str, body: &str| {
        let response = daemon.request(method, path).body(body.to_owned()).send().unwrap();
        assert!(response.status().is_success() && response.bytes().is_ok());
    };
    let floor = format!("{:.2} ms for `/healthz`", median_time(|_| ask("GET", "/healthz", "")));
    let last_page = devices / 2 / 100;
    let paths: [(&str, &dyn Fn(usize) -> String); 4] = [
        ("One device, not cached", &|run| format!("/devices/{}", key(run * 13))),
        ("Counts", &|_| "/stats".into()),
        ("A page near the end", &|run| {
            format!("/devices?status=offline&page={}", last_page.saturating_sub(run).max(1))
        }),
        ("A keyword search", &|run| format!("/devices?status=online&keyword={}", 700 + run)),
    ];
    for (name, path) in paths {
        row(name, format!("{:.2} ms", median_time(|run| ask("GET", &format!("/api/v1{}", path(run)), ""))), &floor);
    }
    let spread = |run: usize| (0..1000).map(|number| key((number * 293 + run) % devices)).collect::<Vec<_>>();
    let bodies: Vec<_> = (0..101).map(|run| json!({"deviceKeys": spread(run)}).to_string()).collect();
    row(
        "1,000 devices",
        format!("{:.2} ms", median_time(|run| ask("POST", "/api/v1/status/query", &bodies[run]))),
        &floor,
    );

    daemon.process.terminate();
    row("Start until the index is ready", format!("{:.2} s", seconds(|| daemon.restart())), "");
    assert_eq!(daemon.get("/stats")["total"], devices);
}
