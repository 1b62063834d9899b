//! The Redis side of expiry: finds devices that are due, takes them offline, settles unstable devices, and applies
//! changed timeouts to running status keys ("retiming").

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::try_join_all;

use super::keys::{CANARY_PREFIX, Partition};
use super::members::WatermarkState;
use super::{CHANGES, NEXT_DEADLINES, PARTITION, RULES, SHORTCUTS, SLICE, Store, codec, device_script, values};
use crate::model::{ConnectionDoubt, Evidence, Key, Millis, Signal};
use crate::redis::{CLOCK, ConversionResult, FromValue, Priority, RedisKey, Script, StoreResult, Value, script};

static DUE: Script = script!([CLOCK, PARTITION, NEXT_DEADLINES], "lua/due.lua");
static EXPIRIES: Script = script!([CLOCK, PARTITION, NEXT_DEADLINES], "lua/expiries.lua");
static OFFLINE: Script = device_script!([CHANGES, SHORTCUTS, NEXT_DEADLINES], "lua/offline.lua");
static SETTLE: Script = device_script!([CHANGES], "lua/settle.lua");
static DOUBT: Script = script!([CLOCK, PARTITION, RULES], "lua/doubt.lua");
static STALE: Script = device_script!([], "lua/stale.lua");

/// When the sweep of a partition next has work. All times are on Redis's clock.
#[derive(Debug, Clone, Copy)]
pub struct NextDeadlines {
    pub now: Millis,
    /// The earliest time at which a status key may expire.
    pub deadline: Option<Millis>,
    /// The time that the watermark must pass before the next device with an expired key can go offline.
    pub verdict: Option<Millis>,
    /// The earliest time at which an unstable device becomes stable.
    pub settling: Option<Millis>,
    /// Whether changed timeouts still have to be applied to some devices.
    pub retiming: bool,
}

impl FromValue for NextDeadlines {
    fn from_value(value: Value) -> ConversionResult<Self> {
        let (now, deadline, verdict, settling, retiming) = value.convert()?;
        Ok(Self { now, deadline, verdict, settling, retiming })
    }
}

pub struct DueDevices {
    /// Their keys are gone, and the watermark has passed their time.
    pub lapsed: Vec<Key>,
    /// Their deadlines are near or past. Their keys may have been extended since.
    pub near: Vec<Key>,
    pub deadlines: NextDeadlines,
}

/// When a device's status key expires, unless it reports again.
pub struct Expiry {
    pub device: Key,
    /// The first time at which the key is gone. For one that was gone already, it is `checked_at`.
    pub gone_at: Millis,
    pub checked_at: Millis,
}

/// One caller's cursor in the scan that applies changed timeouts.
#[derive(Default)]
pub struct RetimeCursor {
    finished: String,
    next: String,
}

impl Store {
    /// Lists up to `limit` devices of each kind, the earliest first. A deadline is near if it is at most `ahead` from now.
    pub async fn due(
        &self,
        partition: Partition,
        ahead: Millis,
        watermarks: WatermarkState,
        limit: usize,
    ) -> StoreResult<DueDevices> {
        let arguments = vec![ahead.into(), self.trusted_watermark(watermarks).into(), (limit as i64).into()];
        let (deadlines, lapsed, near): (Value, String, String) =
            self.eval_on_partition(Priority::High, &DUE, partition, &[], arguments).await?;
        Ok(DueDevices { lapsed: codec::keys(&lapsed), near: codec::keys(&near), deadlines: deadlines.convert()? })
    }

    /// Reads when the keys of up to [`SLICE`] devices of one partition expire, and moves their deadlines there.
    pub async fn expiries(&self, partition: Partition, devices: &[Key]) -> StoreResult<(Vec<Expiry>, NextDeadlines)> {
        let (names, arguments) = (Vec::from_iter(devices.iter().map(Key::as_str)), vec![self.prefix_length(partition)]);
        let (times, deadlines): (Value, Value) =
            self.eval_on_partition(priority_for(&names), &EXPIRIES, partition, &names, arguments).await?;
        let (times, deadlines): (Vec<Millis>, NextDeadlines) = (times.convert()?, deadlines.convert()?);
        let times = times.into_iter().chain(std::iter::repeat(deadlines.now));
        let expiry =
            |(device, gone_at): (&Key, _)| Expiry { device: device.clone(), gone_at, checked_at: deadlines.now };
        Ok((devices.iter().zip(times).map(expiry).collect(), deadlines))
    }

    /// Runs the offline script on up to [`SLICE`] devices of one partition. It checks each status key again, and
    /// takes a device offline only if its key is gone and `watermarks` shows that no report can still be on its way.
    ///
    /// It is not known when these keys expired, so a device that has not lapsed yet needs a second call.
    pub async fn offline(
        &self,
        partition: Partition,
        devices: &[Key],
        watermarks: WatermarkState,
    ) -> StoreResult<NextDeadlines> {
        self.run_offline(partition, &Vec::from_iter(devices.iter().map(Key::as_str)), watermarks, None).await
    }

    /// Like [`Store::offline`], but one call is enough once the watermark has passed all the expiries.
    pub async fn offline_after(
        &self,
        partition: Partition,
        expiries: &[Expiry],
        watermarks: WatermarkState,
    ) -> StoreResult<NextDeadlines> {
        let times = expiries.iter().map(|it| it.checked_at).min().zip(expiries.iter().map(|it| it.gone_at).max());
        let devices = Vec::from_iter(expiries.iter().map(|expiry| expiry.device.as_str()));
        self.run_offline(partition, &devices, watermarks, times).await
    }

    async fn run_offline(
        &self,
        partition: Partition,
        devices: &[&str],
        watermarks: WatermarkState,
        times: Option<(Millis, Millis)>,
    ) -> StoreResult<NextDeadlines> {
        let mut arguments: Vec<Value> =
            vec![self.trusted_watermark(watermarks).into(), watermarks.recovery.into(), watermarks.grace.into()];
        arguments.extend([watermarks.before_step.into(), self.prefix_length(partition)]);
        arguments.extend(times.into_iter().flat_map(<[Millis; 2]>::from).map(Value::from));
        self.eval_on_partition(priority_for(devices), &OFFLINE, partition, devices, arguments).await
    }

    /// [`Store::offline`] for those devices, from any partitions, that have no deadline up to `swept_until`.
    pub async fn offline_unswept(
        &self,
        devices: Vec<Key>,
        swept_until: Millis,
        watermarks: WatermarkState,
    ) -> StoreResult<()> {
        for (partition, devices) in self.by_partition(devices.iter().map(Key::as_str), |device| device) {
            for slice in devices.chunks(SLICE) {
                let key = self.0.keys.of(partition).deadlines();
                let scores: Value = self.0.redis.command(Priority::Bulk, "ZMSCORE", key, values(slice)).await?;
                let mut scores = scores.into_array().into_iter().map(|score| score.as_f64());
                let is_unswept = |_: &&str| scores.next().flatten().is_none_or(|at| at as Millis > swept_until);
                let unswept = Vec::from_iter(slice.iter().copied().filter(is_unswept));
                if !unswept.is_empty() {
                    self.run_offline(partition, &unswept, watermarks, None).await?;
                }
            }
        }
        Ok(())
    }

    /// Marks up to [`SLICE`] unstable devices as stable, if they have stopped flapping for long enough.
    pub async fn settle(&self, partition: Partition) -> StoreResult<usize> {
        self.eval_on_partition(Priority::Bulk, &SETTLE, partition, &[], vec![(SLICE as i64).into()]).await
    }

    /// Causes an expiry event now, so that a lack of events means a broken subscription even when no device is timing
    /// out.
    pub async fn expire_canary(&self, instance: &str) -> StoreResult<()> {
        let (redis, key) = (&self.0.redis, RedisKey::from(format!("{CANARY_PREFIX}{instance}")));
        redis.command::<()>(Priority::High, "SET", key.clone(), ["".into(), "PX".into(), 1.into()]).await?;
        tokio::time::sleep(Duration::from_millis(5)).await;
        // Among many keys, Redis could take minutes to notice that this one has expired. Reading it expires it at
        // once.
        redis.command(Priority::High, "PTTL", key, []).await.map(|_: i64| ())
    }

    /// The device that a key belongs to, if it is a status key.
    pub fn device_of(&self, key: &RedisKey) -> Option<Key> {
        Key::new(self.0.keys.device_of(key.as_str()?)?).ok()
    }

    /// Records that connects or disconnects may have been missed. Each connected device then has one timeout to show
    /// that it is still there. The sweep applies this to the devices.
    pub async fn doubt_connections(&self, doubt: ConnectionDoubt) -> StoreResult<()> {
        let arguments: Vec<Value> = match doubt {
            ConnectionDoubt::BrokerRestart { restored } => vec!["restart".into(), i64::from(restored).into()],
            ConnectionDoubt::MissedLog => vec!["log".into()],
            ConnectionDoubt::Reconnect => vec!["reconnect".into()],
        };
        let record = async |partition| {
            self.eval_on_partition::<i64>(Priority::High, &DOUBT, partition, &[], arguments.clone()).await?;
            self.0.deadline_changes[partition.index()].fetch_add(1, Ordering::Relaxed);
            Ok(())
        };
        try_join_all(self.partitions().map(record)).await.map(drop)
    }

    /// Applies changed timeouts to the next slice of a partition's devices. Returns false once the scan is complete.
    pub async fn retime(&self, partition: Partition, cursor: &mut RetimeCursor) -> StoreResult<bool> {
        let arguments = vec![cursor.finished.as_str().into(), cursor.next.as_str().into(), (SLICE as i64).into()];
        let (finished, next, devices): (String, String, String) =
            self.eval_on_partition(Priority::Bulk, &STALE, partition, &[], arguments).await?;
        let retime = |device: Key| Signal::new(device.clone(), device, Evidence::Retime);
        self.apply(Vec::new(), codec::keys(&devices).into_iter().map(retime).collect()).await.into_result()?;
        *cursor = RetimeCursor { finished, next };
        Ok(!cursor.finished.is_empty())
    }

    /// Whether [`Store::retime_all`] is running, in which case calling [`Store::retime`] would only repeat its work.
    pub fn is_retiming(&self) -> bool {
        self.0.retiming.try_write().is_err()
    }

    /// Returns once changed timeouts apply to every device.
    pub async fn retime_all(&self) -> StoreResult<()> {
        let _running = self.0.retiming.read().await;
        let finish = |partition| async move {
            let mut cursor = RetimeCursor::default();
            while self.retime(partition, &mut cursor).await? {}
            Ok(())
        };
        try_join_all(self.partitions().map(finish)).await.map(drop)
    }
}

/// A few timeouts should not wait behind a flood of reports.
fn priority_for(devices: &[&str]) -> Priority {
    if devices.len() <= SLICE / 4 { Priority::High } else { Priority::Bulk }
}
