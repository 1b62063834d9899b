//! A rolling upgrade under load, from the release that `RELEASED_BINARY` names to the binary under test.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::fleet::{Fleet, Pace};
use super::roster::roster;
use super::servers::Servers;
use super::site::Site;
use super::tally::Tally;
use super::{TIMEOUT, alarms};
use crate::rig::{Receiver, stays, until, until_equal};

const DEVICES: usize = 300;
/// How many devices die under each mix of old and new daemons.
const DEATHS_PER_STAGE: usize = 100;

#[test]
#[ignore = "needs RELEASED_BINARY; scripts/test-upgrade runs it"]
fn three_daemons_are_replaced_one_at_a_time() {
    let released = PathBuf::from(std::env::var_os("RELEASED_BINARY").expect("RELEASED_BINARY names the old binary"));
    let (mut site, receiver) = (Site::running(Some(&released), Servers::single, 3), Receiver::start());
    alarms::add_rule_for_each_death(&site, &receiver);
    site.daemons[0].put("/scenes/tell", json!({"trigger": "offline", "actions": [{"webhook": receiver.url}]}));
    let fleet = Fleet::start(&site, &roster(DEVICES), 1);
    let north = site.north.clone();
    let run_a_stage = || north.until("offline", north.count("offline") + DEATHS_PER_STAGE);
    run_a_stage();
    for daemon in &mut site.daemons {
        daemon.upgrade();
        run_a_stage();
    }

    fleet.set_pace(Pace::Frozen);
    let truth = fleet.truth();
    let tally = || Tally::of(&truth, &north.mqtt.inbox(), &site.timeline);
    until_equal("the changes with no event", || tally().missed, [""; 0]);
    until_equal("the wrong statuses", || site.disagreements(&truth), [""; 0]);
    until_equal("the devices with wrong alarms", || alarms::wrong_alarms(&site, &truth), [""; 0]);
    let deaths = truth.iter().map(|(device, changes)| (device.clone(), changes.len() / 2));
    let deaths: BTreeMap<_, _> = deaths.filter(|&(_, count)| count > 0).collect();
    let returns: usize = truth.values().map(|changes| (changes.len() - 1) / 2).sum();
    assert_eq!(alarms::raised(&site), deaths);

    let scenes = || alarms::count_by_device(&sent(&receiver, "scene.triggered"));
    let alarms_in = |kind| sent(&receiver, kind).iter().map(|data| data["count"].as_u64().unwrap() as usize).sum();
    let webhooks = || (alarms_in("alarm.raised"), alarms_in("alarm.resolved"), scenes());
    let expected = (deaths.values().sum::<usize>(), returns, deaths);
    until_equal("the alarms raised, those resolved, and the scenes run", webhooks, expected.clone());
    stays("nothing is sent twice", TIMEOUT.as_secs_f64(), || webhooks() == expected);
    until("every daemon is ready", || site.daemons.iter().all(|daemon| daemon.is_ready()));
    let tally = tally();
    assert!(tally.is_clean(), "{tally:#?}");
    println!("{} changes, {} redelivered; {} alarms and as many scenes", tally.changes, tally.redelivered, expected.0);
}

/// The `data` of the webhooks of one type. A retry has the same `webhook-id`, and is left out.
fn sent(receiver: &Receiver, kind: &str) -> Vec<Value> {
    let mut ids = HashSet::new();
    let requests = receiver.accepted().into_iter().filter(|request| ids.insert(request.headers["webhook-id"].clone()));
    requests.filter(|request| request.json["type"] == kind).map(|request| request.json["data"].clone()).collect()
}
