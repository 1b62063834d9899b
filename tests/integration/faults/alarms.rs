//! The alarm rules of a run, and what their alarms and incidents must look like when the fleet has stopped changing.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fleet::{Truth, is_alive};
use super::roster::{Kind, MONITORED};
use super::site::{Site, pages};
use crate::rig::{Receiver, eventually};

/// Adds the rule `each`, which raises an alarm for every death.
pub fn add_rule_for_each_death(site: &Site, receiver: &Receiver) {
    let notify = json!([{"webhook": receiver.url}]);
    let rule = json!({"trigger": "offline", "level": "warning", "groupWait": "1s", "notify": notify});
    site.daemons[0].put("/alarm-rules/each", rule);
}

/// Adds the rule `sites`, which opens an incident for a site that fails.
pub fn add_rule_for_sites(site: &Site, receiver: &Receiver) {
    let notify = json!([{"webhook": receiver.url}]);
    let rule =
        json!({"trigger": "offline", "level": "critical", "tags": [MONITORED], "groupBy": ["site"], "notify": notify});
    site.daemons[0].put("/alarm-rules/sites", rule);
}

/// How many alarms the rule `each` has raised for each device.
pub fn raised(site: &Site) -> BTreeMap<String, usize> {
    count_by_device(&pages(&site.daemons[0], "/alarms?rule=each").expect("the alarms are listed"))
}

pub fn count_by_device(items: &[Value]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    items.iter().for_each(|item| *counts.entry(item["deviceKey"].as_str().unwrap().to_owned()).or_default() += 1);
    counts
}

/// Each device that is alive and has a firing alarm, or is dead and has not exactly one under the rule `each`.
pub fn wrong_alarms(site: &Site, truth: &Truth) -> Vec<String> {
    let firing = eventually("the alarms are listed", || pages(&site.daemons[0], "/alarms?state=firing"));
    let is_wrong = |&(device, changes): &(&String, &Vec<_>)| {
        let mut own = firing.iter().filter(|alarm| alarm["deviceKey"] == **device);
        if is_alive(changes) { own.next().is_some() } else { own.filter(|alarm| alarm["rule"] == "each").count() != 1 }
    };
    truth.iter().filter(is_wrong).map(|(device, _)| device.clone()).collect()
}

/// For a failure's message.
pub fn describe(site: &Site, truth: &Truth, device: &str) -> String {
    let alarms = site.daemons[0].call("GET", &format!("/alarms?device={device}&order=newest&pageSize=2"), Value::Null);
    format!("{device} has changed {} times, and its last alarms are {}", truth[device].len(), alarms.json["items"])
}

pub fn incidents(site: &Site) -> Vec<Value> {
    pages(&site.daemons[0], "/incidents?").expect("the incidents are listed")
}

/// Incidents that are open though their devices are alive.
pub fn stale_incidents(site: &Site, truth: &Truth) -> Vec<String> {
    let Some(open) = pages(&site.daemons[0], "/incidents?state=open") else {
        return vec!["the incidents are not listed".into()];
    };
    let is_down = truth.iter().any(|(key, changes)| key.starts_with(Kind::Together.prefix()) && !is_alive(changes));
    open.iter().filter(|incident| !(is_down && names_the_failing_site(incident))).map(Value::to_string).collect()
}

pub fn names_the_failing_site(incident: &Value) -> bool {
    incident["cause"] == json!({"site": "failing"})
}
