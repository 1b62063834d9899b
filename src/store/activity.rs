//! What hooks did for each device: its latest entries, kept until a week after the last.
//!
//! Writing the same entry twice keeps one, and nothing is written for a device that is gone.

use fred::prelude::Value;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::client::{BULK_CALLS, Lane};
use super::script::{Script, script};
use super::{SLICE, Store, StoreError, StoreResult};
use crate::presence::{Key, Millis, Span};

static ACTIVITY: Script = script!("activity", []);

const ENTRIES: i64 = 50;
const LIFETIME: Span = Span::seconds(7 * 86_400);

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Activity {
    #[schema(value_type = i64)]
    pub at: Millis,
    /// `northbound`, `alarm`, `scene` or `ota`.
    pub hook: String,
    /// One word, such as `raised`.
    pub outcome: String,
    pub detail: String,
    /// The ids of the deliveries that it made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deliveries: Vec<String>,
}

impl Activity {
    pub fn new(at: Millis, hook: &str, outcome: &str, detail: impl Into<String>) -> Self {
        Self { at, hook: hook.into(), outcome: outcome.into(), detail: detail.into(), deliveries: Vec::new() }
    }

    /// Stored as an array, which is short enough for Redis to keep a device's entries packed.
    fn encode(&self) -> String {
        serde_json::to_string(&(self.at, &self.hook, &self.outcome, &self.detail, &self.deliveries)).unwrap_or_default()
    }
}

impl Store {
    pub async fn record_activity(&self, entries: Vec<(Key, Activity)>) -> StoreResult<()> {
        self.write_activity(entries.into_iter().map(|(device, entry)| (device, entry.at, entry.encode())).collect())
            .await
    }

    /// Forgets what was recorded for each device up to its time.
    pub async fn forget_activity(&self, devices: Vec<(Key, Millis)>) -> StoreResult<()> {
        self.write_activity(devices.into_iter().map(|(device, at)| (device, at, String::new())).collect()).await
    }

    /// Newest first.
    pub async fn activity(&self, device: &str) -> StoreResult<Vec<Activity>> {
        let key = self.0.keys.of(self.partition_of(device)).activity(device);
        let entries: Vec<String> = self.0.redis.command(Lane::Quick, "ZREVRANGE", key, [0.into(), (-1).into()]).await?;
        entries.iter().map(|json| serde_json::from_str(json).map_err(|_| StoreError::malformed("activity"))).collect()
    }

    /// The time up to which a hook has handled the events of a device.
    pub async fn handled_until(&self, hook: &str, device: &str) -> StoreResult<Millis> {
        let (position, _) = self.hook_progress(self.partition_of(device), hook).await?;
        Ok((position.micros / 1000) as Millis)
    }

    async fn write_activity(&self, entries: Vec<(Key, Millis, String)>) -> StoreResult<()> {
        let mut calls = Vec::new();
        for (partition, entries) in self.by_partition(entries, |(device, ..)| device) {
            let names = self.0.keys.of(partition);
            for slice in entries.chunks(SLICE) {
                let (mut keys, mut arguments) = (vec![names.records()], vec![ENTRIES.into(), LIFETIME.millis().into()]);
                for (device, at, entry) in slice {
                    keys.push(names.activity(device));
                    arguments.extend([Value::from(device.as_str()), (*at).into(), entry.as_str().into()]);
                }
                calls.push(self.eval::<()>(Lane::Bulk, &ACTIVITY, keys, arguments));
            }
        }
        stream::iter(calls).buffer_unordered(BULK_CALLS / 2).try_collect().await
    }
}
