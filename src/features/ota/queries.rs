//! Reads the upgrades of a campaign's devices, and the versions that a device or a product runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Campaigns;
use super::campaign_set::CampaignEntry;
use super::firmware::DeviceFirmware;
use super::upgrade::{Upgrade, UpgradeState};
use super::wire::{DeviceUpgrade, ModuleDistribution, ModuleVersion, UpgradeView, VersionCount, VersionDistribution};
use crate::http::Scope;
use crate::model::{Key, Selector};
use crate::redis::StoreResult;

/// How many modules a version distribution lists at most, and how many versions of each.
const MAX_SHOWN: usize = 100;

impl Campaigns {
    /// A page of a campaign's devices and their total number, or `None` if there is no such campaign.
    pub async fn devices(
        &self,
        name: &Key,
        state: Option<UpgradeState>,
        skip: usize,
        size: usize,
    ) -> StoreResult<Option<(Vec<DeviceUpgrade>, usize)>> {
        let campaign_set = self.campaign_set().await?;
        let Some(entry) = campaign_set.named(name) else { return Ok(None) };
        let states = UpgradeState::ALL.into_iter().filter(|&each| state.is_none_or(|state| state == each));
        let lists: Vec<_> = states.map(UpgradeState::name).collect();
        let (devices, total) = self.ota_store.upgrades(&entry.id, &lists, skip, size).await?;
        let mut items = Vec::new();
        for (device, json) in devices.iter().zip(self.ota_store.firmware(&devices).await?) {
            let DeviceFirmware { mut versions, upgrades, .. } = DeviceFirmware::decode(&json)?;
            if let (Some(version), Some(upgrade)) = (versions.remove(&entry.campaign.module), upgrades.get(&entry.id)) {
                items.push(DeviceUpgrade { device_key: device.clone(), version, upgrade: view(entry, upgrade) });
            }
        }
        Ok(Some((items, total)))
    }

    /// The version and the latest upgrade of each of a device's modules, sorted by module.
    pub async fn versions(&self, device: &Key) -> StoreResult<Vec<ModuleVersion>> {
        let (campaign_set, json) =
            tokio::try_join!(self.campaign_set(), self.ota_store.firmware(std::slice::from_ref(device)))?;
        let DeviceFirmware { versions, upgrades, .. } = DeviceFirmware::decode(&json.concat())?;
        let describe = |(module, version): (String, String)| {
            let entries = campaign_set.entries.iter().filter(|entry| entry.campaign.module == module);
            let upgrade =
                entries.filter_map(|entry| Some(view(entry, upgrades.get(&entry.id)?))).max_by_key(|it| it.at);
            ModuleVersion { module, version, upgrade }
        };
        Ok(versions.into_iter().map(describe).collect())
    }

    /// Counts a product's devices by version, for the module `only` or else for every module that has been reported.
    pub async fn version_distribution(
        &self,
        product: &Key,
        only: Option<&str>,
        scope: &Scope,
    ) -> StoreResult<VersionDistribution> {
        self.fleet.loaded().await?;
        let mut by_module: BTreeMap<String, Vec<VersionCount>> = BTreeMap::new();
        let selector = scope.narrow(Selector::of_product(product.clone()));
        let counts = if scope.is_limited() {
            self.count_versions(&selector).await?
        } else {
            self.ota_store.versions(product).await?
        };
        for ((module, version), devices) in counts {
            if only.is_none_or(|only| only == module) {
                by_module.entry(module).or_default().push(VersionCount { version, devices });
            }
        }
        let devices = self.fleet.index().count(&selector).total();
        let describe = |(module, mut versions): (String, Vec<VersionCount>)| {
            let unknown = devices.saturating_sub(versions.iter().map(|count| count.devices).sum());
            versions.sort_by_key(|count| Reverse(count.devices));
            versions.truncate(MAX_SHOWN);
            ModuleDistribution { module, unknown, versions }
        };
        let mut modules: Vec<_> = by_module.into_iter().map(describe).collect();
        modules.sort_by_key(|module| module.unknown);
        modules.truncate(MAX_SHOWN);
        Ok(VersionDistribution { devices, modules })
    }

    /// The stored counts are of whole products, so this reads each device.
    async fn count_versions(&self, selector: &Selector) -> StoreResult<BTreeMap<(String, String), u64>> {
        let (devices, mut counts) = (self.fleet.index().keys(selector), BTreeMap::new());
        for json in self.ota_store.firmware(&devices).await? {
            for version in DeviceFirmware::decode(&json)?.versions {
                *counts.entry(version).or_default() += 1;
            }
        }
        Ok(counts)
    }
}

fn view(entry: &CampaignEntry, upgrade: &Upgrade) -> UpgradeView {
    let Upgrade { state, attempts, at, step, failure, desc, .. } = upgrade.clone();
    UpgradeView { campaign: entry.name.clone(), state, attempts, at, step, failure, desc }
}
