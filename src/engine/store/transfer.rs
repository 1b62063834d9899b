//! Copies devices out of one Redis and into another, whether either is a cluster or not.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::keys::Partition;
use super::open::{UNFINISHED_RESTORE, check_version};
use super::{PARTITION, SLICE, Store, keys, values};
use crate::model::{Key, Millis};
use crate::redis::{CLOCK, Priority, Redis, Script, StoreError, StoreResult, Value, script};

static EXPORT: Script = script!([CLOCK, PARTITION], "lua/export.lua");
static IMPORT: Script = script!([CLOCK, PARTITION], "lua/import.lua");

/// A device's key, and the values of `export.lua`.
pub type ExportedDevice = (Key, Vec<Bytes>);

/// What is stored about the fleet as a whole.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FleetStamp {
    pub format: u32,
    pub partitions: u16,
    /// Up to when the fleet had been heard. After a restore, the time since then is a gap.
    pub heard: Option<Millis>,
}

impl Redis {
    /// `None` if it holds no data of ours, or only that of an unfinished restore.
    pub async fn fleet_stamp(&self) -> StoreResult<Option<FleetStamp>> {
        let fields = ["format", "partitions", "heard"].map(Value::from);
        let stored: Vec<Option<i64>> = self.command(Priority::High, "HMGET", keys::FLEET, fields).await?;
        let [Some(format), Some(partitions), heard] = stored[..] else { return Ok(None) };
        let stamp = FleetStamp { format: format as u32, partitions: partitions as u16, heard };
        if stamp.format == UNFINISHED_RESTORE { Ok(None) } else { check_version(stamp.format).map(|()| Some(stamp)) }
    }

    /// Keeps daemons from starting until [`Redis::finish_restore`].
    pub async fn begin_restore(&self, stamp: FleetStamp) -> StoreResult<()> {
        check_version(stamp.format)?;
        if self.fleet_stamp().await?.is_some() {
            return Err(StoreError::Conflict("this Redis holds a fleet already; restore into an empty one".into()));
        }
        self.finish_restore(FleetStamp { format: UNFINISHED_RESTORE, ..stamp }).await
    }

    pub async fn finish_restore(&self, FleetStamp { format, partitions, heard }: FleetStamp) -> StoreResult<()> {
        let fields = [("format", Some(format.into())), ("partitions", Some(partitions.into())), ("heard", heard)];
        let fields = fields.into_iter().filter_map(|(name, value)| Some([Value::from(name), value?.into()])).flatten();
        self.command::<Value>(Priority::High, "HSET", keys::FLEET, fields).await.map(drop)
    }
}

impl Store {
    pub async fn device_keys(&self, partition: Partition) -> StoreResult<Vec<Key>> {
        let mut devices = Vec::new();
        self.scan_records(partition, |device, _| devices.push(Key::trusted(device))).await?;
        devices.sort_unstable();
        devices.dedup();
        Ok(devices)
    }

    /// Each device is read at one moment. Those that are gone are left out.
    pub async fn export_devices(&self, partition: Partition, devices: &[Key]) -> StoreResult<Vec<ExportedDevice>> {
        let mut exported = Vec::new();
        for slice in devices.chunks(SLICE) {
            let names = Vec::from_iter(slice.iter().map(Key::as_str));
            let found: Value =
                self.eval_on_partition(Priority::Bulk, &EXPORT, partition, &names, values(&names)).await?;
            let parts = |value: Value| Vec::from_iter(value.into_array().into_iter().filter_map(Value::into_bytes));
            exported.extend(slice.iter().cloned().zip(found.into_array().into_iter().map(parts)));
        }
        exported.retain(|(_, parts)| parts.first().is_some_and(|record| !record.is_empty()));
        Ok(exported)
    }

    pub async fn import_devices(&self, devices: Vec<ExportedDevice>) -> StoreResult<()> {
        for (partition, devices) in self.by_partition(devices, |(device, _)| device) {
            for slice in devices.chunks(SLICE) {
                let (names, mut arguments) =
                    (Vec::from_iter(slice.iter().map(|(device, _)| device.as_str())), Vec::new());
                for (device, parts) in slice {
                    arguments.push(device.as_str().into());
                    arguments.extend(parts.iter().cloned().map(Value::from));
                }
                self.eval_on_partition::<Value>(Priority::Bulk, &IMPORT, partition, &names, arguments).await?;
            }
        }
        Ok(())
    }
}
