//! `presenced backup` and `presenced restore`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;

use super::config::ConfigFile;
use crate::terminal::{humanize, output};
use crate::tools::backup;

#[derive(clap::Args)]
pub struct BackupFile {
    file: PathBuf,
    #[command(flatten)]
    settings: ConfigFile,
}

impl BackupFile {
    pub async fn write(self, as_json: bool) -> anyhow::Result<ExitCode> {
        let devices = backup::back_up(&self.settings.load()?, &self.file).await.context("no backup was made")?;
        self.report(as_json, devices, "Backed up")
    }

    pub async fn restore(self, as_json: bool) -> anyhow::Result<ExitCode> {
        let devices = backup::restore(&self.settings.load()?, &self.file).await.context("cannot restore")?;
        self.report(as_json, devices, "Restored")
    }

    fn report(&self, as_json: bool, devices: usize, done: &str) -> anyhow::Result<ExitCode> {
        match as_json {
            true => output::json(&json!({"file": self.file, "devices": devices}))?,
            false => {
                output::line(format!("{done} {}, with rules and accounts.", humanize::count(devices as u64, "device")))?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
