//! The routes that start, cancel and retry batches, and record responses. Those that only read are in `progress`.

mod progress;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use progress::legacy_routes;

use super::model::{Batch, Command, Outcome, ReplyDetails, Step};
use super::store::Transition;
use super::submit::{Accepted, BatchError, Batches, Targets};
use super::wire::{BatchSelector, BatchView, NewBatch};
use crate::http::{Api, ApiResult, BulkBody, PathKey, Problem, Scope, audit};
use crate::model::{DurationMs, Key};

const DEFAULT_TIMEOUT: DurationMs = DurationMs::seconds(30);
const DEFAULT_RATE: f64 = 2000.0;
const MAX_IDEMPOTENCY_KEY_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 256;

#[derive(Clone)]
pub struct BatchRouteState {
    pub api: Api,
    pub batches: Batches,
}

pub fn routes() -> OpenApiRouter<BatchRouteState> {
    OpenApiRouter::new()
        .routes(routes!(start_batch, progress::list_batches))
        .routes(routes!(progress::get_batch))
        .routes(routes!(progress::list_results))
        .routes(routes!(progress::follow_batch))
        .routes(routes!(cancel_batch))
        .routes(routes!(retry_batch))
        .routes(routes!(post_responses))
}

impl NewBatch {
    fn split(self, scope: &Scope) -> Result<(Targets, Command), Problem> {
        let targets = match (self.device_keys, self.selector) {
            (Some(devices), None) => Targets::Listed(devices),
            (None, Some(BatchSelector { selector, all: false })) if selector.is_empty() => {
                return Err(Problem::invalid(r#"selector: it is empty; for the whole fleet, write {"all": true}"#));
            }
            (None, Some(BatchSelector { selector, .. })) => {
                selector.check().map_err(|cause| Problem::invalid(format!("selector.{cause}")))?;
                Targets::Selected(scope.narrow(selector))
            }
            _ => return Err(Problem::invalid("deviceKeys, selector: give exactly one of the two")),
        };
        let command = Command {
            service: self.service,
            params: self.params.unwrap_or_else(|| RawValue::from_string("{}".into()).expect("it is JSON")),
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            rate: self.rate.unwrap_or(DEFAULT_RATE),
            wait_for_offline: self.wait_for_offline,
            track_only: self.track_only,
            retry_of: None,
            scope: scope.selector().clone(),
        };
        Ok((targets, command))
    }
}

/// Send a command to many devices
///
/// It answers as soon as the batch is stored. The same request under the same `Idempotency-Key` gives the same
/// batch for 24 hours.
#[utoipa::path(post, path = "/batches", tag = "batches", request_body = NewBatch,
    params(("Idempotency-Key" = Option<String>, Header)),
    responses((status = CREATED, body = BatchView), (status = OK, description = "A repeat", body = BatchView)))]
async fn start_batch(
    State(state): State<BatchRouteState>,
    headers: HeaderMap,
    scope: Scope,
    BulkBody(new, _permit): BulkBody<NewBatch>,
) -> Result<impl IntoResponse, Problem> {
    let (targets, command) = new.split(&scope)?;
    if let Targets::Listed(devices) = &targets {
        devices.iter().try_for_each(|device| scope.require_device(&state.api.fleet, device))?;
    }
    let accepted = state.batches.start(targets, command, idempotency_key(&headers, &scope)?.as_deref()).await?;
    accepted_response(&state, &scope, accepted).await
}

/// Start a new batch for the devices that did not succeed
///
/// If the batch has been retried already, this retries the latest retry, so no device that has succeeded gets the
/// command again.
#[utoipa::path(post, path = "/batches/{id}/retry", tag = "batches",
    params(("id" = String, Path), ("Idempotency-Key" = Option<String>, Header)),
    responses((status = CREATED, body = BatchView), (status = OK, description = "A repeat", body = BatchView)))]
async fn retry_batch(
    State(state): State<BatchRouteState>,
    PathKey(id): PathKey,
    headers: HeaderMap,
    scope: Scope,
) -> Result<impl IntoResponse, Problem> {
    let batch = find(&state, &scope, &id).await?;
    let accepted = state.batches.retry(batch, idempotency_key(&headers, &scope)?.as_deref()).await?;
    accepted_response(&state, &scope, accepted).await
}

/// End a batch now, failing the devices that are still pending
#[utoipa::path(post, path = "/batches/{id}/cancel", tag = "batches", params(("id" = String, Path)),
    responses((status = OK, body = BatchView)))]
async fn cancel_batch(
    State(state): State<BatchRouteState>,
    scope: Scope,
    PathKey(id): PathKey,
) -> ApiResult<BatchView> {
    let batch = find(&state, &scope, &id).await?;
    let pending = batch.statistics.pending;
    audit::note_facts((pending > 0).then(|| serde_json::json!({"cancelled": pending})));
    state.batches.store.cancel(batch.id).await?;
    Ok(Json(find(&state, &scope, &id).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = BatchResponse)]
struct Response {
    device_key: Key,
    /// Any status except `pending`.
    status: Outcome,
    code: Option<i64>,
    /// Its first 256 bytes are kept.
    message: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ResponsesTaken)]
struct ResponseCounts {
    accepted: usize,
    /// Responses that were repeated, late, or for a device that is not in the batch.
    ignored: usize,
}

/// Record devices' responses in a track-only batch
#[utoipa::path(post, path = "/batches/{id}/responses", tag = "batches", params(("id" = String, Path)),
    request_body = Vec<Response>, responses((status = OK, body = ResponseCounts)))]
async fn post_responses(
    State(state): State<BatchRouteState>,
    PathKey(id): PathKey,
    scope: Scope,
    BulkBody(responses, _permit): BulkBody<Vec<Response>>,
) -> ApiResult<ResponseCounts> {
    let batch = find(&state, &scope, &id).await?;
    if !batch.command.track_only {
        return Err(BatchError::Conflict("only a track-only batch takes responses; this one hears the devices").into());
    }
    let to_transition = |(number, Response { device_key, status, code, mut message })| {
        let step = match status {
            Outcome::Success => Step::Succeeded,
            Outcome::Failed => Step::Error,
            Outcome::Offline => Step::Unreachable,
            Outcome::Pending => {
                return Err(Problem::invalid(format!("[{number}].status: use success, failed or offline")));
            }
        };
        message.iter_mut().for_each(|text| text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES)));
        Ok(Transition::for_device(device_key, step).with_details(ReplyDetails { code, message }))
    };
    let transitions = responses.into_iter().enumerate().map(to_transition).collect::<Result<Vec<_>, _>>()?;
    let accepted = state.batches.store.apply(batch.id, &Step::AWAITING_REPLY, &transitions).await?.devices.len();
    Ok(Json(ResponseCounts { accepted, ignored: transitions.len() - accepted }))
}

async fn find(state: &BatchRouteState, scope: &Scope, id: &str) -> Result<Batch, Problem> {
    let missing = || Problem::not_found("batch", id);
    let batch = state.batches.store.get(id.parse().map_err(|_| missing())?).await?;
    batch.filter(|batch| scope.covers(&batch.command.scope)).ok_or_else(missing)
}

fn idempotency_key(headers: &HeaderMap, scope: &Scope) -> Result<Option<Vec<u8>>, Problem> {
    match headers.get("idempotency-key").map(|key| key.as_bytes()) {
        Some(key) if key.is_empty() || key.len() > MAX_IDEMPOTENCY_KEY_BYTES => {
            Err(Problem::invalid(format!("Idempotency-Key: use 1 to {MAX_IDEMPOTENCY_KEY_BYTES} bytes")))
        }
        key => Ok(key.map(|key| scope.qualify(key))),
    }
}

async fn accepted_response(
    state: &BatchRouteState,
    scope: &Scope,
    Accepted { id, is_new }: Accepted,
) -> Result<impl IntoResponse + use<>, Problem> {
    let batch = BatchView::from(find(state, scope, &id.to_string()).await?);
    // Its parameters are left out, since they may hold a secret.
    let facts = serde_json::json!({"id": id, "service": batch.command.service, "devices": batch.total});
    audit::note_item(&id.to_string(), None, is_new.then_some(&facts));
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, [(header::LOCATION, format!("/api/v1/batches/{id}"))], Json(batch)))
}

impl From<BatchError> for Problem {
    fn from(error: BatchError) -> Self {
        match error {
            BatchError::Invalid(detail) => Self::invalid(detail),
            BatchError::Conflict(detail) => Self::new(StatusCode::CONFLICT, detail),
            BatchError::KeyReused(_) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, error.to_string()),
            BatchError::Store(error) => error.into(),
        }
    }
}
