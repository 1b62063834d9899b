//! `presenced apply`. Every item is validated before the first is written. A feature adds its section of the file in
//! `sections.rs`.
//!
//! An item is compared in the form in which the daemon would store it, so `"2m"` equals `120`. In that form a secret is
//! replaced by a mask, which changes only when the secret does.

mod manifest;
mod sections;
mod stored;
mod variables;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use stored::Export;

use crate::features::alarms::{BackfillView, request_backfill};
use crate::http::{Client, ClientError};
use crate::model::{Key, Selector};
use crate::terminal::selector::Matches;
use crate::terminal::{ClientContext, EXIT_CHECK_FAILED, input, output};
use manifest::Item;
use sections::Validation;

const LIMIT_MIB: u64 = 16;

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

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Create,
    Update,
    Delete,
    Unchanged,
}

/// What applying one item will do.
struct Step {
    item: Item,
    action: Action,
    changes: Vec<Change>,
    /// The `ETag` of the stored item that the changes were worked out from.
    etag: Option<String>,
    /// How many devices the item selects, if it has a selector.
    matches: Option<Matches>,
    /// What the daemon says that the write will undo.
    warnings: Vec<String>,
}

/// One field whose stored value differs from that in the file.
#[derive(Serialize)]
struct Change {
    field: String,
    from: Value,
    to: Value,
}

impl Apply {
    pub async fn run(mut self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        self.dry_run |= self.check;
        let steps = self.plan(&client).await;
        let steps = steps.with_context(|| format!("nothing was applied from {}", self.file.display()))?;
        let writes: Vec<_> = steps.iter().filter(|step| !self.dry_run && step.action != Action::Unchanged).collect();
        for (done, Step { item, action, etag, .. }) in
            output::progress("written", Some(writes.len() as u64)).wrap_iter(writes.iter()).enumerate()
        {
            let call = if *action == Action::Delete {
                client.delete(&item.path())
            } else {
                client.put(&item.path(), &item.body)
            };
            let call = call.header("if-match", etag.as_deref());
            call.header("if-none-match", (*action == Action::Create).then_some("*")).send().await.with_context(
                || {
                    format!(
                        "stopped at {} after {done} of {} changes; apply the file again",
                        item.label(),
                        writes.len()
                    )
                },
            )?;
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

    async fn plan(&self, client: &Client) -> anyhow::Result<Vec<Step>> {
        let text = input::text(&self.file, encoding_rs::UTF_8, LIMIT_MIB)?.context("save the file as UTF-8")?;
        let ((items, sections), mut unwanted) = (manifest::read(&text)?, Vec::new());
        // An item is deleted after those that may name it.
        for section in sections.into_iter().rev().filter(|_| self.prune) {
            let stored = stored::items(client, section).await?.into_iter();
            unwanted.extend(stored.filter(|stored| items.iter().all(|item| item.path() != stored.path())));
        }
        let (mut steps, mut errors) = (Vec::new(), unknown_references(client, &items, &unwanted).await?);
        for item in output::progress("checked", Some(items.len() as u64)).wrap_iter(items.into_iter()) {
            match as_stored(client, &item).await? {
                Err(cause) => errors.push(format!("{}: {cause}", item.label())),
                Ok(wanted) => steps.push(Step::plan(client, wanted, item).await?),
            }
        }
        if !errors.is_empty() {
            bail!(errors.join("\n  "));
        }
        let delete = |item| Step {
            item,
            action: Action::Delete,
            changes: Vec::new(),
            etag: None,
            matches: None,
            warnings: Vec::new(),
        };
        steps.extend(unwanted.into_iter().map(delete));
        Ok(steps)
    }

    /// With `--backfill`, asks for one of each offline rule, changed or not. Without it, gives notice of the devices
    /// that the changed ones have missed.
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
            for Change { field, from, to } in changes {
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

/// An error for each schedule or contact that an item names, and that is neither in the file nor will stay stored.
async fn unknown_references(client: &Client, items: &[Item], pruned: &[Item]) -> anyhow::Result<Vec<String>> {
    let mut errors = Vec::new();
    for item in items {
        let list = |value: &'_ Value, field| value[field].as_array().cloned().unwrap_or_default();
        let parts = Vec::from_iter(std::iter::once(item.body.clone()).chain(list(&item.body, "escalate")));
        let schedules = parts.iter().map(|part| ("schedule", part["schedule"].clone()));
        let contacts =
            parts.iter().flat_map(|part| list(part, "notify")).map(|channel| ("contact", channel["contact"].clone()));
        for (noun, name) in Vec::from_iter(schedules.chain(contacts)) {
            let (Ok(name), section) = (Key::deserialize(&name), format!("{noun}s")) else { continue };
            let path = [&section, name.as_str()];
            if items.iter().all(|item| item.path() != path)
                && (pruned.iter().any(|item| item.path() == path)
                    || client.get(&path).tagged::<Value>().await?.is_none())
            {
                errors.push(format!(
                    "{}: {noun}: there is no {noun} {:?}; create it first",
                    item.label(),
                    name.as_str()
                ));
            }
        }
    }
    Ok(errors)
}

/// Returns the item as the daemon would store it. The inner error says why the item is invalid, and the outer one that
/// the daemon could not be asked.
async fn as_stored(client: &Client, item: &Item) -> anyhow::Result<Result<Value, String>> {
    if let Validation::Local(normalize) = item.section.validation {
        return Ok(normalize(&item.body));
    }
    match client.put(&item.path(), &item.body).query(&[("dryRun", true)]).json().await {
        Err(ClientError::Refused { status: StatusCode::BAD_REQUEST, detail }) => Ok(Err(detail)),
        other => Ok(Ok(other?)),
    }
}

impl Step {
    async fn plan(client: &Client, mut wanted: Value, item: Item) -> anyhow::Result<Self> {
        let (stored, etag) = client.get(&item.path()).tagged::<Value>().await?.unzip();
        let warnings = wanted.as_object_mut().and_then(|fields| fields.remove("warnings"));
        let warnings = warnings.as_ref().map_or(Ok(Vec::new()), Vec::deserialize)?;
        let matches = match item.section.selects_devices && wanted["trigger"] != "blind" {
            // A rule's status is that of devices at its trigger, so the count leaves it out.
            true => Some(Matches::fetch(client, &Selector { status: None, ..Selector::deserialize(&wanted)? }).await?),
            false => None,
        };
        let mut changes = Vec::new();
        compare("", stored.as_ref().unwrap_or(&json!({})), &wanted, &mut changes);
        let action = match stored {
            None => {
                changes.retain(|change| item.body.get(&change.field).is_some());
                Action::Create
            }
            Some(_) if changes.is_empty() => Action::Unchanged,
            Some(_) => Action::Update,
        };
        Ok(Self { item, action, changes, etag: etag.flatten(), matches, warnings })
    }
}

fn compare(field: &str, from: &Value, to: &Value, changes: &mut Vec<Change>) {
    match (from, to) {
        _ if from == to => {}
        (Value::Object(old), Value::Object(new)) => {
            let before = changes.len();
            for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                compare(format!("{field}.{name}").trim_start_matches('.'), &from[name], &to[name], changes);
            }
            // No field differs, so one object has an explicit null where the other has no field.
            if changes.len() == before && !field.is_empty() {
                changes.push(Change { field: field.to_owned(), from: from.clone(), to: to.clone() });
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(&format!("{field}[{index}]"), old, new, changes);
            }
        }
        _ => changes.push(Change { field: field.to_owned(), from: from.clone(), to: to.clone() }),
    }
}
