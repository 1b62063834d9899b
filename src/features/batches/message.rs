//! The MQTT topic and payload of a batch's command, and the checks that a command must pass.

use std::collections::HashSet;

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use super::LOOKUPS_PER_LOCK;
use super::model::{Batch, Command, Step};
use super::store::BATCH_LIFETIME;
use crate::engine::fleet::{Fleet, Index};
use crate::engine::ingest::TopicRouter;
use crate::model::{DurationMs, Key, Millis};
use crate::runtime::check_rate;

/// The only service whose name spans two levels of a topic.
const SET_PROPERTIES: &str = "property/set";
const MAX_PARAMS_BYTES: usize = 64 << 10;
const MAX_TIMEOUT: DurationMs = DurationMs::seconds(8 * 3600);
/// How far a batch may fall behind its schedule. Later commands are not sent, since nobody expects them any more.
const MAX_LATENESS: DurationMs = DurationMs::seconds(15 * 60);

#[derive(Serialize)]
struct Request<'a> {
    id: String,
    version: &'static str,
    method: String,
    params: &'a RawValue,
}

pub fn topic(product: &str, device: &str, service: &str) -> String {
    format!("/sys/{product}/{device}/thing/service/{service}")
}

/// The payload, which is the same for every device.
pub fn payload(batch: &Batch) -> Bytes {
    let Command { service, params, .. } = &batch.command;
    let method = format!("thing.service.{}", service.replace('/', "."));
    serde_json::to_vec(&Request { id: batch.id.command_id(), version: "1.0", method, params })
        .unwrap_or_default()
        .into()
}

/// The device's product if the command can be sent to it now, or else the step that the device should move to.
pub fn product_if_sendable<'a>(command: &Command, index: &'a Index, device: &str) -> Result<&'a Key, Step> {
    // A device may leave the scope while the batch waits for it.
    let is_in_scope = command.scope.is_empty() || index.matches(&command.scope, device);
    match index.get(device).filter(|_| is_in_scope).ok_or(Step::Unknown)? {
        entry if entry.reachable => Ok(entry.product),
        entry if entry.enabled && command.wait_for_offline => Err(Step::Waiting),
        _ => Err(Step::Unreachable),
    }
}

/// How long after its start a batch of `size` devices may still send.
pub fn sending_time(command: &Command, size: u64) -> Millis {
    let waiting = if command.wait_for_offline { command.timeout.millis() } else { 0 };
    waiting + (size as f64 * 1000.0 / command.rate) as Millis + MAX_LATENESS.millis()
}

pub fn check(command: &Command) -> Result<(), String> {
    let Command { service, params, timeout, rate, .. } = command;
    if service != SET_PROPERTIES && Key::new(service).is_err() {
        Err(format!("service: use {SET_PROPERTIES}, or 1 to 256 bytes without /, +, # or control characters"))
    } else if !params.get().starts_with('{') {
        Err("params: it must be a JSON object".into())
    } else if params.get().len() > MAX_PARAMS_BYTES {
        Err(format!("params: it is larger than {} KiB", MAX_PARAMS_BYTES >> 10))
    } else if !(DurationMs::seconds(1)..=MAX_TIMEOUT).contains(timeout) {
        Err(format!("timeout: {timeout} is out of range; use 1s to {MAX_TIMEOUT}"))
    } else if command.track_only && command.wait_for_offline {
        Err("waitForOffline: a track-only batch sends nothing, so it waits for every device anyway".into())
    } else {
        check_rate(*rate)
    }
}

/// Checks that the command can be sent to all of `devices` before the batch expires, that replies will be received, and
/// that the daemon will not mistake the command for a message from the device.
pub fn check_deliverable(
    command: &Command,
    devices: &[Key],
    fleet: &Fleet,
    router: &TopicRouter,
) -> Result<(), String> {
    if command.track_only {
        return Ok(());
    }
    if sending_time(command, devices.len() as u64) + command.timeout.millis() > BATCH_LIFETIME.millis() {
        let (rate, size) = (command.rate, devices.len());
        return Err(format!("rate: at {rate} a second, {size} devices take longer than the 24 hours a batch is kept"));
    }
    if !router.accepts_topic(&topic("product", "device", "service_reply")) {
        return Err(
            "service: no reply could be heard, since ingest.presets lacks sagoo; add it, or use trackOnly".into()
        );
    }
    // Check one device of each product. Users' own topic patterns rarely treat a product's devices differently.
    let mut products = HashSet::new();
    let mut topics = vec![topic("product", "device", &command.service)];
    for slice in devices.chunks(LOOKUPS_PER_LOCK) {
        let index = fleet.index();
        if index.products().all(|product| products.contains(product)) {
            break;
        }
        for (device, entry) in slice.iter().filter_map(|device| Some((device, index.get(device)?))) {
            if !products.contains(entry.product) {
                products.insert(entry.product.clone());
                topics.push(topic(entry.product, device, &command.service));
            }
        }
    }
    match topics.iter().rfind(|topic| router.accepts_topic(topic)) {
        Some(topic) => Err(format!("service: a command on {topic} would count as a sign of life from the device")),
        None => Ok(()),
    }
}
