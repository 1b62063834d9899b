//! The [`Redis`] handle. It sends each call to the primary that holds its keys, and limits how many calls wait for
//! Redis.
//!
//! A call that may have run is never sent again here, because only the caller knows what must happen before it is
//! repeated.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fred::prelude::*;
use fred::types::CustomCommand;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};

use super::connection::{CALL_TIMEOUT, ConnectOptions, configure};
use super::error::{StoreError, StoreResult};
use super::script::Script;
use super::topology::{Primary, Topology};
use super::unit_of_work::Wakeup;
use crate::runtime::settings::RedisSettings;
use crate::runtime::{Counter, Metrics, lock};

const HIGH_PRIORITY_CALLS: usize = 1024;
/// How many bulk calls may be in flight: enough to keep Redis busy, and few enough that it serves high-priority calls
/// in between.
pub const BULK_CALLS: usize = 8;
const MIGRATION_PAUSE: Duration = Duration::from_millis(25);

/// Selects one of the two connections to a primary, so that short, urgent calls never queue behind bulk work.
#[derive(Debug, Clone, Copy)]
pub enum Priority {
    High,
    Bulk,
}

/// A handle on a single Redis, a Sentinel group or a cluster. It knows nothing about the data. Cheap to clone.
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    topology: Arc<Topology>,
    high_priority: Semaphore,
    bulk: Semaphore,
    errors: Counter,
    wakeups: Mutex<HashMap<Wakeup, Arc<Notify>>>,
}

impl Redis {
    /// Checks the settings. It opens no connection.
    pub fn new(settings: &RedisSettings, metrics: &Metrics) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Shared {
            topology: Topology::new(configure(settings)?),
            high_priority: Semaphore::new(HIGH_PRIORITY_CALLS),
            bulk: Semaphore::new(BULK_CALLS),
            errors: metrics.counter("redis_errors", "Calls to Redis that failed"),
            wakeups: Mutex::default(),
        })))
    }

    /// Makes one attempt to connect. After a success, lost connections are reopened automatically.
    pub async fn connect(&self) -> StoreResult<()> {
        self.0.topology.discover().await?;
        self.call_slot::<(), _>(Priority::High, 0, |client| async move { client.ping(None).await }).await?;
        if self.is_cluster() {
            return Ok(());
        }
        // A cluster of one shard never redirects, and would refuse only the first report. Other errors are left to the
        // calls that follow, which can say more about them.
        let [one, other] = ["presenced:{a}", "presenced:{b}"];
        match self.command::<i64>(Priority::High, "EXISTS", one.into(), [other.into()]).await {
            Err(StoreError::Refused(cause)) if cause.contains("CROSSSLOT") => Err(needs_cluster_scheme()),
            _ => Ok(()),
        }
    }

    pub fn is_cluster(&self) -> bool {
        self.config().server.is_clustered()
    }

    /// The notifier that the named task waits on.
    pub fn wakeup(&self, task: Wakeup) -> Arc<Notify> {
        lock(&self.0.wakeups).entry(task).or_default().clone()
    }

    pub fn database(&self) -> u8 {
        self.config().database.unwrap_or(0)
    }

    pub fn can_fail_over(&self) -> bool {
        !self.config().server.is_centralized() || self.primaries().iter().any(|primary| primary.replicas.were_seen())
    }

    /// Resolves at the first change of primaries after this call.
    pub fn failover(&self) -> impl Future<Output = ()> + use<> {
        let mut primaries = self.0.topology.primaries.subscribe();
        async move { drop(primaries.changed().await) }
    }

    pub(super) fn topology(&self) -> &Topology {
        &self.0.topology
    }

    pub fn reconnects(&self) -> u64 {
        self.0.topology.interruptions.load(Ordering::Relaxed)
    }

    pub(super) fn config(&self) -> &ConnectOptions {
        &self.0.topology.config
    }

    /// The servers that accept writes right now, sorted by address.
    pub(super) fn primaries(&self) -> Vec<Arc<Primary>> {
        self.0.topology.primaries.borrow().values().cloned().collect()
    }

    pub async fn eval<T: FromValue>(
        &self,
        priority: Priority,
        script: &Script,
        keys: Vec<Key>,
        arguments: Vec<Value>,
    ) -> StoreResult<T> {
        let slot = keys.first().map_or(0, Key::cluster_hash);
        let eval = |client: Client| {
            let (keys, arguments) = (&keys, &arguments);
            async move {
                // Unlike `evalsha_with_reload`, this copies a large batch only once.
                match script.evalsha(&client, keys.clone(), arguments.clone()).await {
                    Err(error) if error.details().starts_with("NOSCRIPT") => {
                        script.evalsha_with_reload(&client, keys.clone(), arguments.clone()).await
                    }
                    answer => answer,
                }
            }
        };
        self.call_slot(priority, slot, eval).await
    }

    /// Runs a command whose first argument is its only key.
    pub async fn command<T: FromValue>(
        &self,
        priority: Priority,
        name: &'static str,
        key: Key,
        arguments: impl IntoIterator<Item = Value>,
    ) -> StoreResult<T> {
        let slot = key.cluster_hash();
        let arguments: Vec<Value> = std::iter::once(key.into_bytes().into()).chain(arguments).collect();
        let command = |client: Client| {
            let arguments = arguments.clone();
            async move { client.custom(CustomCommand::new_static(name, None, false), arguments).await }
        };
        self.call_slot(priority, slot, command).await
    }

    /// Runs `call` on the primary that serves `slot`.
    ///
    /// A call that a cluster redirects has not run, so it is retried until the slot has finished migrating. ASK
    /// redirections are not followed, because a script's keys may be split between both nodes, and some of them may
    /// not exist.
    async fn call_slot<T, F>(&self, priority: Priority, slot: u16, call: impl Fn(Client) -> F) -> StoreResult<T>
    where
        F: Future<Output = FredResult<T>>,
    {
        let deadline = Instant::now() + CALL_TIMEOUT;
        loop {
            let outcome = self.attempt(priority, slot, deadline, &call).await;
            if let Err(StoreError::Unreachable(cause)) = &outcome {
                self.0.topology.request_refresh();
                let is_moving = ["MOVED ", "ASK ", "TRYAGAIN "].iter().any(|code| cause.starts_with(code));
                if is_moving && !self.is_cluster() {
                    return Err(needs_cluster_scheme());
                } else if is_moving && Instant::now() < deadline {
                    sleep(MIGRATION_PAUSE).await;
                    continue;
                }
            }
            self.0.errors.inc_by(outcome.is_err().into());
            return outcome;
        }
    }

    /// fred's own queue is unbounded, so a call first takes a permit for its priority.
    async fn attempt<T, F>(
        &self,
        priority: Priority,
        slot: u16,
        deadline: Instant,
        call: impl Fn(Client) -> F,
    ) -> StoreResult<T>
    where
        F: Future<Output = FredResult<T>>,
    {
        let permits = match priority {
            Priority::High => &self.0.high_priority,
            Priority::Bulk => &self.0.bulk,
        };
        let permit = timeout_at(deadline, permits.acquire()).await;
        let _permit = permit.map_err(|_| StoreError::Unreachable("too many calls are waiting".into()))?;
        let primary = self.0.topology.primary(slot)?;
        match priority {
            Priority::High => primary.high_priority.call(call).await,
            Priority::Bulk => primary.bulk.call(call).await,
        }
    }
}

fn needs_cluster_scheme() -> StoreError {
    StoreError::Incompatible(
        "redis.url names a node of a cluster; use the scheme redis-cluster or rediss-cluster".into(),
    )
}
