//! `presenced alarms test`.

use std::process::ExitCode;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::features::alarms::wire::{ChannelTestResult, ChannelTestResults};
use crate::model::Key;
use crate::terminal::{ClientContext, EXIT_CHECK_FAILED, output};

/// Send a test on each channel of an alarm rule
///
/// Exits with 3 unless the rule has channels and all of them took it.
#[derive(clap::Args)]
pub struct Test {
    /// The rule's name
    rule: Key,
}

impl Test {
    pub async fn run(self, context: ClientContext) -> anyhow::Result<ExitCode> {
        send_test(&context, "alarm-rules", &self.rule).await
    }
}

/// Tests the channels of a rule or a contact, and prints what became of each.
pub async fn send_test(
    ClientContext { client, json }: &ClientContext,
    collection: &str,
    name: &Key,
) -> anyhow::Result<ExitCode> {
    let spinner = output::progress("Sending", None);
    let answer: Value = client.post(&[collection, name, "test"], &json!({})).json().await?;
    drop(spinner);
    let ChannelTestResults { results } = ChannelTestResults::deserialize(&answer)?;
    let all_delivered = !results.is_empty() && results.iter().all(|result| result.error.is_none());
    output::json_or_text(*json, &answer, |_: Value| {
        if results.is_empty() {
            return output::line(format!("{name} has no channels under notify."));
        }
        let row = |ChannelTestResult { target, error, .. }| {
            [target, error.map_or("delivered".into(), |why| format!("failed: {why}"))]
        };
        output::table(Some(["TARGET", "RESULT"]), results.into_iter().map(row))
    })?;
    Ok(if all_delivered { ExitCode::SUCCESS } else { EXIT_CHECK_FAILED.into() })
}
