//! Waits for a batch to end, and prints its result.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use indicatif::HumanCount;
use itertools::Itertools;
use serde_json::Value;
use tokio::time::Instant;

use crate::features::batches::model::{Outcome, Statistics};
use crate::features::batches::wire::{BatchResult, BatchView};
use crate::http::Client;
use crate::terminal::{ClientContext, EXIT_CHECK_FAILED, humanize, output};

const STILL_RUNNING: u8 = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long the daemon may be unreachable. A batch survives a restart of the daemon, so the wait for it should too.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
/// How many failed devices, and how many offline ones, a report lists.
const MAX_LISTED: usize = 10;

pub async fn until_ended(client: &Client, mut answer: Value) -> anyhow::Result<Value> {
    let bar = output::progress("", Some(BatchView::from_answer(&answer)?.statistics.total()));
    let mut answered = Instant::now();
    loop {
        let BatchView { id, statistics, .. } = BatchView::from_answer(&answer)?;
        if statistics.pending == 0 {
            return Ok(answer);
        }
        bar.set_position(statistics.completed());
        tokio::time::sleep(POLL_INTERVAL).await;
        match client.get(&["batches", &id.to_string()]).json().await {
            Ok(latest) => {
                (answer, answered) = (latest, Instant::now());
                bar.set_message(describe_counts(BatchView::from_answer(&answer)?.statistics));
            }
            Err(error) if error.is_transient() && answered.elapsed() < LONGEST_OUTAGE => {
                bar.set_message("waiting for the daemon");
            }
            Err(error) => return Err(error).with_context(|| format!("lost sight of batch {id}, which may go on")),
        }
    }
}

pub async fn report(ClientContext { client, json }: &ClientContext, answer: &Value) -> anyhow::Result<ExitCode> {
    let batch = BatchView::from_answer(answer)?;
    let Statistics { failed, offline, pending, .. } = batch.statistics;
    if *json {
        output::json(answer)?;
    } else {
        output::line(summary(&batch))?;
        let id = batch.id.to_string();
        let mut listed: Vec<BatchResult> = Vec::new();
        for status in [Outcome::Failed, Outcome::Offline] {
            listed.extend(client.list(&["batches", &id, "results"], &[("status", status)], MAX_LISTED).await?.items);
        }
        let unlisted = (failed + offline).saturating_sub(listed.len() as u64);
        if !listed.is_empty() {
            output::table(Some(BatchResult::HEADER), listed.into_iter().map(BatchResult::row))?;
        }
        if unlisted > 0 {
            output::notice(format!("And {} more; `presenced batch results {id}` lists them.", HumanCount(unlisted)));
        }
    }
    Ok(match (pending, failed + offline) {
        (0, 0) => ExitCode::SUCCESS,
        (0, _) => EXIT_CHECK_FAILED.into(),
        _ => STILL_RUNNING.into(),
    })
}

pub fn summary(BatchView { id, state, command, statistics, .. }: &BatchView) -> String {
    let devices = humanize::count(statistics.total(), "device");
    let (service, state) = (&command.service, state.name());
    format!("Batch {id}, {service} to {devices}, is {state}: {}.", describe_counts(*statistics))
}

/// Such as `2 succeeded, 1 offline`.
pub fn describe_counts(Statistics { success, failed, offline, pending }: Statistics) -> String {
    let counts = [(success, "succeeded"), (failed, "failed"), (offline, "offline"), (pending, "pending")];
    let given = counts.iter().filter(|(count, _)| *count > 0);
    given.map(|(count, word)| format!("{} {word}", HumanCount(*count))).join(", ")
}
