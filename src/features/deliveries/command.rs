//! `presenced deliveries`.

use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;
use serde_json::{Value, json};

use super::routes::{Discarded, Replayed};
use crate::http::Client;
use crate::model::Key;
use crate::notify::{DeliveryView, Source};
use crate::terminal::input::ListLimit;
use crate::terminal::{ClientContext, humanize, output};

/// List, replay and discard what alarms and scenes have not delivered
#[derive(clap::Subcommand)]
pub enum Deliveries {
    /// List deliveries, parked before waiting and newest first
    List(List),
    /// Show a delivery, with its body
    Show {
        /// The delivery's id
        id: Key,
    },
    /// Try deliveries again now
    Replay(Selection),
    /// Discard deliveries, so that they are never sent
    Discard(Selection),
}

#[derive(clap::Args, Serialize)]
pub struct List {
    /// Only those in this state
    #[arg(long, value_parser = ["parked", "waiting"])]
    state: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    extent: ListLimit,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Selection {
    /// The deliveries' ids
    #[arg(value_name = "ID")]
    ids: Vec<Key>,
    /// All that are parked
    #[arg(long)]
    all: bool,
}

impl Deliveries {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<ExitCode> {
        let report = |done: &str, count: usize| {
            let noun = if count == 1 { "delivery" } else { "deliveries" };
            output::json_or_text(json, &json!({ done: count }), |_: Value| {
                output::line(format!("{count} {noun} {done}."))
            })
        };
        match self {
            Self::List(list) => {
                let page = client.list(&["deliveries"], &list, list.extent.limit()).await?;
                let header = ["ID", "STATE", "TYPE", "FROM", "TO", "MADE", "ABOUT", "ERROR"];
                output::list(json, "deliveries", page, header, |delivery: DeliveryView| {
                    let (from, made) = (describe(&delivery.source), humanize::time(delivery.created_at));
                    [
                        delivery.id,
                        delivery.state.name().to_owned(),
                        delivery.kind,
                        from,
                        delivery.target,
                        made,
                        delivery.summary,
                        delivery.error.unwrap_or_default(),
                    ]
                })
            }
            Self::Show { id } => output::json_or_text(json, &client.get(&["deliveries", &id]).json().await?, show),
            Self::Replay(selection) => report("replayed", selection.replay(&client).await?),
            Self::Discard(selection) => report("discarded", selection.discard(&client).await?),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Selection {
    async fn replay(&self, client: &Client) -> anyhow::Result<usize> {
        for id in &self.ids {
            let call = client.post(&["deliveries", id, "replay"], &json!({}));
            call.send().await.with_context(|| format!("stopped at {id}"))?;
        }
        if !self.all {
            return Ok(self.ids.len());
        }
        Ok(client.post(&["deliveries", "replay"], &json!({})).json::<Replayed>().await?.replayed)
    }

    async fn discard(&self, client: &Client) -> anyhow::Result<usize> {
        for id in &self.ids {
            client.delete(&["deliveries", id]).send().await.with_context(|| format!("stopped at {id}"))?;
        }
        if !self.all {
            return Ok(self.ids.len());
        }
        Ok(client.post(&["deliveries", "discard"], &json!({})).json::<Discarded>().await?.discarded)
    }
}

fn describe(source: &Source) -> String {
    match source {
        Source::Rule(name) => format!("rule {name}"),
        Source::Scene(name) => format!("scene {name}"),
        Source::Campaign(name) => format!("campaign {name}"),
    }
}

fn show(delivery: DeliveryView) -> anyhow::Result<()> {
    output::fields([
        ("Id", Some(delivery.id)),
        ("State", Some(delivery.state.name().to_owned())),
        ("Type", Some(delivery.kind)),
        ("From", Some(describe(&delivery.source))),
        ("To", Some(delivery.target)),
        ("Made", Some(humanize::time_and_relative(delivery.created_at))),
        ("Error", delivery.error),
        ("Next", Some(if delivery.retrying { "it is still being tried" } else { "it waits for a replay" }.into())),
        ("Body", Some(delivery.body)),
    ])
}
