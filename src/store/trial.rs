//! Tries Redis out without changing any stored data.

use fred::prelude::Key;

use super::client::Lane;
use super::keys::CANARY_PREFIX;
use super::script::{Script, script};
use super::{Redis, Store, StoreResult};
use crate::presence;

static TRIAL: Script = script!("trial", []);

/// No device can have this key.
const NOBODY: &str = "#doctor";

impl Redis {
    /// Runs a script that writes every type of value, under a name that nobody else uses.
    pub async fn try_writing(&self, name: &str) -> StoreResult<()> {
        let key = Key::from(format!("{CANARY_PREFIX}{name}"));
        self.eval(Lane::Quick, &TRIAL, vec![key], Vec::new()).await.map(|_: i64| ())
    }

    pub fn database(&self) -> u8 {
        self.config().database.unwrap_or(0)
    }
}

impl Store {
    /// Does what a report does, for a device that does not exist.
    pub async fn try_reporting(&self) -> StoreResult<()> {
        for key in self.0.keys.statuses([NOBODY].into_iter()) {
            self.0.redis.command::<i64>(Lane::Quick, "PEXPIRE", key, [1.into()]).await?;
        }
        Ok(())
    }

    /// About `size` devices, in the order of their hashes, which is as good as chance.
    pub async fn sample(&self, size: usize) -> StoreResult<Vec<presence::Key>> {
        let (share, mut devices) = (size.div_ceil(self.partitions().len()) as i64, Vec::new());
        for partition in self.partitions() {
            let keep = |device: &str, _: &str| {
                devices.push(presence::Key::trusted(device));
                Ok(())
            };
            self.scan_step(self.0.keys.of(partition).records(), "0".into(), share, keep).await?;
        }
        Ok(devices)
    }
}
