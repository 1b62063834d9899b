//! Scenes: lists of actions that are executed in order when a device changes its status.
//!
//! A run is one execution of a scene for one event. Its actions up to the next wait happen in one transaction, which
//! puts their messages in the outbox and stores how far the run has got, so each action is executed once. The
//! [`SceneHook`] starts runs, and the [`SceneTimer`] resumes them after a wait.

mod action;
mod conditions;
mod executor;
mod hook;
mod keys;
mod routes;
mod rule;
mod run;
mod store;
mod timer;
mod view;
mod warnings;

use std::sync::Arc;

pub use rule::Scene;

use crate::engine::dispatch::Hook;
use crate::engine::fleet::Fleet;
use crate::engine::ingest::TopicRouter;
use crate::engine::store::Store;
use crate::features::alarms::Alarms;
use crate::features::context::FeatureContext;
use crate::notify::Outbox;
use crate::rules::Rules;
use crate::runtime::{Counter, Labelled};
use hook::SceneHook;
use store::RunStore;
use timer::SceneTimer;

/// What the hook, the timer and the API share. Cheap to clone.
#[derive(Clone)]
pub struct Scenes {
    pub rules: Rules<Scene>,
    store: Store,
    run_store: RunStore,
    outbox: Outbox,
    fleet: Fleet,
    router: Arc<TopicRouter>,
    alarms: Alarms,
    ended_runs: Labelled<Counter>,
}

pub const HOOK: &str = SceneHook::NAME;

/// Registers the hook, the timer and the routes. `alarms` is needed because an action can raise an alarm.
pub fn start(context: &mut FeatureContext, alarms: Alarms) -> Scenes {
    let outcomes = ["finished", "failed", "cancelled"];
    let scenes = Scenes {
        rules: Rules::new(context.store.clone(), context.router.clone()),
        store: context.store.clone(),
        run_store: RunStore::new(context.store.redis().clone()),
        outbox: context.outbox.clone(),
        fleet: context.fleet.clone(),
        router: context.router.clone(),
        ended_runs: context.metrics.counters("scene_runs", "Runs of scenes that have ended", "outcome", &outcomes),
        alarms,
    };
    context.add_hook(SceneHook(scenes.clone()));
    context.add_timer("scene timer", SceneTimer { scenes: scenes.clone(), monitor: context.monitor.clone() });
    context.add_routes(routes::routes(), scenes.clone());
    scenes
}
