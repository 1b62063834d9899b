//! Keys, users, scopes and the audit trail.

mod audit;
mod keys;
mod scopes;
mod sessions;

use serde_json::{Value, json};

use crate::rig::*;

const ADMIN: &str = "the-admin-token";

fn launch(rig: &Rig) -> Launch {
    rig.daemon().timeout("1h").set("HTTP__TOKEN", ADMIN).set("PRESENCE__FLAP_COUNT", 0)
}

fn acme() -> Value {
    json!({"attributes": {"customer": "acme"}})
}

/// A client with a new key.
fn key(daemon: &Http, name: &str, role: &str, scope: Value) -> Http {
    let created = daemon.post("/api-keys", json!({"name": name, "role": role, "scope": scope}));
    daemon.with_token(created["token"].as_str().unwrap())
}

fn status(client: &Http, method: &str, path: &str, body: Value) -> u16 {
    client.call(method, path, body).status
}

#[track_caller]
fn cli(daemon: &Daemon, arguments: &[&str]) -> Ran {
    daemon.cli(&[arguments, &["--token", ADMIN]].concat())
}
