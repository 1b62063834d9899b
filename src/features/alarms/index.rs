//! A summary of every raised alarm in this daemon's memory, from which lists are filtered, sorted and counted.
//!
//! It is loaded at the first question. Each commit lists the alarms that it changed, so a later question reads only
//! those, and its answer includes every commit that any daemon had made.

use compact_str::CompactString;
use foldhash::HashMap;

use super::record::Alarm;
use super::store::AlarmStore;
use crate::model::{Key, Millis};
use crate::notify::severity;
use crate::redis::StoreResult;

#[derive(PartialEq)]
pub struct AlarmSummary {
    pub device: Key,
    pub rule: Key,
    pub level: CompactString,
    pub severity: u8,
    pub raised_at: Millis,
    pub resolved_at: Option<Millis>,
    pub is_acknowledged: bool,
}

#[derive(Default)]
pub struct AlarmIndex {
    /// By id.
    pub alarms: HashMap<CompactString, AlarmSummary>,
    /// How many commits it includes, and the store's count of interruptions at its load. `None` until it is loaded.
    position: Option<(i64, u64)>,
}

impl AlarmSummary {
    /// `None` for an alarm that users do not see.
    pub fn of(alarm: &Alarm) -> Option<Self> {
        Some(Self {
            raised_at: alarm.lifecycle.raised_at.filter(|_| alarm.should_be_stored())?,
            device: alarm.device.clone(),
            rule: alarm.rule.clone(),
            level: alarm.level.as_str().into(),
            severity: severity(&alarm.level),
            resolved_at: alarm.lifecycle.ended.map(|(at, _)| at),
            is_acknowledged: alarm.lifecycle.ack.is_some(),
        })
    }
}

impl AlarmIndex {
    /// `interruptions` rises whenever Redis may have lost writes.
    pub async fn refresh(&mut self, store: &AlarmStore, interruptions: u64) -> StoreResult<()> {
        let known = self.position.filter(|&(_, at_load)| at_load == interruptions).map(|(commits, _)| commits);
        let changes = store.changes_after(known).await?;
        // A daemon of an earlier release lists no changes, so the totals are compared too.
        match changes.alarms.filter(|changed| !changed.is_empty() || changes.listed == self.alarms.len()) {
            Some(changed) => self.update(store, &changed).await?,
            None => {
                *self = Self::default();
                store.scan(|alarm| self.add(alarm)).await?;
                self.update(store, &store.changes_after(Some(changes.commits)).await?.alarms.unwrap_or_default())
                    .await?;
            }
        }
        self.position = Some((changes.commits, interruptions));
        Ok(())
    }

    async fn update(&mut self, store: &AlarmStore, changed: &[(Key, String)]) -> StoreResult<()> {
        let found = store.find(changed).await?;
        changed.iter().for_each(|(_, id)| drop(self.alarms.remove(id.as_str())));
        found.into_iter().for_each(|alarm| self.add(alarm));
        Ok(())
    }

    fn add(&mut self, alarm: Alarm) {
        self.alarms.extend(AlarmSummary::of(&alarm).map(|summary| (alarm.id.into(), summary)));
    }
}
