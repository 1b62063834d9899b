//! Parses the file of `presenced apply`. Errors never quote a value, since any value may be a secret.

use anyhow::{Context, bail};
use serde_json::{Map, Value};

use super::sections::Section;
use super::variables;
use crate::model::Key;
use crate::runtime::settings::syntax;

/// One product or rule of the file, such as the table `[scenes.my-name]`.
pub struct Item {
    pub section: &'static Section,
    pub name: Key,
    pub body: Value,
}

impl Item {
    /// The item's path under `/api/v1`.
    pub fn path(&self) -> [&str; 2] {
        [self.section.name, &self.name]
    }

    pub fn is_offline_rule(&self) -> bool {
        self.section.name == "alarm-rules" && self.body["trigger"] == "offline"
    }

    pub fn label(&self) -> String {
        self.path().join(".")
    }
}

/// Returns the items in the order in which to apply them: by section, and then by name. Also returns the sections
/// that the file has, even if they are empty.
pub fn read(text: &str) -> anyhow::Result<(Vec<Item>, Vec<&'static Section>)> {
    let (mut items, mut sections) = (Vec::new(), Vec::new());
    for (heading, tables) in syntax::table(text)? {
        let section = Section::find(&heading)?;
        sections.push(section);
        let usage = || format!("write each of the {0} under a heading such as [{0}.my-name]", section.name);
        let toml::Value::Table(tables) = tables else { bail!(usage()) };
        for (name, body) in tables {
            if !body.is_table() {
                bail!(usage());
            }
            let location = || format!("{heading}.{name}");
            items.push(Item {
                section,
                name: Key::new(&name).with_context(location)?,
                body: json(body).with_context(location)?,
            });
        }
    }
    items.sort_by(|one, other| (one.section.order(), &one.name).cmp(&(other.section.order(), &other.name)));
    if let Some([twice, _]) = items.windows(2).find(|pair| pair[0].path() == pair[1].path()) {
        bail!("{} is given twice", twice.label());
    }
    sections.sort_by_key(|section| section.order());
    sections.dedup_by_key(|section| section.name);
    Ok((items, sections))
}

/// Converts TOML to JSON. Dates and times become text, which is how the API takes them.
fn json(value: toml::Value) -> anyhow::Result<Value> {
    Ok(match value {
        toml::Value::String(text) => variables::expand(&text, |name| std::env::var(name).ok())?.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Float(number) if !number.is_finite() => bail!("{number} is not a number that JSON has"),
        toml::Value::Array(items) => items.into_iter().map(json).collect::<anyhow::Result<Vec<_>>>()?.into(),
        toml::Value::Table(fields) => {
            let fields = fields.into_iter().map(|(name, value)| Ok((name, json(value)?)));
            fields.collect::<anyhow::Result<Map<_, _>>>()?.into()
        }
        plain => serde_json::to_value(plain)?,
    })
}
