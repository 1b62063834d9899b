//! The daemon's life cycle: starts the HTTP server, waits for Redis, starts all other tasks, and stops them in order.

mod features;
mod reload;
mod startup;
mod systemd;
mod wiring;

use std::pin::pin;
use std::sync::Arc;

pub use reload::Reloader;

use crate::engine::ingest::TopicRouter;
use crate::engine::store::Store;
use crate::engine::watermark::IngestMonitor;
use crate::http::{Health, Server};
use crate::mqtt::Broker;
use crate::notify::Mailer;
use crate::redis::Redis;
use crate::runtime::settings::Settings;
use crate::runtime::{Metrics, ShutdownStage, Supervisor};

/// The parts of the daemon that can be built from the settings alone, without connecting to anything. Building them
/// also validates the settings, which `check-config` and `doctor` rely on.
pub struct Components {
    pub settings: Settings,
    pub metrics: Metrics,
    pub redis: Redis,
    pub broker: Broker,
    pub router: Arc<TopicRouter>,
    pub mailer: Option<Arc<Mailer>>,
    pub https: Option<tokio_rustls::TlsAcceptor>,
}

impl Components {
    pub fn new(settings: Settings) -> anyhow::Result<Self> {
        let (metrics, router) = (Metrics::default(), TopicRouter::new(&settings.ingest, &settings.mqtt.group)?);
        features::check(&settings, &router)?;
        Ok(Self {
            redis: Redis::new(&settings.redis, &metrics)?,
            broker: Broker::new(&settings.mqtt)?,
            router: Arc::new(router),
            mailer: Mailer::new(&settings)?,
            https: Server::tls(&settings.http)?,
            metrics,
            settings,
        })
    }

    /// A handle to the stored data, which has this number of partitions.
    pub fn store(&self, partitions: u16) -> Store {
        Store::new(self.redis.clone(), partitions, &self.settings, wiring::hooks(&self.settings), &self.metrics)
    }
}

/// Runs until `stop` resolves or a task fails. It waits for Redis and the broker as long as it takes.
pub async fn run(settings: Settings, reloader: Option<Reloader>, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let components = Components::new(settings)?;
    let Components { settings, metrics, router, .. } = &components;
    let listener = Server::bind(&settings.http).await?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        instance = %settings.instance,
        redis = %settings.redis.url,
        mqtt = %settings.mqtt.url,
        http = %listener.local_addr()?,
        "starting"
    );

    let (mut supervisor, monitor) = (Supervisor::default(), IngestMonitor::default());
    let health = Health {
        task_health: supervisor.task_health(),
        monitor: monitor.clone(),
        metrics: metrics.clone(),
        fleet: Arc::default(),
    };
    let server = Server::new(health.clone(), &settings.http, components.https.clone());
    if let Some(reloader) = reloader {
        supervisor.spawn(ShutdownStage::Support, "reload", |task| reloader.run(server.clone(), router.clone(), task));
    }
    supervisor.spawn(ShutdownStage::Intake, "http", |task| server.clone().run(listener, task));
    supervisor.spawn(ShutdownStage::Support, "systemd", |task| systemd::report_status(health, task));

    let work = async {
        let opened = startup::open(&components, &monitor).await?;
        wiring::start(&components, opened, &monitor, &server, &mut supervisor);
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
