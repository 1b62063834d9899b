//! `demo` shows transitions, its line to paste works, and it leaves nothing behind.

use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use crate::rig::{Http, Process, Signal, eventually, presenced, until};

/// The rest of the printed line that starts with `start`.
fn printed(demo: &Process, start: &str) -> String {
    eventually(start, || demo.log().lines().find_map(|line| Some(line.trim().strip_prefix(start)?.trim().to_owned())))
}

#[test]
fn two_demos_find_ports_of_their_own_and_the_pasted_line_reports_a_device() {
    let scratch = TempDir::new().unwrap();
    let mut demos = [(); 2].map(|()| Process::spawn(presenced(&["demo"]).env("TMPDIR", scratch.path())));
    let line = format!("mosquitto_pub {}", printed(&demos[0], "mosquitto_pub"));
    assert!(Process::spawn(Command::new("sh").args(["-c", &line])).wait().success());
    for text in [
        "online   all 60 simulated devices",
        "online   my-device",
        "offline  my-device",
        "offline  demo-",
        "INCIDENT site=quarry has fallen silent",
    ] {
        demos[0].until_logged(text);
    }
    let api = |demo| Http::new(printed(demo, "Console").trim_end_matches('/').to_owned());
    assert_eq!(api(&demos[0]).device("my-device")["status"], "offline");
    assert_eq!(api(&demos[1]).device("my-device")["status"], 404);

    for demo in &mut demos {
        let urls = ["Console", "Broker", "Redis"].map(|name| printed(demo, name));
        demo.signal(Signal::INT);
        assert!(demo.wait().success());
        for url in urls {
            until(&format!("{url} closes"), || TcpStream::connect(url.split('/').nth(2).unwrap()).is_err());
        }
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}
