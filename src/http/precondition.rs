//! Entity tags and conditional writes (RFC 9110), which keep one person's edit from undoing another's.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::IntoParams;

use super::problem::Problem;

/// A digest of what an operator can edit. It is the same on every daemon.
#[derive(Debug, Clone, PartialEq)]
pub struct ETag(String);

impl ETag {
    pub fn of(content: &impl Serialize) -> Self {
        Self(crate::model::hex_digest(&serde_json::to_vec(content).unwrap_or_default(), 12))
    }
}

/// A JSON response with an `ETag` header.
pub struct Tagged<T>(pub ETag, pub T);

impl<T: Serialize> IntoResponse for Tagged<T> {
    fn into_response(self) -> Response {
        // The tag leaves out what changes by itself, such as a device's status, so no cache may use it to revalidate.
        let headers = [(header::ETAG, format!("\"{}\"", self.0.0)), (header::CACHE_CONTROL, "no-store".into())];
        (headers, Json(self.1)).into_response()
    }
}

/// The `If-Match` and `If-None-Match` headers of a write. With neither, every write passes.
#[derive(Default, IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Precondition {
    /// The `ETag` that was read. The write gets 412 if the item has been changed or deleted since.
    #[param(rename = "If-Match")]
    if_match: Option<String>,
    /// With `*`, the write gets 412 if the item exists.
    #[param(rename = "If-None-Match")]
    if_none_match: Option<String>,
}

impl Precondition {
    pub fn is_given(&self) -> bool {
        self.if_match.is_some() || self.if_none_match.is_some()
    }

    /// `current` is the tag of the stored item, or `None` if there is none.
    pub fn check(&self, current: Option<ETag>) -> Result<(), Problem> {
        // A proxy that compresses responses marks their tags as weak, so that mark is ignored.
        let lists_current = |tags: &String| {
            let mut tags = tags.split(',').map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"'));
            current.as_ref().is_some_and(|ETag(current)| tags.any(|tag| tag == "*" || tag == current))
        };
        let cause = match (self.if_match.as_ref().map(lists_current), self.if_none_match.as_ref().map(lists_current)) {
            (Some(false), _) if current.is_none() => "someone else has deleted it since it was read",
            (Some(false), _) => "someone else has changed it since it was read; read it again",
            (_, Some(true)) => "one with this name exists already",
            _ => return Ok(()),
        };
        Err(Problem::new(StatusCode::PRECONDITION_FAILED, cause))
    }
}

impl<S: Sync> FromRequestParts<S> for Precondition {
    type Rejection = Problem;

    async fn from_request_parts(Parts { headers, .. }: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self { if_match: joined(headers, header::IF_MATCH), if_none_match: joined(headers, header::IF_NONE_MATCH) })
    }
}

fn joined(headers: &HeaderMap, name: HeaderName) -> Option<String> {
    let values = headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    values.reduce(|all, value| format!("{all},{value}"))
}
