//! Extractors for bodies, query strings and path keys. They limit size and time, and reject invalid input with a
//! [`Problem`] that names the field.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::parse_error::in_plain_words;
use super::problem::Problem;
use crate::model::Key;

const MIB: usize = 1 << 20;
/// A million devices with keys of 200 bytes fit.
const BULK_LIMIT: usize = 256 * MIB;
/// Limits how many bodies over 1 MiB are in memory at once. Further requests wait for a permit.
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const LARGE_STALL_TIMEOUT: Duration = Duration::from_secs(5);
const SLOWEST_BYTES_A_SECOND: f64 = 32_000.0;

/// A JSON body of up to 1 MiB.
pub struct Body<T>(pub T);

/// A [`Body`] that may be left out.
pub struct OptionalBody<T>(pub T);

/// A JSON body of up to 256 MiB, enough to list a whole fleet. One over 1 MiB comes with a permit, which the handler
/// must hold for as long as it uses the body.
pub struct BulkBody<T>(pub T, pub Option<SemaphorePermit<'static>>);

/// A body of any type, with the limit and the permit of a [`BulkBody`].
pub struct BulkBytes(pub Vec<u8>, pub Option<SemaphorePermit<'static>>);

/// The parameters of the query string.
pub struct Params<T>(pub T);

/// The route's only path parameter, validated as a [`Key`].
///
/// Clients resolve `.` and `..` as a path, so those two keys are written `+.` and `+..`. No key has a `+`.
pub struct PathKey(pub Key);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        Ok(Self(parse_json(&receive(request, MIB).await?.0)?))
    }
}

impl<T: DeserializeOwned + Default, S: Sync> FromRequest<S> for OptionalBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let (bytes, _) = receive(request, MIB).await?;
        Ok(Self(if bytes.is_empty() { T::default() } else { parse_json(&bytes)? }))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for BulkBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let (bytes, permit) = receive(request, BULK_LIMIT).await?;
        let value =
            if permit.is_some() { tokio::task::block_in_place(|| parse_json(&bytes)) } else { parse_json(&bytes) };
        Ok(Self(value?, permit))
    }
}

impl<S: Sync> FromRequest<S> for BulkBytes {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        receive(request, BULK_LIMIT).await.map(|(bytes, permit)| Self(bytes, permit))
    }
}

async fn receive(request: Request, limit: usize) -> Result<(Vec<u8>, Option<SemaphorePermit<'static>>), Problem> {
    let too_large =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("this route takes at most {} MiB", limit / MIB));
    let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length: usize| length > limit) {
        return Err(too_large());
    }
    let (mut chunks, mut bytes, mut permit) = (request.into_body().into_data_stream(), Vec::new(), None);
    let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving, or came too slowly");
    let mut deadline = Instant::now() + STALL_TIMEOUT;
    while let Some(chunk) = tokio::time::timeout_at(deadline, chunks.next()).await.map_err(stalled)? {
        let chunk = chunk.map_err(|error| Problem::invalid(format!("the body was cut short: {error}")))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        if bytes.len() + chunk.len() > MIB && permit.is_none() {
            let busy = |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many large requests are under way");
            permit = tokio::time::timeout(STALL_TIMEOUT, LARGE_BODIES.acquire()).await.map_err(busy)?.ok();
        }
        // Other requests wait for a large body's permit, so the body must arrive at a minimum rate.
        let earned = Duration::from_secs_f64(chunk.len() as f64 / SLOWEST_BYTES_A_SECOND);
        deadline = match permit {
            Some(_) if bytes.len() > MIB => (deadline + earned).min(Instant::now() + LARGE_STALL_TIMEOUT),
            Some(_) => Instant::now() + LARGE_STALL_TIMEOUT,
            None => Instant::now() + STALL_TIMEOUT,
        };
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, permit))
}

/// Tracking which field is being parsed doubles the cost, so the body is parsed that way only after a failure.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| {
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes)) {
            Err(traced) if error.is_data() => Problem::invalid(in_plain_words(&traced.to_string())),
            _ => Problem::invalid(format!("the body is not JSON: {error}")),
        }
    })
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        // HTML forms also send the fields that were left blank, so a parameter with an empty value counts as absent.
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let given = pairs.filter(|pair| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty()));
        let uri = format!("/?{}", given.collect::<Vec<_>>().join("&")).parse().unwrap_or_default();
        Query::try_from_uri(&uri).map(|Query(params)| Self(params)).map_err(|error| {
            Problem::invalid(error.body_text().trim_start_matches("Failed to deserialize query string: "))
        })
    }
}

impl<S: Send + Sync> FromRequestParts<S> for PathKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::<String>::from_request_parts(parts, state).await;
        let Path(text) = path.map_err(|error| Problem::invalid(error.body_text()))?;
        Key::new(text.strip_prefix('+').filter(|key| matches!(*key, "." | "..")).unwrap_or(&text))
            .map(Self)
            .map_err(|error| Problem::invalid(error.to_string()))
    }
}
