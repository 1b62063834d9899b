//! The connections to Redis, and the limits on what waits for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow};
use fred::prelude::*;
use fred::types::config::UnresponsiveConfig;
use fred::types::{ClusterHash, CustomCommand};
use tokio::sync::Semaphore;

use super::script::Script;
use super::{StoreError, StoreResult};
use crate::config::RedisSettings;
use crate::runtime::{Counter, Metrics, tls};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Bulk work has a connection of its own, so that a heartbeat or a query never queues behind it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Lane {
    Quick,
    Bulk,
}

/// Redis as a server, before anything is known about its data. Cheap to clone.
#[derive(Clone)]
pub struct Redis(Arc<Connections>);

struct Connections {
    config: Config,
    quick: (Client, Semaphore),
    bulk: (Client, Semaphore),
    reconnects: Arc<AtomicU64>,
    errors: Counter,
}

impl Redis {
    /// Checks the settings and opens nothing.
    pub fn new(settings: &RedisSettings, metrics: &Metrics) -> anyhow::Result<Self> {
        let config = configure(settings)?;
        let client = || {
            let mut policy = ReconnectPolicy::new_exponential(0, 50, 500, 2);
            policy.set_jitter(50);
            builder(config.clone()).set_policy(policy).build()
        };
        Ok(Self(Arc::new(Connections {
            quick: (client()?, Semaphore::new(1024)),
            bulk: (client()?, Semaphore::new(BULK_CALLS)),
            reconnects: Arc::default(),
            errors: metrics.counter("redis_errors", "Calls to Redis that failed"),
            config,
        })))
    }

    /// Makes one attempt. After a success, the connections restore themselves.
    pub async fn connect(&self) -> StoreResult<()> {
        for (client, _) in [&self.0.quick, &self.0.bulk] {
            if !client.is_connected() {
                client.init().await?;
                let (mut reconnected, count) = (client.reconnect_rx(), self.0.reconnects.clone());
                tokio::spawn(async move {
                    while reconnected.recv().await != Err(tokio::sync::broadcast::error::RecvError::Closed) {
                        count.fetch_add(1, Ordering::Relaxed);
                    }
                });
            }
        }
        Ok(())
    }

    pub fn is_cluster(&self) -> bool {
        self.0.config.server.is_clustered()
    }

    pub(super) fn reconnects(&self) -> u64 {
        self.0.reconnects.load(Ordering::Relaxed)
    }

    pub(super) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(super) fn client(&self) -> &Client {
        &self.0.quick.0
    }

    pub(super) async fn eval<T: FromValue>(
        &self,
        lane: Lane,
        script: &Script,
        keys: Vec<Key>,
        arguments: Vec<Value>,
    ) -> StoreResult<T> {
        self.on(lane, |client| script.evalsha_with_reload(client, keys, arguments)).await
    }

    /// Runs a command whose first argument is its only key.
    pub(super) async fn command<T: FromValue>(
        &self,
        lane: Lane,
        name: &'static str,
        key: Key,
        arguments: impl IntoIterator<Item = Value>,
    ) -> StoreResult<T> {
        let command = CustomCommand::new_static(name, ClusterHash::Custom(key.cluster_hash()), false);
        let arguments: Vec<Value> = std::iter::once(key.into_bytes().into()).chain(arguments).collect();
        self.on(lane, |client| client.custom(command, arguments)).await
    }

    /// fred's own queue has no bound, so a call first takes one of its lane's places.
    async fn on<'a, T, F>(&'a self, lane: Lane, call: impl FnOnce(&'a Client) -> F) -> StoreResult<T>
    where
        F: Future<Output = FredResult<T>>,
    {
        let (client, places) = match lane {
            Lane::Quick => &self.0.quick,
            Lane::Bulk => &self.0.bulk,
        };
        let outcome = match tokio::time::timeout(COMMAND_TIMEOUT, places.acquire()).await {
            Ok(_place) => call(client).await.map_err(StoreError::from),
            Err(_) => Err(StoreError::Unreachable("too many calls are waiting".into())),
        };
        outcome.inspect_err(|_| {
            self.0.errors.inc();
        })
    }
}

/// Enough to keep Redis busy, and few enough that it turns to the quick lane in between.
pub(super) const BULK_CALLS: usize = 8;

pub(super) fn builder(config: Config) -> Builder {
    let mut builder = Builder::from_config(config);
    builder.with_performance_config(|performance| performance.default_command_timeout = COMMAND_TIMEOUT);
    builder.with_connection_config(|connection| {
        connection.connection_timeout = CONNECT_TIMEOUT;
        connection.internal_command_timeout = CONNECT_TIMEOUT;
        connection.tcp.nodelay = Some(true);
        // A command is repeated by its caller, who knows what must come before it.
        connection.max_command_attempts = 1;
        connection.reconnect_on_auth_error = true;
        connection.unresponsive =
            UnresponsiveConfig { max_timeout: Some(COMMAND_TIMEOUT), interval: Duration::from_secs(1) };
    });
    builder
}

fn configure(settings: &RedisSettings) -> anyhow::Result<Config> {
    let mut config =
        Config::from_url(settings.url.expose().as_str()).map_err(|error| anyhow!("redis.url: {}", error.details()))?;
    config.username = settings.url.username();
    config.password =
        settings.password.clone().or_else(|| settings.url.password()).map(|secret| secret.expose().to_owned());
    if settings.uses_tls() {
        let tls = tls::client(settings.ca_file.as_deref(), settings.cert_file.as_deref(), settings.key_file.as_deref());
        config.tls = Some(tls.context("redis: cannot set up TLS")?.into());
    }
    Ok(config)
}
