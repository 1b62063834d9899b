//! `presenced audit`.

use std::process::ExitCode;

use itertools::Itertools;

use super::routes::{AuditQuery, Format};
use crate::http::audit::AuditEntry;
use crate::model::{self, DurationMs};
use crate::terminal::input::ListLimit;
use crate::terminal::{ClientContext, humanize, output};

/// List who changed what, newest first
#[derive(clap::Args)]
pub struct Audit {
    /// One item, such as devices/m1, or a kind, such as alarm-rules
    target: Option<String>,
    /// The name of a key or a user
    #[arg(long)]
    actor: Option<String>,
    /// Such as create, update, delete or ack
    #[arg(long)]
    action: Option<String>,
    /// How far to look back
    #[arg(long, value_name = "TIME")]
    range: Option<DurationMs>,
    /// Print every match as CSV
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    extent: ListLimit,
}

impl Audit {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        let Self { target, actor, action, range, csv, extent } = self;
        let from = range.map(|range| model::now() - range.millis());
        let query = AuditQuery { actor, action, target, from, to: None, format: csv.then_some(Format::Csv) };
        if csv {
            output::bytes(&client.get(&["audit"]).query(&query).send().await?.bytes().await?)?;
            return Ok(ExitCode::SUCCESS);
        }
        let row = |AuditEntry { at, actor, action, target, changes, completed, .. }| {
            let changes = changes.0.iter().map(|(field, it)| format!("{field}: {} -> {}", it.from, it.to)).join("; ");
            [
                humanize::time(at),
                actor,
                if completed { action } else { format!("{action} (not completed)") },
                target,
                changes,
            ]
        };
        let page = client.list(&["audit"], &query, extent.limit()).await?;
        output::list(json, "entries", page, ["TIME", "ACTOR", "ACTION", "TARGET", "CHANGES"], row)?;
        Ok(ExitCode::SUCCESS)
    }
}
