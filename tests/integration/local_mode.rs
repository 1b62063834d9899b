//! `serve --local` runs its own servers, keeps their data, and leaves none of them behind.

use std::os::unix::process::CommandExt;
use std::path::Path;

use rustix::process::{Pid, kill_process, kill_process_group, test_kill_process_group};
use serde_json::json;
use tempfile::TempDir;

use crate::rig::{Daemon, Http, Launch, Mqtt, North, Port, Process, REPORT, Signal, presenced, report_topic, until};

struct Site {
    data: TempDir,
    mqtt: Port,
    redis: Port,
}

impl Site {
    fn new() -> Self {
        Self { data: TempDir::with_prefix("my data's 电 ").unwrap(), mqtt: Port::free(), redis: Port::free() }
    }

    fn launch_in(&self, data: &Path) -> Launch {
        let (mqtt, redis) = (self.mqtt.to_string(), self.redis.to_string());
        let ports = ["--mqtt-port", &mqtt, "--redis-port", &redis];
        Launch::default().args(&["--local", "--data", data.to_str().unwrap()]).args(&ports).set("LOG__FORMAT", "json")
    }

    fn launch(&self) -> Launch {
        self.launch_in(self.data.path())
    }

    fn report(&self, device: &str) {
        Mqtt::to(&self.mqtt).connect().publish(&report_topic("meter", device), REPORT);
    }

    fn is_deserted(&self) -> bool {
        !self.mqtt.is_open() && !self.redis.is_open()
    }
}

/// The ids that the daemon logged for the servers it started.
fn servers(daemon: &Daemon) -> Vec<Pid> {
    let log = daemon.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let pids: Vec<_> = lines.filter_map(|line| Pid::from_raw(line["pid"].as_i64()? as i32)).collect();
    assert_eq!(pids.len(), 2, "{log}");
    pids
}

#[test]
fn a_report_and_a_silence_are_announced_and_the_data_outlasts_a_stop() {
    let site = Site::new();
    let mut daemon = site.launch().timeout("1s").start();
    let north = North::new(&site.mqtt);
    site.report("a");
    north.until("offline", 1);
    assert_eq!(north.story("a"), ["online", "offline"]);
    assert!(daemon.process.terminate().success());
    assert!(site.is_deserted());

    daemon.restart();
    assert_eq!(daemon.device("a")["status"], "offline");
    assert!(daemon.process.terminate().success());
}

#[test]
fn ctrl_c_lets_the_daemon_drain_before_its_servers_stop() {
    let (site, http) = (Site::new(), Port::free());
    let mut command = presenced(&["serve", "--local", "--mqtt-port", &site.mqtt.to_string()]);
    command.args(["--redis-port", &site.redis.to_string()]).env("PRESENCED_HTTP__LISTEN", http.address().to_string());
    let mut daemon = Process::spawn(command.current_dir(&site.data).process_group(0));
    daemon.until_up(|| Http::new(format!("http://{}", http.address())).is_ready());
    let at_ready = daemon.log().len();
    // A terminal signals the whole foreground group.
    kill_process_group(Pid::from_raw(daemon.id() as i32).unwrap(), Signal::INT).unwrap();
    assert!(daemon.wait().success());
    let log = daemon.log();
    assert!(!log[at_ready..].contains("WARN"), "{log}");
    assert!(site.is_deserted() && site.data.path().join("presenced-data/redis").is_dir());
}

#[test]
fn nothing_outlives_kill_9_and_a_new_run_can_start_at_once() {
    let site = Site::new();
    let mut daemon = site.launch().start();
    daemon.put("/devices/a", json!({"productKey": "meter"}));
    let mut groups = servers(&daemon);
    daemon.restart();
    assert_eq!(daemon.device("a")["productKey"], "meter");
    groups.extend(servers(&daemon));
    daemon.process.kill();
    until("the servers close", || site.is_deserted());
    until("their process groups end", || groups.iter().all(|&group| !has_live_member(group)));
}

/// A process that has ended stays listed until init reaps it, which a container's init may never do.
fn has_live_member(group: Pid) -> bool {
    let Ok(processes) = std::fs::read_dir("/proc") else { return test_kill_process_group(group).is_ok() };
    let mut stats = processes.flatten().filter_map(|entry| std::fs::read_to_string(entry.path().join("stat")).ok());
    stats.any(|stat| {
        let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').collect();
        fields[0] != "Z" && fields[2] == group.as_raw_nonzero().to_string()
    })
}

#[test]
fn servers_that_crash_are_started_again() {
    let site = Site::new();
    let mut daemon = site.launch().start();
    for server in servers(&daemon) {
        kill_process(server, Signal::KILL).unwrap();
    }
    daemon.process.until_logged("redis ended");
    daemon.process.until_logged("mosquitto ended");
    until("a report gets through", || {
        site.report("a");
        daemon.device("a")["status"] == "online"
    });
    assert!(daemon.process.terminate().success());
    assert!(site.is_deserted());
}

#[test]
fn a_second_run_on_one_folder_is_refused_and_harms_nothing() {
    let site = Site::new();
    let mut first = site.launch().start();
    let refusal = Site::new().launch_in(site.data.path()).refusal();
    assert!(refusal.contains("another presenced is using the data folder"), "{refusal}");
    site.report("a");
    first.until_status("a", "online");
    assert!(first.process.terminate().success());
}

#[test]
fn a_start_that_cannot_work_says_why_and_leaves_nothing() {
    let (site, taken) = (Site::new(), Port::free());
    let refuses = |launch: Launch, cause: &str| {
        let refusal = launch.refusal();
        assert!(refusal.contains(cause), "{refusal}");
        until("the servers close", || site.is_deserted());
    };
    let _listener = taken.listen();
    refuses(site.launch().set("HTTP__LISTEN", taken.address()), &taken.address().to_string());
    refuses(site.launch().env("REDIS_SERVER", "no-such-server"), "cannot find no-such-server; install");
    refuses(site.launch().env("REDIS_SERVER", "false"), "redis ended while starting");
    let file = tempfile::NamedTempFile::new().unwrap();
    refuses(site.launch_in(file.path()), "as the data folder");
    let crowded = Site { mqtt: taken, ..Site::new() };
    refuses(crowded.launch(), "give --mqtt-port another port");
}
