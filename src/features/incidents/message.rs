//! What the channels are told about an incident.

use serde_json::json;

use super::record::{Incident, IncidentResolution};
use super::wire::IncidentView;
use crate::model::Millis;
use crate::notify::{AlarmDetails, IncidentStage, News, Notice, Notification, Subject, Wording};

impl Incident {
    /// One sentence in English.
    pub fn summary(&self) -> String {
        Wording::english().sentence(&self.notice(News::Raised, &self.level, self.opened_at))
    }

    /// How many devices are down, or were at most, and of how many.
    pub fn extent(&self) -> (usize, usize) {
        if self.ended.is_some() {
            (self.outage.peak, self.outage.largest_of)
        } else {
            (self.outage.count, self.outage.of)
        }
    }

    fn notice(&self, news: News, level: &str, at: Millis) -> Notice {
        let stage = match self.ended.map(|(_, resolution)| resolution) {
            None if self.confirmed_at.is_none() => IncidentStage::Suspected,
            None => IncidentStage::Confirmed,
            Some(IncidentResolution::Recovered) => IncidentStage::Recovered(self.outage.count as u64),
            Some(IncidentResolution::Passed) => IncidentStage::Passed,
            Some(IncidentResolution::Merged) => IncidentStage::Merged,
            Some(IncidentResolution::Withdrawn) => IncidentStage::Withdrawn,
        };
        let ((count, of), ack) = (self.extent(), self.ack.as_ref().filter(|_| news == News::Acknowledged));
        let (id, cause, scope) = (self.id.clone(), self.outage.cause.clone(), self.describe_selector());
        Notice {
            since: self.outage.since,
            count: count as u64,
            acknowledged_by: ack.and_then(|ack| ack.by.clone()),
            comment: ack.and_then(|ack| ack.comment.clone()),
            ..Notice::new(news, &self.rule, level, at, Subject::Incident { id, cause, scope, of: of as u64, stage })
        }
    }

    pub fn notification(&self, news: News, level: &str, at: Millis) -> Notification {
        let (notice, mut data) = (self.notice(news, level, at), json!(IncidentView::from(self)));
        data["summary"] = Wording::english().sentence(&notice).into();
        let details = AlarmDetails {
            id: self.id.clone(),
            labels: vec![("incident", self.id.clone())],
            summary: self.summary(),
            reason: if self.confirmed_at.is_some() { "offline" } else { "silent" },
            raised_at: self.opened_at,
            resolved_at: self.ended.map(|(at, _)| at),
        };
        Notification { notice, device_keys: self.devices.clone(), data, alarms: vec![details] }
    }
}
