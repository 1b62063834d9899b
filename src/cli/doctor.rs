//! `presenced doctor`.

use std::process::ExitCode;

use serde_json::json;

use super::config::ConfigFile;
use crate::model::DurationMs;
use crate::terminal::{EXIT_CHECK_FAILED, humanize, output};
use crate::tools::doctor::{self, Finding, Verdict};

/// Try Redis and the broker as the daemon uses them, and say what is wrong and what fixes it
///
/// It is safe beside a running daemon. Exits with 3 if a check fails.
#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    settings: ConfigFile,
    /// How long to listen to the devices' messages
    #[arg(long, value_name = "DURATION", default_value = "3s")]
    listen: DurationMs,
    /// Exit with 3 for a warning, too
    #[arg(long)]
    strict: bool,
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
