//! Devices that report, die and return, and the record of when they did.
//!
//! A device changes only some time after its last change was announced. So each change must give
//! exactly one event, and none can be put down to a death too short to notice.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::site::Site;
use crate::rig::{Mqtt, North, PRODUCT, fleet, reports};

const PERIOD: Duration = Duration::from_millis(250);
/// One device in this many never dies.
const STEADY: usize = 3;

/// For each device in turn: a time before its first report, a time before its last, and so on.
pub type Truth = BTreeMap<String, Vec<SystemTime>>;

pub struct Fleet(Arc<Shared>);

#[derive(Default)]
struct Shared {
    truth: Mutex<Truth>,
    frozen: AtomicBool,
    ended: AtomicBool,
}

struct Device {
    key: String,
    mortal: bool,
    changes: usize,
    next_change: Option<Instant>,
}

impl Fleet {
    /// Half of the devices report at QoS 0, and half at QoS 1.
    pub fn start(site: &Site, size: usize, seed: u64) -> Self {
        let shared = Arc::new(Shared::default());
        for qos in [0, 1] {
            let device = |(key, index)| Device {
                key,
                mortal: index % STEADY != 0,
                changes: 0,
                next_change: Some(Instant::now()),
            };
            let devices = fleet(&format!("qos{qos}"), size / 2).into_iter().zip(0..).map(device).collect();
            let (shared, north, mqtt) = (shared.clone(), site.north.clone(), Mqtt::to(&site.broker.port).connect());
            let random = StdRng::seed_from_u64(seed + u64::from(qos));
            std::thread::spawn(move || shared.live(devices, &mqtt, qos, &north, random));
        }
        Self(shared)
    }

    /// From now on, the living live and the dead stay dead.
    pub fn freeze(&self) {
        self.0.frozen.store(true, Ordering::SeqCst);
    }

    pub fn truth(&self) -> Truth {
        self.0.truth.lock().unwrap().clone()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.0.ended.store(true, Ordering::SeqCst);
    }
}

impl Shared {
    fn live(&self, mut devices: Vec<Device>, mqtt: &Mqtt, qos: u8, north: &North, mut random: StdRng) {
        let mut last_round = SystemTime::now();
        while !self.ended.load(Ordering::SeqCst) {
            let (round, now) = (SystemTime::now(), Instant::now());
            let announced: BTreeMap<_, _> = north.all().into_iter().map(|event| (event.device, event.seq)).collect();
            for device in devices.iter_mut().filter(|_| !self.frozen.load(Ordering::SeqCst)) {
                let is_alive = device.changes % 2 == 1;
                if device.next_change.take_if(|time| *time <= now).is_some() {
                    let mut truth = self.truth.lock().unwrap();
                    truth.entry(device.key.clone()).or_default().push(if is_alive { last_round } else { round });
                    device.changes += 1;
                } else if device.mortal && announced.get(&device.key) == Some(&(device.changes as u64)) {
                    device.next_change.get_or_insert(now + Duration::from_secs_f64(random.random_range(0.0..12.0)));
                }
            }
            let living: Vec<_> = devices.iter().filter(|device| device.changes % 2 == 1).map(|one| &one.key).collect();
            mqtt.burst(qos, reports(PRODUCT, &living));
            last_round = round;
            std::thread::sleep(PERIOD);
        }
    }
}
