//! Alarms: a device has at most one at a time under each alarm rule, and the alarms that a rule raises together are
//! sent as one message.
//!
//! [`AlarmHook`] begins and ends alarms as events arrive. [`AlarmTimer`] does what depends on time: it raises pending
//! alarms once their rule's `for` has passed, and sends notifications once its `groupWait` has. It also runs
//! backfills, which find the devices that no event will tell of. Both make their changes through [`AlarmChanges`],
//! which are committed together with the notifications about them, so a crash cannot leave one without the other.

mod backfill;
mod backfill_routes;
mod changes;
mod command;
mod gateways;
mod groups;
mod holds;
mod hook;
mod hours;
mod index;
mod keys;
mod labels;
mod list_routes;
mod message;
mod operations;
mod postponement;
mod query;
mod record;
mod routes;
mod rule;
mod schedules;
mod silence;
mod silence_routes;
mod store;
mod timer;
mod transitions;
mod trigger;
mod wire;

use std::sync::Arc;

use tokio::sync::Mutex;

pub use changes::AlarmChanges;
pub use command::{AckArgs, AlarmsCommand, request_backfill};
pub use holds::{Hold, INCIDENT_PREFIX, SearchProgress};
pub use index::severity;
pub use message::{MAX_LISTED_DEVICES, named_devices};
pub use query::AlarmFilter;
pub use record::{Ack, Alarm};
pub use rule::{AlarmRule, Cause};
pub use wire::{Acknowledgement, AlarmQuery, BackfillView};

use crate::engine::dispatch::Hook;
use crate::engine::fleet::Fleet;
use crate::engine::ingest::TopicRouter;
use crate::engine::store::Store;
use crate::features::context::FeatureContext;
use crate::features::schedules::{Schedules, Timetable};
use crate::notify::{Outbox, Transport};
use crate::redis::{StoreResult, Wakeup};
use crate::rules::{RuleSet, Rules};
use crate::runtime::Counter;
use crate::runtime::settings::AlarmSettings;
use hook::AlarmHook;
use index::AlarmIndex;
use silence::Silence;
use store::{AlarmStore, WAKEUP};
use timer::AlarmTimer;

/// What the hook, the timer, scenes and the API share. Cheap to clone.
#[derive(Clone)]
pub struct Alarms {
    pub rules: Rules<AlarmRule>,
    pub search: Arc<SearchProgress>,
    silences: Rules<Silence>,
    index: Arc<Mutex<AlarmIndex>>,
    schedules: Schedules,
    alarm_store: AlarmStore,
    store: Store,
    outbox: Outbox,
    transport: Transport,
    fleet: Fleet,
    router: Arc<TopicRouter>,
    settings: AlarmSettings,
    raised: Counter,
    resolved: Counter,
}

/// The rules, silences and schedules in force.
#[derive(Clone)]
pub struct Policy {
    pub rules: Arc<RuleSet<AlarmRule>>,
    silences: Arc<RuleSet<Silence>>,
    pub timetable: Timetable,
}

pub const HOOK: &str = AlarmHook::NAME;
/// Wakes one other task when this daemon has written a rule or a silence.
pub const POLICY_CHANGED: Wakeup = Wakeup("alarm policy");

pub fn start(context: &mut FeatureContext, schedules: Schedules) -> Alarms {
    schedules.wake_on_change(WAKEUP);
    let (store, router, metrics) = (context.store.clone(), context.router.clone(), context.metrics);
    let alarms = Alarms {
        rules: Rules::new(store.clone(), router.clone()),
        silences: Rules::new(store.clone(), router.clone()),
        raised: metrics.counter("alarms_raised", "Alarms and notices that were raised"),
        resolved: metrics.counter("alarms_resolved", "Firing alarms that ended"),
        alarm_store: AlarmStore::new(store.redis().clone()),
        outbox: context.outbox.clone(),
        transport: context.transport.clone(),
        fleet: context.fleet.clone(),
        settings: context.settings.alarms.clone(),
        search: Arc::default(),
        index: Arc::default(),
        schedules,
        store,
        router,
    };
    context.add_hook(AlarmHook(alarms.clone()));
    context.add_timer("alarm timer", AlarmTimer::new(alarms.clone(), context.monitor.clone(), metrics));
    for routes in [routes::routes(), list_routes::routes(), silence_routes::routes(), backfill_routes::routes()] {
        context.add_routes(routes, alarms.clone());
    }
    alarms
}

impl Alarms {
    /// Wakes the timers, so that they apply changed rules or silences now instead of at their next poll.
    fn policy_changed(&self) {
        [WAKEUP, POLICY_CHANGED].into_iter().for_each(|task| self.store.redis().wakeup(task).notify_one());
    }

    pub async fn policy(&self) -> StoreResult<Policy> {
        let (rules, silences, timetable) =
            tokio::try_join!(self.rules.current(), self.silences.current(), self.schedules.current())?;
        Ok(Policy { rules, silences, timetable })
    }
}
