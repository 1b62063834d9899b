//! A report as CSV, and as a page that prints well.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use itertools::Itertools;
use jiff::tz::TimeZone;

use super::figures::{Figures, percent};
use super::wire::{AvailabilityReport, ReportRow};
use crate::features::devices::spreadsheet;
use crate::model::{ATTRIBUTE_PREFIX, Selector};
use crate::notify::escape_html;
use crate::terminal::humanize;

const STYLE: &str = include_str!("page.css");
const COLUMNS: [&str; 15] = [
    "availability",
    "meetsTarget",
    "devices",
    "neverHeard",
    "outages",
    "longestOutageMs",
    "meanTimeToRecoverMs",
    "onlineMs",
    "offlineMs",
    "blindMs",
    "maintenanceMs",
    "offScheduleMs",
    "disabledMs",
    "neverHeardMs",
    "totalMs",
];
const METHOD: &str = "Availability is online time as a share of online and offline time. Time in which the monitor could not \
    hear (blind), maintenance, time outside a device's schedule, disabled time and time before a device was first heard \
    count neither way. A device counts for the time in which it belonged to a group.";

/// A row for each group, or one for all devices if there are no groups.
pub fn csv(AvailabilityReport { by, overall, groups, .. }: AvailabilityReport) -> Response {
    let cells = |ReportRow { value, figures, .. }| {
        let fields = serde_json::json!(figures);
        let cell =
            |name: &str| Some(&fields[name]).filter(|it| !it.is_null()).map(ToString::to_string).unwrap_or_default();
        (Vec::from_iter(by.as_ref().map(|_| Option::unwrap_or_default(value))), COLUMNS.map(cell).into())
    };
    let rows = if by.is_some() { groups.items } else { vec![overall] };
    // An attribute may have the name of a figure.
    let first = by.as_deref().map(|by| if COLUMNS.contains(&by) { [ATTRIBUTE_PREFIX, by].concat() } else { by.into() });
    spreadsheet(&Vec::from_iter(first.as_deref().into_iter().chain(COLUMNS)), rows.into_iter().map(cells))
}

pub fn html(report: &AvailabilityReport, selector: &Selector, zone: &TimeZone) -> Response {
    let [from, to] = [report.from, report.to].map(|at| humanize::time_in(zone, at));
    let devices = if selector.is_empty() { "All devices".into() } else { escape_html(&selector.to_string()) };
    let target = report.target.map(|target| format!(" · Target {}", percent(Some(target)))).unwrap_or_default();
    let results = table(
        report,
        ["Availability", "Each day", "Devices", "Never heard", "Outages", "Longest", "Mean time to recover"],
        |row| {
            let Figures { availability, meets_target, devices, never_heard, outages, .. } = row.figures;
            let verdict = meets_target.map_or("", |is_met| if is_met { " met" } else { " <b>missed</b>" });
            let [longest, mean] =
                [Some(row.figures.longest_outage_ms), row.figures.mean_time_to_recover_ms].map(duration);
            [
                percent(availability) + verdict,
                bars(row, report.target),
                devices.to_string(),
                never_heard.to_string(),
                outages.to_string(),
                longest,
                mean,
            ]
        },
    );
    let times = table(
        report,
        ["Online", "Offline", "Blind", "Maintenance", "Outside schedule", "Disabled", "Not yet heard", "Total"],
        |row| {
            let (times, hours) = (row.figures.times(), |millis: i64| format!("{:.2}", millis as f64 / 3.6e6));
            std::array::from_fn(|index| hours(times.get(index).copied().unwrap_or(row.figures.total_ms)))
        },
    );
    let page = format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>Availability, {from} to {to}</title><style>{STYLE}</style>\n\
         <h1>Availability</h1><p>{devices} · {from} to {to} ({}){target}</p>\n{results}\n<h2>Device hours</h2>\n{times}\n<p><small>{METHOD}</small></p></html>\n",
        report.time_zone
    );
    let policy = "default-src 'none'; style-src 'unsafe-inline'";
    ([(header::CONTENT_TYPE, "text/html; charset=utf-8"), (header::CONTENT_SECURITY_POLICY, policy)], page)
        .into_response()
}

fn table<const N: usize>(
    report: &AvailabilityReport,
    heading: [&str; N],
    cells: impl Fn(&ReportRow) -> [String; N],
) -> String {
    let line = |name: &str, row| format!("<tr><th>{}<td>{}", escape_html(name), cells(row).join("<td>"));
    let groups = report.groups.items.iter().map(|row| line(row.value.as_deref().unwrap_or("(none)"), row)).join("\n");
    let by = escape_html(report.by.as_deref().unwrap_or_default());
    format!(
        "<table><thead><tr><th>{by}<th>{}<tbody>\n{groups}\n<tbody class=\"all\">{}</table>",
        heading.join("<th>"),
        line("All", &report.overall)
    )
}

/// A day that missed the target has a lower bar, so that it also shows in black and white.
fn bars(row: &ReportRow, target: Option<f64>) -> String {
    let bar = |day: &Option<f64>| match day {
        None => "<i class=none></i>",
        Some(share) if *share < target.unwrap_or(1.0) => "<i class=low></i>",
        Some(_) => "<i></i>",
    };
    format!("<span>{}</span>", String::from_iter(row.daily.iter().map(bar)))
}

fn duration(millis: Option<i64>) -> String {
    millis.filter(|&millis| millis > 0).map_or("-".into(), |millis| humanize::rough_duration(millis.unsigned_abs()))
}
