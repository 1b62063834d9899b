//! Alarms reach a real Alertmanager, stay firing there, and resolve.

use std::process::Command;

use super::*;

const CONFIG: &str = "
global: {resolve_timeout: 3s}
route: {receiver: pager, group_by: [alertname], group_wait: 100ms, group_interval: 200ms}
receivers: [{name: pager, webhook_configs: [{url: 'PAGER', send_resolved: true}]}]
";

pub struct Alertmanager {
    _process: Process,
    pub api: Http,
    _files: (tempfile::NamedTempFile, tempfile::TempDir, Port),
}

impl Alertmanager {
    pub fn start(pager: &Receiver) -> Self {
        let (config, folder, port) =
            (file(CONFIG.replace("PAGER", &pager.url)), tempfile::tempdir().unwrap(), Port::free());
        let program = which::which("alertmanager").unwrap_or_else(|_| "prometheus-alertmanager".into());
        let mut process = Process::spawn(Command::new(program).args([
            format!("--config.file={}", config.path().display()),
            format!("--storage.path={}", folder.path().display()),
            format!("--web.listen-address={}", port.address()),
            "--cluster.listen-address=".into(),
        ]));
        let api = Http::new(format!("http://{}", port.address()));
        process.until_up(|| api.request("GET", "/-/ready").send().is_ok_and(|answer| answer.status() == 200));
        Self { _process: process, api, _files: (config, folder, port) }
    }

    /// The labels of the alerts that are firing.
    pub fn alerts(&self) -> Vec<Value> {
        self.api
            .fetch("/api/v2/alerts")
            .success()
            .as_array()
            .unwrap()
            .iter()
            .map(|alert| alert["labels"].clone())
            .collect()
    }
}

#[test]
fn an_alarm_outlasts_the_resolve_timeout_and_ends_with_the_return() {
    let (rig, pager) = (Rig::start(), Receiver::start());
    let (manager, daemon) = (Alertmanager::start(&pager), launch(&rig).set("ALARMS__RESEND_INTERVAL", "300ms").start());
    daemon.put("/alarm-rules/down", rule(&pager, json!({"notify": [{"alertmanager": manager.api.url}]})));
    let device = "电表 \"7\"";
    fail(&daemon, &[device]);
    let labels = json!({"alertname": "down", "severity": "critical", "device": device, "product": PRODUCT});
    until_equal("the alert", || manager.alerts(), [labels]);
    until("it pages", || pager.accepted().iter().any(|page| page.json["status"] == "firing"));
    stays("it is kept firing", 3.5, || manager.alerts().len() == 1);

    set(&daemon, &[device], "online");
    let page =
        eventually("it resolves", || pager.accepted().into_iter().find(|page| page.json["status"] == "resolved"));
    let ended: jiff::Timestamp = page.json["alerts"][0]["endsAt"].as_str().unwrap().parse().unwrap();
    assert_eq!(daemon.get("/alarms")["items"][0]["resolvedAt"], ended.as_millisecond());

    daemon.cli(&["alarms", "test", "down"]).prints(&["delivered"]);
    assert_eq!(manager.alerts()[0]["test"], "true");
}
