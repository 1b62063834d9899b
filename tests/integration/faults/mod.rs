//! Drives a fleet whose truth is known through faults, and compares what was announced.
//!
//! The tests are in `mixed` for seeded faults of every kind, `clock_steps` and `data_loss` for one fault at a time, and
//! `upgrade`. The other files are what they share. They need Linux, libfaketime and `prlimit`.

mod alarms;
mod clock_steps;
mod data_loss;
mod fault;
mod fleet;
mod mixed;
mod roster;
mod run;
mod servers;
mod site;
mod tally;
mod timeline;
mod upgrade;

use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(2);
