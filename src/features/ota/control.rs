//! What operators do to a campaign that exists: pause it, resume it and roll it back, and the warnings about an edit.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::Campaigns;
use super::campaign::Campaign;
use super::campaign_set::CampaignEntry;
use super::stats::CampaignStats;
use crate::http::Problem;
use crate::model::Key;
use crate::redis::{StoreResult, UnitOfWork};
use crate::rules::Rule;

/// The earlier firmware that devices are to go back to.
#[derive(Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollback {
    /// The version to go back to
    #[arg(long = "to", id = "to", value_name = "VERSION")]
    version: String,
    /// Where devices download it
    #[arg(long = "file-url", id = "file_url", value_name = "URL")]
    url: String,
    /// The file's length in bytes
    #[arg(long)]
    size: u64,
    /// The file's checksum
    #[arg(long)]
    sign: String,
    /// The checksum's algorithm, if it is not that of the campaign
    #[arg(long, value_name = "NAME")]
    sign_method: Option<String>,
    /// Passed on to devices
    #[arg(skip)]
    #[serde(default)]
    #[schema(value_type = Object)]
    ext_data: Map<String, Value>,
}

impl Campaigns {
    /// Pauses or resumes a campaign. Resuming also lifts a halt, after which the failures so far no longer count.
    pub(super) async fn set_paused(&self, name: &Key, paused: bool) -> Result<(), Problem> {
        let campaign_set = self.campaign_set().await?;
        let entry = campaign_set.named(name).ok_or_else(|| not_found(name))?;
        while !paused && !self.lift_halt(entry).await? {}
        let change =
            |old: Option<Campaign>| Ok(Campaign { paused: Some(paused), ..old.ok_or_else(|| not_found(name))? });
        self.rules.update::<Problem>(name, false, change).await.map(drop)
    }

    /// Pauses a campaign, and starts one that takes the devices on its version back to `earlier`. Returns the name of
    /// the new campaign. Doing it again replaces that campaign.
    pub(super) async fn roll_back(&self, name: &Key, earlier: Rollback) -> Result<Key, Problem> {
        let campaign = self.rules.current().await?.get(name).cloned().ok_or_else(|| not_found(name))?;
        let Rollback { version, url, size, sign, sign_method, ext_data } = earlier;
        if campaign.is_version(&version) {
            return Err(Problem::invalid("version: use the version to go back to, not the campaign's own"));
        }
        let rollback = Campaign {
            from_version: Some(campaign.version.clone()),
            sign_method: sign_method.unwrap_or_else(|| campaign.sign_method.clone()),
            downgrade: true,
            paused: Some(false),
            version,
            url,
            size,
            sign,
            ext_data,
            ..campaign
        };
        let new_name = Key::new(&format!("{name}-rollback")).map_err(|error| Problem::invalid(error.to_string()))?;
        // The rollback takes precedence at once, so the campaign makes no more offers even if the pause fails.
        self.rules.put(&new_name, rollback).await?;
        self.set_paused(name, true).await.map(|()| new_name)
    }

    /// What replacing the stored campaign with `new` would undo.
    pub(super) async fn warnings(&self, name: &Key, new: &Campaign) -> StoreResult<Vec<String>> {
        let (campaign_set, counters) = tokio::try_join!(self.campaign_set(), self.ota_store.counters(&[]))?;
        let Some(entry @ CampaignEntry { id, file, campaign: old, .. }) = campaign_set.named(name) else {
            return Ok(Vec::new());
        };
        let before = CampaignStats { counters: &counters, entry };
        let is_same_target = (&old.selector.product_key, &old.module, &old.version)
            == (&new.selector.product_key, &new.module, &new.version);
        let edited = CampaignEntry { id: id.clone(), file: file.clone(), name: name.clone(), campaign: new.clone() };
        let stays_halted = is_same_target && CampaignStats { entry: &edited, ..before }.is_halted();
        let warnings = [
            (!is_same_target && before.total() > 0)
                .then(|| format!("this erases the progress of {} devices", before.total())),
            (before.is_halted() && !stays_halted).then(|| "this lifts the campaign's halt".to_owned()),
        ];
        Ok(warnings.into_iter().flatten().collect())
    }

    /// Returns false, and writes nothing, if the timer changed the campaign's counters in the meantime.
    async fn lift_halt(&self, entry: &CampaignEntry) -> StoreResult<bool> {
        let (counters, mut transaction) = (self.ota_store.counters(&[]).await?, UnitOfWork::default());
        CampaignStats { counters: &counters, entry }.lift_halt(&mut transaction);
        self.outbox.commit(transaction).await
    }
}

pub(super) fn not_found(name: &str) -> Problem {
    Problem::not_found(Campaign::KIND.noun, name)
}
