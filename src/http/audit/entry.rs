//! One entry of the audit trail, and the differences between two values.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::Method;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::Millis;

/// A longer value is cut, so that the trail's limit on entries also bounds its memory.
const MAX_VALUE_BYTES: usize = 1000;
const MAX_FIELDS: usize = 200;
const MAX_TARGET_BYTES: usize = 400;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: String,
    #[schema(value_type = i64)]
    pub at: Millis,
    /// The name of a key or a user, or else `(token)` or `(loopback)`.
    pub actor: String,
    /// `create`, `update`, `delete`, or the last word of a route, such as `ack` or `import`.
    pub action: String,
    /// Such as `devices/m1`. It is the collection alone for a change of many.
    pub target: String,
    pub changes: Changes,
    /// False while the request runs, and if it was cut off. The change may then have been made or not.
    pub completed: bool,
    /// Orders the entries of one millisecond.
    #[serde(skip)]
    pub(super) micros: i64,
}

/// Each field that has changed, such as `timeout` or `attributes.site`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Changes(pub BTreeMap<String, Change>);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub from: Value,
    pub to: Value,
}

impl AuditEntry {
    /// `route` is the pattern that `path` has matched.
    pub(super) fn of_request(actor: &str, method: &Method, route: &str, path: &str) -> Self {
        let (route, path) = (route.trim_start_matches("/api/v1/"), path.trim_start_matches("/api/v1/"));
        let own = format!("users/{actor}");
        let (action, target) = match (method.as_str(), route, path.rsplit_once('/')) {
            ("PUT", "password", _) => ("update", own.as_str()),
            ("POST", "alarms/silence", _) => ("create", "silences"),
            ("POST", "import", _) => ("import", "devices"),
            ("POST", _, Some((target, verb))) => (verb, target),
            ("POST", ..) => ("create", path),
            ("DELETE", ..) => ("delete", path),
            _ => ("update", path),
        };
        let (mut target, micros) =
            (percent_decode_str(target).decode_utf8_lossy().into_owned(), Timestamp::now().as_microsecond());
        target.truncate(target.floor_char_boundary(MAX_TARGET_BYTES));
        Self {
            id: format!("{micros:x}{:04x}", rand::random::<u16>()),
            at: micros / 1000,
            actor: actor.into(),
            action: action.into(),
            target,
            changes: Changes::default(),
            completed: false,
            micros,
        }
    }

    pub(super) fn encode(&self) -> String {
        serde_json::to_string(self).expect("an entry is plain JSON")
    }
}

impl Changes {
    /// Objects, and lists of them, are compared part by part. The name of each field starts with `prefix`.
    pub fn between(prefix: &str, before: &Value, after: &Value) -> Self {
        let mut changes = Self::default();
        changes.add(prefix, before, after);
        changes
    }

    pub fn add(&mut self, field: &str, before: &Value, after: &Value) {
        let values = [before, after];
        if values.iter().all(|value| value.is_object() || value.is_null()) {
            for name in BTreeSet::from_iter(values.into_iter().filter_map(Value::as_object).flat_map(|it| it.keys())) {
                let inner = if field.is_empty() { name.clone() } else { format!("{field}.{name}") };
                self.add(&inner, &before[name], &after[name]);
            }
        } else if let (Value::Array(old), Value::Array(new)) = (before, after)
            && old.iter().chain(new).any(Value::is_object)
        {
            for index in 0..old.len().max(new.len()) {
                self.add(&format!("{field}[{index}]"), &before[index], &after[index]);
            }
        } else if before != after && self.0.len() < MAX_FIELDS {
            self.0.insert(field.into(), Change { from: shortened(before), to: shortened(after) });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn shortened(value: &Value) -> Value {
    match value.to_string() {
        text if text.len() > MAX_VALUE_BYTES => {
            format!("{}…", &text[..text.floor_char_boundary(MAX_VALUE_BYTES)]).into()
        }
        _ => value.clone(),
    }
}
