//! What happens when a device changes. Each hook reads the log at its own pace and never writes presence.

pub mod alarm;
pub mod delivery;
pub mod history;
pub mod mirror;
mod northbound;
mod once;
pub mod ota;
pub mod rules;
pub mod scene;
pub mod timer;

pub use northbound::Northbound;
