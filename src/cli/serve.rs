//! `presenced serve`: runs the daemon, with private servers if `--local` is given.

use std::path::PathBuf;
use std::process::ExitCode;

use super::config::ConfigFile;
use crate::daemon;
use crate::runtime::{logging, settings, shutdown_signal};
use crate::tools::local::{LocalServers, Ports};

/// Run the daemon
#[derive(clap::Args)]
#[command(mut_group("Ports", |ports| ports.requires("local")))]
pub struct Serve {
    #[command(flatten)]
    settings: ConfigFile,
    /// Run a private Redis and Mosquitto on loopback, and use those
    #[arg(long)]
    local: bool,
    /// Where the private servers keep their data
    #[arg(long, value_name = "FOLDER", default_value = "presenced-data", requires = "local")]
    data: PathBuf,
    #[command(flatten)]
    ports: Ports,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let file = self.settings.config;
        let mut settings = settings::load(file.as_deref())?;
        logging::init(&settings.log);
        let (stop, reloader) = (shutdown_signal()?, Some(daemon::Reloader::new(file, settings.clone())?));
        if self.local {
            let servers = LocalServers::start(&self.data, &self.ports, &mut settings).await?;
            servers.supervise_during(daemon::run(settings, reloader, stop)).await?;
        } else {
            daemon::run(settings, reloader, stop).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
