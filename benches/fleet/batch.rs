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
    // The default rate, and one that leaves no core free.
    for rate in [2000, 20_000] {
        let batch = json!({"deviceKeys": keys, "service": "reboot", "params": {}, "timeout": "10s", "rate": rate});
        let (body, mut path) = (batch.to_string(), String::new());
        let accepted = seconds(|| {
            let batch = Answer::to(daemon.request("POST", "/api/v1/batches").body(body)).success();
            path = format!("/batches/{}", batch["id"].as_str().unwrap());
        });
        wait("replies come in", || daemon.get(&path)["completed"].as_u64() > Some(2000));
        let progress = median_time(|_| drop(daemon.get(&path)));
        let figure = format!("accepted in {:.0} ms, progress read in {progress:.2} ms", accepted * 1000.0);
        row(&format!("A batch to 100,000 devices, at {rate} a second"), figure, "");
        wait("the batch is complete", || daemon.get(&path)["completed"] == DEVICES);
    }
}
