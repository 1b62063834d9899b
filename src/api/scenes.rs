//! Scenes, and their runs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use super::extract::{Body, Named, Params};
use super::page::{Page, Paging};
use super::problem::{Answer, Problem};
use super::rules::{self, Shown, Writing};
use crate::hooks::scene::{RunView, Scene};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_scenes))
        .routes(routes!(get_scene, put_scene, delete_scene))
        .routes(routes!(list_runs))
}

/// List scenes, sorted by name
#[utoipa::path(get, path = "/scenes", tag = "scenes", params(Paging), responses((status = OK, body = Page<Shown<Scene>>)))]
async fn list_scenes(State(app): State<App>, Params(paging): Params<Paging>) -> Answer<Page<Shown<Scene>>> {
    rules::list(&app.scenes.rules, paging).await
}

/// Get a scene
#[utoipa::path(get, path = "/scenes/{name}", tag = "scenes", params(("name" = String, Path)), responses((status = OK, body = Shown<Scene>)))]
async fn get_scene(State(app): State<App>, Named(name): Named) -> Answer<Shown<Scene>> {
    rules::get(&app.scenes.rules, name).await
}

/// Create or replace a scene
///
/// Runs that wait go on with the new actions if the trigger and the kinds of action stay the same, and are cancelled otherwise.
#[utoipa::path(put, path = "/scenes/{name}", tag = "scenes", params(("name" = String, Path), Writing), request_body = Scene, responses((status = OK, body = Shown<Scene>)))]
async fn put_scene(
    State(app): State<App>,
    Named(name): Named,
    Params(writing): Params<Writing>,
    Body(body): Body<Value>,
) -> Answer<Shown<Scene>> {
    rules::put(&app.scenes.rules, name, writing, body).await
}

/// Delete a scene, and the record of its runs
#[utoipa::path(delete, path = "/scenes/{name}", tag = "scenes", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_scene(State(app): State<App>, Named(name): Named) -> Result<StatusCode, Problem> {
    let answer = rules::delete(&app.scenes.rules, name.clone()).await?;
    app.scenes.forget_runs(&name).await?;
    Ok(answer)
}

/// List a scene's runs, the waiting before the ended and the newest first
#[utoipa::path(get, path = "/scenes/{name}/runs", tag = "scenes", params(("name" = String, Path), Paging), responses((status = OK, body = Page<RunView>)))]
async fn list_runs(
    State(app): State<App>,
    Named(name): Named,
    Params(paging): Params<Paging>,
) -> Answer<Page<RunView>> {
    app.scenes.rules.current().await?.get(&name).ok_or_else(|| Problem::not_found("scene", &name))?;
    let (runs, total) = app.scenes.runs(&name, paging.skip(), paging.size()).await?;
    Ok(Json(paging.with(runs, total)))
}
