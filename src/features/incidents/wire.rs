//! The JSON of the incident routes and webhooks. The server and the CLI both use these types.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::record::{Incident, IncidentResolution, TimelineEntry};
use crate::model::{Key, Millis, Selector};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum IncidentState {
    Open,
    Resolved,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct IncidentQuery {
    pub state: Option<IncidentState>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct IncidentView {
    pub id: String,
    pub rule: Key,
    pub level: String,
    pub state: IncidentState,
    /// What its devices share. It is empty if all of the rule's devices are silent.
    pub cause: BTreeMap<String, String>,
    /// How many devices are down: offline, or late with a report. Once it has resolved, the most that were.
    pub count: usize,
    /// How many of the rule's devices the cause describes.
    pub of: usize,
    /// How many are offline. Once it has resolved, those that were left to alarms of their own.
    pub offline: usize,
    /// Its devices are silent, but their timeouts have not run out.
    pub suspected: bool,
    pub summary: String,
    /// Up to 100 of its devices.
    pub device_keys: Vec<Key>,
    /// Selects the devices that the cause describes.
    pub selector: Selector,
    /// When the first device missed a report or went offline.
    #[schema(value_type = i64)]
    pub since: Millis,
    #[schema(value_type = i64)]
    pub opened_at: Millis,
    #[schema(value_type = Option<i64>)]
    pub resolved_at: Option<Millis>,
    pub resolution: Option<IncidentResolution>,
    /// The id of the incident that it became part of.
    pub merged_into: Option<String>,
    pub acknowledged: bool,
    #[schema(value_type = Option<i64>)]
    pub acknowledged_at: Option<Millis>,
    pub acknowledged_by: Option<String>,
    pub comment: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct IncidentDetails {
    #[serde(flatten)]
    pub incident: IncidentView,
    /// Oldest first.
    pub timeline: Vec<TimelineEntry>,
    pub plot: PlotView,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlotView {
    #[schema(value_type = i64)]
    pub step_ms: Millis,
    /// How many reports the group's regular devices send in an hour.
    pub expected_per_hour: u64,
    pub points: Vec<PlotPoint>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlotPoint {
    /// The end of the step.
    #[schema(value_type = i64)]
    pub at: Millis,
    /// The group's reports in the step. Null if no daemon was counting.
    pub reports: Option<u64>,
    pub down: usize,
    pub offline: usize,
}

impl From<&Incident> for IncidentView {
    fn from(incident: &Incident) -> Self {
        let Incident { outage, ended, ack, .. } = incident;
        Self {
            id: incident.id.clone(),
            rule: incident.rule.clone(),
            level: incident.level.clone(),
            state: if ended.is_some() { IncidentState::Resolved } else { IncidentState::Open },
            cause: outage.cause.clone(),
            count: incident.extent().0,
            of: incident.extent().1,
            offline: outage.offline,
            suspected: incident.confirmed_at.is_none(),
            summary: incident.summary(),
            device_keys: incident.devices.clone(),
            selector: incident.group_selector(),
            since: outage.since,
            opened_at: incident.opened_at,
            resolved_at: ended.map(|(at, _)| at),
            resolution: ended.map(|(_, resolution)| resolution),
            merged_into: incident.merged_into.clone(),
            acknowledged: ack.is_some(),
            acknowledged_at: ack.as_ref().map(|ack| ack.at),
            acknowledged_by: ack.as_ref().and_then(|ack| ack.by.clone()),
            comment: ack.as_ref().and_then(|ack| ack.comment.clone()),
        }
    }
}

impl From<Incident> for IncidentDetails {
    fn from(incident: Incident) -> Self {
        let plot = &incident.plot;
        let point = |(number, &(reports, down, offline))| PlotPoint {
            at: plot.from + number * plot.step,
            reports,
            down,
            offline,
        };
        let points = (1..).zip(&plot.points).map(point).collect();
        let plot = PlotView { step_ms: plot.step, expected_per_hour: plot.expected_per_hour, points };
        Self { incident: IncidentView::from(&incident), timeline: incident.timeline, plot }
    }
}
