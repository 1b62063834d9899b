//! Finds the devices that send far more than a device should, so that people can be told which they are.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::{self, Key, Millis, Payload};
use crate::runtime::{GaugeTable, Metrics, lock};

const WINDOW: Duration = Duration::from_secs(2);
const NOISY_MESSAGES_A_SECOND: u64 = 200;
const NOISY_BYTES_A_SECOND: u64 = 512 << 10;
/// A device that sends this many times as much has its payloads merged.
const FLOOD: u64 = 10;
/// Counting every message would slow all reports down, so one in this many is counted. It is a prime, so that devices
/// which take turns are rarely in step with it.
const SAMPLE: u64 = 31;
/// A payload of this size is always counted.
const LARGE_PAYLOAD: usize = 4 << 10;
/// A noisy device is among the first to be counted in a window, so later ones can be left out.
const MAX_COUNTED: usize = 10_000;
const MAX_NAMED: usize = 10;
const NAMED_FOR: Millis = 5 * 60_000;

/// A device that has lately sent more than 200 messages or 512 KiB a second. The rates are estimates.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NoisyDevice {
    pub device_key: Key,
    pub messages_per_second: u64,
    pub bytes_per_second: u64,
    /// When it last did.
    #[schema(value_type = i64)]
    pub at: Millis,
}

impl NoisyDevice {
    /// How many times the limit it has sent, rounded down.
    fn excess(&self) -> u64 {
        (self.messages_per_second / NOISY_MESSAGES_A_SECOND).max(self.bytes_per_second / NOISY_BYTES_A_SECOND)
    }
}

/// The noisy devices that this daemon has heard. Cheap to clone.
#[derive(Clone)]
pub struct NoisyDevices(Arc<Shared>);

struct Shared {
    /// The latest first.
    named: Mutex<Vec<NoisyDevice>>,
    /// Those that sent [`FLOOD`] times too much in the last window.
    flooding: Mutex<HashSet<Key>>,
    messages: GaugeTable<1>,
    bytes: GaugeTable<1>,
}

impl NoisyDevices {
    pub fn new(metrics: &Metrics) -> Self {
        Self(Arc::new(Shared {
            named: Mutex::default(),
            flooding: Mutex::default(),
            messages: metrics.table("noisy_device_messages_per_second", "What each noisy device last sent", ["device"]),
            bytes: metrics.table("noisy_device_bytes_per_second", "The payloads of those messages", ["device"]),
        }))
    }

    pub fn named(&self) -> Vec<NoisyDevice> {
        lock(&self.0.named).clone()
    }

    /// Keeps only the newest payload on each topic of a flooding device, so that its others take no room from the
    /// fleet's. Returns how many were dropped.
    pub(super) fn merge(&self, payloads: &mut Vec<Payload>) -> usize {
        let (flooding, before, mut kept) = (lock(&self.0.flooding), payloads.len(), HashSet::default());
        if !flooding.is_empty() {
            payloads.reverse();
            payloads.retain(|it| !flooding.contains(&it.device) || kept.insert((it.device.clone(), it.topic.clone())));
            payloads.reverse();
        }
        before - payloads.len()
    }

    fn update(&self, noisy: Vec<NoisyDevice>) {
        *lock(&self.0.flooding) =
            noisy.iter().filter(|device| device.excess() >= FLOOD).map(|device| device.device_key.clone()).collect();
        let (mut named, now) = (lock(&self.0.named), model::now());
        let is_named = |device: &&NoisyDevice| named.iter().any(|other| other.device_key == device.device_key);
        if let Some(NoisyDevice { device_key, messages_per_second, bytes_per_second, .. }) =
            noisy.iter().find(|it| !is_named(it))
            && named.len() < MAX_NAMED
        {
            tracing::warn!(device = %device_key, messages_per_second, bytes_per_second, "a device is noisy");
        }
        let all = noisy.into_iter().chain(named.drain(..).filter(|device| now - device.at < NAMED_FOR));
        *named = all.unique_by(|device| device.device_key.clone()).take(MAX_NAMED).collect();
        self.0.messages.replace(named.iter().map(|it| ([it.device_key.as_str()], it.messages_per_second)));
        self.0.bytes.replace(named.iter().map(|it| ([it.device_key.as_str()], it.bytes_per_second)));
    }
}

/// Counts the messages of each device, and updates [`NoisyDevices`] at the end of each window.
pub(super) struct NoiseMeter {
    noisy: NoisyDevices,
    started: Instant,
    seen: u64,
    /// Messages and bytes.
    counts: HashMap<Key, (u64, u64)>,
}

impl NoiseMeter {
    pub fn new(noisy: NoisyDevices) -> Self {
        Self { noisy, started: Instant::now(), seen: 0, counts: HashMap::default() }
    }

    pub fn count(&mut self, device: &Key, bytes: usize) {
        self.seen += 1;
        let weight = match bytes {
            LARGE_PAYLOAD.. => 1,
            _ if self.seen.is_multiple_of(SAMPLE) => SAMPLE,
            _ => return,
        };
        if self.counts.len() < MAX_COUNTED || self.counts.contains_key(device) {
            let (messages, total) = self.counts.entry(device.clone()).or_default();
            (*messages, *total) = (*messages + weight, *total + weight * bytes as u64);
        }
    }

    pub fn restart_window(&mut self) {
        self.counts.clear();
        self.started = Instant::now();
    }

    pub fn end_window_if_due(&mut self) {
        let length = self.started.elapsed();
        if length < WINDOW {
            return;
        }
        let (at, rate) = (model::now(), |count: u64| (count as f64 / length.as_secs_f64()) as u64);
        let devices = self.counts.drain().map(|(device_key, (messages, bytes))| NoisyDevice {
            device_key,
            messages_per_second: rate(messages),
            bytes_per_second: rate(bytes),
            at,
        });
        self.noisy.update(devices.filter(|it| it.excess() > 0).sorted_by_key(|it| Reverse(it.excess())).collect());
        self.started = Instant::now();
    }
}
