//! The command line: one file for each subcommand.

mod demo;
mod serve;
mod simulate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Knows which IoT devices are online.
#[derive(Parser)]
#[command(name = "presenced", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Serve),
    Demo(demo::Demo),
    Simulate(simulate::Simulate),
}

/// Runs the command line of this process, and returns its exit status.
#[tokio::main]
pub async fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(command) => command.run().await,
        Command::Demo(command) => command.run().await,
        Command::Simulate(command) => command.run().await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("presenced: {error:#}");
        ExitCode::FAILURE
    })
}
