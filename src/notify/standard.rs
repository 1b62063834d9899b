//! Renders a notification for the channels that programs read: the standard JSON body, and the values for templates.

use itertools::Itertools;
use serde_json::{Value, json};

use super::delivery::{envelope, rfc3339};
use super::notice::{Notification, Subject};
use super::template::TemplateValues;
use super::wording::{Wording, attribute_list, one_line};
use crate::model::Language;

/// The most messages in a digest for a template.
pub(super) const DIGEST_LINES: usize = 20;

impl Notification {
    pub(super) fn standard_body(&self, wording: &Wording) -> String {
        let (notice, mut data) = (&self.notice, self.data.clone());
        (data["devices"], data["since"]) = (json!(notice.devices), notice.since.into());
        data["link"] = wording.link(notice).into();
        if notice.is_escalated {
            data["escalated"] = true.into();
        }
        for (field, text) in [("acknowledgedBy", &notice.acknowledged_by), ("comment", &notice.comment)] {
            text.iter().for_each(|text| data[field] = text.as_str().into());
        }
        envelope(&notice.event_type(), notice.at, data)
    }

    pub fn values(&self, wording: &Wording) -> TemplateValues {
        let (notice, text) = (&self.notice, wording.text(std::slice::from_ref(&self.notice)));
        let field = |name: &str, default: &str| match &self.data[name] {
            Value::Null => default.to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let (incident, cause) = match &notice.subject {
            Subject::Incident { id, cause, scope, .. } => (id.clone(), wording.cause(cause, scope)),
            Subject::Blind { cause, .. } => (String::new(), cause.clone()),
            Subject::Devices { .. } => Default::default(),
        };
        let names = notice.devices.iter().map(|it| one_line(it.name.as_deref().unwrap_or(&it.device_key), 256));
        let summary =
            if wording.language == Language::English { field("summary", "") } else { wording.sentence(notice) };
        [
            ("type", notice.event_type()),
            ("state", notice.news.name().to_owned()),
            ("rule", notice.rule.to_string()),
            ("level", notice.level.clone()),
            ("trigger", field("trigger", "offline")),
            ("count", notice.count.to_string()),
            ("covered", field("covered", "0")),
            ("deviceKeys", self.device_keys.iter().join(", ")),
            ("deviceNames", names.format(", ").to_string()),
            ("attributes", notice.devices.first().map(attribute_list).unwrap_or_default()),
            ("incident", incident),
            ("cause", cause),
            ("since", rfc3339(notice.since)),
            ("by", notice.acknowledged_by.clone().unwrap_or_default()),
            ("comment", notice.comment.clone().unwrap_or_default()),
            ("summary", summary),
            ("text", text.body()),
            ("title", text.heading),
            ("link", text.link),
            ("timestamp", rfc3339(notice.at)),
        ]
        .into()
    }
}

/// Merges the standard bodies and the values of several notifications into those of one digest.
pub(super) fn digest_of(parts: &[(&str, &TemplateValues)]) -> Option<(String, TemplateValues)> {
    let mut values = parts.last()?.1.clone();
    let joined =
        |name: &str, separator: &str| parts.iter().map(|(_, values)| one_line(values.get(name), 130)).join(separator);
    let devices: u64 = parts.iter().filter_map(|(_, values)| values.get("count").parse::<u64>().ok()).sum();
    values.extend([
        ("type", "alarm.digest".to_owned()),
        ("state", "digest".to_owned()),
        ("count", devices.to_string()),
        ("deviceKeys", joined("deviceKeys", ", ")),
        ("summary", joined("summary", "\n")),
        ("text", joined("title", "\n")),
    ]);
    let messages = Vec::from_iter(parts.iter().filter_map(|(body, _)| serde_json::from_str::<Value>(body).ok()));
    let body = json!({"type": "alarm.digest", "timestamp": values.get("timestamp"), "data": {"messages": messages}});
    Some((body.to_string(), values))
}
