//! Steps of Redis's clock, each at the moment when it could do the most harm.

use std::thread::sleep;
use std::time::Duration;

use super::TIMEOUT;
use super::fault::Fault;
use super::servers::Servers;
use super::site::Site;
use crate::rig::{Mqtt, PRODUCT, fleet, reports, stays, until, until_equal};

const PERIOD: Duration = Duration::from_millis(200);

#[test]
fn a_step_forward_that_is_too_short_for_a_gap_takes_no_device_offline_early() {
    let mut site = Site::start(Servers::single, 1);
    let (mqtt, keys) = (Mqtt::to(&site.broker.port).connect(), fleet("slow", 10));
    // The devices report in turn, so whenever the step comes, some have been silent for over a second.
    let start = |key| {
        sleep(Duration::from_millis(120));
        mqtt.repeat(Duration::from_millis(1200), reports(PRODUCT, &[key]))
    };
    let _reporting: Vec<_> = keys.iter().map(start).collect();
    site.north.until("online", keys.len());
    site.step_redis_clock(1.6);
    stays("no device goes offline", 2.0 * TIMEOUT.as_secs_f64(), || site.north.count("offline") == 0);
}

#[test]
fn after_a_step_back_of_an_hour_a_dead_daemon_is_replaced_and_deaths_are_announced() {
    let mut site = Site::start(Servers::single, 3);
    let (mqtt, living, dying) = (Mqtt::to(&site.broker.port).connect(), fleet("living", 30), fleet("dying", 60));
    let _reporting = mqtt.repeat(PERIOD, reports(PRODUCT, &living));
    site.north.until("online", living.len());
    site.daemons[0].process.kill();
    site.step_redis_clock(-3600.0);

    // These are spread over the partitions, so some are in those that the dead daemon held.
    let reporting = mqtt.repeat(PERIOD, reports(PRODUCT, &dying));
    site.north.until("online", living.len() + dying.len());
    drop(reporting);
    until_equal("the devices that went offline", || site.north.announced("offline"), dying);
    site.daemons[0].restart();
}

#[test]
fn after_a_step_back_of_an_hour_devices_still_get_their_grace() {
    let mut site = Site::start(Servers::single, 1);
    let (mqtt, keys) = (Mqtt::to(&site.broker.port).connect(), fleet("slow", 10));
    let reporting = mqtt.repeat(PERIOD, reports(PRODUCT, &keys));
    site.north.until("online", keys.len());
    site.step_redis_clock(-3600.0);
    sleep(2 * PERIOD);

    site.links[0].refuse();
    drop(reporting);
    sleep(TIMEOUT + TIMEOUT / 2);
    site.links[0].restore();
    site.daemons[0].until_ready();
    let offline = || site.north.announced("offline");
    stays("no device goes offline in its grace", TIMEOUT.as_secs_f64() / 3.0, || offline().is_empty());
    until_equal("the devices that went offline after it", offline, keys);
}

#[test]
fn a_birth_after_a_step_back_confirms_a_connection_that_a_broker_restart_put_in_doubt() {
    let mut site = Site::start(Servers::single, 1);
    let mqtt = Mqtt::to(&site.broker.port).connect();
    Fault::KillBroker.begin(&mut site, 0);
    until("the daemon misses the broker", || !site.daemons[0].is_ready());
    Fault::KillBroker.end(&mut site, 0);
    site.daemons[0].until_ready();
    site.step_redis_clock(-4.0);
    mqtt.retain("tele/plug/LWT", "Online");
    site.north.until("online", 1);
    stays("it is online", 4.0 + 1.5 * TIMEOUT.as_secs_f64(), || site.north.story("plug") == ["online"]);
}
