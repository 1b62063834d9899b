//! Firmware: which versions devices run, and campaigns that offer them another.
//!
//! Each device has a sheet of its versions and upgrades. The [`OtaHook`] changes sheets as devices speak, and the
//! [`OtaTimer`] as time passes. An offer is posted in the transaction that records it, so none is lost or doubled.

mod campaign;
mod figures;
mod hook;
mod ledger;
mod roster;
mod sheet;
mod timer;
mod upgrade;
mod version;
mod view;

use std::sync::Arc;

pub use campaign::Campaign;
pub use hook::OtaHook;
pub use timer::OtaTimer;
pub use upgrade::UpgradeState;
pub use view::{CampaignState, DeviceUpgrade, ModuleVersion, Progress, Spread};

use self::figures::Figures;
use self::roster::{Entry, Roster};
use super::rules::{RuleError, Rules};
use crate::fleet::Fleet;
use crate::ingest::Router;
use crate::presence::Key;
use crate::runtime::{Counter, Labelled, Metrics};
use crate::store::{Bell, Store, StoreResult, Transaction};

/// What the hook, the timer and the API share. Cheap to clone.
#[derive(Clone)]
pub struct Campaigns {
    pub rules: Rules<Campaign>,
    store: Store,
    fleet: Fleet,
    attempts: Labelled<Counter>,
}

impl Campaigns {
    pub fn new(store: Store, fleet: Fleet, router: Arc<Router>, metrics: &Metrics) -> Self {
        let help = "Upgrades that were offered, and that succeeded or failed";
        let attempts = metrics.counters("ota_upgrades", help, "outcome", &["offered", "succeeded", "failed"]);
        Self { rules: Rules::new(store.clone(), router), store, fleet, attempts }
    }

    /// Has the timer look at the campaigns again.
    pub fn changed(&self) {
        self.store.bell(Bell::Campaigns).notify_one();
    }

    /// Does nothing if there is no such campaign. Resuming also lifts a halt, and forgives the failures so far.
    pub async fn set_paused(&self, name: &Key, paused: bool) -> Result<(), RuleError> {
        let roster = self.roster().await?;
        let Some(entry) = roster.named(name) else { return Ok(()) };
        while !paused && !self.lift_halt(entry).await? {}
        self.rules.put(name, Campaign { paused: Some(paused), ..entry.campaign.clone() }, false).await?;
        self.changed();
        Ok(())
    }

    /// False if the timer came in between.
    async fn lift_halt(&self, Entry { id, campaign, .. }: &Entry) -> StoreResult<bool> {
        let (board, mut transaction) = (self.store.board(&[]).await?, Transaction::default());
        Figures { board: &board, id }.lift_halt(campaign, &mut transaction);
        self.store.commit(transaction).await
    }

    async fn roster(&self) -> StoreResult<Roster> {
        Ok(Roster::of(&*self.rules.current().await?))
    }
}
