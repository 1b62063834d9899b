//! A command to 100,000 simulated devices.

use serde_json::json;

use crate::Servers;
use crate::measure::{median_time, row, seconds, wait};
use crate::rig::{Answer, Process, presenced};

const DEVICES: usize = 100_000;

pub fn run() {
    let servers = Servers::start();
    let daemon = servers.daemon().start();
    let (url, size) = (servers.broker.url(), DEVICES.to_string());
    let _fleet =
        Process::spawn(presenced(&["simulate", "--devices", &size, "--period", "20s"]).env("PRESENCED_MQTT__URL", url));
    wait("the fleet is online", || daemon.get("/stats")["online"] == DEVICES);

    let export = daemon.fetch("/api/v1/export").text;
    let keys: Vec<_> = export
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["deviceKey"].take())
        .collect();
    let body =
        json!({"deviceKeys": keys, "service": "reboot", "params": {}, "timeout": "10s", "rate": 20_000}).to_string();
    let mut path = String::new();
    let accepted = seconds(|| {
        let batch = Answer::to(daemon.request("POST", "/api/v1/batches").body(body)).success();
        path = format!("/batches/{}", batch["id"].as_str().unwrap());
    });
    row("A batch to 100,000 devices is accepted", format!("{:.0} ms", accepted * 1000.0), "");
    row("Its progress, while it runs", format!("{:.2} ms", median_time(|_| drop(daemon.get(&path)))), "");
    wait("the batch is complete", || daemon.get(&path)["completed"] == DEVICES);
}
