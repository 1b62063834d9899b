//! Tokens, and what protects a daemon that has none.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::rig::*;

#[test]
fn tokens_from_files_give_all_or_reads_only() {
    let rig = Rig::start();
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let launch = rig.daemon().set("HTTP__TOKEN_FILE", file("admin", "all-of-it\r\n"));
    let daemon = launch.set("HTTP__READ_TOKEN_FILE", file("read", "look-only\n")).start();
    let statuses = |http: Http| {
        let write = http.call("PUT", "/devices/m1", json!({"productKey": "meter"}));
        let query = http.call("POST", "/status/query", json!({"deviceKeys": []}));
        [http.call("GET", "/stats", json!(null)).status, query.status, write.status]
    };
    assert_eq!(statuses(daemon.with_token("all-of-it")), [200, 200, 200]);
    assert_eq!(statuses(daemon.with_token("look-only")), [200, 200, 403]);
    assert_eq!(statuses(daemon.with_token("all-of-i")), [401; 3]);
    assert_eq!(statuses(daemon.anonymous()), [401; 3]);
    assert_eq!(daemon.with_token("look-only").get("/access")["role"], "read");
    assert_eq!(["/healthz", "/readyz", "/metrics"].map(|path| daemon.fetch(path).status), [200; 3]);
}

#[test]
fn every_described_route_asks_for_the_token() {
    let rig = Rig::start();
    let daemon = rig.daemon().set("HTTP__TOKEN", "secret").start();
    let description = daemon.get("/openapi.json");
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.contains_key("/api/v1/devices/{key}"));
    for (path, operations) in paths.iter().filter(|(path, _)| *path != "/api/v1/session") {
        for method in operations.as_object().unwrap().keys() {
            let request = daemon.anonymous().request(&method.to_uppercase(), &path.replace(['{', '}'], ""));
            assert_eq!(Answer::to(request).status, 401, "{method} {path}");
        }
    }
}

#[test]
fn without_a_token_a_page_from_elsewhere_cannot_drive_the_api() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let local = format!("localhost:{}", daemon.port);
    let status = |host: &str, origin: &str| {
        let http = daemon.with_header("Host", host).with_header("Origin", origin);
        http.call("POST", "/reports", json!([])).status
    };
    assert_eq!(status(&local, &format!("http://{local}")), 200);
    assert_eq!(status(&local, "https://example.com"), 403);
    assert_eq!(status(&local, "http://localhost:1"), 403);
    assert_eq!(status(&local, "null"), 403);
    assert_eq!(status("rebound.example.com", "http://rebound.example.com"), 403);
    assert_eq!(daemon.with_header("Host", "127.0.0.1.example.com").fetch("/api/v1/stats").status, 403);
}

#[test]
fn an_oversized_body_is_refused_before_it_is_sent() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    let mut socket = TcpStream::connect(daemon.port.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(socket, "PUT /api/v1/status HTTP/1.1\r\nHost: localhost\r\nContent-Length: 300000000\r\n\r\n").unwrap();
    let mut start = [0; 12];
    socket.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 413");
}
