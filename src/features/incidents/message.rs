//! What the channels are told about an incident.

use indicatif::HumanCount;
use itertools::Itertools;

use super::detector::Cause;
use super::record::{Incident, IncidentResolution};
use super::wire::IncidentView;
use crate::model::Millis;
use crate::notify::{AlarmDetails, Notification, envelope, rfc3339};

#[derive(Clone, Copy, PartialEq)]
pub enum IncidentNews {
    Opened,
    Renamed,
    /// Reminds a channel that tracks each alarm, such as Alertmanager, that the incident is still open.
    Repeated,
    Resolved,
}

impl IncidentNews {
    fn name(self) -> &'static str {
        match self {
            Self::Opened => "opened",
            Self::Renamed => "renamed",
            Self::Repeated => "repeated",
            Self::Resolved => "resolved",
        }
    }

    pub fn event_type(self) -> String {
        format!("incident.{}", self.name())
    }
}

/// Such as `carrier=c1 and model=m2`.
pub fn describe(cause: &Cause) -> String {
    match cause.is_empty() {
        true => "the whole fleet".into(),
        false => cause.iter().map(|(name, value)| format!("{name}={value}")).join(" and "),
    }
}

impl Incident {
    pub fn summary(&self) -> String {
        let (outage, cause) = (&self.outage, describe(&self.outage.cause));
        let [count, peak, of] = [outage.count, outage.peak, outage.of].map(|number| HumanCount(number as u64));
        let left = match outage.count {
            0 => String::new(),
            1 => ", and 1 still is".into(),
            _ => format!(", and {count} still are"),
        };
        match self.ended.map(|(_, resolution)| resolution) {
            None if outage.cause.is_empty() => {
                format!("The whole fleet is silent, although the broker answers: {count} of {of} devices so far")
            }
            None if self.confirmed_at.is_none() => format!("{cause} has fallen silent: {count} of {of} devices so far"),
            None => format!("{cause} is down: {count} of {of} devices"),
            Some(IncidentResolution::Recovered) => format!("{cause} is back: {peak} of {of} devices were down{left}"),
            Some(IncidentResolution::Passed) => format!("{cause} is reporting again, before it timed out"),
            Some(IncidentResolution::Merged) => format!("{cause} is part of a larger incident"),
            Some(IncidentResolution::Withdrawn) => format!("{cause} is no longer watched by the rule {}", self.rule),
        }
    }

    /// The incident for a channel that tracks each alarm.
    pub fn details(&self) -> [AlarmDetails; 1] {
        [AlarmDetails {
            id: self.id.clone(),
            labels: vec![("incident", self.id.clone())],
            summary: self.summary(),
            reason: if self.confirmed_at.is_some() { "offline" } else { "silent" },
            raised_at: self.opened_at,
            resolved_at: self.ended.map(|(at, _)| at),
        }]
    }

    /// Its template values have the names that those of alarms have, so that one template serves both.
    pub fn notification<'a>(&'a self, news: IncidentNews, at: Millis, details: &'a [AlarmDetails]) -> Notification<'a> {
        let view = IncidentView::from(self);
        let values = [
            ("type", news.event_type()),
            ("state", if self.ended.is_some() { "resolved" } else { "raised" }.to_owned()),
            ("rule", self.rule.to_string()),
            ("level", self.level.clone()),
            ("trigger", "offline".to_owned()),
            ("count", view.count.to_string()),
            ("covered", "0".to_owned()),
            ("deviceKeys", self.devices.iter().join(", ")),
            ("summary", self.summary()),
            ("timestamp", rfc3339(at)),
        ];
        Notification {
            rule: &self.rule,
            level: &self.level,
            is_test: false,
            summary: self.summary(),
            standard_body: envelope(&news.event_type(), at, view),
            values: values.into(),
            alarms: details,
        }
    }
}
