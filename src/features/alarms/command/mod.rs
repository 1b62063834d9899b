//! `presenced alarms`.

mod backfill;
mod contacts;
mod filter;
mod list;
mod silence;
mod test;

use std::process::ExitCode;

pub use backfill::request_backfill;
pub use contacts::ContactsCommand;
pub use list::AckArgs;

use crate::terminal::ClientContext;

/// List, count, acknowledge, silence, test and backfill alarms
#[derive(clap::Subcommand)]
pub enum AlarmsCommand {
    List(list::List),
    Count(list::Count),
    Ack(list::Ack),
    Silence(silence::Silence),
    Silences(silence::Silences),
    Unsilence(silence::Unsilence),
    Test(test::Test),
    Backfill(backfill::Backfill),
}

impl AlarmsCommand {
    pub async fn run(self, context: ClientContext) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(command) => command.run(context).await,
            Self::Count(command) => command.run(context).await,
            Self::Ack(command) => command.run(context).await,
            Self::Silence(command) => command.run(context).await,
            Self::Silences(command) => command.run(context).await,
            Self::Unsilence(command) => command.run(context).await,
            Self::Backfill(command) => command.run(context).await,
            Self::Test(command) => return command.run(context).await,
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
