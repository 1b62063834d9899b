//! `presenced uptime`.

use std::process::ExitCode;

use serde_json::Value;

use super::uptime::Tally;
use super::wire::{DeviceTally, DeviceUptime, ProductUptime};
use crate::model::{DurationMs, Key, Millis};
use crate::terminal::selector::{Matches, SELECTOR_OPTIONS, SelectorArgs};
use crate::terminal::{ClientContext, humanize, output};

/// Show how much of the time a device, or the devices of a product, were online
///
/// Time in which the daemon could not hear, or a device was offline outside its schedule, is shown apart and counts
/// neither way.
#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("subject").args(["key", "product"]).required(true))]
pub struct Uptime {
    /// The device's key. For many devices, give --product and any other filters instead
    #[arg(conflicts_with_all = SELECTOR_OPTIONS)]
    key: Option<Key>,
    #[command(flatten)]
    selector: SelectorArgs,
    /// How far to look back
    #[arg(long, value_name = "TIME", default_value = "24h")]
    range: DurationMs,
}

impl Uptime {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        let kind = if self.key.is_some() { "devices" } else { "products" };
        let selector = self.selector.to_selector()?;
        let key = self.key.as_deref().or(selector.product_key.as_deref()).unwrap_or_default();
        let call = client.get(&[kind, key, "uptime"]).query(&[("range", self.range)]).query(&selector.to_query());
        let answer: Value = call.json().await?;
        Matches::announce(&client, &selector).await?;
        if self.key.is_some() {
            output::json_or_text(json, &answer, |DeviceUptime { from, to, tally, .. }| {
                show_totals(from, to, None, tally)
            })?;
        } else {
            output::json_or_text(json, &answer, show_product)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// `devices` is the number of devices that the times are summed over, for a product.
fn show_totals(from: Millis, to: Millis, devices: Option<usize>, tally: Tally) -> anyhow::Result<()> {
    let each = |millis: i64| match devices {
        Some(devices) => {
            format!("{} per device", humanize::rough_duration(millis.unsigned_abs() / devices.max(1) as u64))
        }
        None => humanize::rough_duration(millis.unsigned_abs()),
    };
    let if_any = |millis, meaning| (millis > 0).then(|| format!("{}, {meaning}", each(millis)));
    output::fields([
        ("Period", Some(format!("{} to {}", humanize::time(from), humanize::time(to)))),
        ("Devices", devices.map(|devices| devices.to_string())),
        ("Availability", Some(percent(tally.availability))),
        ("Online", Some(each(tally.online_ms))),
        ("Offline", Some(each(tally.offline_ms))),
        ("Outages", Some(tally.outages.to_string())),
        ("Expected", if_any(tally.expected_ms, "offline while its schedule was closed")),
        ("Disabled", if_any(tally.disabled_ms, "which counts neither way")),
        ("Blind", if_any(tally.blind_ms, "while the daemon could not hear")),
        ("Unknown", if_any(tally.unknown_ms, "with no transitions on record")),
    ])
}

fn show_product(ProductUptime { from, to, devices, tally, worst, .. }: ProductUptime) -> anyhow::Result<()> {
    show_totals(from, to, Some(devices), tally)?;
    if worst.is_empty() {
        return Ok(());
    }
    output::line("")?;
    let row = |DeviceTally { device_key, tally }| {
        let offline = humanize::rough_duration(tally.offline_ms.unsigned_abs());
        [device_key.to_string(), percent(tally.availability), offline, tally.outages.to_string()]
    };
    output::table(Some(["LEAST AVAILABLE", "AVAILABILITY", "OFFLINE", "OUTAGES"]), worst.into_iter().map(row))
}

fn percent(share: Option<f64>) -> String {
    share.map_or_else(|| "not known".into(), |share| humanize::availability(share, 2))
}
