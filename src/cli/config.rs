//! The option `--config`, and `presenced check-config`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;

use crate::daemon::Components;
use crate::runtime::settings;
use crate::terminal::output;

const PACKAGED_CONFIG: &str = "/etc/presenced/presenced.toml";

#[derive(clap::Args)]
pub struct ConfigFile {
    /// A TOML file of settings, which PRESENCED_<SECTION>__<NAME> overrides
    #[arg(long, short, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigFile {
    pub fn load(&self) -> anyhow::Result<Components> {
        if self.config.is_none() && Path::new(PACKAGED_CONFIG).exists() {
            output::notice(format!("No file was read. For the service's settings, add --config {PACKAGED_CONFIG}"));
        }
        settings::load(self.config.as_deref()).and_then(Components::new).context("the settings are not valid")
    }
}

/// Check the daemon's settings, without connecting to anything
#[derive(clap::Args)]
pub struct CheckConfig {
    #[command(flatten)]
    settings: ConfigFile,
}

impl CheckConfig {
    pub fn run(self, as_json: bool) -> anyhow::Result<ExitCode> {
        let Components { settings, router, .. } = self.settings.load()?;
        let topics: Vec<_> = router.routes().into_iter().map(|route| route.subscription.filter).collect();
        let (redis, mqtt) = (settings.redis.url.to_string(), settings.mqtt.url.to_string());
        let (instance, http, timeout) = (settings.instance, settings.http.listen, settings.presence.default_timeout);
        if as_json {
            output::json(&json!({
                "instance": instance, "redis": redis, "mqtt": mqtt, "http": http,
                "defaultTimeout": timeout, "topics": topics,
            }))?;
        } else {
            output::line("The settings are valid.")?;
            let values = [instance.to_string(), redis, mqtt, http.to_string(), timeout.to_string()];
            let labels =
                ["Instance", "Redis", "Broker", "HTTP", "Timeout", "Topics"].into_iter().chain(std::iter::repeat(""));
            output::fields(labels.zip(values.into_iter().chain(topics).map(Some)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
