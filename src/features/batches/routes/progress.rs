//! The routes that read batches: their counts, once or as a stream, and each device's result.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse;
use axum::routing::get;
use futures::{StreamExt, TryStreamExt, stream};
use utoipa_axum::router::OpenApiRouter;

use super::{BatchRouteState, find};
use crate::features::batches::model::Step;
use crate::features::batches::store::Target;
use crate::features::batches::wire::{BatchResult, BatchView, StatusQuery};
use crate::http::{ApiResult, Page, Paging, Params, PathKey, Problem, Scope};

const STREAM_PERIOD: Duration = Duration::from_millis(250);
const READS_AT_ONCE: usize = 32;
/// How many of the latest batches are searched for those of a scope.
const LISTED_UNDER_SCOPE: usize = 1000;

/// The route at which older clients ask for a batch's progress, outside `/api/v1`.
pub fn legacy_routes() -> OpenApiRouter<BatchRouteState> {
    OpenApiRouter::new().route("/api/batch/{id}/progress", get(get_batch))
}

/// List the batches of the last 24 hours, newest first
#[utoipa::path(get, path = "/batches", tag = "batches", params(Paging), responses((status = OK, body = Page<BatchView>)))]
pub async fn list_batches(
    State(state): State<BatchRouteState>,
    scope: Scope,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<BatchView>> {
    let (skip, size) = if scope.is_limited() { (0, LISTED_UNDER_SCOPE) } else { (paging.skip(), paging.size()) };
    let (ids, total) = state.batches.store.list(skip, size).await?;
    let reads: Vec<_> = ids.into_iter().map(|id| state.batches.store.get(id)).collect();
    let batches: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
    let batches =
        batches.into_iter().flatten().filter(|it| scope.covers(&it.command.scope)).map(BatchView::from).collect();
    Ok(Json(if scope.is_limited() { paging.paginate(batches) } else { paging.to_page(batches, total) }))
}

/// Get a batch and its progress
///
/// Also at `/api/batch/{id}/progress`.
#[utoipa::path(get, path = "/batches/{id}", tag = "batches", params(("id" = String, Path)),
    responses((status = OK, body = BatchView)))]
pub async fn get_batch(
    State(state): State<BatchRouteState>,
    scope: Scope,
    PathKey(id): PathKey,
) -> ApiResult<BatchView> {
    let batch = find(&state, &scope, &id).await?;
    let retried_by = if batch.statistics.pending > 0 { None } else { state.batches.store.retried_by(batch.id).await? };
    Ok(Json(BatchView { retried_by, ..batch.into() }))
}

/// Follow a batch until it ends
///
/// Server-sent events, each the whole batch: one at once, and then up to four a second while it changes.
#[utoipa::path(get, path = "/batches/{id}/events", tag = "batches", params(("id" = String, Path)),
    responses((status = OK, body = BatchView, content_type = "text/event-stream")))]
pub async fn follow_batch(
    State(state): State<BatchRouteState>,
    scope: Scope,
    PathKey(id): PathKey,
) -> Result<impl IntoResponse, Problem> {
    let first = find(&state, &scope, &id).await?;
    let changes = stream::unfold((state.batches.store.clone(), first.clone()), async |(store, last)| {
        if last.statistics.pending == 0 {
            return None;
        }
        loop {
            tokio::time::sleep(STREAM_PERIOD).await;
            // Clients treat the end of the stream as the end of the batch, so keep trying while Redis is unavailable.
            let Ok(batch) = store.get(last.id).await else { continue };
            let batch = batch?;
            if (batch.statistics, batch.sent) != (last.statistics, last.sent) {
                return Some((batch.clone(), (store, batch)));
            }
        }
    });
    let frame = async |batch| sse::Event::default().json_data(BatchView::from(batch)).ok();
    state.api.streams.serve(|_| stream::iter([first]).chain(changes).filter_map(frame))
}

/// List each device's result, sorted by key
#[utoipa::path(get, path = "/batches/{id}/results", tag = "batches", params(("id" = String, Path), StatusQuery, Paging),
    responses((status = OK, body = Page<BatchResult>)))]
pub async fn list_results(
    State(state): State<BatchRouteState>,
    scope: Scope,
    PathKey(id): PathKey,
    Params(StatusQuery { status }): Params<StatusQuery>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<BatchResult>> {
    let id = find(&state, &scope, &id).await?.id;
    let is_wanted = |step: Step| status.is_none_or(|status| step.outcome() == status);
    let positions = state.batches.store.positions(id, is_wanted).await?;
    let page: Vec<_> = positions.iter().copied().skip(paging.skip()).take(paging.size()).collect();
    let targets = state.batches.store.targets(id, &page).await?.into_iter().filter(|target| is_wanted(target.step));
    let index = state.api.fleet.index();
    let results = targets.map(|Target { device, step, at, details, .. }| {
        let (code, message) = if scope.has(&index, &device) { (details.code, details.message) } else { (None, None) };
        BatchResult { device_key: device, status: step.outcome(), reason: step, at, code, message }
    });
    Ok(Json(paging.to_page(results.collect(), positions.len())))
}
