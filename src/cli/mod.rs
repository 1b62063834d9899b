//! The command line: parses the arguments and runs a subcommand. Features define their own subcommands, which are
//! registered here.

mod apply;
mod backtest;
mod backup;
mod config;
mod demo;
mod doctor;
mod reference;
mod serve;
mod simulate;

use std::process::ExitCode;

use anyhow::ensure;
use clap::{CommandFactory, Parser, Subcommand};

use crate::features::accounts::{KeysCommand, UsersCommand};
use crate::features::alarms::{AlarmsCommand, ContactsCommand};
use crate::features::audit::Audit;
use crate::features::availability::{Report, Uptime};
use crate::features::batches::BatchCommand;
use crate::features::deliveries::Deliveries;
use crate::features::devices::{Devices, Status, Why};
use crate::features::events::Watch;
use crate::features::incidents::IncidentsCommand;
use crate::features::ota::Ota;
use crate::features::schedules::SchedulesCommand;
use crate::features::timeouts::Links;
use crate::http::{Client, Endpoint};
use crate::terminal::{ClientContext, output};

/// The exit status that a shell reports for a program killed by SIGPIPE.
const PIPE_CLOSED: u8 = 141;

/// Knows which IoT devices are online.
#[derive(Parser)]
#[command(name = "presenced", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(flatten)]
    endpoint: Endpoint,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Local(Local),
    #[command(flatten)]
    OverApi(OverApi),
    Backtest(backtest::Backtest),
    Completions(reference::Completions),
    /// Print the manual page
    #[command(hide = true)]
    Man,
}

/// Subcommands that work from the daemon's settings, and need no running daemon.
#[derive(Subcommand)]
enum Local {
    Serve(serve::Serve),
    Demo(demo::Demo),
    Simulate(simulate::Simulate),
    CheckConfig(config::CheckConfig),
    Doctor(doctor::Doctor),
    /// Save devices, their presence and availability, rules and accounts from Redis to a file
    ///
    /// It is safe beside a running daemon. The file holds the secrets of rules.
    Backup(backup::BackupFile),
    /// Load a backup into an empty Redis, on which no daemon runs
    Restore(backup::BackupFile),
}

/// Subcommands that call the API of a running daemon. A feature registers its subcommand here.
#[derive(Subcommand)]
enum OverApi {
    Status(Status),
    #[command(subcommand)]
    Devices(Devices),
    Why(Why),
    Links(Links),
    Uptime(Uptime),
    Report(Report),
    Watch(Watch),
    Apply(apply::Apply),
    Export(apply::Export),
    #[command(subcommand)]
    Alarms(AlarmsCommand),
    #[command(subcommand)]
    Incidents(IncidentsCommand),
    #[command(subcommand)]
    Contacts(ContactsCommand),
    #[command(subcommand)]
    Schedules(SchedulesCommand),
    #[command(subcommand)]
    Deliveries(Deliveries),
    #[command(subcommand)]
    Batch(BatchCommand),
    #[command(subcommand)]
    Ota(Ota),
    #[command(subcommand)]
    Keys(KeysCommand),
    #[command(subcommand)]
    Users(UsersCommand),
    Audit(Audit),
}

/// Runs the command line of this process, and returns its exit status.
#[tokio::main]
pub async fn main() -> ExitCode {
    Cli::parse().run().await.unwrap_or_else(|error| {
        if error.is::<output::StdoutClosed>() {
            return PIPE_CLOSED.into();
        }
        output::notice(format!("presenced: {error:#}"));
        ExitCode::FAILURE
    })
}

impl Cli {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { command, json, endpoint } = self;
        match command {
            Command::Local(command) => {
                // Refuse the client's options, or `serve --token` would seem to protect the API while doing nothing.
                ensure!(
                    endpoint == Endpoint::default(),
                    "--url and the options for tokens and TLS files are for commands that ask a running daemon; \
                     this one takes settings, such as http.listen and http.token"
                );
                command.run(json).await
            }
            Command::OverApi(command) => command.run(ClientContext { client: Client::new(endpoint)?, json }).await,
            Command::Backtest(command) => command.run(endpoint, json).await,
            Command::Completions(command) => command.run(Self::command()),
            Command::Man => reference::man(Self::command()),
        }
    }
}

impl Local {
    async fn run(self, json: bool) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Demo(command) => command.run().await,
            Self::Simulate(command) => command.run().await,
            Self::CheckConfig(command) => command.run(json),
            Self::Doctor(command) => command.run(json).await,
            Self::Backup(file) => file.write(json).await,
            Self::Restore(file) => file.restore(json).await,
        }
    }
}

impl OverApi {
    async fn run(self, context: ClientContext) -> anyhow::Result<ExitCode> {
        match self {
            Self::Status(command) => command.run(context).await,
            Self::Devices(command) => command.run(context).await,
            Self::Why(command) => command.run(context).await,
            Self::Links(command) => command.run(context).await,
            Self::Uptime(command) => command.run(context).await,
            Self::Watch(command) => command.run(context).await,
            Self::Apply(command) => command.run(context).await,
            Self::Export(command) => command.run(context).await,
            Self::Alarms(command) => command.run(context).await,
            Self::Incidents(command) => command.run(context).await,
            Self::Contacts(command) => command.run(context).await,
            Self::Schedules(command) => command.run(context).await,
            Self::Deliveries(command) => command.run(context).await,
            Self::Batch(command) => command.run(context).await,
            Self::Ota(command) => command.run(context).await,
            Self::Report(command) => command.run(context).await,
            Self::Keys(command) => command.run(context).await,
            Self::Users(command) => command.run(context).await,
            Self::Audit(command) => command.run(context).await,
        }
    }
}
