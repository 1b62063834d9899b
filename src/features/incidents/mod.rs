//! Incidents: when devices fail together under a rule with `groupBy`, one incident names what they share, and stands
//! for their alarms.
//!
//! [`detector`] decides, with no I/O. [`IncidentTimer`] feeds it the fleet and its reports, and commits each decision
//! together with the hold on the alarms and the notifications about it. The timer runs on one daemon, and the others
//! forward to it the reports that they receive.

mod changes;
mod command;
mod detector;
mod fleet_view;
mod forwarding;
mod message;
mod plot;
mod record;
mod routes;
mod scope;
mod store;
mod timer;
mod wire;

pub use command::IncidentsCommand;

use crate::engine::fleet::Fleet;
use crate::features::alarms::Alarms;
use crate::features::context::FeatureContext;
use crate::model::{Millis, key_hash};
use crate::notify::Outbox;
use crate::runtime::settings::AlarmSettings;
use crate::runtime::{Counter, ShutdownStage};
use store::IncidentStore;
use timer::IncidentTimer;

/// What the timer and the API share. Cheap to clone.
#[derive(Clone)]
struct Incidents {
    alarms: Alarms,
    store: IncidentStore,
    fleet: Fleet,
    outbox: Outbox,
    settings: AlarmSettings,
    opened: Counter,
}

pub fn start(context: &mut FeatureContext, alarms: Alarms) {
    alarms.wake_on_change(timer::WAKEUP);
    let incidents = Incidents {
        alarms,
        store: IncidentStore::new(context.store.redis().clone()),
        fleet: context.fleet.clone(),
        outbox: context.outbox.clone(),
        settings: context.settings.alarms.clone(),
        opened: context.metrics.counter("incidents_opened", "Incidents that were opened"),
    };
    context.add_timer("incident timer", IncidentTimer::new(incidents.clone(), context));
    let forwarder = forwarding::Forwarder {
        incidents: incidents.clone(),
        store: context.store.clone(),
        monitor: context.monitor.clone(),
        leases: context.leases.clone(),
    };
    context.supervisor.spawn(ShutdownStage::Delivery, "report forwarder", |task| forwarder.run(task));
    context.add_routes(routes::routes(), incidents);
}
