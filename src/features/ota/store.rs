//! Keeps OTA's data in Redis: each device's firmware record, each campaign's lists of devices, and the counters.

use std::collections::BTreeMap;

use super::keys;
use crate::engine::store::SLICE;
use crate::model::{Key, Millis};
use crate::redis::{CLOCK, Priority, Redis, Script, StoreError, StoreResult, UnitOfWork, Value, Wakeup, script};

pub const WAKEUP: Wakeup = Wakeup("ota");

static READ_COUNTERS: Script = script!([CLOCK], "lua/counters.lua");

const SCAN_START: &str = "0";

pub struct CampaignCounters {
    pub now: Millis,
    pub fields: BTreeMap<String, String>,
    /// The lowest score in each of the lists that were asked for.
    pub lowest: Vec<Option<Millis>>,
}

impl CampaignCounters {
    /// The value of a field, or an empty string if it is absent.
    pub fn text(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }
}

impl UnitOfWork {
    /// Replaces a device's firmware record, provided that it is still `old`.
    pub(super) fn set_firmware(&mut self, device: &str, old: &str, new: &str) {
        self.expect(keys::FIRMWARE, device, old);
        self.set(keys::FIRMWARE, device, new);
    }

    pub(super) fn count_version(&mut self, product: &str, module: &str, version: &str, change: i64) {
        let field = serde_json::json!([module, version]).to_string();
        self.increment(keys::versions(product), &field, change);
    }

    /// Adds a device to one of a campaign's lists, or removes it if `score` is `None`.
    pub(super) fn list_upgrade(&mut self, campaign: &str, list: &str, device: &str, score: Option<Millis>) {
        self.set_score(keys::upgrades(campaign, list), &format!(":{device}"), score);
        self.wake(WAKEUP);
    }

    pub(super) fn add_to_ota_counter(&mut self, field: &str, change: i64) {
        self.increment(keys::COUNTERS, field, change);
    }

    /// Sets a field, provided that it still has the value that was read into `counters`.
    pub(super) fn set_ota_counter(&mut self, counters: &CampaignCounters, field: &str, value: &str) {
        self.expect(keys::COUNTERS, field, counters.text(field));
        self.set(keys::COUNTERS, field, value);
    }
}

/// Reads OTA's data. It is written through a [`UnitOfWork`].
#[derive(Clone)]
pub struct OtaStore {
    redis: Redis,
}

impl OtaStore {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    /// Reads all counters, and the lowest score of each of `lists`, given as a campaign's id and a list's name.
    pub async fn counters(&self, lists: &[(&str, &str)]) -> StoreResult<CampaignCounters> {
        let lists = lists.iter().map(|(campaign, list)| keys::upgrades(campaign, list));
        let names = std::iter::once(keys::COUNTERS).chain(lists).collect();
        let (now, fields, lowest): (_, Vec<String>, Value) =
            self.redis.eval(Priority::High, &READ_COUNTERS, names, Vec::new()).await?;
        let fields = fields.as_chunks().0.iter().map(|[field, value]| (field.clone(), value.clone())).collect();
        Ok(CampaignCounters { now, fields, lowest: lowest.into_array().iter().map(Value::as_i64).collect() })
    }

    /// The JSON of each device's record, in the order given. It is empty for a device that has reported no version.
    pub async fn firmware(&self, devices: &[Key]) -> StoreResult<Vec<String>> {
        let mut found = Vec::new();
        for slice in devices.chunks(SLICE) {
            let fields: Vec<_> = slice.iter().map(|device| device.as_str().into()).collect();
            let values: Value = self.redis.command(Priority::Bulk, "HMGET", keys::FIRMWARE, fields).await?;
            found.extend(values.into_array().iter().map(|value| value.as_string().unwrap_or_default()));
        }
        Ok(found)
    }

    /// Scans about `count` of the devices that have a record. Also returns the cursor to continue from, unless the scan
    /// is complete.
    pub async fn devices_with_firmware(
        &self,
        cursor: Option<&str>,
        count: usize,
    ) -> StoreResult<(Vec<Key>, Option<String>)> {
        let mut devices = Vec::new();
        let keep = |device: &str, _: &[u8]| {
            devices.push(Key::trusted(device));
            Ok(())
        };
        let next =
            self.redis.scan_step(keys::FIRMWARE, cursor.unwrap_or(SCAN_START).into(), count as i64, keep).await?;
        Ok((devices, (next != SCAN_START).then_some(next)))
    }

    /// How many of a product's devices run each module and version.
    pub async fn versions(&self, product: &str) -> StoreResult<BTreeMap<(String, String), u64>> {
        let decode = |(field, count): (String, String)| serde_json::from_str(&field).ok().zip(count.parse().ok());
        let fields = self.redis.scan_all(keys::versions(product)).await?.into_iter();
        fields.map(|field| decode(field).ok_or_else(|| StoreError::malformed("count of versions"))).collect()
    }

    /// The first `limit` devices on a list whose scores are at most `until`.
    pub async fn upgrades_due(&self, campaign: &str, list: &str, until: Millis, limit: usize) -> StoreResult<Vec<Key>> {
        let range = ["-inf".into(), until.into(), "LIMIT".into(), 0.into(), (limit as i64).into()];
        Ok(devices(self.redis.command(Priority::High, "ZRANGEBYSCORE", keys::upgrades(campaign, list), range).await?))
    }

    /// A page of the concatenation of `lists`, each with its latest change first, and their total size.
    pub async fn upgrades(
        &self,
        campaign: &str,
        lists: &[&str],
        skip: usize,
        size: usize,
    ) -> StoreResult<(Vec<Key>, usize)> {
        let sets: Vec<_> = lists.iter().map(|list| keys::upgrades(campaign, list)).collect();
        let (members, total) = self.redis.newest(&sets, skip, size).await?;
        Ok((devices(members), total))
    }
}

fn devices(members: Vec<String>) -> Vec<Key> {
    members.iter().filter_map(|member| member.strip_prefix(':')).map(Key::trusted).collect()
}
