//! The HTTP routes for devices, products and statuses.

mod counts;
mod export;
mod import;
mod ingest;
mod products;
mod read;
mod review;
mod statuses;
mod write;

use axum::extract::FromRef;
use utoipa_axum::router::OpenApiRouter;

use crate::features::schedules::Schedules;
use crate::http::Api;

/// A handler that needs no schedule takes just the [`Api`].
#[derive(Clone)]
pub struct DevicesState {
    pub api: Api,
    pub schedules: Schedules,
}

impl FromRef<DevicesState> for Api {
    fn from_ref(state: &DevicesState) -> Self {
        state.api.clone()
    }
}

pub fn routes() -> OpenApiRouter<DevicesState> {
    let others = [
        counts::routes,
        export::routes,
        import::routes,
        ingest::routes,
        products::routes,
        statuses::routes,
        write::routes,
    ];
    others.into_iter().fold(read::routes(), |all, routes| all.merge(routes()))
}
