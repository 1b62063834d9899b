//! The HTTP API. Handlers check input and shape answers; the work is done by the parts they call.

mod access;
mod activity;
mod alarms;
mod batches;
mod console;
mod deliveries;
mod devices;
mod durability;
mod events;
mod extract;
mod health;
mod history;
mod ota;
mod page;
mod period;
mod problem;
mod products;
mod registry;
mod rules;
mod scenes;
mod server;
mod silences;
mod statuses;
mod uptime;

use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router, middleware};
use tokio_util::sync::CancellationToken;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;

pub use health::Health;
pub use server::Server;

use crate::batch::Batches;
use crate::config::Settings;
use crate::fleet::{Feed, Fleet};
use crate::hearing::Ear;
use crate::hooks::alarm::Alarms;
use crate::hooks::delivery::{Carrier, Outbox};
use crate::hooks::history::Budget;
use crate::hooks::ota::Campaigns;
use crate::hooks::scene::Scenes;
use crate::store::Store;

/// What handlers may use. It exists once Redis has been opened.
pub struct Services {
    pub settings: Settings,
    pub store: Store,
    pub fleet: Fleet,
    pub budget: Budget,
    pub feed: Feed,
    pub ear: Ear,
    pub batches: Batches,
    pub streams: Streams,
    pub alarms: Alarms,
    pub scenes: Scenes,
    pub campaigns: Campaigns,
    pub outbox: Outbox,
    pub carrier: Carrier,
}

pub use events::Streams;

type App = Arc<Services>;

#[derive(OpenApi)]
#[openapi(
    info(title = "presenced", description = "Which devices are online. Times are Unix milliseconds; errors are RFC 9457 problems."),
    components(schemas(problem::Problem)),
    security(("token" = []))
)]
struct Description;

fn routes() -> OpenApiRouter<App> {
    let v1 = OpenApiRouter::new()
        .merge(access::routes())
        .merge(activity::routes())
        .merge(alarms::routes())
        .merge(deliveries::routes())
        .merge(silences::routes())
        .merge(batches::routes())
        .merge(devices::routes())
        .merge(events::routes())
        .merge(history::routes())
        .merge(uptime::routes())
        .merge(ota::routes())
        .merge(products::routes())
        .merge(registry::routes())
        .merge(scenes::routes())
        .merge(statuses::routes());
    OpenApiRouter::with_openapi(Description::openapi()).nest("/api/v1", v1).merge(batches::alias())
}

fn router(services: Services) -> Router {
    let app = Arc::new(services);
    let (router, mut description) = routes().split_for_parts();
    description.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    problem::describe_errors(&mut description);
    router
        .route_layer(middleware::from_fn_with_state(app.clone(), durability::secure))
        .route_layer(middleware::from_fn_with_state(app.clone(), access::guard))
        .route("/api/v1/openapi.json", get(async move || Json(description)))
        .fallback(problem::no_such_route)
        .method_not_allowed_fallback(problem::no_such_method)
        .with_state(app)
}

/// Ends the long-lived answers when the server stops.
pub type Closing = CancellationToken;
