//! `presenced alarms silence`, `silences` and `unsilence`.

use serde_json::{Value, json};

use crate::features::alarms::wire::SilenceView;
use crate::model::{DurationMs, Key, Millis, Selector};
use crate::terminal::input::ListLimit;
use crate::terminal::selector::{Matches, SELECTOR_OPTIONS, SelectorArgs};
use crate::terminal::{ClientContext, humanize, output};

/// Keep alarms from being sent for a time, as during maintenance
///
/// They still fire, and those that are firing when the silence ends are sent then.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("selector").args(SELECTOR_OPTIONS).required(true).multiple(true))]
pub struct Silence {
    /// How long, such as 2h
    #[arg(long = "for", value_name = "DURATION", required_unless_present = "schedule")]
    duration: Option<DurationMs>,
    /// Only while this schedule is open, as for a weekly maintenance window. Without --for, it has no end
    #[arg(long, value_name = "NAME")]
    schedule: Option<Key>,
    /// Only for this device; may be repeated
    #[arg(long = "device", value_name = "KEY", group = "selector")]
    device_keys: Vec<Key>,
    #[command(flatten)]
    devices: SelectorArgs,
    /// Only under this alarm rule
    #[arg(long, value_name = "NAME", group = "selector")]
    rule: Option<Key>,
    /// Only alarms of this level
    #[arg(long, group = "selector")]
    level: Option<String>,
    /// Every alarm
    #[arg(long, group = "selector", conflicts_with_all = ["device_keys", "rule", "level"], conflicts_with_all = SELECTOR_OPTIONS)]
    all: bool,
    /// The reason for the silence
    #[arg(long, short = 'm', value_name = "TEXT")]
    comment: Option<String>,
}

/// List the silences that have not ended
#[derive(clap::Args)]
pub struct Silences {
    #[command(flatten)]
    extent: ListLimit,
}

/// End a silence now
#[derive(clap::Args)]
pub struct Unsilence {
    /// The silence's id
    id: Key,
}

impl Silence {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<()> {
        let Self { duration, schedule, device_keys, devices, rule, level, comment, all } = self;
        let selector = devices.to_selector()?;
        if all || !selector.is_empty() {
            // A silence's status is that of its alarms, which devices may enter later.
            output::notice(Matches::fetch(&client, &Selector { status: None, ..selector.clone() }).await?.describe());
        }
        let mut body = json!(selector);
        (body["duration"], body["deviceKeys"]) = (json!(duration), json!(device_keys));
        (body["rule"], body["comment"]) = (json!(rule), json!(comment));
        level.into_iter().for_each(|level| body["level"] = level.into());
        schedule.into_iter().for_each(|name| body["schedule"] = json!(name));
        let answer: Value = client.post(&["silences"], &body).json().await?;
        output::json_or_text(json, &answer, |view: SilenceView| {
            let (what, end) = (selection(&view), end_of(&view));
            output::line(format!("Silence {} holds for {what} until {end}.", view.id))
        })
    }
}

impl Silences {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<()> {
        let page = client.list(&["silences"], &(), self.extent.limit()).await?;
        output::list(json, "silences", page, ["ID", "FOR", "STARTS", "ENDS", "COMMENT"], |view: SilenceView| {
            let what = selection(&view);
            let (start, end) = (humanize::time(view.silence.starts_at), end_of(&view));
            [view.id.to_string(), what, start, end, view.silence.comment.unwrap_or_default()]
        })
    }
}

impl Unsilence {
    pub async fn run(self, ClientContext { client, json }: ClientContext) -> anyhow::Result<()> {
        client.delete(&["silences", &self.id]).send().await?;
        output::json_or_text(json, &json!({"ended": self.id}), |_: Value| {
            output::line(format!("Silence {} has ended.", self.id))
        })
    }
}

fn end_of(SilenceView { silence, .. }: &SilenceView) -> String {
    if silence.end() == Millis::MAX { "further notice".into() } else { humanize::time_and_relative(silence.end()) }
}

/// Describes the alarms that a silence applies to.
fn selection(SilenceView { silence, .. }: &SilenceView) -> String {
    let keys: Vec<_> = silence.device_keys.iter().map(Key::as_str).collect();
    let devices = (!keys.is_empty()).then(|| format!("device {}", keys.join(" or ")));
    let parts = (devices.into_iter().chain((!silence.selector.is_empty()).then(|| silence.selector.to_string())))
        .chain(silence.rule.iter().map(|name| format!("rule {name}")))
        .chain(silence.level.iter().map(|level| format!("level {level}")));
    let what = parts.reduce(|all, part| format!("{all}, {part}")).unwrap_or_else(|| "every alarm".into());
    silence.schedule.iter().fold(what, |what, name| format!("{what}, during {name}"))
}
