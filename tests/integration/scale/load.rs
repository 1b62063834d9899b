//! A fleet that reports and a client that writes, for a test to disturb.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::rig::*;

pub const TIMEOUT: &str = "2s";
const WRITE_INTERVAL: Duration = Duration::from_millis(10);

pub struct Load<'a> {
    rig: &'a Rig,
    http: Http,
    living: Vec<String>,
    dead: Vec<String>,
    reports: Repeating,
    stop: mpsc::Sender<()>,
    /// Gives each device whose registration was confirmed, and when.
    writer: JoinHandle<Vec<(String, Instant)>>,
}

impl<'a> Load<'a> {
    pub fn start(rig: &'a Rig, daemon: &Daemon) -> Self {
        let living = fleet("live", 300);
        let reports = rig.keep_reporting(&living);
        rig.north.until("online", living.len());
        let ((stop, stopped), http) = (mpsc::channel(), daemon.http.clone());
        let writer = std::thread::spawn(move || {
            let turns = (0..).take_while(|_| stopped.recv_timeout(WRITE_INTERVAL) == Err(RecvTimeoutError::Timeout));
            let register = |key: &String| http.call("PUT", &format!("/devices/{key}"), json!({"productKey": "new"}));
            let confirmed = turns.map(|number| format!("new-{number}")).filter(|key| register(key).status < 300);
            confirmed.map(|key| (key, Instant::now())).collect()
        });
        rig.north.until("add", 1);
        Self { rig, http: daemon.http.clone(), living, dead: Vec::new(), reports, stop, writer }
    }

    /// Enough devices to be in most partitions fall silent for good.
    pub fn silence_some(&mut self) {
        self.dead.extend(self.living.drain(..50));
        self.reports = self.rig.keep_reporting(&self.living);
    }

    /// Checks that exactly the silent went offline, and returns how many confirmed writes were lost.
    #[track_caller]
    pub fn finish(self, what: &str) -> usize {
        let Self { rig, http, living, dead, reports: _still_reporting, stop, writer } = self;
        rig.north.until("offline", dead.len());
        stays("only the silent go offline", 1.0, || rig.north.announced("offline") == dead);
        assert_eq!(rig.north.count("online"), living.len() + dead.len());

        drop(stop);
        let (keys, times): (Vec<_>, Vec<_>) = writer.join().unwrap().into_iter().unzip();
        let unknown = |keys: &[String]| {
            let answer = http.post("/status/query", json!({"deviceKeys": keys}));
            Vec::from_iter(keys.iter().filter(|key| answer["statuses"].get(key).is_none()).cloned())
        };
        let (lost, taken_back) = (unknown(&keys).len(), unknown(&rig.north.announced("add")));
        assert_eq!(taken_back, [""; 0], "registrations were announced, and then lost");
        let pause = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default();
        println!("{what}: {lost} of {} confirmed writes lost; the longest pause was {pause:.1?}", keys.len());
        assert_eq!(http.get("/stats")["online"], living.len());
        lost
    }
}
