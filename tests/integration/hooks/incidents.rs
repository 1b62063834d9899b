//! Devices that fail together make one incident, through a real broker and across crashes.

use std::time::Duration;

use super::*;

const SITES: usize = 4;
const PER_SITE: usize = 15;

struct Site {
    keys: Vec<String>,
    reports: Option<Repeating>,
}

impl Site {
    fn start(&mut self, rig: &Rig) {
        self.reports = Some(rig.devices.repeat(Duration::from_millis(500), reports(PRODUCT, &self.keys)));
    }
}

/// Registers the sites `s0` and so on, and a rule that groups by site.
fn register(daemon: &Http, receiver: &Receiver) -> [Site; SITES] {
    daemon.put("/alarm-rules/down", rule(receiver, json!({"groupBy": ["site", "gateway"]})));
    std::array::from_fn(|site| {
        let keys = fleet(&format!("s{site}"), PER_SITE);
        let device = |key| json!({"deviceKey": key, "productKey": PRODUCT, "attributes": {"site": format!("s{site}")}});
        daemon.post("/devices", keys.iter().map(device).collect());
        Site { keys, reports: None }
    })
}

/// Lets every site report for long enough that the daemon knows their period.
fn reporting(rig: &Rig, daemon: &Http, receiver: &Receiver) -> [Site; SITES] {
    let mut sites = register(daemon, receiver);
    sites.iter_mut().for_each(|site| site.start(rig));
    until("the cadences are saved", || {
        let saved: Vec<Vec<u8>> = rig.redis.call(&["HVALS", "presenced:{hooks}:incidents:cadences"]);
        saved.iter().map(Vec::len).sum::<usize>() == 28 * SITES * PER_SITE
    });
    sites
}

/// Brings every site online through snapshots, so that nothing is known of their reports.
fn stated(daemon: &Http, receiver: &Receiver) -> [Site; SITES] {
    let sites = register(daemon, receiver);
    sites.iter().for_each(|site| set(daemon, &site.keys, "online"));
    sites
}

/// A daemon that is killed just after a delivery makes it again, under the same id.
fn types(receiver: &Receiver) -> Vec<String> {
    let mut requests = receiver.accepted();
    requests.dedup_by_key(|request| request.headers["webhook-id"].clone());
    requests.iter().map(|request| request.json["type"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_site_is_named_once_across_a_crash_and_a_device_that_stays_down_gets_its_own_alarm() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let mut daemon = launch(&rig).timeout("8s").start();
    let mut sites = reporting(&rig, &daemon, &receiver);
    sites[2].reports = None;
    let opened = receiver.until("incident.opened", 1).remove(0);
    assert_eq!([&opened["cause"], &opened["of"]], [&json!({"site": "s2"}), &json!(PER_SITE)]);
    daemon.restart();
    assert!(until_noted(&daemon, &sites[2].keys[0], "covered").contains(opened["id"].as_str().unwrap()));
    let path = format!("/incidents/{}", opened["id"].as_str().unwrap());
    until_equal("the offline devices", || daemon.get(&path)["offline"].clone(), PER_SITE);
    assert_eq!(daemon.get("/alarms")["total"], 0);

    let stays_down = sites[2].keys.pop().unwrap();
    sites[2].start(&rig);
    assert_eq!(receiver.until("alarm.raised", 1)[0]["deviceKeys"], json!([stays_down]));
    assert_eq!(types(&receiver), ["incident.opened", "incident.resolved", "alarm.raised"]);
    let incident = daemon.get(&path);
    assert_eq!([&incident["resolution"], &incident["count"]], [&json!("recovered"), &json!(PER_SITE)]);
    let points = incident["plot"]["points"].as_array().unwrap();
    assert!(points.iter().any(|point| point["reports"].as_u64() > Some(0)));
    assert!(points.iter().any(|point| point["down"] == PER_SITE));
    daemon.cli(&["incidents", "show", incident["id"].as_str().unwrap()]).prints(&["site=s2 is back", "resolved"]);
}

#[test]
fn daemons_that_share_reports_suspect_a_site_once_and_the_suspicion_passes() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemons = ["a", "b"].map(|name| launch(&rig).set("INSTANCE", name).start());
    until_equal("both are live", || daemons[0].get("/stats")["instances"].clone(), json!(["a", "b"]));
    let mut sites = reporting(&rig, &daemons[1], &receiver);
    sites[1].reports = None;
    let opened = receiver.until("incident.opened", 1).remove(0);
    assert_eq!([&opened["cause"], &opened["suspected"]], [&json!({"site": "s1"}), &json!(true)]);
    daemons[1].cli(&["incidents", "list"]).prints(&["suspected", "site=s1", "15 of 15"]);
    sites[1].start(&rig);
    assert_eq!(receiver.until("incident.resolved", 1)[0]["resolution"], "passed");
    assert_eq!(types(&receiver), ["incident.opened", "incident.resolved"]);
    assert_eq!(rig.north.count("offline"), 0);
}

#[test]
fn a_silent_fleet_is_one_incident_but_a_lost_broker_is_none() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let proxy = Proxy::to(&rig.broker.port);
    let daemon = launch(&rig).set("MQTT__URL", proxy.url("mqtt")).start();
    let mut sites = reporting(&rig, &daemon, &receiver);
    proxy.refuse();
    until("the daemon has been blind for several periods", || {
        let watermark = daemon.get("/stats")["watermark"].as_u64().unwrap();
        std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 > watermark + 6000
    });
    proxy.restore();
    until("it hears again", || daemon.is_ready());
    stays("no incident", 4.0, || receiver.accepted().is_empty());

    sites.iter_mut().for_each(|site| site.reports = None);
    let opened = receiver.until("incident.opened", 1).remove(0);
    assert_eq!(opened["cause"], json!({}));
    assert!(opened["summary"].as_str().unwrap().contains("the broker answers"));
}

#[test]
fn children_that_time_out_before_their_gateway_belong_to_its_incident() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    stated(&daemon, &receiver);
    daemon.put("/devices/gw", json!({"productKey": PRODUCT, "timeout": "12s"}));
    let children = fleet("child", 5);
    for child in &children {
        daemon.put(&format!("/devices/{child}"), json!({"productKey": PRODUCT, "gateway": "gw", "timeout": "2s"}));
    }
    rig.bring_online(&[&children[..], &["gw".to_owned()]].concat());
    assert_eq!(receiver.until("incident.opened", 1)[0]["cause"], json!({"gateway": "gw"}));
    assert!(until_noted(&daemon, "gw", "covered").contains("incident"));
    until_equal("its devices", || daemon.get("/incidents")["items"][0]["count"].clone(), 6);
    assert_eq!(types(&receiver), ["incident.opened"]);
}

#[test]
fn a_silence_holds_an_incident_back_and_an_acknowledgement_takes_its_earlier_alarms() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    let sites = stated(&daemon, &receiver);
    let silence = daemon.post("/silences", json!({"attributes": {"site": "s0"}, "duration": "1h"}));
    set(&daemon, &sites[0].keys, "offline");
    set(&daemon, &sites[3].keys[..1], "offline");
    receiver.until("alarm.raised", 1);
    until_listed(&daemon, "/alarms?attr.site=s0", PER_SITE);
    assert_eq!(daemon.get("/incidents")["total"], 0);

    daemon.delete(&format!("/silences/{}", silence["id"].as_str().unwrap()));
    set(&daemon, &sites[3].keys[1..], "offline");
    let opened = receiver.until("incident.opened", 2);
    until_listed(&daemon, "/alarms", 1);
    let id = opened.iter().find(|it| it["cause"]["site"] == "s3").unwrap()["id"].as_str().unwrap();
    daemon.cli(&["incidents", "ack", id, "--by", "ana"]).prints(&["acknowledged by ana"]);
    assert_eq!(until_listed(&daemon, "/alarms?acknowledged=true", 1)[0]["acknowledgedBy"], "ana");
    assert_eq!(daemon.get("/incidents?state=open")["items"][1]["id"], id);
    assert_eq!(types(&receiver), ["alarm.raised", "incident.opened", "incident.opened"]);
}

#[test]
fn a_site_that_is_switched_off_by_its_schedule_is_no_incident() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    let hour = (std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 + 12) % 24;
    let window = json!({"from": format!("{hour:02}:00"), "to": format!("{hour:02}:30")});
    daemon.put("/schedules/later", json!({"timeZone": "UTC", "windows": [window]}));
    let sites = stated(&daemon, &receiver);
    for key in &sites[0].keys {
        daemon.call("PATCH", &format!("/devices/{key}"), json!({"schedule": "later"})).success();
    }
    set(&daemon, &sites[0].keys, "offline");
    set(&daemon, &sites[1].keys, "offline");
    receiver.until("incident.opened", 1);
    until_noted(&daemon, &sites[1].keys[0], "covered");
    assert_eq!(until_listed(&daemon, "/incidents", 1)[0]["cause"], json!({"site": "s1"}));
}

#[test]
fn a_rule_that_stops_grouping_withdraws_its_incident_and_bad_names_are_refused() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    let sites = stated(&daemon, &receiver);
    set(&daemon, &sites[0].keys, "offline");
    sites[0].keys.iter().for_each(|key| drop(until_noted(&daemon, key, "covered")));
    daemon.put("/alarm-rules/down", rule(&receiver, json!({})));
    assert_eq!(receiver.until("incident.resolved", 1)[0]["resolution"], "withdrawn");
    until_listed(&daemon, "/alarms?state=firing", PER_SITE);

    for changes in [
        json!({"groupBy": ["site", "site"]}),
        json!({"groupBy": ["attr.site"]}),
        json!({"groupBy": ["site"], "trigger": "online"}),
    ] {
        let answer = daemon.call("PUT", "/alarm-rules/bad", rule(&receiver, changes));
        assert_eq!((answer.status, &answer.json["field"]), (400, &json!("groupBy")));
    }
}
