//! The entries of a device's activity log, which tells an operator what each feature did about the device.

use serde::{Deserialize, Serialize};

use super::Millis;

/// One thing that a feature did for a device, such as raising an alarm or offering an upgrade.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Activity {
    #[schema(value_type = i64)]
    pub at: Millis,
    /// The feature that acted: `northbound`, `alarm`, `scene` or `ota`.
    pub hook: String,
    /// What happened, in one word, such as `raised`.
    pub outcome: String,
    pub detail: String,
    /// The ids of the deliveries that it caused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deliveries: Vec<String>,
}

impl Activity {
    pub fn new(at: Millis, hook: &str, outcome: &str, detail: impl Into<String>) -> Self {
        Self { at, hook: hook.into(), outcome: outcome.into(), detail: detail.into(), deliveries: Vec::new() }
    }

    /// The stored form, which is a JSON array.
    pub fn fields(&self) -> impl Serialize {
        (self.at, &self.hook, &self.outcome, &self.detail, &self.deliveries)
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(&self.fields()).unwrap_or_default()
    }
}
