//! The JSON bodies that the device routes and the command line share.

use compact_str::CompactString;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::entry::DeviceEntry;
use crate::engine::fleet::{Counts, Device};
use crate::engine::ingest::NoisyDevice;
use crate::features::schedules::{DeviceSchedule, ScheduleSource, Timetable};
use crate::model::{
    Alias, Attributes, Basis, DurationMs, Key, Learning, Millis, Presence, Product, Reason, Status, Timeout,
    TimeoutSource,
};
use crate::terminal::humanize;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Device)]
pub struct DeviceView {
    pub device_key: Key,
    pub product_key: Key,
    pub status: Status,
    /// Whether it can be reached now, which `status` does not show for an unstable device.
    pub reachable: bool,
    /// When `reachable` last changed, or when the device was registered.
    pub since: Millis,
    pub reason: Reason,
    pub seq: u64,
    pub last_seen: Option<Millis>,
    /// When it goes offline unless it is heard.
    pub deadline: Option<Millis>,
    /// The timeout in force.
    pub timeout: DurationMs,
    pub timeout_source: TimeoutSource,
    /// The timeout in the device's own entry, if it has one.
    pub own_timeout: Option<Timeout>,
    /// What has been learned, if its timeout is `auto`.
    pub learning: Option<Learning>,
    /// Whether the device is known to be connected to the broker.
    pub connected: bool,
    pub enabled: bool,
    pub name: Option<String>,
    #[schema(value_type = Vec<String>)]
    pub tags: Vec<CompactString>,
    pub gateway: Option<Key>,
    /// Other names that identify the device in messages.
    // Older daemons do not send this field.
    #[serde(default)]
    #[schema(required = true)]
    pub aliases: Vec<Alias>,
    #[serde(default)]
    #[schema(required = true)]
    pub attributes: Attributes,
    #[serde(flatten)]
    pub hours: DeviceSchedule,
}

impl DeviceView {
    /// Completes "the device has its status because …".
    pub fn explanation(&self) -> &'static str {
        match self.reason {
            Reason::Disabled if self.enabled => "it has not reported since it was enabled again",
            reason => reason.explanation(),
        }
    }

    /// A device's timeout, and where it comes from.
    pub fn describe_timeout(&self) -> String {
        let basis = self.learning.as_ref().map(|learning| learning.basis);
        let source = match self.timeout_source {
            TimeoutSource::Device => "set on the device".into(),
            TimeoutSource::Product => format!("from its product {}", self.product_key),
            TimeoutSource::Default => "from presence.default_timeout".into(),
            TimeoutSource::Learned if basis == Some(Basis::Device) => "learned from its reports".into(),
            TimeoutSource::Learned => format!("learned from the other devices of {}", self.product_key),
        };
        let is_provisional = basis.is_some_and(|basis| basis != Basis::Device);
        format!("{}, {source}{}", self.timeout, if is_provisional { ", until its own is learned" } else { "" })
    }

    /// Its status, with a note if it is disabled or expected to be off.
    pub fn describe_status(&self) -> String {
        let note = if self.hours.expected {
            " (expected)"
        } else if self.enabled {
            ""
        } else {
            " (disabled)"
        };
        format!("{}{note}", self.status.name())
    }

    /// A device's schedule, where it comes from, and how it stands.
    pub fn describe_schedule(&self) -> Option<String> {
        let DeviceSchedule { schedule, schedule_source, opens_at, closes_at, .. } = &self.hours;
        let source = match (*schedule_source)? {
            ScheduleSource::Device => "set on the device".into(),
            ScheduleSource::Product => format!("from its product {}", self.product_key),
        };
        let until = |state, at: &Option<_>| at.map(|at| format!(", {state} until {}", humanize::time_and_relative(at)));
        let state = until("closed", opens_at).or_else(|| until("open", closes_at)).unwrap_or_default();
        Some(format!("{}, {source}{state}", schedule.as_ref()?))
    }

    pub fn of_all(devices: Vec<Device>, timetable: &Timetable) -> impl Iterator<Item = Self> {
        let mut describe = timetable.describer();
        devices.into_iter().map(move |device| {
            let hours = describe(&device);
            Self::new(device, hours)
        })
    }

    pub fn new(Device { key, presence, details, .. }: Device, hours: DeviceSchedule) -> Self {
        let Presence { record, last_seen, deadline, timeout, timeout_source, own_timeout, learning } = presence;
        Self {
            device_key: key,
            status: record.status(),
            product_key: record.product,
            reachable: record.reachable,
            since: record.since,
            reason: record.reason,
            seq: record.seq,
            connected: record.connected && record.reachable,
            enabled: record.enabled,
            gateway: record.gateway,
            name: details.name.clone(),
            tags: details.tags.clone(),
            aliases: details.aliases().to_vec(),
            attributes: details.attributes().clone(),
            hours,
            last_seen,
            deadline,
            timeout,
            timeout_source,
            own_timeout,
            learning: learning.map(|learning| *learning),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Counts)]
pub struct CountsView {
    pub online: u64,
    pub offline: u64,
    pub unstable: u64,
    pub total: u64,
}

impl From<Counts> for CountsView {
    fn from(counts: Counts) -> Self {
        let [offline, online, unstable] = Status::ALL.map(|status| counts.of(status));
        Self { online, offline, unstable, total: counts.total() }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    #[serde(flatten)]
    pub counts: CountsView,
    /// The number of devices in the whole fleet, whatever the selector.
    #[serde(default)]
    #[schema(required = true)]
    pub fleet_total: u64,
    /// With `by`: the counts for each value, starting with the one that has the smallest share online.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<GroupView>>,
    /// With `by`: how many groups there are, including those beyond `limit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_count: Option<usize>,
    /// False while some daemon may be missing messages. No device times out during that time.
    pub hearing: bool,
    /// Why `hearing` is false.
    pub cause: Option<String>,
    /// The time up to which every report is known to have been received.
    pub watermark: Millis,
    /// When the last interruption in receiving messages ended.
    pub recovered_at: Millis,
    /// The daemons that share the fleet.
    pub instances: Vec<Key>,
    /// Up to 10 devices that sent this daemon far too much in the last 5 minutes.
    #[serde(default)]
    #[schema(required = true)]
    pub noisy: Vec<NoisyDevice>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Group)]
pub struct GroupView {
    /// Null for the devices that have no value.
    pub value: Option<String>,
    #[serde(flatten)]
    pub counts: CountsView,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProductSummary {
    pub product_key: Key,
    /// Absent for a product that is known only from its devices.
    // The command line does not use the settings, and must not fail on one that a newer daemon sends.
    #[serde(default, deserialize_with = "ignore")]
    pub settings: Option<Product>,
    pub devices: CountsView,
}

fn ignore<'de, D: Deserializer<'de>, T>(deserializer: D) -> Result<Option<T>, D::Error> {
    IgnoredAny::deserialize(deserializer).map(|_| None)
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cleared {
    pub deleted: u64,
}

/// What an import did, or would do.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImportReport {
    pub dry_run: bool,
    pub added: usize,
    pub changed: usize,
    pub unchanged: usize,
    /// The system whose export the file was recognised as, if any.
    pub source: Option<String>,
    /// What became of each column, in the file's order.
    pub columns: Vec<ColumnReport>,
    /// The headings of the columns that were left out, other than secrets.
    pub ignored_columns: Vec<String>,
    /// The headings of the columns that were left out because they hold secrets.
    pub secret_columns: Vec<String>,
    /// The first 10 devices, as they are after the import.
    pub preview: Vec<DeviceEntry>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ColumnReport {
    pub heading: String,
    /// A field such as `deviceKey`, `attr.<name>`, `ignore` or `secret`.
    pub target: String,
    /// Why a column cannot be an attribute.
    pub cause: Option<String>,
}
