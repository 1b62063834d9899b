//! `presenced report`.

use std::process::ExitCode;

use serde_json::Value;

use super::figures::{Figures, percent};
use super::wire::{Format, ReportPeriod, ReportQuery};
use crate::model::{DurationMs, Millis, Zone};
use crate::terminal::selector::SelectorArgs;
use crate::terminal::{ClientContext, humanize, output};

/// The exit status when all selected devices together, or a group, have missed the target.
const MISSED: u8 = 3;
const SHOWN: usize = 1000;

/// Report the availability of any devices over a period, by default this month so far
///
/// As a table or as JSON, it exits with 3 if a group has missed the target.
#[derive(clap::Args)]
pub struct Report {
    /// A row for each value of this attribute, or for each product, gateway or device
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Such as 2026-11
    #[arg(long, conflicts_with_all = ["range", "from", "to"])]
    month: Option<String>,
    /// Where months and days begin, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<Zone>,
    /// How far to look back
    #[arg(long, value_name = "TIME", conflicts_with = "from")]
    range: Option<DurationMs>,
    /// The start, such as 2026-11-03 or 2026-11-03T08:00
    #[arg(long, value_name = "DATE")]
    from: Option<jiff::civil::DateTime>,
    /// The end, which is not included
    #[arg(long, value_name = "DATE")]
    to: Option<jiff::civil::DateTime>,
    /// The availability that was promised, such as 99.5
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    target: Option<f64>,
    /// In place of a table. csv and html have every row
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    selector: SelectorArgs,
}

fn parse_percent(text: &str) -> Result<f64, std::num::ParseFloatError> {
    text.trim_end_matches('%').parse()
}

impl Report {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        let Self { by, month, time_zone, range, from, to, target, format, selector } = self;
        let mut when = ReportPeriod { month, time_zone, range, from: None, to: None };
        let zone = when.zone();
        let millis =
            |time: Option<_>| time.map(|time| zone.to_timestamp(time).map(|it| it.as_millisecond())).transpose();
        (when.from, when.to) = (millis(from)?, millis(to)?);
        let (query, selector) = (ReportQuery { by, target, daily: false, format }, selector.to_selector()?.to_query());
        let call =
            client.get(&["availability"]).query(&query).query(&when).query(&selector).query(&[("pageSize", SHOWN)]);
        if matches!(format, Some(Format::Csv | Format::Html)) {
            output::bytes(&call.send().await?.bytes().await?)?;
            return Ok(ExitCode::SUCCESS);
        }
        let report: Value = call.json().await?;
        let rows = || report["items"].as_array().into_iter().flatten().chain([&report["overall"]]);
        if json || format.is_some() {
            output::json(&report)?;
        } else {
            let [from, to] =
                ["from", "to"].map(|end| humanize::time_in(&zone, report[end].as_i64().unwrap_or_default() as Millis));
            output::notice(format!("{from} to {to}, {}", zone.iana_name().unwrap_or("UTC")));
            let name = |row: &Value| {
                if std::ptr::eq(row, &report["overall"]) { "(all)" } else { row["value"].as_str().unwrap_or("(none)") }
                    .to_owned()
            };
            let lines =
                rows().map(|row| serde_json::from_str(&row.to_string()).map(|figures| line(name(row), figures)));
            let by = query.by.unwrap_or_default().to_uppercase();
            let heading = [
                &by,
                "AVAILABILITY",
                "DEVICES",
                "NEVER HEARD",
                "OUTAGES",
                "LONGEST",
                "TO RECOVER",
                "OFFLINE",
                "LEFT OUT",
            ];
            output::table(Some(heading), lines.collect::<Result<Vec<_>, _>>()?)?;
        }
        if report["total"].as_u64() > Some(SHOWN as u64) {
            output::notice(format!(
                "Showing the {SHOWN} least available of {}; --format csv has all.",
                report["total"]
            ));
        }
        Ok(if rows().any(|row| row["meetsTarget"] == false) { MISSED.into() } else { ExitCode::SUCCESS })
    }
}

fn line(name: String, figures: Figures) -> [String; 9] {
    let time = |millis: i64| if millis > 0 { humanize::rough_duration(millis.unsigned_abs()) } else { "-".into() };
    let reasons = ["blind", "maintenance", "off schedule", "disabled", "not yet heard"]
        .into_iter()
        .zip(figures.times().into_iter().skip(2));
    let left_out = Vec::from_iter(
        reasons.filter(|&(_, millis)| millis > 0).map(|(why, millis)| format!("{why} {}", time(millis))),
    );
    [
        name,
        percent(figures.availability)
            + figures.meets_target.map_or("", |is_met| if is_met { " met" } else { " MISSED" }),
        figures.devices.to_string(),
        figures.never_heard.to_string(),
        figures.outages.to_string(),
        time(figures.longest_outage_ms),
        time(figures.mean_time_to_recover_ms.unwrap_or_default()),
        time(figures.offline_ms),
        left_out.join(", "),
    ]
}
