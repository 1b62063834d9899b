//! The route that says which topics devices can report on.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::DevicesState;
use crate::http::Api;
use crate::runtime::settings::Preset;

pub fn routes() -> OpenApiRouter<DevicesState> {
    OpenApiRouter::new().routes(routes!(get_ingest))
}

#[derive(Serialize, ToSchema)]
struct Ingest {
    #[schema(value_type = Vec<String>)]
    presets: Vec<Preset>,
    /// The patterns of `ingest.topics`, other than those of births and wills.
    topics: Vec<String>,
}

/// Get the presets and the topic patterns that the daemon listens to
#[utoipa::path(get, path = "/ingest", tag = "daemon", responses((status = OK, body = Ingest)))]
async fn get_ingest(State(api): State<Api>) -> Json<Ingest> {
    let settings = api.router.settings();
    let reports = settings.topics.iter().filter(|topic| topic.birth.is_none() && topic.will.is_none());
    Json(Ingest { presets: settings.presets.clone(), topics: reports.map(|topic| topic.pattern.clone()).collect() })
}
