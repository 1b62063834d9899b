//! The routes for users.

use axum::extract::State;
use axum::http::StatusCode;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::model::User;
use super::{AccountsState, password};
use crate::http::{ApiResult, Body, Page, Paging, Params, PathKey, Precondition, Problem};
use crate::notify::MASK_START;
use crate::rules::routes::{self as rule_routes, NamedRule, TaggedRule, WriteOptions};

pub fn routes() -> OpenApiRouter<AccountsState> {
    OpenApiRouter::new().routes(routes!(list_users)).routes(routes!(get_user, put_user, delete_user))
}

/// List users, sorted by name
#[utoipa::path(get, path = "/users", tag = "accounts", params(Paging), responses((status = OK, body = Page<NamedRule<User>>)))]
async fn list_users(
    State(state): State<AccountsState>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<NamedRule<User>>> {
    rule_routes::list(&state.accounts.users, paging).await
}

/// Get a user
#[utoipa::path(get, path = "/users/{name}", tag = "accounts", params(("name" = String, Path)), responses((status = OK, body = NamedRule<User>)))]
async fn get_user(State(state): State<AccountsState>, PathKey(name): PathKey) -> TaggedRule<User> {
    rule_routes::get(&state.accounts.users, name).await
}

/// Create or replace a user
///
/// A new role or scope applies to the user's sessions at once, and a new password ends them.
#[utoipa::path(put, path = "/users/{name}", tag = "accounts", params(("name" = String, Path), WriteOptions, Precondition), request_body = User, responses((status = OK, body = NamedRule<User>)))]
async fn put_user(
    State(AccountsState { accounts, .. }): State<AccountsState>,
    PathKey(name): PathKey,
    Params(options): Params<WriteOptions>,
    precondition: Precondition,
    Body(body): Body<Value>,
) -> TaggedRule<User> {
    // The parser's message for a value of the wrong type may quote it.
    if !matches!(body["password"], Value::Null | Value::String(_)) {
        return Err(Problem::invalid("password: use text"));
    }
    let mut user = rule_routes::parse::<User>(&name, body)?;
    accounts.check_name_is_free(&name, false).await?;
    if let Some(given) = user.password.as_mut().filter(|given| !given.starts_with(MASK_START)) {
        *given = password::hash(given).await?;
    }
    rule_routes::write(&accounts.users, name, options, precondition, user).await
}

/// Delete a user, which ends their sessions
#[utoipa::path(delete, path = "/users/{name}", tag = "accounts", params(("name" = String, Path), Precondition), responses((status = NO_CONTENT)))]
async fn delete_user(
    State(state): State<AccountsState>,
    PathKey(name): PathKey,
    precondition: Precondition,
) -> Result<StatusCode, Problem> {
    rule_routes::delete(&state.accounts.users, name, precondition).await
}
