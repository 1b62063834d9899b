//! The types of a batch: its id, its command, its counts, and the step that each of its devices has reached.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::model::{BATCH_ID_PREFIX, DurationMs, Millis, Selector};

/// Sixteen hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct BatchId(u64);

impl BatchId {
    pub fn random() -> Self {
        Self(rand::random())
    }

    /// The `id` of the batch's command, which a reply repeats.
    pub fn command_id(self) -> String {
        format!("{BATCH_ID_PREFIX}{self}")
    }

    pub fn of_command(id: &str) -> Option<Self> {
        id.strip_prefix(BATCH_ID_PREFIX)?.parse().ok()
    }
}

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for BatchId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = u64::from_str_radix(text, 16).ok().map(Self).filter(|id| id.to_string() == text);
        id.ok_or("the id of a batch has 16 hexadecimal digits")
    }
}

impl TryFrom<String> for BatchId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<BatchId> for String {
    fn from(id: BatchId) -> Self {
        id.to_string()
    }
}

/// What a batch sends, and how. Its JSON is part of the stored format.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub service: String,
    /// Kept as it was written, so that no number loses a digit.
    #[schema(value_type = Object)]
    pub params: Box<RawValue>,
    pub timeout: DurationMs,
    pub rate: f64,
    pub wait_for_offline: bool,
    pub track_only: bool,
    /// The batch that this one retries.
    pub retry_of: Option<BatchId>,
    /// The scope of the caller that started it. All its devices were in that, and others in the scope see it too.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub scope: Selector,
}

#[derive(Debug, Clone)]
pub struct Batch {
    pub id: BatchId,
    pub command: Command,
    pub created_at: Millis,
    pub expires_at: Millis,
    pub finished_at: Option<Millis>,
    pub cancelled: bool,
    /// How many devices were still pending when it was cancelled.
    pub cut_short: u64,
    /// How many commands the broker has accepted.
    pub sent: u64,
    pub statistics: Statistics,
    /// Redis's clock when this was read.
    pub read_at: Millis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = BatchStatistics)]
pub struct Statistics {
    pub success: u64,
    pub failed: u64,
    pub offline: u64,
    pub pending: u64,
}

impl Statistics {
    pub fn completed(self) -> u64 {
        self.success + self.failed + self.offline
    }

    pub fn total(self) -> u64 {
        self.completed() + self.pending
    }
}

/// Rounded down to one decimal, so it is 100 only when nothing is left.
pub fn percentage(done: u64, total: u64) -> f64 {
    (done * 1000).checked_div(total).map_or(100.0, |tenths| tenths as f64 / 10.0)
}

/// A device's result in a batch. Only `pending` can still change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = BatchOutcome)]
pub enum Outcome {
    #[serde(alias = "SUCCESS")]
    Success,
    #[serde(alias = "FAILED")]
    Failed,
    #[serde(alias = "OFFLINE")]
    Offline,
    #[serde(alias = "PENDING")]
    Pending,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failed => "failed",
            Self::Offline => "offline",
            Self::Pending => "pending",
        }
    }
}

/// Why a device has its [`Outcome`]. The letters are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = BatchReason)]
#[repr(u8)]
pub enum Step {
    Queued = b'q',
    /// Waiting for the device to come online.
    Waiting = b'w',
    /// Handed to the broker, which has yet to confirm it.
    Sending = b'p',
    Sent = b'a',
    Succeeded = b's',
    /// The device answered with a code other than 200.
    Error = b'e',
    Timeout = b't',
    /// The broker refused the command.
    Refused = b'r',
    /// The batch fell so far behind its schedule that the command was not sent.
    Unsent = b'x',
    /// Before it was sent.
    Cancelled = b'c',
    /// Cancelled after it was sent.
    Abandoned = b'b',
    Unreachable = b'o',
    /// There is no such device.
    Unknown = b'n',
    /// `Unknown` as release 0.1.0 stored it, which counted it as offline.
    #[serde(rename = "unknown", skip_deserializing)]
    UnknownCountedOffline = b'u',
}

impl Step {
    pub const BEFORE_SENDING: [Self; 2] = [Self::Queued, Self::Waiting];
    /// The steps at which a reply from the device is counted.
    pub const AWAITING_REPLY: [Self; 2] = [Self::Sending, Self::Sent];

    pub fn from_letter(letter: u8) -> Option<Self> {
        use Step::*;
        [
            Queued,
            Waiting,
            Sending,
            Sent,
            Succeeded,
            Error,
            Timeout,
            Refused,
            Unsent,
            Cancelled,
            Abandoned,
            Unreachable,
            Unknown,
            UnknownCountedOffline,
        ]
        .into_iter()
        .find(|&step| step as u8 == letter)
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Self::Queued | Self::Waiting | Self::Sending | Self::Sent => Outcome::Pending,
            Self::Succeeded => Outcome::Success,
            Self::Error | Self::Timeout | Self::Refused | Self::Unsent | Self::Cancelled | Self::Abandoned => {
                Outcome::Failed
            }
            Self::Unknown => Outcome::Failed,
            Self::Unreachable | Self::UnknownCountedOffline => Outcome::Offline,
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Queued => "waiting for its turn",
            Self::Waiting => "waiting for the device to return",
            Self::Sending => "being sent",
            Self::Sent => "waiting for the reply",
            Self::Succeeded => "succeeded",
            Self::Error => "answered with an error",
            Self::Timeout => "no reply in time",
            Self::Refused => "the broker refused the command",
            Self::Unsent => "could not be sent in time",
            Self::Cancelled => "cancelled before it was sent",
            Self::Abandoned => "cancelled after it was sent",
            Self::Unreachable => "not reachable",
            Self::Unknown | Self::UnknownCountedOffline => "no such device",
        }
    }
}

/// The code and message of a device's reply, or of the broker's refusal. Its JSON is part of the stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplyDetails {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_one_spelling() {
        let id = BatchId(0xab);
        assert_eq!(BatchId::of_command(&id.command_id()), Some(id));
        for other in ["batch-ab", "batch-00000000000000AB", "batch-+0000000000000ab", "00000000000000ab"] {
            assert_eq!(BatchId::of_command(other), None, "{other}");
        }
    }

    #[test]
    fn one_straggler_keeps_the_percentage_under_100() {
        assert_eq!([percentage(999_999, 1_000_000), percentage(1, 3), percentage(3, 3)], [99.9, 33.3, 100.0]);
    }
}
