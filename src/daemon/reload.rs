//! Reads the settings again at SIGHUP, and applies those that can change while the daemon runs.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::features;
use crate::engine::ingest::TopicRouter;
use crate::http::Server;
use crate::runtime::settings::{self, HttpSettings, IngestSettings, Settings};
use crate::runtime::{Task, logging};

const RELOADED: &str = "the log level, the tokens, the HTTPS certificates, the presets and the topic patterns";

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

    pub(super) async fn run(mut self, server: Server, router: Arc<TopicRouter>, task: Task) -> anyhow::Result<()> {
        while task.wait(self.hangups.recv()).await.is_some() {
            if let Err(error) = self.reload(&server, &router) {
                tracing::error!("the settings were not reloaded, and stay as they were: {error:#}");
            }
        }
        Ok(())
    }

    fn reload(&self, server: &Server, router: &TopicRouter) -> anyhow::Result<()> {
        let (old, new) = (&self.started_with, settings::load(self.file.as_deref())?);
        // The new tokens have been checked against the new address, which may be loopback while the old one is not.
        anyhow::ensure!(new.http.listen == old.http.listen, "http.listen has changed, which needs a restart");
        let IngestSettings { connections, post_reply, max_pending, .. } = old.ingest.clone();
        let ingest = IngestSettings { connections, post_reply, max_pending, ..new.ingest.clone() };
        let new_router = TopicRouter::new(&ingest, &old.mqtt.group)?;
        features::check(old, &new_router)?;
        server.reload(&new.http)?;
        router.replace_with(&new_router);
        logging::set_level(new.log.level);
        let changed = fixed_parts(old).into_iter().zip(fixed_parts(&new)).filter(|(old, new)| old != new);
        match changed.map(|((name, _), _)| name).join(", ").as_str() {
            "" => tracing::info!("reloaded {RELOADED}"),
            names => tracing::warn!("reloaded {RELOADED}; a restart is needed for the changes to {names}"),
        }
        Ok(())
    }
}

/// Each part of the settings that a reload leaves alone, as text to compare. Passwords do not show in it.
fn fixed_parts(settings: &Settings) -> [(&'static str, String); 22] {
    // The pattern names every field, so a new section does not compile until it is listed.
    macro_rules! with_whole_parts {
        ($($part:ident),*) => {{
            let Settings { $($part,)* http, ingest, log } = settings;
            [
                $((stringify!($part), format!("{:?}", $part)),)*
                ("ingest.connections", format!("{:?}", ingest.connections)),
                ("ingest.post_reply", ingest.post_reply.to_string()),
                ("ingest.max_pending", ingest.max_pending.to_string()),
                ("public_url", format!("{:?}", HttpSettings::console_url(http))),
                ("log_format", format!("{:?}", log.format)),
            ]
        }};
    }
    with_whole_parts! {
        instance, stop_timeout, redis, mqtt, presence, expiry, events, history, availability, audit, mirror,
        alarms, delivery, smtp, heartbeat, status_topics, metrics
    }
}
