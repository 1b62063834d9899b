//! The routes and subcommands for devices and products: the registry, bulk statuses, CSV import and export, and
//! `presenced status` and `presenced why`.

mod client;
mod command;
mod csv;
mod entry;
mod routes;
mod wire;

pub use client::fetch_stats;
pub use command::{Devices, Status, Why};
pub use csv::{DELIMITERS, MAX_HEADER_ROW, is_padding, key_in_cell, same_heading, spreadsheet};

use crate::features::context::FeatureContext;
use crate::features::schedules::Schedules;

pub fn start(context: &mut FeatureContext, schedules: Schedules) {
    context.add_routes(routes::routes(), routes::DevicesState { api: context.api.clone(), schedules });
}
