//! One run: a site, a fleet on it, the faults that are dealt, and the checks at the end.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use super::fault::Fault;
use super::fleet::{Fleet, Pace, Truth};
use super::roster::{self, Member};
use super::servers::Servers;
use super::site::Site;
use super::tally::Tally;
use super::{TIMEOUT, alarms};
use crate::rig::{PATIENCE, Receiver, until, until_equal, within};

/// How long the daemon waits for a missing replica before it announces events without one.
const REPLICA_WAIT: Duration = Duration::from_secs(4);

pub struct Run {
    pub fleet: Fleet,
    pub site: Site,
    /// Where alarms and incidents are sent.
    _receiver: Receiver,
    roster: Vec<Member>,
    /// Devices whose alarm a power cut in a cluster may have left wrong, each with its number of changes by then.
    /// Its next change must put the alarm right.
    doubtful_alarms: BTreeMap<String, usize>,
    alarms_lost: usize,
}

/// What a run found. Each list must be empty.
#[derive(Debug)]
pub struct Outcome {
    pub tally: Tally,
    pub alarms: usize,
    pub incidents: usize,
    /// Alarms that a power cut in a cluster raised twice, or left unraised or unresolved.
    pub excused_alarms: usize,
    /// Statuses, attributes, timeouts, alarms and incidents that are wrong at the end.
    pub wrong: Vec<String>,
}

impl Outcome {
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.tally.deaths > 0, "no device died, so the run shows nothing");
        assert!(self.tally.is_clean() && self.wrong.is_empty(), "{self:#?}");
    }
}

impl Run {
    /// Registers the devices with attributes and learned timeouts, adds the alarm rules, and starts the fleet.
    pub fn start(site: Site, devices: usize, seed: u64) -> Self {
        let (roster, receiver) = (roster::roster(devices), Receiver::start());
        roster::register(&site, &roster);
        alarms::add_rule_for_each_death(&site, &receiver);
        alarms::add_rule_for_sites(&site, &receiver);
        let fleet = Fleet::start(&site, &roster, seed);
        until("the fleet is online", || site.north.count("online") >= roster.len());
        Self { fleet, site, _receiver: receiver, roster, doubtful_alarms: BTreeMap::new(), alarms_lost: 0 }
    }

    /// Begins each fault with its choice, and ends them all after `length`. They must be of different parts.
    pub fn deal(&mut self, faults: &[(Fault, usize)], length: Duration) {
        let mut faults = faults.to_vec();
        // Servers come back first, since a daemon's start waits for them.
        faults.sort_by_key(|(fault, _)| fault.part());
        let lossy = faults.iter().map(|(fault, _)| *fault).find(|fault| fault.may_lose_writes());
        let safe =
            lossy.map(|fault| self.begin_loss(if fault == Fault::PowerCut { Duration::ZERO } else { REPLICA_WAIT }));
        println!("{:6.1?} {faults:?} for {length:.1?}", self.site.timeline.time_of(SystemTime::now()));
        let victims: Vec<_> = faults.iter().map(|&(fault, choice)| fault.begin(&mut self.site, choice)).collect();
        sleep(length);
        faults.iter().zip(victims).for_each(|((fault, _), victim)| fault.end(&mut self.site, victim));
        if let Some(safe) = safe {
            self.end_loss(&safe);
        }
    }

    /// If Redis lost a change and the device changed back, neither would get an event again, and no later `seq` could
    /// be judged. So from here to [`Self::end_loss`], each device changes at most once.
    ///
    /// Returns the truth of the devices whose alarms are up to date, and so cannot be lost.
    fn begin_loss(&mut self, safe_for: Duration) -> Truth {
        self.site.servers.primary(0);
        self.site.timeline.begin_loss(safe_for);
        self.fleet.set_pace(Pace::OnceMore);
        let mut safe = self.fleet.truth();
        for device in alarms::wrong_alarms(&self.site, &safe) {
            safe.remove(&device);
        }
        safe
    }

    /// Waits until Redis has every change again, and every alarm.
    fn end_loss(&mut self, safe: &Truth) {
        self.fleet.set_pace(Pace::Frozen);
        self.site.servers.primary(0);
        self.site.timeline.end_loss();
        self.site.daemons.iter_mut().for_each(|daemon| daemon.until_ready());
        // Until a daemon has noticed the loss, it lists the statuses from before it.
        sleep(TIMEOUT);
        until_equal("what Redis lost is made up for", || self.disagreements(), [""; 0]);
        if self.is_cluster() {
            // The primary with the alarms can lose its work on events that the other primaries have marked as handled.
            let (truth, wrong) = (self.fleet.truth(), self.wrong_alarms());
            let doubtful = truth.iter().filter(|&(device, changes)| safe.get(device) != Some(changes));
            self.doubtful_alarms.extend(doubtful.map(|(device, changes)| (device.clone(), changes.len())));
            sleep(TIMEOUT / 2);
            let still_wrong = alarms::wrong_alarms(&self.site, &truth);
            self.alarms_lost += wrong.iter().filter(|device| still_wrong.contains(device)).count();
        }
        until_equal("the devices with wrong alarms", || self.wrong_alarms(), [""; 0]);
        self.fleet.set_pace(Pace::Free);
    }

    /// Stops the fleet's changes, waits for the daemons to catch up, and compares everything with the truth.
    pub fn finish(&self) -> Outcome {
        let Self { site, fleet, .. } = self;
        fleet.set_pace(Pace::Frozen);
        let truth = fleet.truth();
        let tally = || Tally::of(&truth, &site.north.mqtt.inbox(), &site.timeline);
        let wrong = || {
            let alarms = self.wrong_alarms().iter().map(|device| alarms::describe(site, &truth, device)).collect();
            let damage = roster::damage(site, &self.roster);
            [self.disagreements(), damage, alarms, alarms::stale_incidents(site, &truth)].concat()
        };
        within(PATIENCE, || {
            sleep(TIMEOUT / 4);
            (wrong().is_empty() && tally().missed.is_empty()).then_some(())
        });
        // A false verdict from the last fault would come when its grace ends.
        sleep(TIMEOUT + Duration::from_secs(1));
        let (mut wrong, raised, incidents) = (wrong(), alarms::raised(site), alarms::incidents(site));
        let (tally, mut excused_alarms) = (tally(), self.alarms_lost);
        // There may be fewer alarms than deaths, since none fires for a device that is back before its turn.
        for (device, count) in &raised {
            let extra = count.saturating_sub(truth[device].len() / 2);
            // In a cluster, an alarm can outlive its event on another primary. The repeated event then raises another.
            let repeats = tally.excused.iter().filter(|(key, state)| key == device && state == "offline").count();
            if extra <= repeats && self.is_cluster() {
                excused_alarms += extra;
            } else if extra > 0 {
                wrong.push(format!("{device} has {extra} more alarms than deaths"));
            }
        }
        let unfounded = incidents.iter().filter(|incident| !alarms::names_the_failing_site(incident));
        wrong.extend(unfounded.map(|incident| format!("an incident for devices that never died: {incident}")));
        Outcome { tally, alarms: raised.values().sum(), incidents: incidents.len(), excused_alarms, wrong }
    }

    fn is_cluster(&self) -> bool {
        matches!(self.site.servers, Servers::Cluster(_))
    }

    fn wrong_alarms(&self) -> Vec<String> {
        let truth = self.fleet.truth();
        let mut wrong = alarms::wrong_alarms(&self.site, &truth);
        wrong.retain(|device| self.doubtful_alarms.get(device) != Some(&truth[device].len()));
        wrong
    }

    fn disagreements(&self) -> Vec<String> {
        // Listing every device is costly, so waits on this do not ask often.
        sleep(TIMEOUT / 10);
        self.site.disagreements(&self.fleet.truth())
    }
}
