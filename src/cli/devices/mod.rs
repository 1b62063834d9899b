//! `presenced devices`.

mod delete;
mod export;
mod import;
mod list;
mod show;

use std::process::ExitCode;

use super::Remote;

/// List, show, import, export and delete devices
#[derive(clap::Subcommand)]
pub enum Devices {
    List(list::List),
    Show(show::Show),
    Import(import::Import),
    Export(export::Export),
    Delete(delete::Delete),
    Clear(delete::Clear),
}

impl Devices {
    pub async fn run(self, remote: Remote) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(command) => command.run(remote).await,
            Self::Show(command) => command.run(remote).await,
            Self::Import(command) => command.run(remote).await,
            Self::Export(command) => command.run(remote).await,
            Self::Delete(command) => command.run(remote).await,
            Self::Clear(command) => command.run(remote).await,
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
