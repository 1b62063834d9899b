//! A private Redis and Mosquitto, run as children on loopback with their data in one folder.
//!
//! They use the shipped config files and are restarted if they exit. They are stopped only after the daemon has
//! finished its shutdown, and never outlive this process, even if it is killed.

mod port;
mod programs;
mod server;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, ensure};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

pub use port::Port;

use crate::runtime::settings::{ConnectionSource, MqttSettings, RedisSettings, Settings};
use server::ChildServer;

/// The port of the private Redis, unless it is in use or the user names another.
pub const USUAL_REDIS_PORT: u16 = 6380;

#[derive(Debug, clap::Args)]
pub struct Ports {
    /// The port of the private broker [default: 1883, or the next free one]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    mqtt_port: Option<u16>,
    /// The port of the private Redis [default: 6380, or the next free one]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    redis_port: Option<u16>,
}

/// The running private servers, and the lock on their data folder.
pub struct LocalServers {
    redis: ChildServer,
    broker: ChildServer,
    _folder_lock: File,
}

impl LocalServers {
    /// Starts both servers, and points `settings` at them.
    pub async fn start(folder: &Path, ports: &Ports, settings: &mut Settings) -> anyhow::Result<Self> {
        let announces_connections = settings.ingest.connections.contains(&ConnectionSource::Mosquitto);
        let (redis, broker) = (programs::redis()?, programs::mosquitto(announces_connections)?);
        let folder_lock = lock_folder(folder)?;
        let (redis, broker) = (redis.prepare(folder).await?, broker.prepare(folder).await?);
        let redis_port = Port::choose(ports.redis_port, USUAL_REDIS_PORT, "--redis-port")?;
        let mqtt_port = Port::choose(ports.mqtt_port, 1883, "--mqtt-port")?;

        let url = |scheme, port: &Port| format!("{scheme}://{}", port.address).try_into().map_err(anyhow::Error::msg);
        let partitions = settings.redis.partitions;
        settings.redis = RedisSettings { url: url("redis", &redis_port)?, partitions, ..RedisSettings::default() };
        let MqttSettings { version, group, shared_subscriptions, session_expiry, .. } = settings.mqtt.clone();
        let url = url("mqtt", &mqtt_port)?;
        settings.mqtt =
            MqttSettings { url, version, group, shared_subscriptions, session_expiry, ..MqttSettings::default() };

        let (redis, broker) =
            tokio::try_join!(ChildServer::start(redis, redis_port), ChildServer::start(broker, mqtt_port))?;
        Ok(Self { redis, broker, _folder_lock: folder_lock })
    }

    /// Keeps the servers running until `work` has ended, and then stops them.
    pub async fn supervise_during(mut self, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            error = self.redis.supervise() => Err(error),
            error = self.broker.supervise() => Err(error),
        };
        tokio::join!(self.redis.stop(), self.broker.stop());
        outcome
    }
}

fn lock_folder(folder: &Path) -> anyhow::Result<File> {
    let open = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        File::create(folder.join("presenced.lock"))
    };
    let lock = open().with_context(|| format!("cannot use {} as the data folder", folder.display()))?;
    ensure!(
        try_lock(&lock)?,
        "another presenced is using the data folder {}; stop it, or name another folder with --data",
        folder.display()
    );
    Ok(lock)
}

/// Returns false if another process holds the lock. The kernel releases a lock when its last holder exits.
fn try_lock(file: &File) -> anyhow::Result<bool> {
    match flock(file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::WOULDBLOCK) => Ok(false),
        outcome => outcome.map(|()| true).context("cannot lock the data folder"),
    }
}
