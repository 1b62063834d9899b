//! `presenced doctor` and `presenced check-config`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;

use crate::daemon::Components;
use crate::model::DurationMs;
use crate::runtime::settings;
use crate::terminal::{EXIT_CHECK_FAILED, humanize, output};
use crate::tools::doctor::{self, Finding, Verdict};

const PACKAGED_CONFIG: &str = "/etc/presenced/presenced.toml";

/// Check the daemon's settings, without connecting to anything
#[derive(clap::Args)]
pub struct CheckConfig {
    /// A TOML file of settings, which PRESENCED_<SECTION>__<NAME> overrides
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Try Redis and the broker as the daemon uses them, and say what is wrong and what fixes it
///
/// It is safe beside a running daemon. Exits with 3 if a check fails.
#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    settings: CheckConfig,
    /// How long to listen to the devices' messages
    #[arg(long, value_name = "DURATION", default_value = "3s")]
    listen: DurationMs,
    /// Exit with 3 for a warning, too
    #[arg(long)]
    strict: bool,
}

impl CheckConfig {
    pub fn run(self, as_json: bool) -> anyhow::Result<ExitCode> {
        let Components { settings, router, .. } = self.load()?;
        let topics: Vec<_> = router.routes().into_iter().map(|route| route.subscription.filter).collect();
        let (redis, mqtt) = (settings.redis.url.to_string(), settings.mqtt.url.to_string());
        let (instance, http, timeout) = (settings.instance, settings.http.listen, settings.presence.default_timeout);
        if as_json {
            output::json(&json!({
                "instance": instance, "redis": redis, "mqtt": mqtt, "http": http,
                "defaultTimeout": timeout, "topics": topics,
            }))?;
        } else {
            output::line("The settings are valid.")?;
            let values = [instance.to_string(), redis, mqtt, http.to_string(), timeout.to_string()];
            let labels =
                ["Instance", "Redis", "Broker", "HTTP", "Timeout", "Topics"].into_iter().chain(std::iter::repeat(""));
            output::fields(labels.zip(values.into_iter().chain(topics).map(Some)))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    pub(super) fn load(&self) -> anyhow::Result<Components> {
        if self.config.is_none() && Path::new(PACKAGED_CONFIG).exists() {
            output::notice(format!("No file was read. For the service's settings, add --config {PACKAGED_CONFIG}"));
        }
        settings::load(self.config.as_deref()).and_then(Components::new).context("the settings are not valid")
    }
}

impl Doctor {
    pub async fn run(self, as_json: bool) -> anyhow::Result<ExitCode> {
        let components = self.settings.load()?;
        let spinner = output::progress("Trying Redis and the broker", None);
        let findings = doctor::check(&components, self.listen.duration()).await;
        drop(spinner);
        let count = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count() as u64;
        let [failures, warnings, unknown] = [Verdict::Failure, Verdict::Warning, Verdict::Unknown].map(count);
        let passed = failures == 0 && !(self.strict && warnings > 0);
        if as_json {
            output::json(&json!({ "passed": passed, "findings": findings }))?;
        } else {
            output::table(None, findings.into_iter().flat_map(rows))?;
            output::line("")?;
            let (failures, warnings) = (humanize::count(failures, "failure"), humanize::count(warnings, "warning"));
            output::line(format!("{failures}, {warnings}, {unknown} not proven."))?;
        }
        Ok(if passed { ExitCode::SUCCESS } else { EXIT_CHECK_FAILED.into() })
    }
}

fn rows(Finding { check, verdict, detail, fix }: Finding) -> impl Iterator<Item = [String; 3]> {
    let (mark, lead) = match verdict {
        Verdict::Ok => ("ok", ""),
        Verdict::Unknown => ("?", "hint:"),
        Verdict::Warning => ("WARN", "fix:"),
        Verdict::Failure => ("FAIL", "fix:"),
    };
    let fix = fix.into_iter().zip(std::iter::once(lead).chain(std::iter::repeat("")));
    let fix = fix.map(|(line, lead)| [String::new(), String::new(), format!("{lead:5} {line}")]);
    std::iter::once([mark.into(), check.into(), detail]).chain(fix)
}
