//! Reads the settings again at SIGHUP, and applies those that can change while the daemon runs.

use std::path::PathBuf;

use itertools::Itertools;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::http::Server;
use crate::runtime::settings::{self, HttpSettings, Settings};
use crate::runtime::{Task, logging};

pub struct Reloader {
    file: Option<PathBuf>,
    /// As they were read at the start.
    started_with: Settings,
    hangups: Signal,
}

impl Reloader {
    /// SIGHUP is caught from this call on.
    pub fn new(file: Option<PathBuf>, started_with: Settings) -> std::io::Result<Self> {
        Ok(Self { file, started_with, hangups: signal(SignalKind::hangup())? })
    }

    pub(super) async fn run(mut self, server: Server, task: Task) -> anyhow::Result<()> {
        while task.wait(self.hangups.recv()).await.is_some() {
            if let Err(error) = self.reload(&server) {
                tracing::error!("the settings were not reloaded, and stay as they were: {error:#}");
            }
        }
        Ok(())
    }

    fn reload(&self, server: &Server) -> anyhow::Result<()> {
        let (old, new) = (&self.started_with, settings::load(self.file.as_deref())?);
        // The new tokens have been checked against the new address, which may be loopback while the old one is not.
        anyhow::ensure!(new.http.listen == old.http.listen, "http.listen has changed, which needs a restart");
        server.reload(&new.http)?;
        logging::set_level(new.log.level);
        let changed = fixed_parts(old).into_iter().zip(fixed_parts(&new)).filter(|(old, new)| old != new);
        match changed.map(|((name, _), _)| name).join(", ").as_str() {
            "" => tracing::info!("reloaded the log level, the tokens and the HTTPS certificates"),
            names => tracing::warn!(
                "reloaded the log level, the tokens and the HTTPS certificates; a restart is needed for the changes to {names}"
            ),
        }
        Ok(())
    }
}

/// Each part of the settings that a reload leaves alone, as text to compare. Passwords do not show in it.
fn fixed_parts(settings: &Settings) -> [(&'static str, String); 18] {
    // The pattern names every field, so a new section does not compile until it is listed.
    macro_rules! with_whole_parts {
        ($($part:ident),*) => {{
            let Settings { $($part,)* http, log } = settings;
            [
                $((stringify!($part), format!("{:?}", $part)),)*
                ("public_url", format!("{:?}", HttpSettings::console_url(http))),
                ("log_format", format!("{:?}", log.format)),
            ]
        }};
    }
    with_whole_parts! {
        instance, stop_timeout, redis, mqtt, presence, ingest, expiry, events, history, availability, audit, mirror,
        alarms, delivery, smtp, heartbeat
    }
}
