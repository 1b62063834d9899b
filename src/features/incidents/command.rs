//! `presenced incidents`.

use std::process::ExitCode;

use super::detector::Cause;
use super::record::TimelineEntry;
use super::wire::{IncidentDetails, IncidentQuery, IncidentState, IncidentView};
use crate::features::alarms::{AckArgs, Acknowledgement, named_devices};
use crate::model::Key;
use crate::notify::Wording;
use crate::terminal::input::{self, ListLimit};
use crate::terminal::{ClientContext, humanize, output};

/// List, show and acknowledge incidents: failures of many devices with one cause
#[derive(clap::Subcommand)]
pub enum IncidentsCommand {
    /// List incidents, the open before the resolved
    List {
        /// Only those that are open, or resolved
        #[arg(long, value_parser = input::parse_enum::<IncidentState>)]
        state: Option<IncidentState>,
        #[command(flatten)]
        extent: ListLimit,
    },
    /// Show an incident with its devices and its timeline
    Show { id: Key },
    /// Acknowledge an open incident, and with it all its alarms
    Ack {
        id: Key,
        #[command(flatten)]
        acknowledgement: AckArgs,
    },
}

impl IncidentsCommand {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        match self {
            Self::List { state, extent } => {
                let page = client.list(&["incidents"], &IncidentQuery { state }, extent.limit()).await?;
                let header = ["ID", "STATE", "LEVEL", "CAUSE", "DOWN", "SINCE"];
                output::list(json, "incidents", page, header, |it: IncidentView| {
                    let down = format!("{} of {}", it.count, it.of);
                    [it.id.clone(), state_of(&it), it.level, describe(&it.cause), down, humanize::time(it.since)]
                })
            }
            Self::Show { id } => output::json_or_text(json, &client.get(&["incidents", &id]).json().await?, show),
            Self::Ack { id, acknowledgement } => {
                let answer =
                    client.post(&["incidents", &id, "ack"], &Acknowledgement::from(acknowledgement)).json().await?;
                output::json_or_text(json, &answer, |it: IncidentView| {
                    output::line(format!("{}: {}.", describe(&it.cause), state_of(&it)))
                })
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(cause: &Cause) -> String {
    Wording::english().cause(cause, "all of the rule's devices")
}

fn state_of(incident: &IncidentView) -> String {
    let state = match incident.resolution {
        Some(resolution) => return format!("{resolution:?}").to_lowercase(),
        None if incident.suspected => "suspected",
        None => "open",
    };
    match (incident.acknowledged, &incident.acknowledged_by) {
        (false, _) => state.into(),
        (true, None) => format!("{state}, acknowledged"),
        (true, Some(by)) => format!("{state}, acknowledged by {by}"),
    }
}

fn show(IncidentDetails { incident, timeline, .. }: IncidentDetails) -> anyhow::Result<()> {
    output::line(format!("{}.", incident.summary))?;
    output::line("")?;
    output::fields([
        ("State", Some(state_of(&incident))),
        ("Comment", incident.comment),
        ("Part of", incident.merged_into),
        ("Rule", Some(format!("{} ({})", incident.rule, incident.level))),
        ("Since", Some(humanize::time_and_relative(incident.since))),
        ("Devices", Some(named_devices(&incident.device_keys, incident.count.max(incident.device_keys.len()) as u64))),
    ])?;
    output::line("")?;
    let row = |TimelineEntry { at, kind, cause, count }| {
        [humanize::time(at), format!("{kind:?}").to_lowercase(), describe(&cause), count.to_string()]
    };
    output::table(Some(["TIME", "WHAT", "CAUSE", "DOWN"]), timeline.into_iter().map(row))
}
