//! The `[delivery]`, `[alarms]`, `[smtp]` and `[heartbeat]` sections: how notifications are worded and sent, and how long
//! alarms are kept.

use std::path::PathBuf;

use anyhow::ensure;
use serde::Deserialize;

use super::fields::choice;
use super::secret::{Secret, ServerUrl};
use crate::model::{DurationMs, Language, Zone};

/// The `[delivery]` section: the timeouts, retries and size limits of the outbox.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DeliverySettings {
    /// The time limit of one attempt to call a webhook.
    pub timeout: DurationMs,
    pub backoff_min: DurationMs,
    pub backoff_max: DurationMs,
    /// How long a delivery is retried before it is parked, which brings it to an operator's attention.
    pub park_after: DurationMs,
    /// The most deliveries that may wait for one endpoint.
    pub queue_limit: u32,
    pub parked_limit: u32,
}

impl Default for DeliverySettings {
    fn default() -> Self {
        Self {
            timeout: DurationMs::seconds(10),
            backoff_min: DurationMs::from_millis(500),
            backoff_max: DurationMs::seconds(30),
            park_after: DurationMs::seconds(3600),
            queue_limit: 1_000_000,
            parked_limit: 100_000,
        }
    }
}

impl DeliverySettings {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let timeouts = DurationMs::from_millis(100)..=DurationMs::seconds(60);
        ensure!(timeouts.contains(&self.timeout), "delivery.timeout: use 100ms to 60s");
        ensure!(self.backoff_min >= DurationMs::from_millis(10), "delivery.backoff_min: use 10ms or more");
        ensure!(self.backoff_max >= self.backoff_min, "delivery.backoff_max: make it at least delivery.backoff_min");
        ensure!(self.park_after >= DurationMs::seconds(1), "delivery.park_after: use 1s or more");
        ensure!(self.queue_limit > 0, "delivery.queue_limit: use 1 or more");
        ensure!(self.parked_limit > 0, "delivery.parked_limit: use 1 or more");
        Ok(())
    }
}

/// The `[alarms]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AlarmSettings {
    /// How long resolved alarms are kept.
    pub retention: DurationMs,
    /// How many resolved alarms are kept.
    pub limit: u32,
    /// How often a firing alarm is sent to Alertmanager again.
    pub resend_interval: DurationMs,
    #[serde(deserialize_with = "choice")]
    pub language: Language,
    /// For the times in messages. The default is the machine's.
    pub time_zone: Option<Zone>,
    /// Whether the data may be moved to the format in which alarms are packed.
    pub packed: bool,
}

impl Default for AlarmSettings {
    fn default() -> Self {
        Self {
            retention: DurationMs::seconds(7 * 86_400),
            limit: 100_000,
            resend_interval: DurationMs::seconds(60),
            language: Language::English,
            time_zone: None,
            packed: true,
        }
    }
}

impl AlarmSettings {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.retention >= DurationMs::seconds(1), "alarms.retention: use 1s or more");
        ensure!(self.resend_interval >= DurationMs::from_millis(100), "alarms.resend_interval: use 100ms or more");
        Ok(())
    }
}

/// The `[smtp]` section. Without `url`, no e-mail can be sent.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SmtpSettings {
    pub url: Option<ServerUrl>,
    pub from: Option<String>,
    /// These take the place of a login in the URL.
    username: Option<String>,
    password: Option<Secret>,
    password_file: Option<PathBuf>,
    /// Whether `smtp://` must switch to TLS. By default it must if there is a login or a `ca_file`.
    starttls: Option<bool>,
    pub ca_file: Option<PathBuf>,
}

#[derive(PartialEq)]
pub enum SmtpSecurity {
    None,
    StartTls,
    Tls,
}

impl SmtpSettings {
    pub fn login(&self) -> Option<(String, Secret)> {
        let url = self.url.as_ref()?;
        self.username.clone().or_else(|| url.username()).zip(self.password.clone().or_else(|| url.password()))
    }

    pub fn security(&self) -> SmtpSecurity {
        match self.starttls.unwrap_or(self.login().is_some() || self.ca_file.is_some()) {
            _ if self.url.as_ref().is_some_and(|url| url.expose().scheme() == "smtps") => SmtpSecurity::Tls,
            true => SmtpSecurity::StartTls,
            false => SmtpSecurity::None,
        }
    }

    pub(super) fn resolve(&mut self) -> anyhow::Result<()> {
        ensure!(self.url.is_some() == self.from.is_some(), "smtp.url and smtp.from go together; set both");
        Secret::resolve("smtp.password", &mut self.password, self.password_file.as_deref())?;
        let Some(url) = &self.url else { return Ok(()) };
        ensure!(matches!(url.expose().scheme(), "smtp" | "smtps"), "smtp.url: use the scheme smtp or smtps");
        ensure!(url.expose().query().is_none(), "smtp.url: it takes no query; for STARTTLS, set smtp.starttls");
        let has_part = self.username.is_some() || self.password.is_some() || url.username().is_some();
        ensure!(has_part == self.login().is_some(), "smtp.username and smtp.password go together; set both");
        ensure!(
            self.security() != SmtpSecurity::StartTls || url.expose().port() != Some(465),
            "smtp.url: the port 465 speaks TLS from the start; use the scheme smtps"
        );
        Ok(())
    }
}

/// The `[heartbeat]` section.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HeartbeatSettings {
    pub url: Option<Secret>,
    url_file: Option<PathBuf>,
    pub interval: DurationMs,
}

impl Default for HeartbeatSettings {
    fn default() -> Self {
        Self { url: None, url_file: None, interval: DurationMs::seconds(60) }
    }
}

impl HeartbeatSettings {
    pub(super) fn resolve(&mut self) -> anyhow::Result<()> {
        Secret::resolve("heartbeat.url", &mut self.url, self.url_file.as_deref())?;
        ensure!(
            self.url.as_ref().is_none_or(|url| is_http_url(url.expose())),
            "heartbeat.url: write an http or https URL"
        );
        ensure!(self.interval >= DurationMs::from_millis(100), "heartbeat.interval: use 100ms or more");
        Ok(())
    }
}

pub(super) fn is_http_url(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}
