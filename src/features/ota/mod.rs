//! Over-the-air upgrades: which firmware versions devices run, and campaigns that offer them another.
//!
//! Each device has one stored record of its versions and upgrades, a [`firmware::DeviceFirmware`]. The [`OtaHook`]
//! updates it on the device's events, and the [`OtaTimer`] as time passes. An offer is put in the outbox by the same
//! transaction that records it, so none is lost or made twice.

mod campaign;
mod campaign_set;
mod changes;
mod command;
mod control;
mod firmware;
mod hook;
mod keys;
mod progress;
mod queries;
mod routes;
mod stats;
mod store;
mod timer;
mod upgrade;
mod version;
mod wire;

pub use command::Ota;

use crate::engine::dispatch::Hook;
use crate::engine::fleet::Fleet;
use crate::engine::store::Store;
use crate::features::context::FeatureContext;
use crate::notify::Outbox;
use crate::redis::StoreResult;
use crate::rules::Rules;
use crate::runtime::{Counter, Labelled};
use campaign::Campaign;
use campaign_set::CampaignSet;
use hook::OtaHook;
use store::{OtaStore, WAKEUP};
use timer::OtaTimer;

/// What the hook, the timer and the API share. Cheap to clone.
#[derive(Clone)]
pub struct Campaigns {
    rules: Rules<Campaign>,
    store: Store,
    ota_store: OtaStore,
    outbox: Outbox,
    fleet: Fleet,
    attempts: Labelled<Counter>,
}

pub const HOOK: &str = OtaHook::NAME;

pub fn start(context: &mut FeatureContext) {
    let help = "Upgrades that were offered, and that succeeded or failed";
    let campaigns = Campaigns {
        rules: Rules::new(context.store.clone(), context.router.clone()),
        store: context.store.clone(),
        ota_store: OtaStore::new(context.store.redis().clone()),
        outbox: context.outbox.clone(),
        fleet: context.fleet.clone(),
        attempts: context.metrics.counters("ota_upgrades", help, "outcome", &["offered", "succeeded", "failed"]),
    };
    campaigns.rules.wake_on_change(WAKEUP);
    context.add_hook(OtaHook(campaigns.clone()));
    context.add_timer("OTA timer", OtaTimer::new(campaigns.clone(), context.monitor.clone(), context.metrics));
    context.add_routes(routes::routes(), campaigns);
}

impl Campaigns {
    async fn campaign_set(&self) -> StoreResult<CampaignSet> {
        Ok(CampaignSet::of(&*self.rules.current().await?))
    }
}
