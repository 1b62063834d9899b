//! Alarms: one for each device and rule, told in one message for each rule and outage.
//!
//! The [`AlarmHook`] begins and ends alarms as events come. The [`AlarmTimer`] does what falls due with time: it
//! raises those that have waited, and sends what has gathered. Both work through a ledger, whose changes are
//! committed with the messages that tell of them, so no crash can leave one without the other.

mod channel;
mod clerk;
mod desk;
mod drafts;
mod gateways;
mod hook;
mod ledger;
mod message;
mod record;
mod rule;
mod silence;
mod timer;

use std::sync::Arc;

pub use desk::{AlarmState, AlarmView, Trial};
pub use hook::AlarmHook;
pub use ledger::Ledger;
pub use record::Alarm;
pub use rule::{AlarmRule, Cause};
pub use silence::Silence;
pub use timer::AlarmTimer;

use super::rules::{RuleSet, Rules};
use crate::config::AlarmSettings;
use crate::fleet::Fleet;
use crate::ingest::Router;
use crate::runtime::{Counter, Metrics};
use crate::store::{Bell, Store, StoreResult};

/// What the hook, the timer, scenes and the API share. Cheap to clone.
#[derive(Clone)]
pub struct Alarms {
    pub rules: Rules<AlarmRule>,
    pub silences: Rules<Silence>,
    store: Store,
    fleet: Fleet,
    router: Arc<Router>,
    settings: AlarmSettings,
    raised: Counter,
    resolved: Counter,
}

/// The rules and the silences in force.
#[derive(Clone)]
struct Policy {
    rules: Arc<RuleSet<AlarmRule>>,
    silences: Arc<RuleSet<Silence>>,
}

impl Alarms {
    pub fn new(store: Store, fleet: Fleet, router: Arc<Router>, settings: AlarmSettings, metrics: &Metrics) -> Self {
        Self {
            rules: Rules::new(store.clone(), router.clone()),
            silences: Rules::new(store.clone(), router.clone()),
            raised: metrics.counter("alarms_raised", "Alarms and notices that were raised"),
            resolved: metrics.counter("alarms_resolved", "Firing alarms that ended"),
            store,
            fleet,
            router,
            settings,
        }
    }

    /// Has the timer apply a change of rules or silences now, rather than at its next look.
    pub fn policy_changed(&self) {
        self.store.bell(Bell::Alarms).notify_one();
    }

    async fn policy(&self) -> StoreResult<Policy> {
        let (rules, silences) = tokio::try_join!(self.rules.current(), self.silences.current())?;
        Ok(Policy { rules, silences })
    }
}
