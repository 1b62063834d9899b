//! Alarms: a device has at most one at a time under each alarm rule, and the alarms that a rule raises together are
//! sent as one message.
//!
//! [`AlarmHook`] begins and ends alarms as events arrive. [`AlarmTimer`] does what depends on time: it raises pending
//! alarms once their rule's `for` has passed, and sends notifications once its `groupWait` has. It also runs
//! backfills, which find the devices that no event will tell of. Both make their changes through [`AlarmChanges`],
//! which are committed together with the notifications about them, so a crash cannot leave one without the other.

mod backfill;
mod backfill_routes;
mod blind;
mod changes;
mod command;
mod contact;
mod contact_routes;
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
mod packed;
mod pages;
mod postponement;
mod query;
mod record;
mod references;
mod route;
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
mod writes;

use std::sync::Arc;

use tokio::sync::Mutex;

pub use changes::AlarmChanges;
pub use command::{AckArgs, AlarmsCommand, ContactsCommand, request_backfill};
pub use holds::{Hold, INCIDENT_PREFIX, SearchProgress};
pub use message::{MAX_LISTED_DEVICES, named_devices};
pub use pages::Page;
pub use query::AlarmFilter;
pub use record::{Ack, Alarm};
pub use route::{Due, Paged, PagingProgress, Route, Told};
pub use rule::{AlarmRule, Cause};
pub use silence::{ActiveSilences, Maintenance};
pub use wire::{Acknowledgement, AlarmQuery, BackfillView};

use crate::engine::dispatch::Hook;
use crate::engine::fleet::Fleet;
use crate::engine::store::Store;
use crate::features::context::FeatureContext;
use crate::features::schedules::{Schedules, Timetable};
use crate::model::DurationMs;
use crate::notify::{Outbox, Transport};
use crate::redis::{StoreResult, Wakeup};
use crate::rules::{RuleSet, Rules};
use crate::runtime::settings::AlarmSettings;
use crate::runtime::{Counter, ShutdownStage};
use blind::BlindWatch;
use contact::Contact;
use hook::AlarmHook;
use index::AlarmIndex;
use silence::Silence;
use store::{AlarmStore, WAKEUP};
use timer::AlarmTimer;

/// What the hook, the timer, scenes and the API share. Cheap to clone.
#[derive(Clone)]
pub struct Alarms {
    pub rules: Rules<AlarmRule>,
    contacts: Rules<Contact>,
    pub search: Arc<SearchProgress>,
    silences: Rules<Silence>,
    index: Arc<Mutex<AlarmIndex>>,
    schedules: Schedules,
    alarm_store: AlarmStore,
    store: Store,
    outbox: Outbox,
    transport: Transport,
    fleet: Fleet,
    settings: AlarmSettings,
    raised: Counter,
    resolved: Counter,
}

/// The rules, contacts, silences and schedules in force.
#[derive(Clone)]
pub struct Policy {
    pub rules: Arc<RuleSet<AlarmRule>>,
    pub contacts: Arc<RuleSet<Contact>>,
    silences: Arc<RuleSet<Silence>>,
    resend_interval: DurationMs,
    pub timetable: Timetable,
}

pub const HOOK: &str = AlarmHook::NAME;

pub fn start(context: &mut FeatureContext, schedules: Schedules) -> Alarms {
    let (store, router, metrics) = (context.store.clone(), context.router.clone(), context.metrics);
    let alarms = Alarms {
        rules: Rules::new(store.clone(), router.clone()),
        contacts: Rules::new(store.clone(), router.clone()),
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
    };
    [WAKEUP, blind::WAKEUP].into_iter().for_each(|task| alarms.wake_on_change(task));
    let searcher = alarms.clone();
    alarms.schedules.add_usage_check(Box::new(move |schedule| {
        let alarms = searcher.clone();
        Box::pin(async move { alarms.user_of_schedule(&schedule).await })
    }));
    let watch = BlindWatch::new(alarms.clone(), context.monitor.clone(), context.leases.clone());
    context.supervisor.spawn(ShutdownStage::Intake, "blind watch", |task| watch.run(task));
    context.add_hook(AlarmHook(alarms.clone()));
    context.add_timer("alarm timer", AlarmTimer::new(alarms.clone(), context.monitor.clone(), metrics));
    for routes in [
        routes::routes(),
        list_routes::routes(),
        contact_routes::routes(),
        silence_routes::routes(),
        backfill_routes::routes(),
    ] {
        context.add_routes(routes, alarms.clone());
    }
    alarms
}

impl Alarms {
    /// Wakes this task whenever this daemon has written any part of the [`Policy`].
    pub fn wake_on_change(&self, task: Wakeup) {
        self.rules.wake_on_change(task);
        self.contacts.wake_on_change(task);
        self.silences.wake_on_change(task);
        self.schedules.wake_on_change(task);
    }

    /// Whether packed alarms and bundles of deliveries may be stored, which the previous release cannot read.
    pub async fn may_pack(&self) -> StoreResult<bool> {
        self.store.has_newest_format(self.settings.packed).await
    }

    pub async fn policy(&self) -> StoreResult<Policy> {
        let revisions = self.rules.revisions().await?;
        let (rules, contacts) = (self.rules.as_of(&revisions).await?, self.contacts.as_of(&revisions).await?);
        let (silences, timetable) = (self.silences.as_of(&revisions).await?, self.schedules.as_of(&revisions).await?);
        Ok(Policy { rules, contacts, silences, timetable, resend_interval: self.settings.resend_interval })
    }
}
