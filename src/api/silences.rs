//! Silences.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Body, Named, Params};
use super::page::{Page, Paging};
use super::problem::{Answer, Problem};
use super::{App, rules};
use crate::hooks::alarm::Silence;
use crate::presence::Key;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_silences, add_silence)).routes(routes!(get_silence, end_silence))
}

#[derive(Serialize, ToSchema)]
struct SilenceView {
    id: Key,
    #[serde(flatten)]
    silence: Silence,
}

/// List the silences that have not ended, by their end
#[utoipa::path(get, path = "/silences", tag = "alarms", params(Paging), responses((status = OK, body = Page<SilenceView>)))]
async fn list_silences(State(app): State<App>, Params(paging): Params<Paging>) -> Answer<Page<SilenceView>> {
    let silences = app.alarms.standing_silences().await?.into_iter();
    Ok(Json(paging.of(silences.map(|(id, silence)| SilenceView { id, silence }).collect())))
}

/// Silence alarms for a time
///
/// They still fire, and those that are firing when it ends are sent then.
#[utoipa::path(post, path = "/silences", tag = "alarms", request_body = Silence, responses((status = CREATED, body = SilenceView)))]
async fn add_silence(
    State(app): State<App>,
    Body(silence): Body<Silence>,
) -> Result<(StatusCode, Json<SilenceView>), Problem> {
    let (id, silence) = app.alarms.add_silence(silence).await?;
    Ok((StatusCode::CREATED, Json(SilenceView { id, silence })))
}

/// Get a silence that has not ended
#[utoipa::path(get, path = "/silences/{id}", tag = "alarms", params(("id" = String, Path)), responses((status = OK, body = SilenceView)))]
async fn get_silence(State(app): State<App>, Named(id): Named) -> Answer<SilenceView> {
    let found = app.alarms.standing_silences().await?.into_iter().find(|(other, _)| *other == id);
    found.map(|(id, silence)| Json(SilenceView { id, silence })).ok_or_else(|| Problem::not_found("silence", &id))
}

/// End a silence now
#[utoipa::path(delete, path = "/silences/{id}", tag = "alarms", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn end_silence(State(app): State<App>, Named(id): Named) -> Result<StatusCode, Problem> {
    rules::delete(&app.alarms.silences, id).await.inspect(|_| app.alarms.policy_changed())
}
