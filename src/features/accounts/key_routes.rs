//! The routes for API keys.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::AccountsState;
use super::model::{ApiKey, NewApiKey, fingerprint, new_token};
use crate::http::{API_KEY_PREFIX, ApiResult, Body, Page, Paging, Params, PathKey, Precondition, Problem};
use crate::model;
use crate::redis::StoreError;
use crate::rules::routes::{self as rule_routes, NamedRule, TaggedRule};

pub fn routes() -> OpenApiRouter<AccountsState> {
    OpenApiRouter::new().routes(routes!(list_api_keys, create_api_key)).routes(routes!(get_api_key, revoke_api_key))
}

#[derive(Serialize, ToSchema)]
struct CreatedApiKey {
    #[serde(flatten)]
    key: NamedRule<ApiKey>,
    /// The bearer token. It is not stored, and cannot be shown again.
    token: String,
}

/// List API keys, sorted by name
#[utoipa::path(get, path = "/api-keys", tag = "accounts", params(Paging), responses((status = OK, body = Page<NamedRule<ApiKey>>)))]
async fn list_api_keys(
    State(state): State<AccountsState>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<NamedRule<ApiKey>>> {
    rule_routes::list(&state.accounts.keys, paging).await
}

/// Get an API key, without its token
#[utoipa::path(get, path = "/api-keys/{name}", tag = "accounts", params(("name" = String, Path)), responses((status = OK, body = NamedRule<ApiKey>)))]
async fn get_api_key(State(state): State<AccountsState>, PathKey(name): PathKey) -> TaggedRule<ApiKey> {
    rule_routes::get(&state.accounts.keys, name).await
}

/// Create an API key
#[utoipa::path(post, path = "/api-keys", tag = "accounts", request_body = NewApiKey, responses((status = CREATED, body = CreatedApiKey)))]
async fn create_api_key(
    State(AccountsState { accounts, .. }): State<AccountsState>,
    Body(NewApiKey { name, role, scope, expires_at, expires_in }): Body<NewApiKey>,
) -> Result<(StatusCode, Json<CreatedApiKey>), Problem> {
    if expires_at.is_some() && expires_in.is_some() {
        return Err(Problem::invalid("expiresIn: give either expiresAt or expiresIn"));
    }
    accounts.check_name_is_free(&name, true).await?;
    let (token, created_at) = (format!("{API_KEY_PREFIX}{}", new_token()), model::now());
    let expires_at = expires_at.or(expires_in.map(|time| created_at.saturating_add(time.millis())));
    let key = ApiKey { role, scope, created_at, expires_at, hash: fingerprint(&token) };
    let create = |old: Option<ApiKey>| old.map_or(Ok(key.clone()), |_| Err(Problem::from(StoreError::Stale)));
    let rule = accounts.keys.update(&name, false, create).await?;
    Ok((StatusCode::CREATED, Json(CreatedApiKey { key: NamedRule { name, rule }, token })))
}

/// Revoke an API key
///
/// It stops working on every daemon at once, and its open streams end.
#[utoipa::path(delete, path = "/api-keys/{name}", tag = "accounts", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn revoke_api_key(State(state): State<AccountsState>, PathKey(name): PathKey) -> Result<StatusCode, Problem> {
    rule_routes::delete(&state.accounts.keys, name, Precondition::default()).await
}
