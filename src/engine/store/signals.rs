//! Writes signals (reports, connects, disconnects and other evidence about devices) to Redis.
//!
//! There are two paths. A report from a device that is online only extends its status key, in `reports.rs`. Every
//! other signal, and every report that this fast path cannot handle, goes to `signal.lua`.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering;

use futures::stream::{self, StreamExt};

use super::keys::Partition;
use super::{CHANGES, SHORTCUTS, SLICE, Store, codec, device_script};
use crate::model::{Evidence, Key, Millis, Refusal, RetainFlag, Signal};
use crate::redis::{Priority, Script, StoreError, StoreResult, Value};
use crate::runtime::settings::UnknownDevices;

static SIGNAL: Script = device_script!([CHANGES, SHORTCUTS], "lua/signal.lua");

/// Gives the time after which Redis must reject a write.
type WriteDeadline<'a> = &'a (dyn Fn() -> Millis + Sync);

/// The outcome of applying signals. A signal that is listed in neither field has taken effect.
#[derive(Debug, Default)]
pub struct Applied {
    pub refused: Vec<(Key, Refusal)>,
    /// Signals that may or may not have taken effect. Those of one device are in their original order.
    pub failed: Vec<Signal>,
    pub error: Option<StoreError>,
}

impl Applied {
    /// Returns the refusals or the error, for a caller that does not retry the failed signals.
    pub fn into_result(self) -> StoreResult<Vec<(Key, Refusal)>> {
        self.error.map_or(Ok(self.refused), Err)
    }
}

impl Store {
    /// Applies `reports` and then `others`, in order for each device. `reports` try the fast path first, so they must
    /// be signals that, for an online device, only extend its status key.
    pub async fn apply(&self, reports: Vec<Signal>, others: Vec<Signal>) -> Applied {
        self.apply_until(&|| Millis::MAX, reports, others).await
    }

    /// Like [`Store::apply`], but any write other than extending a key fails if it reaches Redis later than
    /// `until()`. That function is called again for each slice, because a large batch can outlast any single
    /// deadline.
    pub async fn apply_until(&self, until: WriteDeadline<'_>, reports: Vec<Signal>, others: Vec<Signal>) -> Applied {
        self.0.report_tap.note(&reports, &others);
        let mut signals = self.extend_keys(reports).await;
        signals.extend(others);
        let groups = self.by_partition(signals, |signal| &signal.device);
        let calls = groups.into_iter().map(|(partition, signals)| self.apply_in_order(partition, signals, until));
        let mut outcomes = stream::iter(calls).buffer_unordered(self.partitions().len());
        let mut applied = Applied::default();
        while let Some(outcome) = outcomes.next().await {
            applied.refused.extend(outcome.refused);
            applied.failed.extend(outcome.failed);
            applied.error = applied.error.or(outcome.error);
        }
        applied
    }

    async fn apply_in_order(
        &self,
        partition: Partition,
        mut signals: Vec<Signal>,
        until: WriteDeadline<'_>,
    ) -> Applied {
        let mut applied = Applied::default();
        for start in (0..signals.len()).step_by(SLICE) {
            match self.apply_slice(partition, &signals[start..signals.len().min(start + SLICE)], until).await {
                Ok(refused) => applied.refused.extend(refused),
                Err(error) => return Applied { failed: signals.split_off(start), error: Some(error), ..applied },
            }
        }
        applied
    }

    async fn apply_slice(
        &self,
        partition: Partition,
        signals: &[Signal],
        until: WriteDeadline<'_>,
    ) -> StoreResult<Vec<(Key, Refusal)>> {
        let devices: Vec<&str> = signals.iter().map(|signal| signal.device.as_str()).collect();
        let (remaining, _guard) = self.capacity().await;
        let registers = i64::from(self.0.presence.unknown_devices == UnknownDevices::Register);
        let binds = i64::from(self.0.presence.bind_children);
        let mut arguments: Vec<Value> = vec![registers.into(), remaining.into(), until().into(), binds.into()];
        arguments.extend(self.watch_arguments());
        arguments.push(self.prefix_length(partition));
        arguments.extend(encode(signals));
        let (size, refused): (u64, Vec<(usize, String)>) =
            self.eval_on_partition(Priority::Bulk, &SIGNAL, partition, &devices, arguments).await?;
        self.set_partition_size(partition, size);
        let named =
            |(index, refusal): (usize, String)| Some((signals.get(index)?.device.clone(), codec::variant(&refusal)?));
        Ok(refused.into_iter().filter_map(named).collect())
    }

    /// How many more devices may be registered. Near the limit it also returns a lock, which the caller holds while
    /// it adds devices, so that two calls cannot both use the remaining capacity.
    pub(super) async fn capacity(&self) -> (i64, Option<tokio::sync::MutexGuard<'_, ()>>) {
        let remaining = || {
            let size = self.0.sizes.iter().map(|size| size.load(Ordering::Relaxed)).sum();
            self.0.presence.max_devices.saturating_sub(size).min(u32::MAX.into()) as i64
        };
        let contended = (1..(4 * self.partitions().len() * SLICE) as i64).contains(&remaining());
        let guard = if contended { Some(self.0.capacity_lock.lock().await) } else { None };
        (remaining(), guard)
    }

    pub(super) fn set_partition_size(&self, partition: Partition, size: u64) {
        self.0.sizes[partition.index()].store(size, Ordering::Relaxed);
    }
}

/// The last arguments of `signal.lua`. Most signals of a large slice differ only in their device, and so share one.
fn encode(signals: &[Signal]) -> impl Iterator<Item = Value> {
    const _: () = assert!(SLICE < u8::MAX as usize, "a byte must be able to number the signals");
    let (mut descriptions, mut line) = (Vec::<String>::new(), String::new());
    let number = |signal| {
        line.clear();
        describe(signal, &mut line);
        let index = descriptions.iter().rposition(|other| *other == line).unwrap_or_else(|| {
            descriptions.push(line.clone());
            descriptions.len() - 1
        });
        index as u8 + 1
    };
    let order = Value::Bytes(signals.iter().map(number).collect());
    std::iter::once(order).chain(descriptions.into_iter().map(Value::from))
}

fn describe(signal: &Signal, line: &mut String) {
    let (verb, argument): (&str, &dyn Display) = match &signal.evidence {
        Evidence::Report => ("report", &""),
        Evidence::State { seen_at: Some(at) } => ("state", at),
        Evidence::State { seen_at: None } => ("state", &""),
        Evidence::Sleep => ("sleep", &""),
        Evidence::Connect { connection } => ("connect", connection),
        Evidence::Birth { connection } => ("birth", connection),
        Evidence::RetainedBirth { connection, trusted: true } => ("trusted_birth", connection),
        Evidence::RetainedBirth { connection, trusted: false } => ("retained_birth", connection),
        Evidence::RetainedWill => ("retained_will", &""),
        Evidence::Disconnect { connection } => ("disconnect", connection),
        Evidence::StillConnected { connection, at } => ("still_connected", &format!("{at} {connection}")),
        Evidence::StillDisconnected { connection } => ("still_disconnected", connection),
        Evidence::Snapshot(status) => ("snapshot", &status.name()),
        Evidence::GatewayDown { at } => ("gateway_down", at),
        Evidence::GatewayUp => ("gateway_up", &""),
        Evidence::Retime => ("retime", &""),
        Evidence::Note(note) => ("note", &serde_json::json!(note)),
    };
    let gateway = signal.via.as_deref().unwrap_or_default();
    let retained = match signal.retained {
        RetainFlag::No => "",
        RetainFlag::Assumed => "?",
        RetainFlag::Yes => "1",
    };
    write!(line, "{}\t{verb}\t{gateway}\t{retained}\t{argument}", signal.product).ok();
}
