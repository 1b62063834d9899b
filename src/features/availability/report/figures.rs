//! What a report says of one group of devices.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::terminal::humanize;

/// Times are summed over the devices. The seven kinds of time add up to `totalMs`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    /// Online time as a share of online and offline time, if there was any.
    pub availability: Option<f64>,
    /// Null without a target or an availability.
    pub meets_target: Option<bool>,
    /// The devices that were in the group at some time of the period, other than those never heard.
    pub devices: u64,
    /// The devices that had yet to be heard for all of their time in the group.
    pub never_heard: u64,
    /// The outages with any offline time in the period.
    pub outages: u64,
    /// The most offline time that one outage had in the period.
    pub longest_outage_ms: i64,
    /// The mean offline time of the outages that ended in the period with the device's return.
    pub mean_time_to_recover_ms: Option<i64>,
    pub online_ms: i64,
    pub offline_ms: i64,
    /// The daemon could not hear.
    pub blind_ms: i64,
    pub maintenance_ms: i64,
    /// The device's schedule was closed.
    pub off_schedule_ms: i64,
    pub disabled_ms: i64,
    pub never_heard_ms: i64,
    pub total_ms: i64,
    /// The number of the outages that ended with a return, and their offline time.
    #[serde(skip)]
    pub(super) recoveries: (i64, i64),
}

impl Figures {
    /// Works out the figures that follow from the sums.
    pub(super) fn finish(self, target: Option<f64>) -> Self {
        let availability = share(self.online_ms, self.offline_ms);
        Self {
            availability,
            meets_target: availability.zip(target).map(|(availability, target)| availability >= target),
            mean_time_to_recover_ms: self.recoveries.1.checked_div(self.recoveries.0),
            total_ms: self.times().iter().sum(),
            ..self
        }
    }

    /// In the order of the fields.
    pub(super) fn times(&self) -> [i64; 7] {
        [
            self.online_ms,
            self.offline_ms,
            self.blind_ms,
            self.maintenance_ms,
            self.off_schedule_ms,
            self.disabled_ms,
            self.never_heard_ms,
        ]
    }
}

pub fn share(online: i64, offline: i64) -> Option<f64> {
    (online + offline > 0).then(|| online as f64 / (online + offline) as f64)
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or_else(|| "-".into(), |share| humanize::availability(share, 3))
}
