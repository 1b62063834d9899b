//! `presenced serve`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::runtime::{self, logging};
use crate::{config, daemon};

/// Run the daemon
#[derive(clap::Args)]
pub struct Serve {
    /// A TOML file of settings, which PRESENCED_<SECTION>__<NAME> overrides
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let settings = config::load(self.config.as_deref())?;
        logging::init(&settings.log);
        daemon::run(settings, runtime::termination()?).await?;
        Ok(ExitCode::SUCCESS)
    }
}
