//! Reports the availability of a device, a product or any selector over a period, and records the fleet's status counts over time.

mod command;
mod intervals;
mod keys;
mod period;
mod report;
mod routes;
mod sampler;
mod scheduled;
mod store;
mod uptime;
mod wire;

pub use command::Uptime;
pub use report::{Report, hook};

use crate::features::alarms::Alarms;
use crate::features::context::FeatureContext;
use crate::features::history::HistoryStore;
use crate::features::schedules::Schedules;
use crate::runtime::ShutdownStage;
use routes::AvailabilityState;
use sampler::Sampler;
use store::SeriesStore;

pub fn start(context: &mut FeatureContext, schedules: Schedules, alarms: Alarms) {
    report::start(context, &schedules, alarms);
    let FeatureContext { store, fleet, leases, .. } = &*context;
    let (history, series) = (HistoryStore::new(store.clone()), SeriesStore::new(store.redis().clone()));
    let sampler = Sampler { store: series.clone(), fleet: fleet.clone(), leases: leases.clone() };
    context.supervisor.spawn(ShutdownStage::Intake, "sampler", |task| sampler.run(task));
    context.add_routes(routes::routes(), AvailabilityState { api: context.api.clone(), history, series, schedules });
}
