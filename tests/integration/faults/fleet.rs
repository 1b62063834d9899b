//! Devices that report, die and return, and the record of when they did.
//!
//! A device changes only some time after its last change was announced. So each change must give
//! exactly one event, and none can be put down to a death too short to notice.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::roster::{Kind, Member};
use super::site::Site;
use crate::rig::{Mqtt, North, PRODUCT, reports};

const PERIOD: Duration = Duration::from_millis(250);
/// A birth or a will that a broker has lost would be no fault of the daemon's, so it is sent again.
const RESEND: Duration = Duration::from_secs(5);
/// The chance in each round that a connected device loses its connection and is back at once.
const BLIP: f64 = 0.05;

/// For each device in turn: a time before its first report, a time before its last, and so on.
pub type Truth = BTreeMap<String, Vec<SystemTime>>;

pub fn is_alive(changes: &[SystemTime]) -> bool {
    changes.len() % 2 == 1
}

pub struct Fleet(Arc<Shared>);

#[derive(Default)]
struct Shared {
    truth: Mutex<Truth>,
    pace: Mutex<Pace>,
}

/// How freely devices die and return.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Pace {
    #[default]
    Free,
    /// Only a device whose last change has been announced by now changes again, and only once.
    OnceMore,
    /// The living live and the dead stay dead.
    Frozen,
    Ended,
}

struct Device {
    key: String,
    kind: Kind,
    mortal: bool,
    changes: usize,
    next_change: Option<Instant>,
    /// How many changes it had been through when it last sent a birth or a will, and when that was.
    told: (usize, Instant),
}

impl Device {
    fn is_alive(&self) -> bool {
        self.changes % 2 == 1
    }

    fn messages(
        &mut self,
        is_announced: bool,
        has_reconnected: bool,
        random: &mut StdRng,
    ) -> Vec<(String, &'static str)> {
        if self.kind != Kind::Connected {
            return if self.is_alive() { reports(PRODUCT, &[&self.key]) } else { Vec::new() };
        }
        let mut states = Vec::new();
        if !is_announced && (self.told.0 != self.changes || self.told.1.elapsed() > RESEND) {
            self.told = (self.changes, Instant::now());
            states.push(if self.is_alive() { "Online" } else { "Offline" });
        } else if self.is_alive() && has_reconnected {
            states.push("Online");
        } else if self.is_alive() && random.random_bool(BLIP) {
            states.extend(["Offline", "Online"]);
        }
        states.into_iter().map(|state| (format!("tele/{}/LWT", self.key), state)).collect()
    }
}

impl Fleet {
    pub fn start(site: &Site, roster: &[Member], seed: u64) -> Self {
        let shared = Arc::new(Shared::default());
        for (number, kind) in (0..).zip(Kind::ALL) {
            let device = |member: &Member| Device {
                key: member.key.clone(),
                kind,
                mortal: member.mortal,
                changes: 0,
                next_change: Some(Instant::now()),
                told: (0, Instant::now()),
            };
            let devices = roster.iter().filter(|member| member.kind == kind).map(device).collect();
            let (shared, north, mqtt) = (shared.clone(), site.north.clone(), Mqtt::to(&site.broker.port).connect());
            let random = StdRng::seed_from_u64(seed + number);
            std::thread::spawn(move || shared.live(devices, &mqtt, kind, &north, random));
        }
        Self(shared)
    }

    pub fn set_pace(&self, pace: Pace) {
        *self.0.pace.lock().unwrap() = pace;
    }

    pub fn truth(&self) -> Truth {
        self.0.truth.lock().unwrap().clone()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.set_pace(Pace::Ended);
    }
}

impl Shared {
    fn live(&self, mut devices: Vec<Device>, mqtt: &Mqtt, kind: Kind, north: &North, mut random: StdRng) {
        let (mut last_round, mut losses) = (SystemTime::now(), mqtt.losses());
        let (mut announced, mut events_read) = (BTreeMap::new(), 0);
        while *self.pace.lock().unwrap() != Pace::Ended {
            let (round, now) = (SystemTime::now(), Instant::now());
            let events = north.after(events_read);
            events_read += events.len();
            announced.extend(events.into_iter().map(|event| (event.device, event.seq)));
            let is_announced = |device: &Device| announced.get(&device.key) == Some(&(device.changes as u64));
            let pace = self.pace.lock().unwrap();
            let together = devices.iter().all(is_announced).then(|| random.random_range(6.0..12.0));
            for device in devices.iter_mut().filter(|_| *pace < Pace::Frozen) {
                let is_alive = device.is_alive();
                if device.next_change.take_if(|time| *time <= now).is_some() {
                    let mut truth = self.truth.lock().unwrap();
                    truth.entry(device.key.clone()).or_default().push(if is_alive { last_round } else { round });
                    device.changes += 1;
                } else if device.mortal && is_announced(device) && *pace == Pace::Free {
                    let wait = if kind == Kind::Together { together } else { Some(random.random_range(0.0..12.0)) };
                    device.next_change = device.next_change.or(wait.map(|wait| now + Duration::from_secs_f64(wait)));
                }
            }
            drop(pace);
            // As firmware does, devices retain their births and wills, and are born again when the broker is back.
            let has_reconnected = std::mem::replace(&mut losses, mqtt.losses()) != losses;
            let (qos, retains) = (u8::from(kind != Kind::Qos0), kind == Kind::Connected);
            let messages = |device: &mut Device| device.messages(is_announced(device), has_reconnected, &mut random);
            mqtt.send(qos, retains, devices.iter_mut().flat_map(messages));
            last_round = round;
            std::thread::sleep(PERIOD);
        }
    }
}
