//! The command line: one file for each subcommand.

mod alarms;
mod apply;
mod batch;
mod deliveries;
mod demo;
mod devices;
mod doctor;
mod input;
mod ota;
mod output;
mod reference;
mod serve;
mod simulate;
mod status;
mod uptime;
mod watch;
mod why;
mod words;

use std::process::ExitCode;

use anyhow::ensure;
use clap::{CommandFactory, Parser, Subcommand};

use crate::client::{Client, Endpoint};

/// The command worked, and what it found is bad. 1 is for an error, and 2 for a wrong command line.
const NOT_WELL: u8 = 3;
/// What a shell reports for a program that a closed pipe has ended.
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
    Completions(reference::Completions),
    /// Print the manual page
    #[command(hide = true)]
    Man,
}

/// These take the daemon's settings.
#[derive(Subcommand)]
enum Local {
    Serve(serve::Serve),
    Demo(demo::Demo),
    Simulate(simulate::Simulate),
    CheckConfig(doctor::CheckConfig),
    Doctor(doctor::Doctor),
}

/// These ask a running daemon.
#[derive(Subcommand)]
enum OverApi {
    Status(status::Status),
    #[command(subcommand)]
    Devices(devices::Devices),
    Why(why::Why),
    Uptime(uptime::Uptime),
    Watch(watch::Watch),
    Apply(apply::Apply),
    #[command(subcommand)]
    Alarms(alarms::Alarms),
    #[command(subcommand)]
    Deliveries(deliveries::Deliveries),
    #[command(subcommand)]
    Batch(batch::Batches),
    #[command(subcommand)]
    Ota(ota::Ota),
}

struct Remote {
    client: Client,
    json: bool,
}

/// Runs the command line of this process, and returns its exit status.
#[tokio::main]
pub async fn main() -> ExitCode {
    Cli::parse().run().await.unwrap_or_else(|error| {
        if error.is::<output::Closed>() {
            return PIPE_CLOSED.into();
        }
        output::remark(format!("presenced: {error:#}"));
        ExitCode::FAILURE
    })
}

impl Cli {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { command, json, endpoint } = self;
        match command {
            Command::Local(command) => {
                // `serve --token` must not seem to protect anything.
                ensure!(
                    endpoint == Endpoint::default(),
                    "--url and the options for tokens and TLS files are for commands that ask a running daemon; \
                     this one takes settings, such as http.listen and http.token"
                );
                command.run(json).await
            }
            Command::OverApi(command) => command.run(Remote { client: Client::new(endpoint)?, json }).await,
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
        }
    }
}

impl OverApi {
    async fn run(self, remote: Remote) -> anyhow::Result<ExitCode> {
        match self {
            Self::Status(command) => command.run(remote).await,
            Self::Devices(command) => command.run(remote).await,
            Self::Why(command) => command.run(remote).await,
            Self::Uptime(command) => command.run(remote).await,
            Self::Watch(command) => command.run(remote).await,
            Self::Apply(command) => command.run(remote).await,
            Self::Alarms(command) => command.run(remote).await,
            Self::Deliveries(command) => command.run(remote).await,
            Self::Batch(command) => command.run(remote).await,
            Self::Ota(command) => command.run(remote).await,
        }
    }
}
