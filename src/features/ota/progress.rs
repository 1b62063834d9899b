//! How far each campaign has come, and why it makes no offers if it does not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Campaigns;
use super::campaign_set::{CampaignEntry, CampaignSet};
use super::changes::QUEUE;
use super::stats::CampaignStats;
use super::upgrade::{Failure, UpgradeState};
use crate::model::Key;
use crate::redis::StoreResult;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub name: Key,
    pub product_key: Option<Key>,
    pub module: String,
    pub version: String,
    pub state: CampaignState,
    /// How many devices the campaign has found outdated.
    pub total: i64,
    /// How many of them are in each state.
    pub statistics: BTreeMap<String, i64>,
    /// For each cause of failure, how many devices that are still outdated last failed with it.
    pub failures: BTreeMap<String, i64>,
    /// How many devices have failed their last attempt, including those that get another.
    pub failing: i64,
    /// How many attempts have failed since the campaign began.
    pub failed_attempts: i64,
    /// While the first wave lasts, how many more devices must succeed.
    pub first_wave_left: Option<i64>,
    /// Why a campaign that is neither paused nor halted makes no offers now.
    pub idle: Option<IdleReason>,
    /// The campaign that has precedence, if `idle` is `superseded`.
    pub superseded_by: Option<Key>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum IdleReason {
    NoDevices,
    NoVersions,
    Superseded,
    HigherVersion,
    UpToDate,
    NoAttempts,
    Offline,
    FirstWave,
}

impl IdleReason {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NoDevices => "it selects no device",
            Self::NoVersions => "no device of the product has reported a version of this module",
            Self::Superseded => "another campaign has precedence",
            Self::HigherVersion => "devices run a higher version, and downgrade is off",
            Self::UpToDate => "no selected device is known to be outdated",
            Self::NoAttempts => "the outdated devices have no attempts left",
            Self::Offline => "the outdated devices are offline",
            Self::FirstWave => "it waits for the first wave to succeed",
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CampaignState {
    Active,
    Paused,
    Halted,
}

impl CampaignState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Paused => "paused",
            Self::Halted => "halted",
        }
    }
}

impl Campaigns {
    /// The state of every campaign, by name.
    pub async fn states(&self) -> StoreResult<BTreeMap<Key, CampaignState>> {
        let (campaign_set, counters) = tokio::try_join!(self.campaign_set(), self.ota_store.counters(&[]))?;
        let state = |entry| state(CampaignStats { counters: &counters, entry });
        Ok(campaign_set.entries.iter().map(|entry| (entry.name.clone(), state(entry))).collect())
    }

    /// The progress of the campaign `only`, or else of every campaign, sorted by name.
    pub async fn progress(&self, only: Option<&Key>) -> StoreResult<Vec<Progress>> {
        let campaign_set = self.campaign_set().await?;
        let entries = Vec::from_iter(campaign_set.entries.iter().filter(|it| only.is_none_or(|name| *name == it.name)));
        let counters =
            self.ota_store.counters(&Vec::from_iter(entries.iter().map(|it| (it.id.as_str(), QUEUE)))).await?;
        let mut all = Vec::new();
        for (entry, next_offer) in entries.into_iter().zip(&counters.lowest) {
            let (stats, CampaignEntry { name, campaign, .. }) = (CampaignStats { counters: &counters, entry }, entry);
            let count = |name: &str| (name.to_owned(), stats.count(name));
            let idle = match state(stats) {
                CampaignState::Active => self.idle_reason(&campaign_set, stats, next_offer.is_some()).await?,
                CampaignState::Paused | CampaignState::Halted => None,
            };
            let superseding =
                superseding(&campaign_set, entry).filter(|_| matches!(idle, Some(IdleReason::Superseded)));
            all.push(Progress {
                name: name.clone(),
                product_key: campaign.selector.product_key.clone(),
                module: campaign.module.clone(),
                version: campaign.version.clone(),
                state: state(stats),
                total: stats.total(),
                statistics: UpgradeState::ALL.map(UpgradeState::name).map(count).into(),
                failures: Failure::ALL.map(Failure::name).map(count).into_iter().filter(|(_, n)| *n > 0).collect(),
                failing: stats.failing(),
                failed_attempts: stats.failed_attempts(),
                first_wave_left: stats.first_wave_left(),
                superseded_by: superseding.map(|other| other.name.clone()),
                idle,
            });
        }
        Ok(all)
    }

    async fn idle_reason(
        &self,
        campaign_set: &CampaignSet,
        stats: CampaignStats<'_>,
        has_queue: bool,
    ) -> StoreResult<Option<IdleReason>> {
        use UpgradeState::*;
        let (campaign, has) = (&stats.entry.campaign, |state: UpgradeState| stats.count(state.name()) > 0);
        if has_queue {
            return Ok((stats.offers_allowed() == 0).then_some(IdleReason::FirstWave));
        } else if has(Offered) || has(Upgrading) {
            return Ok(None);
        }
        self.fleet.loaded().await?;
        let product = campaign.selector.product_key.as_deref().unwrap_or_default();
        let versions = self.ota_store.versions(product).await?.into_keys();
        let versions = Vec::from_iter(versions.filter(|(module, _)| *module == campaign.module).map(|(_, it)| it));
        Ok(Some(if has(Pending) || has(Retrying) {
            IdleReason::Offline
        } else if self.fleet.index().count(&campaign.selector).total() == 0 {
            IdleReason::NoDevices
        } else if versions.is_empty() {
            IdleReason::NoVersions
        } else if superseding(campaign_set, stats.entry).is_some() && versions.iter().any(|it| campaign.outdates(it)) {
            IdleReason::Superseded
        } else if has(Failed) {
            IdleReason::NoAttempts
        } else if !has(Succeeded) && !campaign.downgrade && versions.iter().any(|it| campaign.is_older_than(it)) {
            IdleReason::HigherVersion
        } else {
            IdleReason::UpToDate
        }))
    }
}

fn state(stats: CampaignStats) -> CampaignState {
    match (stats.is_halted(), stats.entry.campaign.is_paused()) {
        (true, _) => CampaignState::Halted,
        (false, true) => CampaignState::Paused,
        (false, false) => CampaignState::Active,
    }
}

/// The campaign for the same product and module that has the greatest precedence, unless that is `entry` itself.
fn superseding<'a>(campaign_set: &'a CampaignSet, entry: &CampaignEntry) -> Option<&'a CampaignEntry> {
    let rivals = campaign_set.entries.iter().filter(|other| {
        let (other, own) = (&other.campaign, &entry.campaign);
        (&other.selector.product_key, &other.module) == (&own.selector.product_key, &own.module)
    });
    rivals.max_by_key(|other| other.campaign.precedence()).filter(|other| other.name != entry.name)
}
