//! What happens when a device changes. Each hook reads the log at its own pace and never writes presence.

pub mod history;
pub mod mirror;
mod northbound;
pub mod rules;

pub use northbound::Northbound;
