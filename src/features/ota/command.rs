//! `presenced ota`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::control::Rollback;
use super::progress::{CampaignState, Progress};
use super::upgrade::{Failure, UpgradeState};
use super::wire::{DeviceUpgrade, ModuleDistribution, StateQuery, UpgradeView, VersionCount, VersionDistribution};
use crate::model::Key;
use crate::terminal::input::ListLimit;
use crate::terminal::{ClientContext, humanize, input, output};

const HEADER: [&str; 7] = ["NAME", "STATE", "PRODUCT", "MODULE", "VERSION", "DEVICES", "NOTE"];

/// Follow, pause, resume and roll back firmware campaigns; `apply` creates them
#[derive(clap::Subcommand)]
pub enum Ota {
    /// List campaigns with their progress
    List,
    Devices(Devices),
    /// Make no more offers
    Pause {
        #[arg(value_name = "CAMPAIGN")]
        name: Key,
    },
    /// Go on after a pause or a halt
    Resume {
        #[arg(value_name = "CAMPAIGN")]
        name: Key,
    },
    /// Pause a campaign, and take the devices that run its version back to an earlier one
    Rollback {
        #[arg(value_name = "CAMPAIGN")]
        name: Key,
        #[command(flatten)]
        earlier: Rollback,
    },
    /// Count a product's devices by the versions that they run
    Versions {
        product: Key,
    },
}

/// List a campaign's devices, the failed first
#[derive(clap::Args)]
pub struct Devices {
    #[arg(value_name = "CAMPAIGN")]
    name: Key,
    /// Only those that are pending, offered, upgrading, retrying, failed or succeeded
    #[arg(long, value_parser = input::parse_enum::<UpgradeState>)]
    state: Option<UpgradeState>,
    #[command(flatten)]
    extent: ListLimit,
}

impl Ota {
    pub async fn run(self, remote: ClientContext) -> anyhow::Result<ExitCode> {
        let ClientContext { client, json } = &remote;
        match self {
            Self::List => {
                let page = client.list(&["ota-progress"], &json!({}), usize::MAX).await?;
                output::list(*json, "campaigns", page, HEADER, Progress::row)
            }
            Self::Devices(command) => {
                let route = ["ota-campaigns", &command.name, "devices"];
                let page = client.list(&route, &StateQuery { state: command.state }, command.extent.limit()).await?;
                let header = ["DEVICE", "STATE", "VERSION", "ATTEMPTS", "CHANGED", "FAILURE", "DEVICE SAID"];
                output::list(*json, "devices", page, header, DeviceUpgrade::row)
            }
            Self::Pause { name } => control(&remote, &name, "pause", json!({})).await,
            Self::Resume { name } => control(&remote, &name, "resume", json!({})).await,
            Self::Rollback { name, earlier } => control(&remote, &name, "rollback", json!(earlier)).await,
            Self::Versions { product } => {
                let answer = client.get(&["products", &product, "versions"]).json().await?;
                output::json_or_text(*json, &answer, VersionDistribution::show)
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

async fn control(
    ClientContext { client, json }: &ClientContext,
    name: &str,
    verb: &str,
    body: Value,
) -> anyhow::Result<()> {
    let answer: Value = client.post(&["ota-campaigns", name, verb], &body).json().await?;
    output::json_or_text(*json, &answer, |progress: Progress| output::table(Some(HEADER), [progress.row()]))
}

impl Progress {
    fn row(self) -> [String; 7] {
        let note = match (self.state, self.idle, &self.superseded_by) {
            (CampaignState::Halted, ..) => {
                format!("after {}", humanize::count(self.failed_attempts.unsigned_abs(), "failed attempt"))
            }
            (_, _, Some(other)) => format!("{other} has precedence"),
            (_, idle, None) => idle.map_or("", |reason| reason.explanation()).to_owned(),
        };
        let counts = self.statistics.iter().filter(|(_, count)| **count > 0);
        let counts: Vec<_> = counts.map(|(state, count)| format!("{count} {state}")).collect();
        let devices = if counts.is_empty() { "none outdated".into() } else { counts.join(", ") };
        let product = self.product_key.map(|key| key.to_string()).unwrap_or_default();
        [self.name.to_string(), self.state.name().into(), product, self.module, self.version, devices, note]
    }
}

impl DeviceUpgrade {
    fn row(self) -> [String; 7] {
        let Self { device_key, version, upgrade: UpgradeView { state, attempts, at, failure, desc, .. } } = self;
        let failure = failure.map_or("", Failure::name).to_owned();
        [
            device_key.to_string(),
            state.name().into(),
            version,
            attempts.to_string(),
            humanize::relative(at),
            failure,
            desc,
        ]
    }
}

impl VersionDistribution {
    fn show(self) -> anyhow::Result<()> {
        if self.modules.is_empty() {
            output::notice("No device of that product has told its version.");
            return Ok(());
        }
        let rows = self.modules.into_iter().flat_map(|ModuleDistribution { module, unknown, versions }| {
            let unknown = (unknown > 0).then(|| VersionCount { version: "(not known)".into(), devices: unknown });
            versions.into_iter().chain(unknown).map(move |it| [module.clone(), it.version, it.devices.to_string()])
        });
        output::table(Some(["MODULE", "VERSION", "DEVICES"]), rows)
    }
}
