//! What an alarm rule has to say, in a form that every channel can render in its own way.

use super::template::TemplateValues;
use crate::model::{Key, Millis};

/// The made-up device that a test notification is about.
pub const TEST_DEVICE: &str = "test-device";

pub struct Notification<'a> {
    pub rule: &'a Key,
    pub level: &'a str,
    /// A user asked for it, to try the rule's channels. It is about no real alarm.
    pub is_test: bool,
    /// One sentence for a person to read.
    pub summary: String,
    /// The JSON that a channel sends unless it has a format or a template of its own.
    pub standard_body: String,
    pub values: TemplateValues,
    /// Empty unless the channel [tracks each alarm](super::Channel::tracks_each_alarm).
    pub alarms: &'a [AlarmDetails],
}

/// One of the alarms in a notification, or its incident.
#[derive(Clone)]
pub struct AlarmDetails {
    pub id: String,
    /// What tells it from the rule's other alarms. They never change.
    pub labels: Vec<(&'static str, String)>,
    pub summary: String,
    pub reason: &'static str,
    pub raised_at: Millis,
    /// Set only in the notification of its resolution.
    pub resolved_at: Option<Millis>,
}
