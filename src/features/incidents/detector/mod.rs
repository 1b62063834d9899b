//! Decides when devices have failed together, and names what they share. It does no I/O and has no clock of its own,
//! so the tests and the benchmark run it on simulated fleets.
//!
//! - `cadence` learns when each device's next report is due.
//! - `table` holds every device with its attributes, and `evidence` says which of them are failing.
//! - `search` finds the descriptions, such as `site=s7`, that explain the failures, with the tests in `statistics`.
//! - `tracker` turns those findings into outages that open, are renamed and end. `outage` counts the devices of one.

mod cadence;
mod column;
mod evidence;
mod group;
mod outage;
mod search;
#[cfg(test)]
pub mod simulation;
mod statistics;
mod table;
#[cfg(test)]
mod tests;
mod tracker;

pub use group::{Cause, GATEWAY, Group};
pub use outage::{Ending, Outage};
pub use table::{DeviceFacts, DeviceState, DeviceTable, Opening, SAVED_BUCKETS};
pub use tracker::{Decision, EndedOutage, RuleView, Tracker};

use super::{Millis, key_hash};

/// Fewer devices than this never make an incident.
const MIN_DEVICES: usize = 3;
