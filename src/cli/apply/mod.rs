//! `presenced apply`. Every item is validated before the first is written. A feature adds its section of the file in
//! `sections.rs`.

mod manifest;
mod plan;
mod sections;
mod stored;
mod variables;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;

pub use stored::Export;

use crate::features::alarms::{BackfillView, request_backfill};
use crate::http::Client;
use crate::terminal::selector::Matches;
use crate::terminal::{ClientContext, EXIT_CHECK_FAILED, output};
use plan::{Action, Step};

/// Create or update schedules, products, contacts, silences, alarm rules, scenes and OTA campaigns from a TOML file
///
/// What the file does not name stays as it is. If anything in it is invalid, nothing changes. In text values,
/// ${NAME} stands for an environment variable.
#[derive(clap::Args)]
pub struct Apply {
    /// The file, or - for standard input
    file: PathBuf,
    /// Check the file and show what would change
    #[arg(long)]
    dry_run: bool,
    /// Like --dry-run, and exit with 3 if anything would change
    #[arg(long)]
    check: bool,
    /// In each section that the file has, delete what it does not name
    #[arg(long)]
    prune: bool,
    /// Have the file's offline rules raise alarms for the devices that are offline already, too
    #[arg(long)]
    backfill: bool,
}

impl Apply {
    pub async fn run(mut self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        self.dry_run |= self.check;
        let steps = plan::steps(&client, &self.file, self.prune).await;
        let steps = steps.with_context(|| format!("nothing was applied from {}", self.file.display()))?;
        if !self.dry_run {
            write(&client, &steps).await?;
        }
        let backfills = self.backfill(&client, &steps).await.context("the file was applied, but not the backfill")?;
        if json {
            let step = |Step { item, action, changes, matches, warnings, .. }: &Step| {
                json!({
                    "kind": item.section.name, "name": item.name, "action": action, "changes": changes,
                    "matches": matches.as_ref().map(|matches| matches.total), "warnings": warnings,
                })
            };
            let items = Vec::from_iter(steps.iter().map(step));
            output::json(&json!({ "dryRun": self.dry_run, "items": items, "backfills": backfills }))?;
        } else {
            self.show(&steps)?;
            for view in &backfills {
                output::line(view.describe(false))?;
            }
        }
        let has_drifted = self.check && steps.iter().any(|step| step.action != Action::Unchanged);
        Ok(if has_drifted { EXIT_CHECK_FAILED.into() } else { ExitCode::SUCCESS })
    }

    /// With `--backfill`, requests a backfill for every offline rule in the file, changed or not. Without it, prints
    /// how many devices were offline before each changed rule was written, and so have no alarm.
    async fn backfill(&self, client: &Client, steps: &[Step]) -> anyhow::Result<Vec<BackfillView>> {
        let mut started = Vec::new();
        for Step { item, action, .. } in
            steps.iter().filter(|step| !self.dry_run && step.action != Action::Delete && step.item.is_offline_rule())
        {
            if self.backfill {
                started.push(request_backfill(client, &item.name, false).await?);
            } else if *action != Action::Unchanged
                // The notice is only advice, and an older daemon has no such route.
                && let Ok(missed @ BackfillView { devices: 1.., .. }) = request_backfill(client, &item.name, true).await
            {
                output::notice(format!("{} To change that, apply the file with --backfill.", missed.describe(true)));
            }
        }
        Ok(started)
    }

    fn show(&self, steps: &[Step]) -> anyhow::Result<()> {
        for Step { item, action, changes, matches, warnings, .. } in
            steps.iter().filter(|step| step.action != Action::Unchanged)
        {
            let mark = match action {
                Action::Create => '+',
                Action::Delete => '-',
                _ => '~',
            };
            output::line(format!("{mark} {}", item.label()))?;
            for change in changes {
                let (field, [from, to]) = (&change.field, change.for_display(item.section));
                match action {
                    Action::Create => output::line(format!("    {field} = {to}"))?,
                    _ => output::line(format!("    {field}: {from} -> {to}"))?,
                }
            }
            let warnings = warnings.iter().map(|warning| format!("Warning: {warning}."));
            matches
                .iter()
                .map(Matches::describe)
                .chain(warnings)
                .for_each(|note| output::notice(format!("    {note}")));
        }
        let count = |action| steps.iter().filter(|step| step.action == action).count();
        let [created, updated, unchanged] = [Action::Create, Action::Update, Action::Unchanged].map(count);
        let deleted = |words| if self.prune { format!(" {} {words},", count(Action::Delete)) } else { String::new() };
        output::line(match self.dry_run {
            true => format!(
                "Dry run: {created} to create, {updated} to update,{} {unchanged} unchanged.",
                deleted("to delete")
            ),
            false => format!("{created} created, {updated} updated,{} {unchanged} unchanged.", deleted("deleted")),
        })
    }
}

async fn write(client: &Client, steps: &[Step]) -> anyhow::Result<()> {
    let writes = Vec::from_iter(steps.iter().filter(|step| step.action != Action::Unchanged));
    let (total, progress) = (writes.len(), output::progress("written", Some(writes.len() as u64)));
    for (done, Step { item, action, etag, .. }) in progress.wrap_iter(writes.into_iter()).enumerate() {
        let request = match action {
            Action::Delete => client.delete(&item.path()),
            Action::Create => client.put(&item.path(), &item.body).header("if-none-match", Some("*")),
            _ => client.put(&item.path(), &item.body),
        };
        let stopped = || format!("stopped at {} after {done} of {total} changes; apply the file again", item.label());
        request.header("if-match", etag.as_deref()).send().await.with_context(stopped)?;
    }
    Ok(())
}
