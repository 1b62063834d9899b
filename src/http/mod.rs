//! The HTTP server, what all routes share (access checks, the audit trail, error responses, paging and streams), and
//! the API client that the command line uses.

mod access;
pub mod audit;
mod client;
mod console;
mod durability;
mod extract;
mod health;
mod known_parameters;
mod openapi;
mod page;
mod parse_error;
mod precondition;
mod problem;
mod selector;
mod server;
mod streams;

use std::sync::{Arc, OnceLock};

use axum::routing::get;
use axum::{Json, Router, middleware};
use tokio::sync::watch;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;

pub use access::{
    API_KEY_PREFIX, Caller, Credential, Directory, Grant, Peer, Role, SESSION_COOKIE, Scope, require_csrf_header,
    session_token,
};
pub use client::{ApiRequest, Client, ClientError, ClientResult, Endpoint, READ_TIMEOUT};
pub use extract::{Body, BulkBody, BulkBytes, OptionalBody, Params, PathKey, parse_json};
pub use health::Health;
pub use page::{Page, Paging, checked_limit};
pub use precondition::{ETag, Precondition, Tagged};
pub use problem::{ApiResult, Problem};
pub use selector::SelectorQuery;
pub use server::Server;
pub use streams::Streams;

use crate::engine::fleet::{Device, Fleet};
use crate::engine::ingest::{NoisyDevices, TopicRouter};
use crate::engine::store::Store;
use crate::engine::watermark::IngestMonitor;
use crate::model::Key;
use crate::runtime::settings::{HttpSettings, Settings};
use known_parameters::KnownParameters;

/// The state that any handler may need. It exists once the store has been opened, and is cheap to clone.
pub type Api = Arc<ApiState>;

pub struct ApiState {
    pub settings: Settings,
    pub store: Store,
    pub fleet: Fleet,
    pub monitor: IngestMonitor,
    pub router: Arc<TopicRouter>,
    pub noisy: NoisyDevices,
    pub streams: Streams,
    /// The tokens and the proxy's header as of the last reload. Those in `settings` are from the start.
    pub access: watch::Receiver<Arc<HttpSettings>>,
    /// The feature `accounts` sets it when it starts.
    pub directory: OnceLock<Box<dyn Directory>>,
}

impl ApiState {
    /// Looks up a device, or fails with a 404. Unless `fresh` is set, its last-seen time and deadline may come from
    /// the cache.
    pub async fn device(&self, key: &Key, fresh: bool) -> Result<Device, Problem> {
        self.fleet.device(key, fresh).await?.ok_or_else(|| Problem::not_found("device", key))
    }
}

#[derive(OpenApi)]
#[openapi(
    info(title = "presenced", description = "Which devices are online. Times are Unix milliseconds; errors are RFC 9457 problems."),
    components(schemas(Problem)),
    servers((url = "/")),
    security(("token" = []))
)]
struct ApiDoc;

/// Wraps the features' routes in the middleware, and serves their OpenAPI document.
fn router(api: Api, features: OpenApiRouter) -> Router {
    let access = OpenApiRouter::new().nest("/api/v1", access::routes().with_state(api.clone()));
    let (router, mut description) =
        OpenApiRouter::with_openapi(ApiDoc::openapi()).merge(access).merge(features).split_for_parts();
    description.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    problem::describe_errors(&mut description);
    let document = openapi::document(&description);
    router
        .route_layer(middleware::from_fn_with_state(api.clone(), audit::record))
        .route_layer(middleware::from_fn_with_state(api.clone(), durability::wait_for_replicas))
        .route_layer(middleware::from_fn_with_state(
            KnownParameters::new(&description),
            known_parameters::refuse_others,
        ))
        .route_layer(middleware::from_fn_with_state(api.clone(), access::guard))
        .route("/api/v1/openapi.json", get(async move || Json(document)))
        .fallback(problem::no_such_route)
        .method_not_allowed_fallback(problem::no_such_method)
}
