//! `presenced status`.

use std::process::ExitCode;

use indicatif::{BinaryBytes, HumanCount};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::ingest::NoisyDevice;
use crate::features::devices::wire::{CountsView, GroupView, ProductSummary, Stats};
use crate::terminal::selector::{Matches, SelectorArgs};
use crate::terminal::{ClientContext, EXIT_CHECK_FAILED, humanize, output};

/// Count devices by status, and say whether the fleet is being heard
///
/// Exits with 3 while the daemon cannot hear.
#[derive(clap::Args)]
pub struct Status {
    /// Count by this attribute or by gateway, the worst first, in place of by product
    #[arg(long, value_name = "ATTRIBUTE")]
    by: Option<String>,
    #[command(flatten)]
    selector: SelectorArgs,
}

/// What `--json` prints: the response of `/stats`, with the list of products added.
#[derive(Deserialize)]
struct Overview {
    #[serde(flatten)]
    stats: Stats,
    products: Vec<ProductSummary>,
}

impl Status {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        let selector = self.selector.to_selector()?;
        Matches::announce(&client, &selector).await?;
        // The list of products counts all of their devices, so a selection is counted by product instead.
        let by = self.by.or((!selector.is_empty()).then(|| "product".into()));
        let call = client.get(&["stats"]).query(&selector.to_query()).query(&[("by", &by)]);
        let mut answer: serde_json::Map<String, Value> = call.json().await?;
        let products = match client.list::<Value>(&["products"], &(), usize::MAX).await {
            // Listing products fails while Redis is down. The stats already report that outage, so still print them.
            Err(_) if answer.get("hearing") == Some(&json!(false)) => Vec::new(),
            products => products?.items,
        };
        answer.insert("products".into(), json!(products));
        let answer = Value::Object(answer);
        output::json_or_text(json, &answer, |overview| show(client.address(), by, overview))?;
        Ok(if answer["hearing"] == true { ExitCode::SUCCESS } else { EXIT_CHECK_FAILED.into() })
    }
}

fn show(address: &str, by: Option<String>, Overview { stats, products }: Overview) -> anyhow::Result<()> {
    let CountsView { online, offline, unstable, total } = stats.counts;
    let [online, offline, unstable] = [online, offline, unstable].map(HumanCount);
    let hearing = match stats.hearing {
        true => "yes".into(),
        false => format!("NO: {}. No device times out until it hears again.", stats.cause.unwrap_or_default()),
    };
    let rates = |device: &NoisyDevice| {
        let (messages, bytes) = (HumanCount(device.messages_per_second), BinaryBytes(device.bytes_per_second));
        format!("{} ({messages} messages and {bytes} a second)", device.device_key)
    };
    output::fields([
        ("Daemon", Some(address.to_owned())),
        ("Instances", Some(stats.instances.join(", ")).filter(|names| !names.is_empty())),
        ("Hearing", Some(hearing)),
        ("Heard until", (!stats.hearing && stats.watermark > 0).then(|| humanize::time_and_relative(stats.watermark))),
        (
            if total == stats.fleet_total || stats.groups.is_none() { "Fleet" } else { "Selected" },
            Some(format!(
                "{}: {online} online, {offline} offline, {unstable} unstable",
                humanize::count(total, "device")
            )),
        ),
        ("Noisy", Some(stats.noisy.iter().map(rates).join(", ")).filter(|names| !names.is_empty())),
    ])?;
    let of_product =
        |product: ProductSummary| GroupView { value: Some(product.product_key.to_string()), counts: product.devices };
    let groups = stats.groups.unwrap_or_else(|| products.into_iter().map(of_product).collect());
    if groups.is_empty() {
        return Ok(());
    }
    output::line("")?;
    let row = |GroupView { value, counts }| {
        let counts = [counts.online, counts.offline, counts.unstable, counts.total];
        let [online, offline, unstable, total] = counts.map(|count| HumanCount(count).to_string());
        [value.unwrap_or_else(|| "(none)".into()), online, offline, unstable, total]
    };
    let (heading, shown) = (by.as_deref().unwrap_or("product").to_uppercase(), groups.len());
    output::table(Some([&heading, "ONLINE", "OFFLINE", "UNSTABLE", "TOTAL"]), groups.into_iter().map(row))?;
    if let Some(all) = stats.group_count.filter(|&all| all > shown) {
        output::notice(format!("Showing the worst {shown} of {all}."));
    }
    Ok(())
}
