//! Merges the file and the environment into [`Settings`], and validates the result.

use std::path::Path;

use anyhow::{Context, anyhow};
use config::{Config, ConfigError, Environment, File, FileFormat};

use super::{Settings, syntax};

/// These variables configure the command-line client. They share the prefix of the settings, and must not be rejected
/// as unknown settings.
const CLIENT_VARIABLES: [&str; 6] = [
    "PRESENCED_URL",
    "PRESENCED_TOKEN",
    "PRESENCED_TOKEN_FILE",
    "PRESENCED_CA_FILE",
    "PRESENCED_CERT_FILE",
    "PRESENCED_KEY_FILE",
];

pub fn load(file: Option<&Path>) -> anyhow::Result<Settings> {
    let text =
        file.map(|file| std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display())));
    let variables = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
    parse(&text.transpose()?.unwrap_or_default(), variables)
}

pub(super) fn parse(text: &str, variables: impl Iterator<Item = (String, String)>) -> anyhow::Result<Settings> {
    // Check the syntax first, because an error of the `config` crate would quote the line, which may hold a secret.
    syntax::table(text)?;
    let variables: config::Map<_, _> = variables
        .filter(|(name, value)| !CLIENT_VARIABLES.contains(&name.as_str()) && !is_service_link(name, value))
        .collect();
    let environment =
        Environment::with_prefix("PRESENCED").prefix_separator("_").separator("__").source(Some(variables.clone()));
    let merged = Config::builder().add_source(File::from_str(text, FileFormat::Toml)).add_source(environment);
    let merged = merged.build()?;
    let mut settings: Settings = serde_path_to_error::deserialize(merged).map_err(|error| {
        let setting = error.path().to_string();
        let variable = format!("PRESENCED_{}", setting.to_uppercase().replace('.', "__"));
        let origin = if variables.contains_key(&variable) { format!(" (set by {variable})") } else { String::new() };
        anyhow!("{setting}: {}{origin}", cause(error.into_inner()))
    })?;
    settings.redis.resolve()?;
    settings.mqtt.resolve()?;
    settings.http.resolve()?;
    settings.presence.check()?;
    settings.ingest.check()?;
    settings.expiry.check()?;
    settings.events.check()?;
    settings.history.check()?;
    settings.availability.check()?;
    settings.audit.check()?;
    settings.mirror.check()?;
    settings.status_topics.check()?;
    settings.metrics.check()?;
    settings.alarms.check()?;
    settings.delivery.check()?;
    settings.smtp.resolve()?;
    settings.heartbeat.resolve()?;
    Ok(settings)
}

/// Whether it is one of the variables with which Kubernetes describes a Service whose name starts with `presenced`.
fn is_service_link(name: &str, value: &str) -> bool {
    let is_of_protocol = |protocol: &&str| {
        (name.ends_with("_PORT") && value.starts_with(&format!("{}://", protocol.to_lowercase())))
            || name.split_once("_PORT_").is_some_and(|(_, rest)| rest.split('_').nth(1) == Some(protocol))
    };
    !name.contains("__")
        && (name.ends_with("_SERVICE_HOST")
            || name.contains("_SERVICE_PORT")
            || ["TCP", "UDP", "SCTP"].iter().any(is_of_protocol))
}

fn cause(error: ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => cause(*error),
        ConfigError::Type { expected, .. } => format!("write {expected}"),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DurationMs;
    use crate::runtime::settings::ingest::Preset;

    fn read(text: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
        let variables = variables.iter().map(|(name, value)| (format!("PRESENCED_{name}"), value.to_string()));
        parse(text, variables).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn the_environment_overrides_the_file() {
        let file = "\u{feff}[presence]\r\ndefault_timeout = 30\r\nflap_count = 4\r\n";
        let variables = [
            ("PRESENCE__DEFAULT_TIMEOUT", "2h"),
            ("INGEST__PRESETS", "tasmota, homie"),
            ("HISTORY__REPORTS", "false"),
            ("HTTP__TOKEN", "007"),
            ("INSTANCE", "a"),
            ("SERVICE_HOST", "10.0.0.7"),
            ("REDIS_SERVICE_PORT_TLS", "6380"),
            ("PORT", "tcp://10.0.0.7:8470"),
            ("PORT_8470_TCP_ADDR", "10.0.0.7"),
            ("URL", "http://127.0.0.1:1"),
        ];
        let settings = read(file, &variables).unwrap();
        assert_eq!(settings.presence.default_timeout, crate::model::Timeout::Fixed(DurationMs::seconds(7200)));
        assert_eq!(settings.presence.flap_count, 4);
        assert_eq!(settings.ingest.presets, [Preset::Tasmota, Preset::Homie]);
        assert!(!settings.history.reports);
        assert_eq!(settings.http.token.unwrap().expose(), "007");
        assert_eq!(settings.instance.as_str(), "a");
    }

    #[test]
    fn an_error_names_the_setting_and_the_fix() {
        for (name, value, setting, fix) in [
            ("PRESENCE__DEFAULT_TIMEOT", "2s", "presence.default_timeot", "`default_timeout`"),
            ("PORT", "8470", "port", "set by PRESENCED_PORT"),
            ("COLOUR", "red", "colour", "set by PRESENCED_COLOUR"),
            ("PRESENCE__DEFAULT_TIMEOUT", "0", "presence.default_timeout", "1s to 400d"),
            ("PRESENCE__UNKNOWN_DEVICES", "drop", "presence.unknown_devices", "`ignore`"),
            ("PRESENCE__FLAP_COUNT", "many", "presence.flap_count", "an integer"),
            ("INGEST__PRESETS", "sago", "ingest.presets", "`sagoo`"),
            ("HTTP__LISTEN", "0.0.0.0:8470", "http.listen", "set http.token"),
            ("HTTP__LISTEN", "8470", "http.listen", "127.0.0.1:8470"),
            ("REDIS__URL", "http://x", "redis.url", "rediss"),
            ("MQTT__CA_FILE", "ca.pem", "mqtt.url", "mqtts"),
        ] {
            let error = read("", &[(name, value)]).unwrap_err();
            assert!(error.starts_with(setting) && error.contains(fix), "{error}");
        }
    }

    #[test]
    fn secrets_stay_out_of_errors_and_debug_output() {
        let broken_line = read("[http]\ntoken = hunter2\n", &[]).unwrap_err();
        assert!(broken_line.contains("line 2"), "{broken_line}");
        let broken_url = read("", &[("REDIS__URL", "redis://:hunter2@host:port")]).unwrap_err();
        let valid = read("", &[("MQTT__URL", "mqtt://me:hunter2@host"), ("HTTP__TOKEN", "hunter2")]).unwrap();
        for text in [broken_line, broken_url, format!("{valid:?}")] {
            assert!(!text.contains("hunter2"), "{text}");
        }
    }
}
