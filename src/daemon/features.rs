//! Registers the features. This is the only file of the daemon that names them.

use crate::engine::ingest::TopicRouter;
use crate::features::context::FeatureContext;
use crate::features::{
    accounts, activity, alarms, audit, availability, batches, deliveries, devices, events, group_metrics, heartbeat,
    history, incidents, mirror, northbound, ota, report_attributes, scenes, schedules, status_topics, timeouts,
};
use crate::runtime::settings::Settings;

/// The names of the features' hooks, which are the consumers of the event log. The store needs them before it opens, so
/// that it keeps each event until all of them have read it.
pub fn hooks(settings: &Settings) -> Vec<&'static str> {
    let mut hooks = vec![northbound::HOOK, alarms::HOOK, scenes::HOOK, ota::HOOK, batches::HOOK];
    hooks.extend(history::hook(settings));
    hooks.extend(availability::hook(settings));
    hooks.extend(status_topics::hook(settings));
    hooks
}

/// Fails if a feature's settings do not go with the topics that the daemon listens to.
pub fn check(settings: &Settings, router: &TopicRouter) -> anyhow::Result<()> {
    status_topics::check(settings, router)
}

/// Starts every feature.
pub fn start(context: &mut FeatureContext) {
    accounts::start(context);
    audit::start(context);
    let schedules = schedules::start(context);
    devices::start(context, schedules.clone());
    events::start(context);
    history::start(context);
    report_attributes::start(context);
    timeouts::start(context, schedules.clone());
    mirror::start(context);
    northbound::start(context);
    status_topics::start(context);
    group_metrics::start(context);
    let alarms = alarms::start(context, schedules.clone());
    availability::start(context, schedules, alarms.clone());
    incidents::start(context, alarms.clone());
    let scenes = scenes::start(context, alarms.clone());
    deliveries::start(context, alarms, scenes);
    heartbeat::start(context);
    ota::start(context);
    batches::start(context);
    activity::start(context);
}
