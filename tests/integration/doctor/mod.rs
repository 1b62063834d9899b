//! `doctor` names what is wrong with a really misconfigured server, and the fix that it prints works.

mod broker;
mod redis;
mod timeouts;

use serde_json::{Value, json};

use crate::rig::{Daemon, Launch, Mosquitto, Port, Redis, Rig};

#[derive(Debug)]
struct Report {
    code: i32,
    findings: Vec<Value>,
}

impl Report {
    #[track_caller]
    fn on(launch: &Launch) -> Self {
        Self::listening(launch, "100ms")
    }

    #[track_caller]
    fn listening(launch: &Launch, period: &str) -> Self {
        let ran = launch.instead(&["doctor", "--json", "--listen", period]);
        assert!(!format!("{ran:?}").contains(SECRET), "{ran:?}");
        let answer: Value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"));
        assert_eq!(answer["passed"], ran.code == 0);
        Self { code: ran.code, findings: answer["findings"].as_array().unwrap().clone() }
    }

    /// Insists on a finding with this verdict that mentions `text`, and gives the lines of its fix.
    #[track_caller]
    fn finds(&self, check: &str, verdict: &str, text: &str) -> Vec<String> {
        let fits = |one: &&Value| one["check"] == check && one["verdict"] == verdict && one.to_string().contains(text);
        let Some(finding) = self.findings.iter().find(fits) else {
            panic!("no {verdict} for {check} with {text:?} in {:#}", json!(self.findings))
        };
        assert!(verdict != "failure" || self.code == 3);
        serde_json::from_value(finding["fix"].clone()).unwrap()
    }
}

/// No password may show in a report.
const SECRET: &str = "hunter2";

#[test]
fn healthy_servers_pass_and_a_running_daemon_notices_nothing() {
    let rig = Rig::with(Redis::with(&["--appendonly", "yes"]), Mosquitto::start());
    let daemon = rig.daemon().start();
    rig.bring_online(&["a"]);
    let _reports = rig.keep_reporting(&["a"]);
    let outputs = ["/message/#", "/ota/#", "/sys/+/+/thing/service/#"].map(|filter| rig.listen(filter));

    let report = Report::listening(&rig.daemon(), "2s");
    assert_eq!(report.code, 0);
    let redis = ["redis", "scripts", "expiry events", "eviction", "persistence", "memory", "clock"];
    let broker = ["broker", "watermark", "shared subscriptions", "queueing", "publishing", "subscribing"];
    redis.iter().chain(&broker).for_each(|check| drop(report.finds(check, "ok", "")));

    assert!(outputs.iter().all(|output| output.inbox().is_empty()));
    assert_eq!(rig.north.story("a"), ["online"]);
    assert_eq!(daemon.get("/stats")["total"], 1);
    assert!(!daemon.log().contains("WARN"), "{}", daemon.log());
}

#[test]
fn it_leaves_an_empty_redis_empty_and_fails_on_a_warning_only_if_strict() {
    let rig = Rig::start();
    rig.daemon().instead(&["doctor", "--listen", "100ms"]).prints(&["WARN  persistence", "0 failures, 1 warning"]);
    assert_eq!(rig.daemon().instead(&["doctor", "--listen", "100ms", "--strict"]).code, 3);
    assert_eq!(rig.redis.call::<u64>(&["DBSIZE"]), 0);
}

#[test]
fn both_servers_are_reported_when_neither_is_there() {
    let port = Port::free();
    let report = Report::on(&Daemon::at(&format!("redis://{}", port.address()), &format!("mqtt://{}", port.address())));
    report.finds("redis", "failure", "start the server, or correct the host and port in redis.url");
    report.finds("broker", "failure", "start the server, or correct the host and port in mqtt.url");
}

#[test]
fn check_config_needs_no_server_and_names_what_is_wrong() {
    let port = Port::free();
    let launch = || Daemon::at(&format!("redis://:{SECRET}@{}", port.address()), &format!("mqtt://{}", port.address()));
    let shown = launch().config("[ingest]\npresets = ['tasmota']").instead(&["check-config"]).success();
    assert!(shown.contains("valid") && shown.contains("tele/") && !shown.contains(SECRET), "{shown}");
    assert_eq!(launch().set("INSTANCE", "a").instead(&["check-config", "--json"]).json()["instance"], "a");

    for (config, words) in [
        ("[presence]\ndefault_timeot = 5", ["presence.default_timeot", "`default_timeout`"]),
        ("[http]\ntoken_file = '/no/such/file'", ["http.token_file", "/no/such/file"]),
        ("[http]\ncert_file = '/no/such/file'\nkey_file = '/no/such/file'", ["http", "/no/such/file"]),
        ("[ingest]\ntopics = ['/message/{product}/{device}']", ["ingest.topics[0]", "its own"]),
    ] {
        launch().config(config).instead(&["check-config"]).fails_with(&words);
    }
}
