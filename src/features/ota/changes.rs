//! Loads the firmware records of some devices, and turns the changes made to them into one transaction.
//!
//! The counts and lists of devices are updated here from the difference between the old and the new records, so they
//! always agree with the records.

use std::collections::{BTreeMap, BTreeSet};

use super::Campaigns;
use super::campaign::Campaign;
use super::campaign_set::{CampaignEntry, CampaignSet};
use super::firmware::{DeviceFirmware, DeviceState};
use super::hook::OtaHook;
use super::stats::{counter_fields, failed_attempts_field};
use super::upgrade::{Upgrade, UpgradeState};
use crate::engine::dispatch::Hook;
use crate::engine::store::StoredDevice;
use crate::model::{Activity, Key, Labels, Millis};
use crate::redis::{StoreResult, UnitOfWork};
use crate::rules::Rule;

/// The name of a campaign's list of devices that wait for an offer and can receive one. Its other lists are named after
/// the upgrade states.
pub const QUEUE: &str = "queue";

pub struct FirmwareChanges<'a> {
    campaigns: &'a Campaigns,
    campaign_set: &'a CampaignSet,
    pub transaction: UnitOfWork,
    pub records: BTreeMap<Key, DeviceFirmware>,
    /// Each record as it was read, both as JSON and decoded.
    original: BTreeMap<Key, (String, DeviceFirmware)>,
}

impl<'a> FirmwareChanges<'a> {
    pub async fn load(campaigns: &'a Campaigns, campaign_set: &'a CampaignSet, devices: &[Key]) -> StoreResult<Self> {
        let (mut original, mut records) = (BTreeMap::new(), BTreeMap::new());
        for (device, json) in devices.iter().zip(campaigns.ota_store.firmware(devices).await?) {
            let firmware = DeviceFirmware::decode(&json)?;
            records.insert(device.clone(), firmware.clone());
            original.insert(device.clone(), (json, firmware));
        }
        let mut transaction = UnitOfWork::default();
        Campaign::KIND.expect_revision(campaign_set.revision, &mut transaction);
        Ok(Self { campaigns, campaign_set, transaction, records, original })
    }

    /// Reconciles each record with the device's current presence and labels, applies `change`, and reconciles it again. A
    /// device that no longer exists loses its upgrades.
    pub async fn update(
        &mut self,
        now: Millis,
        mut change: impl FnMut(DeviceState, &mut DeviceFirmware, &mut UnitOfWork),
    ) -> StoreResult<()> {
        let devices: Vec<_> = self.records.keys().cloned().collect();
        let found = self.campaigns.store.inspect_fully(&devices).await?;
        for ((device, firmware), found) in self.records.iter_mut().zip(found) {
            let Some(StoredDevice { presence, details, .. }) = found else {
                firmware.upgrades.clear();
                continue;
            };
            let device_state = DeviceState { key: device, record: &presence.record, labels: &Labels::from(&details) };
            firmware.reconcile(device_state, self.campaign_set, now);
            change(device_state, firmware, &mut self.transaction);
            firmware.reconcile(device_state, self.campaign_set, now);
        }
        Ok(())
    }

    /// Returns the transaction that stores the changed records, and updates the counts and lists to match.
    pub fn finish(mut self) -> UnitOfWork {
        let (mut versions, mut counts) = (BTreeMap::new(), BTreeMap::new());
        let (original, records) = (std::mem::take(&mut self.original), std::mem::take(&mut self.records));
        for ((device, (json, before)), after) in original.iter().zip(records.values()) {
            let encoded = after.encode();
            if encoded == *json {
                continue;
            }
            self.transaction.set_firmware(device, json, &encoded);
            for (firmware, change) in [(before, -1), (after, 1)] {
                for (product, version) in firmware.product.iter().cycle().zip(&firmware.versions) {
                    *versions.entry((product, version)).or_default() += change;
                }
                for field in firmware.upgrades.iter().flat_map(|(id, upgrade)| counter_fields(id, upgrade)) {
                    *counts.entry(field).or_default() += change;
                }
            }
            for id in BTreeSet::from_iter(before.upgrades.keys().chain(after.upgrades.keys())) {
                self.update_lists(device, id, before.upgrades.get(id), after.upgrades.get(id));
            }
        }
        for ((product, (module, version)), change) in versions.into_iter().filter(|(_, change)| *change != 0) {
            self.transaction.count_version(product, module, version, change);
        }
        for (field, change) in counts.into_iter().filter(|(_, change)| *change != 0) {
            self.transaction.add_to_ota_counter(&field, change);
        }
        self.transaction
    }

    /// Moves a device between a campaign's lists, and records an attempt that has ended.
    fn update_lists(&mut self, device: &Key, id: &str, before: Option<&Upgrade>, after: Option<&Upgrade>) {
        let score = |upgrade: Option<&Upgrade>, list: &str| match list {
            QUEUE => upgrade?.due,
            _ => upgrade.filter(|upgrade| upgrade.state.name() == list).map(|upgrade| upgrade.at),
        };
        for list in UpgradeState::ALL.map(UpgradeState::name).into_iter().chain([QUEUE]) {
            if score(before, list) != score(after, list) {
                self.transaction.list_upgrade(id, list, device, score(after, list));
            }
        }
        if let (Some(before), Some(after), Some(entry)) = (before, after, self.campaign_set.get(id))
            && let Some((outcome, detail)) = attempt_outcome(entry, before, after)
        {
            if after.state != UpgradeState::Succeeded {
                self.transaction.add_to_ota_counter(&failed_attempts_field(id), 1);
            }
            self.transaction.count(self.campaigns.attempts.with(outcome));
            self.transaction.add_activity(device, Activity::new(after.at, OtaHook::NAME, outcome, detail));
        }
    }
}

/// The outcome and a description for the activity log, if an attempt ended between `before` and `after`.
fn attempt_outcome(
    CampaignEntry { name, campaign, .. }: &CampaignEntry,
    before: &Upgrade,
    after: &Upgrade,
) -> Option<(&'static str, String)> {
    if after.state == UpgradeState::Succeeded && before.state != after.state {
        return Some(("succeeded", format!("{name}: it runs {}", campaign.version)));
    }
    let cause = after.failure.filter(|_| after.failures > before.failures)?.name();
    let description = if after.desc.is_empty() { String::new() } else { format!(": {}", after.desc) };
    Some(("failed", format!("{name}: attempt {} of {} ({cause}{description})", after.attempts, campaign.attempts)))
}
