//! Named schedules, and which of them applies to a device.
//!
//! A schedule never changes a status or an event. Alarms, availability and the views of a device read a [`Timetable`]
//! to tell whether a silence is expected.

mod command;
mod routes;
mod timetable;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::Instant;

pub use command::SchedulesCommand;
pub use timetable::{Assigned, Timetable, unknown_schedule};
pub use wire::{DeviceSchedule, ScheduleSource};

use crate::engine::ingest::TopicRouter;
use crate::engine::store::Store;
use crate::features::context::FeatureContext;
use crate::model::{Key, Schedule};
use crate::redis::{StoreResult, Wakeup};
use crate::rules::{Revisions, Rule, RuleKind, Rules};
use crate::runtime::lock;

/// How long [`Schedules::recent`] may take to show what another daemon has written.
const MAX_AGE: Duration = Duration::from_secs(1);
/// How long it waits for Redis before it answers with what it has.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(250);

impl Rule for Schedule {
    const KIND: RuleKind = RuleKind { noun: "schedule", limit: 1000 };

    fn check(&self, _: &TopicRouter) -> Result<(), String> {
        Schedule::check(self)
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Schedules {
    rules: Rules<Schedule>,
    store: Store,
    /// The timetable that was read last, and when.
    latest: Arc<Mutex<Option<(Timetable, Instant)>>>,
    listeners: Arc<Mutex<Vec<Wakeup>>>,
    usage_checks: Arc<Mutex<Vec<UsageCheck>>>,
}

/// Names something that uses the schedule, if it finds any.
type UsageCheck = Box<dyn Fn(Key) -> BoxFuture<'static, StoreResult<Option<String>>> + Send>;

pub fn start(context: &mut FeatureContext) -> Schedules {
    let schedules = Schedules::new(context.store.clone(), context.router.clone());
    context.add_routes(routes::routes(), schedules.clone());
    schedules
}

impl Schedules {
    pub fn new(store: Store, router: Arc<TopicRouter>) -> Self {
        Self {
            rules: Rules::new(store.clone(), router),
            store,
            latest: Arc::default(),
            listeners: Arc::default(),
            usage_checks: Arc::default(),
        }
    }

    /// The timetable with every write that had returned on any daemon. It asks Redis, so call it once for a batch.
    pub async fn current(&self) -> StoreResult<Timetable> {
        self.as_of(&self.rules.revisions().await?).await
    }

    /// Like [`Schedules::current`], for a caller that has just read the revisions of rules.
    pub async fn as_of(&self, revisions: &Revisions) -> StoreResult<Timetable> {
        let (earlier, started) = (lock(&self.latest).clone(), Instant::now());
        let schedules = self.rules.as_of(revisions).await?;
        let timetable = Timetable::read(schedules, &self.store, earlier.map(|(timetable, _)| timetable)).await?;
        let mut latest = lock(&self.latest);
        if latest.as_ref().is_none_or(|(_, read_at)| *read_at <= started) {
            *latest = Some((timetable.clone(), started));
        }
        Ok(timetable)
    }

    /// Like [`Schedules::current`], for an answer that comes from a cache. It may be a second old, or older while Redis
    /// does not answer.
    pub async fn recent(&self) -> StoreResult<Timetable> {
        let Some((known, read_at)) = lock(&self.latest).clone() else { return self.current().await };
        if read_at.elapsed() < MAX_AGE {
            return Ok(known);
        }
        Ok(tokio::time::timeout(REFRESH_TIMEOUT, self.current()).await.ok().and_then(Result::ok).unwrap_or(known))
    }

    /// Wakes this task whenever this daemon has written a schedule or a product.
    pub fn wake_on_change(&self, task: Wakeup) {
        lock(&self.listeners).push(task);
    }

    /// Lets another feature keep a schedule that it uses from being deleted.
    pub fn add_usage_check(&self, search: UsageCheck) {
        lock(&self.usage_checks).push(search);
    }

    /// To be called after a schedule or a product has been written.
    pub async fn changed(&self) -> StoreResult<()> {
        lock(&self.listeners).iter().for_each(|&task| self.store.redis().wakeup(task).notify_one());
        self.current().await.map(drop)
    }
}
