//! Reading the audit trail, which `http::audit` writes.

mod command;
mod routes;

pub use command::Audit;

use crate::features::context::FeatureContext;

pub fn start(context: &mut FeatureContext) {
    context.add_routes(routes::routes(), context.api.clone());
}
