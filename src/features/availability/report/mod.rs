//! Availability reports for any selector and period.
//!
//! A hook keeps a timeline for each device, which outlives the device, and a timer keeps the history of schedules and
//! maintenance silences. A report reads both, and so what is edited or deleted later does not change the past.

mod calculation;
mod command;
mod exclusions;
mod figures;
mod hook;
mod page;
mod routes;
mod settings_history;
mod store;
#[cfg(test)]
mod tests;
mod timeline;
mod upkeep;
mod wire;

pub use command::Report;

use crate::engine::dispatch::Hook;
use crate::engine::dispatch::timer::Timer;
use crate::features::alarms::Alarms;
use crate::features::context::FeatureContext;
use crate::features::schedules::Schedules;
use crate::runtime::settings::Settings;
use hook::TimelineHook;
use routes::ReportState;
use settings_history::SettingsHistory;
use store::TimelineStore;
use upkeep::Upkeep;

/// The name of its hook, unless the settings turn reports off.
pub fn hook(settings: &Settings) -> Option<&'static str> {
    (settings.availability.retention.millis() > 0).then_some(TimelineHook::NAME)
}

pub fn start(context: &mut FeatureContext, schedules: &Schedules, alarms: Alarms) {
    let timelines = TimelineStore::new(context.store.clone(), context.settings.availability.retention);
    schedules.wake_on_change(SettingsHistory::WAKEUP);
    alarms.wake_on_silences(SettingsHistory::WAKEUP);
    let history = SettingsHistory { alarms, outbox: context.outbox.clone(), retention: timelines.retention };
    if hook(context.settings).is_some() {
        context.add_hook(TimelineHook::new(timelines.clone(), context.metrics));
        context.add_timer("settings history", history.clone());
        context.add_timer("timeline upkeep", Upkeep { timelines: timelines.clone(), fleet: context.fleet.clone() });
    }
    context.add_routes(routes::routes(), ReportState { api: context.api.clone(), timelines, history });
}
