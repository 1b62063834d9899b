//! The routes for silences.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Alarms;
use super::silence::Silence;
use super::wire::SilenceView;
use crate::http::{ApiResult, Body, Page, Paging, Params, PathKey, Precondition, Problem, Scope, Tagged};
use crate::rules::routes::{self as rule_routes, NamedRule, WriteOptions};

pub fn routes() -> OpenApiRouter<Alarms> {
    OpenApiRouter::new().routes(routes!(list_silences, add_silence)).routes(routes!(
        get_silence,
        put_silence,
        end_silence
    ))
}

/// List the silences that have not ended, sorted by their end
#[utoipa::path(get, path = "/silences", tag = "alarms", params(Paging), responses((status = OK, body = Page<SilenceView>)))]
async fn list_silences(
    State(alarms): State<Alarms>,
    scope: Scope,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<SilenceView>> {
    let silences = alarms.unexpired_silences(&scope).await?.into_iter();
    Ok(Json(paging.paginate(silences.map(|(id, silence)| SilenceView { id, silence }).collect())))
}

/// Silence alarms for a time
///
/// Silenced alarms still fire but are not sent. Those that are still firing when the silence ends are sent then. A
/// request with the `Idempotency-Key` of an earlier one replaces that silence, and makes no second one.
#[utoipa::path(post, path = "/silences", tag = "alarms", params(("Idempotency-Key" = Option<String>, Header)), request_body = Silence, responses((status = CREATED, body = SilenceView)))]
async fn add_silence(
    State(alarms): State<Alarms>,
    headers: HeaderMap,
    scope: Scope,
    Body(mut silence): Body<Silence>,
) -> Result<(StatusCode, Json<SilenceView>), Problem> {
    alarms.confine(&mut silence, &scope)?;
    alarms.references(WriteOptions::default()).await?.check_schedule("", silence.schedule.as_ref())?;
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty()).map(|key| scope.qualify(key.as_bytes()));
    let (id, silence) = alarms.add_silence(silence, key.as_deref().map(String::from_utf8_lossy).as_deref()).await?;
    Ok((StatusCode::CREATED, Json(SilenceView { id, silence })))
}

/// Get a silence that has not ended
#[utoipa::path(get, path = "/silences/{id}", tag = "alarms", params(("id" = String, Path)), responses((status = OK, body = SilenceView)))]
async fn get_silence(State(alarms): State<Alarms>, scope: Scope, PathKey(id): PathKey) -> ApiResult<SilenceView> {
    let found = alarms.unexpired_silences(&scope).await?.into_iter().find(|(other, _)| *other == id);
    found.map(|(id, silence)| Json(SilenceView { id, silence })).ok_or_else(|| Problem::not_found("silence", &id))
}

/// Create or replace a silence under a name of your own
///
/// This suits one that recurs by a schedule, which `apply` can then keep in step with a file.
#[utoipa::path(put, path = "/silences/{id}", tag = "alarms", params(("id" = String, Path), WriteOptions, Precondition), request_body = Silence, responses((status = OK, body = SilenceView)))]
async fn put_silence(
    State(alarms): State<Alarms>,
    PathKey(id): PathKey,
    Params(options): Params<WriteOptions>,
    precondition: Precondition,
    scope: Scope,
    Body(mut body): Body<Value>,
) -> ApiResult<SilenceView> {
    alarms.refuse_other_scope(&id, &scope).await?;
    if let Some(fields) = body.as_object_mut() {
        fields.remove("id");
        if let Some(old) = alarms.silences.current().await?.get(&id) {
            fields.entry("startsAt").or_insert(old.starts_at.into());
        }
    }
    let mut silence = rule_routes::parse::<Silence>(&id, body)?;
    alarms.confine(&mut silence, &scope)?;
    alarms.references(options).await?.check_schedule("", silence.schedule.as_ref())?;
    if !options.dry_run {
        alarms.delete_ended_silences().await?;
    }
    let Tagged(_, NamedRule { name: id, rule: silence }) =
        rule_routes::write(&alarms.silences, id, options, precondition, silence).await?;
    Ok(Json(SilenceView { id, silence }))
}

/// End a silence now
#[utoipa::path(delete, path = "/silences/{id}", tag = "alarms", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn end_silence(State(alarms): State<Alarms>, scope: Scope, PathKey(id): PathKey) -> Result<StatusCode, Problem> {
    alarms.refuse_other_scope(&id, &scope).await?;
    rule_routes::delete(&alarms.silences, id, Precondition::default()).await
}

impl Alarms {
    /// Makes a new silence select nothing outside the scope.
    pub(super) fn confine(&self, silence: &mut Silence, scope: &Scope) -> Result<(), Problem> {
        silence.device_keys.iter().try_for_each(|device| scope.require_device(&self.fleet, device))?;
        silence.selector = scope.confine(std::mem::take(&mut silence.selector))?;
        Ok(())
    }

    async fn refuse_other_scope(&self, id: &str, scope: &Scope) -> Result<(), Problem> {
        let is_foreign = self.silences.current().await?.get(id).is_some_and(|silence| !scope.covers(&silence.selector));
        if is_foreign { Err(Problem::not_found("silence", id)) } else { Ok(()) }
    }
}
