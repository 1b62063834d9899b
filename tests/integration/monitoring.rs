//! The alert rules, the dashboard and the manual speak of the metrics that the daemon really serves.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::rig::{Rig, until};

const ALERTS: &str = include_str!("../../deploy/prometheus/alerts.yml");
const ALERT_TESTS: &str = include_str!("../../deploy/prometheus/alerts.test.yml");
const DASHBOARD: &str = include_str!("../../deploy/grafana-dashboard.json");
const MANUAL: &str = include_str!("../../docs/monitoring.md");
/// Prometheus adds these itself.
const TARGET_LABELS: [&str; 2] = ["job", "instance"];

/// The series of a daemon with every feature on, as `name{label="value"} number`.
fn served() -> Vec<String> {
    let rig = Rig::start();
    let daemon = rig.daemon().set("MIRROR__ENABLED", true).set("METRICS__ATTRIBUTES", "site").start();
    until("the first trim, the counts of groups and a noisy device", || {
        rig.report(&["noisy"; 100]);
        let text = daemon.fetch("/metrics").text;
        ["hook_backlog{", "attribute_devices{", "bytes_per_second{"].iter().all(|name| text.contains(name))
    });
    daemon.fetch("/metrics").text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

fn name(series: &str) -> &str {
    series.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap()
}

/// Each metric that `text` names, with the matchers in the braces after it.
fn selectors(text: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    text.match_indices("presenced_").map(|(start, _)| {
        let metric = name(&text[start..]);
        let braces = text[start + metric.len()..].strip_prefix('{').and_then(|rest| rest.split('}').next());
        (metric, braces.into_iter().flat_map(|list| list.split(',')).map(str::trim).collect())
    })
}

fn queries(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        Value::Object(fields) => fields.values().flat_map(queries).collect(),
        _ => value.as_str().into_iter().filter(|text| text.contains("presenced_")).collect(),
    }
}

#[test]
fn every_query_selects_and_groups_series_that_exist() {
    let (served, dashboard) = (served(), serde_json::from_str::<Value>(DASHBOARD).unwrap());
    let rules = ALERTS.split("- alert:").skip(1).chain(ALERT_TESTS.lines().filter(|line| line.contains("series:")));
    let all: Vec<_> = queries(&dashboard).into_iter().chain(rules).collect();
    assert!(all.len() > 30);
    for query in all {
        let mut selected = Vec::new();
        for (metric, matchers) in selectors(query) {
            let own = matchers.iter().filter(|matcher| !TARGET_LABELS.contains(&name(matcher)));
            let fits = |series: &&String| name(series) == metric && own.clone().all(|one| series.contains(one));
            selected.push(served.iter().find(fits).unwrap_or_else(|| panic!("no {metric} {matchers:?} for {query}")));
        }
        let groups = query.split("by (").skip(1).flat_map(|rest| rest.split(')').next().unwrap().split(", "));
        for label in groups.filter(|label| !TARGET_LABELS.contains(label)) {
            assert!(selected.iter().any(|series| series.contains(&format!("{label}=\""))), "no {label} in {query}");
        }
    }
}

#[test]
fn the_manual_has_every_metric_and_no_other() {
    let served = served();
    let names: BTreeSet<_> = served.iter().map(|series| name(series)).collect();
    let histograms: Vec<_> = names.iter().filter_map(|name| name.strip_suffix("_bucket")).collect();
    let family = |name| histograms.iter().copied().find(|start| str::starts_with(name, start)).unwrap_or(name);
    let served: BTreeSet<_> = names.iter().map(|name| family(name).strip_prefix("presenced_").unwrap()).collect();

    let (_, tables) = MANUAL.split_once("\n## Metrics").unwrap();
    let listed: BTreeSet<_> = tables.lines().filter_map(|row| row.strip_prefix("| `")).map(name).collect();
    let (missing, stale): (Vec<_>, Vec<_>) =
        (served.difference(&listed).collect(), listed.difference(&served).collect());
    assert!(missing.is_empty() && stale.is_empty(), "docs/monitoring.md lacks {missing:?} and need not have {stale:?}");
}

#[test]
fn every_alert_is_tested_and_in_the_manual() {
    for alert in ALERTS.split("- alert: ").skip(1).map(name) {
        assert!(ALERT_TESTS.contains(&format!("alertname=\"{alert}\"")), "alerts.test.yml never sees {alert} fire");
        assert!(MANUAL.contains(&format!("`{alert}`")), "docs/monitoring.md lacks {alert}");
    }
}
