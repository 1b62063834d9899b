//! Validates the file of `presenced apply`, and works out what it would change. It writes nothing.
//!
//! An item is compared in the form in which the daemon would store it, so `"2m"` equals `120`. In that form a secret is
//! replaced by a mask, which changes only when the secret does.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::manifest::{self, Item};
use super::sections::{Section, Validation};
use super::stored;
use crate::http::{Client, ClientError};
use crate::model::{DurationMs, Key, Selector};
use crate::terminal::selector::Matches;
use crate::terminal::{input, output};

const LIMIT_MIB: u64 = 16;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Delete,
    Unchanged,
}

/// What applying one item will do.
pub struct Step {
    pub item: Item,
    pub action: Action,
    pub changes: Vec<Change>,
    /// The `ETag` of the stored item that the changes were worked out from.
    pub etag: Option<String>,
    /// How many devices the item selects, if it has a selector.
    pub matches: Option<Matches>,
    /// What the daemon says that the write will undo.
    pub warnings: Vec<String>,
}

/// One field whose stored value differs from that in the file.
#[derive(Serialize)]
pub struct Change {
    pub field: String,
    pub from: Value,
    pub to: Value,
}

impl Change {
    /// The old and the new value, with durations as people write them.
    pub fn for_display(&self, section: &Section) -> [Value; 2] {
        let names = self.field.split('.').map(|part| part.split_once('[').map_or(part, |(name, _)| name));
        let path = Vec::from_iter(names).join(".");
        [&self.from, &self.to].map(|value| with_units(value, &path, section.durations))
    }
}

fn with_units(value: &Value, path: &str, durations: &[&str]) -> Value {
    match value {
        Value::Number(seconds) if durations.contains(&path) => {
            seconds.to_string().parse::<DurationMs>().map_or(value.clone(), |duration| duration.to_string().into())
        }
        Value::Array(items) => items.iter().map(|item| with_units(item, path, durations)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name, with_units(field, &format!("{path}.{name}"), durations))).collect()
        }
        _ => value.clone(),
    }
}

/// Fails, naming every invalid item, if there is any.
pub async fn steps(client: &Client, file: &Path, prune: bool) -> anyhow::Result<Vec<Step>> {
    let text = input::text(file, encoding_rs::UTF_8, LIMIT_MIB)?.context("save the file as UTF-8")?;
    let ((items, sections), mut unwanted) = (manifest::read(&text)?, Vec::new());
    // An item is deleted after those that may name it.
    for section in sections.into_iter().rev().filter(|_| prune) {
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
