//! The sections that a file for `presenced apply` may have. A feature registers its section in [`SECTIONS`].

use anyhow::Context;
use serde_json::{Value, json};

use crate::model::Product;

/// One entry for each section, in the order in which they are applied.
///
/// A section's name is also its route: the table `[scenes.my-name]` is read with `GET` and written with `PUT` at
/// `/api/v1/scenes/my-name`.
pub const SECTIONS: &[Section] = &[
    Section { name: "schedules", validation: Validation::DryRun, selects_devices: false, durations: &[] },
    Section {
        name: "products",
        validation: Validation::Local(normalize_product),
        selects_devices: false,
        durations: &["timeout", "connectionLease"],
    },
    Section { name: "contacts", validation: Validation::DryRun, selects_devices: false, durations: &[] },
    Section { name: "silences", validation: Validation::DryRun, selects_devices: true, durations: &[] },
    Section {
        name: "alarm-rules",
        validation: Validation::DryRun,
        selects_devices: true,
        durations: &["for", "groupWait", "repeat", "escalate.after"],
    },
    Section { name: "scenes", validation: Validation::DryRun, selects_devices: true, durations: &["actions.wait"] },
    Section {
        name: "ota-campaigns",
        validation: Validation::DryRun,
        selects_devices: true,
        durations: &["retryAfter", "timeout"],
    },
];

pub struct Section {
    pub name: &'static str,
    pub validation: Validation,
    /// Whether an item has the fields of a selector.
    pub selects_devices: bool,
    /// The fields that the API gives in seconds, and a plan shows with units. A path has no index for a list.
    pub durations: &'static [&'static str],
}

/// How to validate an item and get the form in which the daemon would store it, without storing it.
pub enum Validation {
    /// Send the `PUT` with `?dryRun=true`.
    DryRun,
    /// Call this function, for a route that has no dry run.
    Local(fn(&Value) -> Result<Value, String>),
}

impl Section {
    /// Finds a section by name, ignoring case, hyphens and underscores.
    pub fn find(name: &str) -> anyhow::Result<&'static Self> {
        let letters = |name: &str| name.replace(['-', '_'], "").to_lowercase();
        SECTIONS.iter().find(|section| letters(section.name) == letters(name)).with_context(|| {
            let names: Vec<_> = SECTIONS.iter().map(|section| section.name).collect();
            format!("{name:?} is not a section; use {}", names.join(", "))
        })
    }

    /// A key that sorts sections in the order in which they are applied.
    pub fn order(&self) -> usize {
        SECTIONS.iter().take_while(|section| section.name != self.name).count()
    }
}

fn normalize_product(body: &Value) -> Result<Value, String> {
    let product = serde_path_to_error::deserialize::<_, Product>(body);
    let product = product.map_err(|error| error.to_string())?;
    product.check().map(|()| json!(product))
}
