//! Scenes, and their runs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Scenes;
use super::rule::Scene;
use super::view::RunView;
use crate::http::{ApiResult, Body, Page, Paging, Params, PathKey, Precondition, Problem, Tagged};
use crate::rules::routes::{self as rule_routes, NamedRule, TaggedRule, WriteOptions};

pub fn routes() -> OpenApiRouter<Scenes> {
    OpenApiRouter::new()
        .routes(routes!(list_scenes))
        .routes(routes!(get_scene, put_scene, delete_scene))
        .routes(routes!(list_runs))
}

#[derive(Serialize, ToSchema)]
struct WrittenScene {
    #[serde(flatten)]
    scene: NamedRule<Scene>,
    /// What the write undoes, and what in the scene cannot work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// List scenes, sorted by name
#[utoipa::path(get, path = "/scenes", tag = "scenes", params(Paging), responses((status = OK, body = Page<NamedRule<Scene>>)))]
async fn list_scenes(
    State(scenes): State<Scenes>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<NamedRule<Scene>>> {
    rule_routes::list(&scenes.rules, paging).await
}

/// Get a scene
#[utoipa::path(get, path = "/scenes/{name}", tag = "scenes", params(("name" = String, Path)), responses((status = OK, body = NamedRule<Scene>)))]
async fn get_scene(State(scenes): State<Scenes>, PathKey(name): PathKey) -> TaggedRule<Scene> {
    rule_routes::get(&scenes.rules, name).await
}

/// Create or replace a scene
///
/// Runs that wait go on with the new actions if the trigger and the kinds of action stay the same, and are cancelled
/// otherwise. The answer, also that of a dry run, warns of that, and of an alarm rule that the scene cannot raise.
#[utoipa::path(put, path = "/scenes/{name}", tag = "scenes", params(("name" = String, Path), WriteOptions, Precondition), request_body = Scene, responses((status = OK, body = WrittenScene)))]
async fn put_scene(
    State(scenes): State<Scenes>,
    PathKey(name): PathKey,
    Params(options): Params<WriteOptions>,
    precondition: Precondition,
    Body(mut body): Body<Value>,
) -> Result<Tagged<WrittenScene>, Problem> {
    body.as_object_mut().map(|fields| fields.remove("warnings"));
    let scene = rule_routes::parse(&name, body)?;
    let warnings = scenes.warnings(&name, &scene).await?;
    let Tagged(etag, scene) = rule_routes::write(&scenes.rules, name, options, precondition, scene).await?;
    Ok(Tagged(etag, WrittenScene { scene, warnings }))
}

/// Delete a scene, and the record of its runs
#[utoipa::path(delete, path = "/scenes/{name}", tag = "scenes", params(("name" = String, Path), Precondition), responses((status = NO_CONTENT)))]
async fn delete_scene(
    State(scenes): State<Scenes>,
    PathKey(name): PathKey,
    precondition: Precondition,
) -> Result<StatusCode, Problem> {
    let answer = rule_routes::delete(&scenes.rules, name.clone(), precondition).await?;
    // Waiting runs are only taken off the scene's list here. The timer drops them when their wait is over.
    scenes.run_store.delete_all_runs(&name).await?;
    Ok(answer)
}

/// List a scene's runs, the waiting before the ended and the newest first
#[utoipa::path(get, path = "/scenes/{name}/runs", tag = "scenes", params(("name" = String, Path), Paging), responses((status = OK, body = Page<RunView>)))]
async fn list_runs(
    State(scenes): State<Scenes>,
    PathKey(name): PathKey,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<RunView>> {
    scenes.rules.current().await?.get(&name).ok_or_else(|| Problem::not_found("scene", &name))?;
    let (runs, total) = scenes.runs(&name, paging.skip(), paging.size()).await?;
    Ok(Json(paging.to_page(runs, total)))
}
