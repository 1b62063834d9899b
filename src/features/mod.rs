//! One folder for each feature, with its types, its Redis access and scripts, its routes and its subcommand.
//!
//! A feature uses another only through what that one's `mod.rs` exports, and features never depend on each other in a
//! cycle. A feature is registered here and in `daemon/features.rs`. Its subcommand, if any, is registered in
//! `cli/mod.rs`, and its section of `presenced apply` in `cli/apply/sections.rs`.

pub mod accounts;
pub mod activity;
pub mod alarms;
pub mod audit;
pub mod availability;
pub mod batches;
pub mod context;
pub mod deliveries;
pub mod devices;
pub mod events;
pub mod group_metrics;
pub mod heartbeat;
pub mod history;
pub mod incidents;
pub mod mirror;
pub mod northbound;
pub mod ota;
pub mod report_attributes;
pub mod scenes;
pub mod schedules;
pub mod status_topics;
pub mod timeouts;
