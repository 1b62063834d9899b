//! A private Mosquitto that drops no message, and keeps its sessions across an orderly restart.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::brokers::search_path;
use super::{Port, Process, Signal};

const CONFIG: &str = "mosquitto.conf";
const ACL: &str = "acl";
const DATABASE: &str = "mosquitto.db";

pub struct Mosquitto {
    pub process: Process,
    pub port: Port,
    pub folder: TempDir,
}

impl Mosquitto {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// `lines` follow the usual ones in the config file, and override them.
    pub fn with(lines: &[&str]) -> Self {
        Self::configured(|port, _| usual_config(port, lines))
    }

    /// The same, and clients may do only what `acl` allows.
    pub fn with_acl(acl: &str, lines: &[&str]) -> Self {
        Self::configured(|port, folder| {
            std::fs::write(folder.join(ACL), acl).unwrap();
            format!("{}\nacl_file {ACL}", usual_config(port, lines))
        })
    }

    /// `config` makes the whole file from the port and the working folder.
    pub fn configured(config: impl FnOnce(&Port, &Path) -> String) -> Self {
        let (port, folder) = (Port::free(), TempDir::new().unwrap());
        // Started as root, it would become a user who cannot read the test's files. Others ignore the line.
        std::fs::write(folder.path().join(CONFIG), format!("user root\n{}\n", config(&port, folder.path()))).unwrap();
        Self { process: launch(&port, &folder), port, folder }
    }

    pub fn url(&self) -> String {
        format!("mqtt://{}", self.port.address())
    }

    /// Replaces the list of [`Self::with_acl`]. The broker takes it up a moment later.
    pub fn set_acl(&mut self, acl: &str) {
        std::fs::write(self.folder.path().join(ACL), acl).unwrap();
        self.process.signal(Signal::HUP);
    }

    /// Saves sessions and retained messages, and ends the broker.
    pub fn stop(&mut self) {
        self.process.terminate();
    }

    /// Starts again on the same port. A broker that has been killed comes back with what it had saved.
    pub fn restart(&mut self) {
        self.stop();
        self.process = launch(&self.port, &self.folder);
    }

    pub fn restart_empty(&mut self) {
        self.process.kill();
        std::fs::remove_file(self.folder.path().join(DATABASE)).ok();
        self.restart();
    }
}

fn usual_config(port: &Port, lines: &[&str]) -> String {
    let usual = "allow_anonymous true\nmax_queued_messages 10000000\nset_tcp_nodelay true\npersistence true";
    format!("listener {port} 127.0.0.1\n{usual}\n{}", lines.join("\n"))
}

fn launch(port: &Port, folder: &TempDir) -> Process {
    let mut process =
        Process::spawn(Command::new("mosquitto").env("PATH", search_path()).args(["-c", CONFIG]).current_dir(folder));
    process.until_up(|| port.is_open());
    process
}
