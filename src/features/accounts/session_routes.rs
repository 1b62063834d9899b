//! The routes with which a person signs in and out, and changes their password.

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::model::User;
use super::{AccountsState, password, unauthorized};
use crate::http::{Body, Caller, Credential, Peer, Problem, SESSION_COOKIE, require_csrf_header, session_token};
use crate::model::{DurationMs, Key};

const SHORT_SESSION: DurationMs = DurationMs::seconds(12 * 3600);
const LONG_SESSION: DurationMs = DurationMs::seconds(30 * 86_400);

type WithCookie = Result<(StatusCode, [(HeaderName, String); 1]), Problem>;

pub fn routes() -> OpenApiRouter<AccountsState> {
    OpenApiRouter::new().routes(routes!(sign_in, sign_out)).routes(routes!(change_password))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SignIn {
    name: String,
    password: String,
    /// The session lasts 30 days, and not 12 hours or until the browser is closed.
    #[serde(default)]
    stay: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PasswordChange {
    current: String,
    password: String,
}

/// Sign in by name and password
///
/// The answer sets a cookie. This request, and every write with that cookie, needs a header `X-Requested-With`.
#[utoipa::path(post, path = "/session", tag = "accounts", security(()), request_body = SignIn, responses((status = NO_CONTENT)))]
async fn sign_in(
    State(state): State<AccountsState>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Body(SignIn { name, password, stay }): Body<SignIn>,
) -> WithCookie {
    require_csrf_header(&headers)?;
    let hash = state.verified_hash(name.trim(), &password, peer).await?;
    state.open_session(name.trim(), &hash.ok_or_else(|| unauthorized("the name or the password is wrong"))?, stay).await
}

/// Sign out, which ends the session on every daemon
#[utoipa::path(delete, path = "/session", tag = "accounts", security(()), responses((status = NO_CONTENT)))]
async fn sign_out(State(state): State<AccountsState>, headers: HeaderMap) -> WithCookie {
    require_csrf_header(&headers)?;
    if let Some(token) = session_token(&headers) {
        state.accounts.sessions.close(token).await?;
    }
    state.set_cookie("", Some(0))
}

/// Change your own password
///
/// All of your sessions end, and the answer opens a new one.
#[utoipa::path(put, path = "/password", tag = "accounts", request_body = PasswordChange, responses((status = NO_CONTENT)))]
async fn change_password(
    State(state): State<AccountsState>,
    Extension(peer): Extension<Peer>,
    Extension(Caller { name, credential, .. }): Extension<Caller>,
    Body(PasswordChange { current, password }): Body<PasswordChange>,
) -> WithCookie {
    if !matches!(credential, Credential::Session(_)) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "only a user who has signed in with a password can change it"));
    }
    state
        .verified_hash(&name, &current, peer)
        .await?
        .ok_or_else(|| Problem::invalid("current: the password is wrong"))?;
    let hash = password::hash(&password).await?;
    let change = |user: Option<User>| {
        user.map(|user| User { password: Some(hash.clone()), ..user }).ok_or_else(|| Problem::not_found("user", &name))
    };
    state.accounts.users.update(&Key::trusted(&name), false, change).await?;
    state.open_session(&name, &hash, false).await
}

impl AccountsState {
    /// The user's password hash, if this is the password. It fails with a 429 after too many wrong ones.
    async fn verified_hash(&self, name: &str, given: &str, Peer(address): Peer) -> Result<Option<String>, Problem> {
        if let Some(wait) = self.accounts.sessions.count_attempt(name, address).await? {
            let minutes = wait.millis() / 60_000 + 1;
            return Err(Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("too many attempts; try again in {minutes} min"),
            ));
        }
        let hash = self.accounts.users.current().await?.get(name).and_then(|user| user.password.clone());
        if !password::verify(given, hash.as_deref()).await? {
            // A name that is nobody's may be a password that was typed in the wrong field.
            tracing::warn!(user = hash.map(|_| name), %address, "a sign-in has failed");
            return Ok(None);
        }
        self.accounts.sessions.forgive_attempt(name, address).await?;
        Ok(hash)
    }

    async fn open_session(&self, name: &str, hash: &str, stay: bool) -> WithCookie {
        let token = self.accounts.sessions.open(name, hash, if stay { LONG_SESSION } else { SHORT_SESSION }).await?;
        self.set_cookie(&token, stay.then(|| LONG_SESSION.millis() / 1000))
    }

    /// The cookie has no `Path`, so a browser sends it only under `api/v1`, wherever a proxy has put that.
    fn set_cookie(&self, token: &str, seconds: Option<i64>) -> WithCookie {
        let lifetime = seconds.map(|seconds| format!("; Max-Age={seconds}")).unwrap_or_default();
        let secure = if self.api.settings.http.console_url().starts_with("https:") { "; Secure" } else { "" };
        let cookie = format!("{SESSION_COOKIE}={token}; HttpOnly; SameSite=Strict{secure}{lifetime}");
        Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie)]))
    }
}
