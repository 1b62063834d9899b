//! The options with which `presenced alarms` picks alarms.

use crate::features::alarms::wire::{AlarmQuery, AlarmState};
use crate::model::{self, DurationMs, Key};
use crate::terminal::selector::SelectorArgs;

#[derive(clap::Args)]
#[group(skip)]
pub struct FilterArgs {
    /// Only those of this device
    #[arg(long, value_name = "KEY")]
    device: Option<Key>,
    /// Only those of this alarm rule
    #[arg(long, value_name = "NAME")]
    rule: Option<Key>,
    /// Only those of this level
    #[arg(long)]
    level: Option<String>,
    /// Only those that nobody has acknowledged
    #[arg(long)]
    unacknowledged: bool,
    /// Only those raised within this time, such as 2h
    #[arg(long, value_name = "TIME")]
    newer_than: Option<DurationMs>,
    /// Only those raised longer ago than this
    #[arg(long, value_name = "TIME")]
    older_than: Option<DurationMs>,
    #[command(flatten)]
    devices: SelectorArgs,
}

impl FilterArgs {
    /// The filter as query parameters. They are none if no option and no state is given.
    pub fn to_query(&self, state: Option<AlarmState>) -> anyhow::Result<Vec<(String, String)>> {
        let ago = |time: DurationMs| model::now() - time.millis();
        let query = AlarmQuery {
            state,
            device: self.device.clone(),
            rule: self.rule.clone(),
            level: self.level.clone(),
            acknowledged: self.unacknowledged.then_some(false),
            from: self.newer_than.map(ago),
            to: self.older_than.map(ago),
        };
        let fields: serde_json::Map<_, _> = serde_json::from_value(serde_json::json!(query))?;
        let given = fields.into_iter().filter(|(_, value)| !value.is_null());
        let pairs = given.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
        Ok(pairs.chain(self.devices.to_selector()?.to_query()).collect())
    }
}
