//! Scenes: actions that follow a device's change, in order.
//!
//! A run takes its actions up to the next wait in one transaction, which posts what they send and stores where
//! the run stands. The [`SceneHook`] starts runs and the [`SceneTimer`] resumes them, so each action is taken once.

mod action;
mod conditions;
mod hook;
mod rule;
mod run;
mod stage;
mod timer;
mod view;

use std::sync::Arc;

pub use hook::SceneHook;
pub use rule::Scene;
pub use timer::SceneTimer;
pub use view::RunView;

use super::alarm::Alarms;
use super::rules::Rules;
use crate::fleet::Fleet;
use crate::ingest::Router;
use crate::runtime::{Counter, Labelled, Metrics};
use crate::store::Store;

/// What the hook, the timer and the API share. Cheap to clone.
#[derive(Clone)]
pub struct Scenes {
    pub rules: Rules<Scene>,
    store: Store,
    fleet: Fleet,
    router: Arc<Router>,
    alarms: Alarms,
    ended: Labelled<Counter>,
}

impl Scenes {
    pub fn new(store: Store, fleet: Fleet, router: Arc<Router>, alarms: Alarms, metrics: &Metrics) -> Self {
        let outcomes = ["finished", "failed", "cancelled"];
        let ended = metrics.counters("scene_runs", "Runs of scenes that have ended", "outcome", &outcomes);
        Self { rules: Rules::new(store.clone(), router.clone()), store, fleet, router, alarms, ended }
    }
}
