//! What happens when a device changes. Each hook reads the log at its own pace and never writes presence.

pub mod history;
pub mod mirror;
pub mod alarm;
pub mod delivery;
mod northbound;
mod once;
pub mod rules;
pub mod timer;

pub use northbound::Northbound;
