//! `presenced alarms list`, `count` and `ack`.

use anyhow::{Context, ensure};
use serde_json::Value;

use super::filter::FilterArgs;
use crate::features::alarms::record::Resolution;
use crate::features::alarms::wire::{Acknowledged, Acknowledgement, AlarmCounts, AlarmGroup, AlarmState, AlarmView};
use crate::model::Key;
use crate::terminal::input::{self, ListLimit};
use crate::terminal::{ClientContext, humanize, output};

/// List alarms: the firing first, and among those the unacknowledged and the severe
#[derive(clap::Args)]
pub struct List {
    /// Only those that are firing, or resolved
    #[arg(long, value_parser = input::parse_enum::<AlarmState>)]
    state: Option<AlarmState>,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    extent: ListLimit,
}

/// Count alarms by their rule, their level or an attribute of their devices
#[derive(clap::Args)]
pub struct Count {
    /// An attribute, or rule, level, product or gateway
    #[arg(long, value_name = "NAME", default_value = "rule")]
    by: String,
    /// Those that are firing, or resolved
    #[arg(long, value_parser = input::parse_enum::<AlarmState>, default_value = "firing")]
    state: AlarmState,
    #[command(flatten)]
    filter: FilterArgs,
}

/// Acknowledge firing alarms, by their ids or by a filter, to show that someone is handling them
#[derive(clap::Args)]
pub struct Ack {
    /// The alarms' ids
    #[arg(value_name = "ID")]
    ids: Vec<Key>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Every firing alarm
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    #[command(flatten)]
    acknowledgement: AckArgs,
}

#[derive(clap::Args)]
pub struct AckArgs {
    /// Who is handling it
    #[arg(long, env = "USER", value_name = "NAME", hide_env_values = true)]
    by: Option<String>,
    /// A note for whoever looks next
    #[arg(long, short = 'm', value_name = "TEXT")]
    comment: Option<String>,
}

impl From<AckArgs> for Acknowledgement {
    fn from(AckArgs { by, comment }: AckArgs) -> Self {
        Self { by, comment }
    }
}

impl Count {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<()> {
        let call = client.get(&["alarms", "counts"]).query(&self.filter.to_query(Some(self.state))?);
        output::json_or_text(json, &call.query(&[("by", &self.by)]).json().await?, |counts: AlarmCounts| {
            let row = |AlarmGroup { value, total, unacknowledged }| {
                [value.unwrap_or_else(|| "(none)".into()), total.to_string(), unacknowledged.to_string()]
            };
            if counts.total > 0 {
                output::table(
                    Some([&self.by.to_uppercase(), "ALARMS", "UNACKNOWLEDGED"]),
                    counts.groups.into_iter().map(row),
                )?;
            }
            let [alarms, groups] = [(counts.total, "alarm"), (counts.group_count, "group")]
                .map(|(n, noun)| humanize::count(n as u64, noun));
            output::notice(format!("{alarms} in {groups}."));
            Ok(())
        })
    }
}

impl List {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<()> {
        let page = client.list(&["alarms"], &self.filter.to_query(self.state)?, self.extent.limit()).await?;
        let header = ["ID", "STATE", "LEVEL", "RULE", "DEVICE", "RAISED", "NOTES"];
        output::list(json, "alarms", page, header, |alarm: AlarmView| {
            let notes = notes(&alarm);
            let (state, rule, device) =
                (alarm.state.name().to_owned(), alarm.rule.to_string(), alarm.device_key.to_string());
            [alarm.id, state, alarm.level, rule, device, humanize::time(alarm.raised_at), notes]
        })
    }
}

impl Ack {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<()> {
        let (acknowledgement, filter) = (Acknowledgement::from(self.acknowledgement), self.filter.to_query(None)?);
        ensure!(self.ids.is_empty() || filter.is_empty(), "give either ids or a filter, and not both");
        if self.ids.is_empty() {
            ensure!(self.all || !filter.is_empty(), "give ids, a filter such as --attr site=s7, or --all");
            let call = client.post(&["alarms", "ack"], &acknowledgement).query(&filter).query(&[("all", self.all)]);
            return output::json_or_text(json, &call.json().await?, |Acknowledged { acknowledged }| {
                output::line(format!("Acknowledged {}.", humanize::count(acknowledged as u64, "alarm")))
            });
        }
        for id in &self.ids {
            let answer = client.post(&["alarms", id, "ack"], &acknowledgement).json::<Value>().await;
            output::json_or_text(json, &answer.with_context(|| format!("stopped at {id}"))?, |alarm: AlarmView| {
                output::line(format!("{} for {}: {}.", alarm.rule, alarm.device_key, notes(&alarm)))
            })?;
        }
        Ok(())
    }
}

fn notes(alarm: &AlarmView) -> String {
    let whom = alarm.acknowledged_by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    let notes = [
        alarm
            .resolution
            .map(Resolution::name)
            .zip(alarm.resolved_at)
            .map(|(how, at)| format!("{how} {}", humanize::relative(at))),
        alarm.acknowledged.then(|| format!("acknowledged{whom}")),
        alarm.silenced_by.as_ref().map(|id| format!("silenced by {id}")),
        (alarm.covered > 0).then(|| format!("covers {}", humanize::count(alarm.covered, "alarm"))),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
