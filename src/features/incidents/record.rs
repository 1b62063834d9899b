//! One incident, as it is stored.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::detector::{Cause, GATEWAY, Outage};
use super::plot::Plot;
use crate::features::alarms::{Ack, Hold, PagingProgress, Told};
use crate::model::{Key, Millis, Selector};

/// An incident that is renamed more often than this records no more of it in its timeline.
const MAX_TIMELINE: usize = 50;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: String,
    pub rule: Key,
    pub level: String,
    /// The rule's, as it last was.
    pub selector: Selector,
    pub outage: Outage,
    pub opened_at: Millis,
    /// When enough of its devices were offline for it to be more than a suspicion.
    pub confirmed_at: Option<Millis>,
    pub ended: Option<(Millis, IncidentResolution)>,
    pub merged_into: Option<String>,
    pub ack: Option<Ack>,
    /// The first of its devices, by key, when it was at its largest.
    pub devices: Vec<Key>,
    /// How often it has been renamed.
    pub renames: u32,
    pub timeline: Vec<TimelineEntry>,
    pub plot: Plot,
    pub notified: Told,
    /// When it opened, or was last paged for anew because it had grown. Its steps count from then.
    pub paged_at: Millis,
    pub paging: PagingProgress,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum IncidentResolution {
    /// Its devices came back, or nearly all of them.
    Recovered,
    /// It was only ever suspected: its devices were heard again before their timeouts.
    Passed,
    /// It turned out to be part of another incident.
    Merged,
    /// Its rule was deleted or no longer groups by its cause, or its devices were deleted, disabled or moved.
    Withdrawn,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TimelineEntry {
    #[schema(value_type = i64)]
    pub at: Millis,
    #[serde(rename = "type")]
    pub kind: TimelineKind,
    /// These two are as they were just afterwards.
    #[schema(value_type = BTreeMap<String, String>)]
    pub cause: Cause,
    pub count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimelineKind {
    /// It opened before any timeout had run out.
    Suspected,
    /// It opened with devices offline.
    Opened,
    Confirmed,
    Renamed,
    /// Many more devices failed, long after it opened.
    Grown,
    Acknowledged,
    /// Nearly all of its devices are back.
    Recovering,
    Resolved,
}

impl Incident {
    pub fn note(&mut self, at: Millis, kind: TimelineKind) {
        if self.timeline.len() < MAX_TIMELINE || kind == TimelineKind::Resolved {
            self.timeline.push(TimelineEntry { at, kind, cause: self.outage.cause.clone(), count: self.outage.count });
        }
    }

    pub fn left_devices_down(&self) -> bool {
        let is_back = matches!(self.ended, Some((_, IncidentResolution::Recovered | IncidentResolution::Passed)));
        is_back && self.outage.count > 0
    }

    /// What its rule selects, in words. It is empty for the whole fleet.
    pub fn describe_selector(&self) -> String {
        Selector { status: None, enabled: None, ..self.selector.clone() }.to_string()
    }

    /// A new name gives it a new hold, so that its alarms are sorted again into those that it describes and the rest.
    pub fn hold(&self) -> Hold {
        Hold {
            id: format!("{}.{}", self.id, self.renames),
            incident: self.id.clone(),
            rule: self.rule.clone(),
            cause: self.outage.cause.clone(),
            worked_before: self.outage.worked_before,
        }
    }

    /// Selects the devices that its cause describes. Of those behind a gateway, it has only the direct children.
    pub fn group_selector(&self) -> Selector {
        let mut selector = self.selector.clone();
        (selector.status, selector.enabled) = (None, Some(true));
        for (name, value) in &self.outage.cause {
            match name.as_str() {
                "product" => selector.product_key = Key::new(value).ok(),
                GATEWAY => selector.gateway = Key::new(value).ok(),
                _ => drop(selector.attributes.insert(name, value)),
            }
        }
        selector
    }
}
