//! A real SMTP server, whose mailbox can be read over HTTP.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Http, Port, Process, until_equal};

/// Where `scripts/install-tools` puts it.
const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/bin/mailpit");

pub struct Mailpit {
    _process: Process,
    api: Http,
    pub smtp: Port,
    _held: (Port, TempDir),
}

impl Mailpit {
    pub fn start(options: &[&str]) -> Self {
        let (smtp, web, folder) = (Port::free(), Port::free(), TempDir::new().unwrap());
        let mut command = Command::new(which::which("mailpit").unwrap_or_else(|_| INSTALLED.into()));
        command.args(["--disable-version-check", "--smtp-disable-rdns"]).args(options).args([
            format!("--smtp={}", smtp.address()),
            format!("--listen={}", web.address()),
            format!("--database={}", folder.path().join("mail.db").display()),
        ]);
        let mut process = Process::spawn(&mut command);
        process.until_up(|| smtp.is_open() && web.is_open());
        Self { _process: process, api: Http::new(format!("http://{}", web.address())), smtp, _held: (web, folder) }
    }

    pub fn count(&self) -> usize {
        self.api.get("/messages")["total"].as_u64().unwrap() as usize
    }

    /// Waits for exactly `count` e-mails, and gives them from the first, each with its `Headers`.
    #[track_caller]
    pub fn until(&self, count: usize) -> Vec<Value> {
        until_equal("the number of e-mails", || self.count(), count);
        let read = |listed: &Value| {
            let path = format!("/message/{}", listed["ID"].as_str().unwrap());
            let mut mail = self.api.get(&path);
            mail["Headers"] = self.api.get(&format!("{path}/headers"));
            mail
        };
        self.api.get("/messages")["messages"].as_array().unwrap().iter().rev().map(read).collect()
    }
}
