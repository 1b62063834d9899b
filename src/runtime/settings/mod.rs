//! Settings: a TOML file, overridden by `PRESENCED_<SECTION>__<NAME>`.
//!
//! A loaded [`Settings`] is valid as far as can be told without a network. Errors name the setting
//! and never repeat a secret.

mod fields;
mod ingest;
mod load;
mod notifications;
mod outputs;
mod records;
mod secret;
mod servers;
pub mod syntax;
mod tuning;

use serde::Deserialize;

pub use ingest::{ConnectionSource, IngestSettings, Preset, TopicSettings};
pub use load::load;
pub use notifications::{AlarmSettings, DeliverySettings, HeartbeatSettings, SmtpSecurity, SmtpSettings};
pub use outputs::{MetricSettings, StatusTopicSettings};
pub use records::{AuditSettings, AvailabilitySettings};
pub use secret::Secret;
pub use servers::{HttpSettings, MqttSettings, MqttVersion, RedisSettings};
pub use tuning::{
    EventSettings, ExpirySettings, HistorySettings, LogFormat, LogLevel, LogSettings, PresenceSettings, UnknownDevices,
};

use crate::model::{DurationMs, Key};
use tuning::MirrorSettings;

/// All settings of the daemon, with one field for each section of the file. `docs/settings.md` describes each setting.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// The name of this daemon among those that share a Redis. The default is the host name.
    pub instance: Key,
    pub stop_timeout: DurationMs,
    pub redis: RedisSettings,
    pub mqtt: MqttSettings,
    pub http: HttpSettings,
    pub presence: PresenceSettings,
    pub ingest: IngestSettings,
    pub expiry: ExpirySettings,
    pub events: EventSettings,
    pub history: HistorySettings,
    pub availability: AvailabilitySettings,
    pub audit: AuditSettings,
    pub mirror: MirrorSettings,
    pub status_topics: StatusTopicSettings,
    pub metrics: MetricSettings,
    pub alarms: AlarmSettings,
    pub delivery: DeliverySettings,
    pub smtp: SmtpSettings,
    pub heartbeat: HeartbeatSettings,
    pub log: LogSettings,
}

impl Default for Settings {
    fn default() -> Self {
        let host = Key::new(&gethostname::gethostname().to_string_lossy());
        Self {
            instance: host.unwrap_or_else(|_| Key::trusted("presenced")),
            stop_timeout: DurationMs::seconds(10),
            redis: RedisSettings::default(),
            mqtt: MqttSettings::default(),
            http: HttpSettings::default(),
            presence: PresenceSettings::default(),
            ingest: IngestSettings::default(),
            expiry: ExpirySettings::default(),
            events: EventSettings::default(),
            history: HistorySettings::default(),
            availability: AvailabilitySettings::default(),
            audit: AuditSettings::default(),
            mirror: MirrorSettings::default(),
            status_topics: StatusTopicSettings::default(),
            metrics: MetricSettings::default(),
            alarms: AlarmSettings::default(),
            delivery: DeliverySettings::default(),
            smtp: SmtpSettings::default(),
            heartbeat: HeartbeatSettings::default(),
            log: LogSettings::default(),
        }
    }
}
