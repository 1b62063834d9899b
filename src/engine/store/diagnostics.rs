//! Calls for `presenced doctor`, which test Redis without changing any stored data.

use super::Store;
use crate::model::Key;
use crate::redis::{Priority, StoreResult};

/// No device can have this key.
const NO_DEVICE: &str = "#doctor";

impl Store {
    /// Extends a status key as a report does, for a device that does not exist.
    pub async fn try_reporting(&self) -> StoreResult<()> {
        for key in self.0.keys.statuses([NO_DEVICE].into_iter()) {
            self.0.redis.command::<i64>(Priority::High, "PEXPIRE", key, [1.into()]).await?;
        }
        Ok(())
    }

    pub async fn count_devices(&self) -> StoreResult<u64> {
        let mut count = 0;
        for partition in self.partitions() {
            count +=
                self.0.redis.command::<u64>(Priority::High, "HLEN", self.0.keys.of(partition).records(), []).await?;
        }
        Ok(count)
    }

    /// Returns about `size` devices. They come in hash order, which is as good as a random sample.
    pub async fn sample(&self, size: usize) -> StoreResult<Vec<Key>> {
        let (share, mut devices) = (size.div_ceil(self.partitions().len()) as i64, Vec::new());
        for partition in self.partitions() {
            let keep = |device: &str, _: &[u8]| {
                devices.push(Key::trusted(device));
                Ok(())
            };
            self.redis().scan_step(self.0.keys.of(partition).records(), "0".into(), share, keep).await?;
        }
        Ok(devices)
    }
}
