//! Decides who a request comes from, and whether that caller may make it.
//!
//! Every API route passes through [`guard`], and `policy.rs` is the one table of what each role and scope may do.

mod authenticate;
mod caller;
mod policy;
mod scope;

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Json};
use futures::{StreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use authenticate::{API_KEY_PREFIX, Directory, Peer, SESSION_COOKIE, require_csrf_header, session_token};
pub use caller::{Caller, Credential, Grant, Role};
pub use scope::Scope;

use super::problem::Problem;
use super::{Api, PathKey};
use crate::model::Selector;
use policy::{Reach, RoutePolicy};

/// The one route that uses `POST` only because it needs a body, and changes nothing.
const READ_ONLY_POST_PATH: &str = "/api/v1/status/query";
/// How often an open stream checks that its key or session is still good.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Access {
    /// `viewer`, `reporter`, `operator` or `admin`. It is `read` for `http.read_token`, which is a viewer.
    role: &'static str,
    name: String,
    /// `loopback`, `token`, `key`, `session` or `proxy`.
    signed_in_by: &'static str,
    scope: Option<Selector>,
    version: &'static str,
}

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(get_access))
}

/// Who the caller is, and what it may do
#[utoipa::path(get, path = "/access", tag = "daemon", responses((status = OK, body = Access)))]
async fn get_access(Extension(Caller { name, grant, credential }): Extension<Caller>) -> Json<Access> {
    let is_read_token = credential == Credential::Token && grant.role == Role::Viewer;
    let role = if is_read_token { "read" } else { grant.role.name() };
    Json(Access { role, name, signed_in_by: credential.kind(), scope: grant.scope, version: env!("CARGO_PKG_VERSION") })
}

pub async fn guard(
    State(api): State<Api>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let Some(RoutePolicy { roles, reach }) = policy::of(request.method(), path.as_str()) else {
        return Ok(next.run(request).await);
    };
    let (caller, writes) =
        (authenticate::caller(&api, request.headers(), request.extensions()).await?, !is_read_only(&request));
    if writes && caller.credential.is_sent_by_browser() {
        require_csrf_header(request.headers())?;
    }
    if !roles.contains(&caller.grant.role) {
        return Err(caller.refusal(roles));
    }
    let (scope, (mut parts, body)) = (Scope::new(caller.grant.scope.clone()), request.into_parts());
    if scope.is_limited() {
        // A device that another daemon has just moved out of the scope must not be shown.
        api.fleet.synced().await?;
        match reach {
            Reach::Fleet => return Err(Scope::refusal("this route is about the whole fleet")),
            Reach::Device => {
                scope.require_device(&api.fleet, &PathKey::from_request_parts(&mut parts, &()).await?.0)?
            }
            Reach::Scope | Reach::Nothing => {}
        }
    }
    parts.extensions.insert(scope);
    parts.extensions.insert(caller.clone());
    let response = next.run(Request::from_parts(parts, body)).await;
    let is_stream = response.body().size_hint().exact().is_none();
    Ok(if is_stream && caller.credential.is_stored() { until_revoked(response, api, caller) } else { response })
}

pub fn is_read_only(request: &Request) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD) || request.uri().path() == READ_ONLY_POST_PATH
}

/// Ends a streamed response once its caller has lost or changed its rights. An event stream just ends, and any other
/// is broken off, so that it does not pass for complete.
fn until_revoked(response: Response, api: Api, caller: Caller) -> Response {
    let is_events = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
    let revoked = Box::pin(async move {
        loop {
            tokio::time::sleep(RECHECK_INTERVAL).await;
            match authenticate::look_up(&api, &caller.credential).await {
                Ok(now) if now == caller => {}
                Err(problem) if problem.status() == StatusCode::SERVICE_UNAVAILABLE => {}
                _ => return,
            }
        }
    });
    response.map(|body| {
        let chunks = stream::unfold(Some(body.into_data_stream().take_until(revoked)), move |chunks| async move {
            let mut chunks = chunks?;
            match chunks.next().await {
                Some(chunk) => Some((chunk, Some(chunks))),
                None if chunks.take_result().is_none() || is_events => None,
                None => Some((Err(axum::Error::new("the caller's access has ended")), None)),
            }
        });
        Body::from_stream(chunks)
    })
}
