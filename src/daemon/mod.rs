//! Starts, supervises and stops the tasks.

mod startup;
mod systemd;
mod wiring;

use std::pin::pin;
use std::sync::Arc;

pub use wiring::hooks;

use crate::api::{Health, Server};
use crate::config::Settings;
use crate::hearing::Ear;
use crate::ingest::Router;
use crate::mqtt::Broker;
use crate::runtime::{Metrics, Stage, Supervisor};
use crate::store::Redis;

/// What can be built from the settings alone. Building it checks them as far as can be done offline.
pub struct Parts {
    pub settings: Settings,
    pub metrics: Metrics,
    pub redis: Redis,
    pub broker: Broker,
    pub router: Arc<Router>,
    pub https: Option<tokio_rustls::TlsAcceptor>,
}

impl Parts {
    pub fn new(settings: Settings) -> anyhow::Result<Self> {
        let metrics = Metrics::default();
        Ok(Self {
            redis: Redis::new(&settings.redis, &metrics)?,
            broker: Broker::new(&settings.mqtt)?,
            router: Arc::new(Router::new(&settings.ingest, &settings.mqtt.group)?),
            https: Server::tls(&settings.http)?,
            metrics,
            settings,
        })
    }
}

/// Runs until `stop` resolves or a task fails. It waits for Redis and the broker as long as it takes.
pub async fn run(settings: Settings, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let parts = Parts::new(settings)?;
    let Parts { settings, metrics, .. } = &parts;
    let listener = Server::bind(&settings.http).await?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        instance = %settings.instance,
        redis = %settings.redis.url,
        mqtt = %settings.mqtt.url,
        http = %listener.local_addr()?,
        "starting"
    );

    let (mut supervisor, ear) = (Supervisor::default(), Ear::default());
    let health =
        Health { pulses: supervisor.pulses(), ear: ear.clone(), metrics: metrics.clone(), fleet: Arc::default() };
    let server = Server::new(health.clone(), parts.https.clone());
    supervisor.spawn(Stage::Intake, "http", |task| server.clone().run(listener, task));
    supervisor.spawn(Stage::Support, "systemd", |task| systemd::keep_informed(health, task));

    let work = async {
        let opened = startup::open(&parts, &ear).await?;
        server.open_api(wiring::start(&parts, opened, &ear, &server, &mut supervisor)?);
        Err(supervisor.failure().await)
    };
    let outcome = tokio::select! {
        () = pin!(stop) => Ok(()),
        failed = work => failed,
    };

    tracing::info!("stopping");
    systemd::announce_stop();
    let stopped = supervisor.stop(settings.stop_timeout.duration()).await;
    outcome.and(stopped)
}
