//! Keeps every version of the settings that leave time out of a report: schedules, the schedules of products, and
//! maintenance silences.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::dispatch::timer::Timer;
use crate::features::alarms::{Alarms, Maintenance};
use crate::model::{self, DurationMs, Key, Millis, Schedule, random_token};
use crate::notify::{Outbox, key};
use crate::redis::{Priority, RedisKey, StoreError, StoreResult, UnitOfWork, Wakeup};

/// A hash of versions as JSON, under random names.
const VERSIONS: RedisKey = key!("availability:versions");
/// A hash whose field `revisions` says which state of the settings the versions reach up to.
const STATE: RedisKey = key!("availability:state");
const REVISIONS: &str = "revisions";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Setting {
    Schedule(Key, Schedule),
    /// A product, and the name of its schedule.
    Product(Key, Key),
    Maintenance(Key, Maintenance),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Version {
    pub setting: Setting,
    /// It ends at `Millis::MAX` while it is in force.
    pub during: Range<Millis>,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct SettingsHistory {
    pub alarms: Alarms,
    pub outbox: Outbox,
    pub retention: DurationMs,
}

impl SettingsHistory {
    /// All versions, up to the settings as they are now.
    pub async fn read(&self) -> StoreResult<Vec<Version>> {
        while !self.record().await? {}
        Ok(self.stored().await?.into_iter().map(|(_, version)| version).collect())
    }

    /// Returns false if another daemon has recorded something in between.
    async fn record(&self) -> StoreResult<bool> {
        let recorded: Option<String> =
            self.outbox.store.redis().command(Priority::High, "HGET", STATE, [REVISIONS.into()]).await?;
        let policy = self.alarms.policy().await?;
        let ((silences_at, maintenance), timetable) = (policy.maintenance(), &policy.timetable);
        let revisions = format!("{} {silences_at}", timetable.revision());
        if recorded.as_ref() == Some(&revisions) {
            return Ok(true);
        }
        let schedules = timetable.schedules().map(|(name, schedule)| Setting::Schedule(name.clone(), schedule.clone()));
        let products = timetable.products().map(|(product, name)| Setting::Product(product.clone(), name.clone()));
        let maintenance = maintenance.into_iter().map(|(id, window)| Setting::Maintenance(id, window));
        let mut current = Vec::from_iter(schedules.chain(products).chain(maintenance));
        // A revision is the time of the last write in microseconds. What was there before any history has always held.
        let changed_at = |setting: &Setting| match setting {
            _ if recorded.is_none() => 0,
            Setting::Maintenance(..) => (silences_at / 1000) as Millis,
            _ => timetable.changed_at(),
        };
        let (mut work, cutoff) = (UnitOfWork::default(), model::now() - self.retention.millis());
        for (field, mut version) in self.stored().await? {
            if version.during.end < cutoff {
                work.set(VERSIONS, &field, "");
            } else if version.during.end == Millis::MAX
                && current.extract_if(.., |it| *it == version.setting).count() == 0
            {
                version.during.end = changed_at(&version.setting);
                work.set(VERSIONS, &field, serde_json::json!(version).to_string());
            }
        }
        for setting in current {
            let version = Version { during: changed_at(&setting)..Millis::MAX, setting };
            work.set(VERSIONS, &random_token(), serde_json::json!(version).to_string());
        }
        work.expect(STATE, REVISIONS, recorded.unwrap_or_default());
        work.set(STATE, REVISIONS, &revisions);
        self.outbox.commit(work).await
    }

    async fn stored(&self) -> StoreResult<Vec<(String, Version)>> {
        let decode = |(field, json): (String, String)| Some((field, serde_json::from_str(&json).ok()?));
        let fields = self
            .outbox
            .store
            .redis()
            .scan_all(VERSIONS)
            .await?
            .into_iter()
            .collect::<std::collections::BTreeMap<_, _>>();
        fields
            .into_iter()
            .map(|field| decode(field).ok_or_else(|| StoreError::malformed("version of a setting")))
            .collect()
    }
}

impl Timer for SettingsHistory {
    const WAKEUP: Wakeup = Wakeup("settings history");
    const PURPOSE: &'static str = "record schedules and silences for availability reports";

    async fn step(&mut self) -> anyhow::Result<Duration> {
        Ok(if self.record().await? { Duration::MAX } else { Duration::ZERO })
    }
}
