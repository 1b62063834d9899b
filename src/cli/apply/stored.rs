//! Reads what a daemon has stored, for `apply --prune` and `presenced export`.

use std::process::ExitCode;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::manifest::Item;
use super::sections::{SECTIONS, Section};
use crate::http::Client;
use crate::model::Key;
use crate::terminal::{ClientContext, output};

/// Print the schedules, products, contacts, recurring silences, rules and campaigns as a file for `apply`
///
/// Secrets are printed as masks, which only this daemon's Redis understands. Put ${NAME} in their place.
#[derive(clap::Args)]
pub struct Export {}

impl Export {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        let mut file = Map::new();
        for section in SECTIONS {
            let items = Map::from_iter(
                items(&client, section).await?.into_iter().map(|item| (item.name.to_string(), item.body)),
            );
            file.extend((!items.is_empty()).then(|| (section.name.to_owned(), items.into())));
        }
        match json {
            true => output::json(&file.into())?,
            false => output::bytes(toml::to_string(&to_toml(&file.into()))?.as_bytes())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The stored items of a section, as a file would give them. One-off silences are left out: operators create those
/// by hand, so they are neither exported nor pruned.
pub async fn items(client: &Client, section: &'static Section) -> anyhow::Result<Vec<Item>> {
    let mut items = Vec::new();
    for mut listed in client.list::<Map<String, Value>>(&[section.name], &(), usize::MAX).await?.items {
        let name = listed.remove(match section.name {
            "products" => "productKey",
            "silences" => "id",
            _ => "name",
        });
        listed.retain(|field, _| !["state", "startsAt"].contains(&field.as_str()));
        let body =
            if section.name == "products" { listed.remove("settings").unwrap_or_default() } else { listed.into() };
        if !body.is_null() && (section.name != "silences" || body["schedule"].is_string()) {
            items.push(Item { section, name: Key::deserialize(name.unwrap_or_default())?, body });
        }
    }
    Ok(items)
}

/// TOML has no null, so a field with that value is left out.
fn to_toml(value: &Value) -> Option<toml::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(toml::Value::from).or(number.as_f64().map(toml::Value::from))?,
        Value::String(text) => super::variables::escape(text).into(),
        Value::Array(items) => toml::Value::Array(items.iter().filter_map(to_toml).collect()),
        Value::Object(fields) => {
            toml::Value::Table(fields.iter().filter_map(|(name, it)| Some((name.clone(), to_toml(it)?))).collect())
        }
    })
}
