//! The `[audit]` and `[availability]` sections: how long the audit trail and availability data are kept.

use anyhow::ensure;
use serde::Deserialize;

use crate::model::DurationMs;

/// 13 whole months, and the one that is running.
const DEFAULT_RETENTION: DurationMs = DurationMs::seconds(430 * 86_400);
const LONGEST_RETENTION: DurationMs = DurationMs::seconds(3660 * 86_400);

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AuditSettings {
    pub retention: DurationMs,
    pub limit: u32,
}

impl Default for AuditSettings {
    fn default() -> Self {
        Self { retention: DEFAULT_RETENTION, limit: 100_000 }
    }
}

impl AuditSettings {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let is_valid = (DurationMs::seconds(1)..=LONGEST_RETENTION).contains(&self.retention);
        ensure!(is_valid, "audit.retention: use 1s to {LONGEST_RETENTION}");
        ensure!((1..=10_000_000).contains(&self.limit), "audit.limit: use 1 to 10000000");
        Ok(())
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AvailabilitySettings {
    /// 0 turns reports off.
    pub retention: DurationMs,
}

impl Default for AvailabilitySettings {
    fn default() -> Self {
        Self { retention: DEFAULT_RETENTION }
    }
}

impl AvailabilitySettings {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.retention <= LONGEST_RETENTION, "availability.retention: use at most {LONGEST_RETENTION}");
        Ok(())
    }
}
