//! The routes that list, replay and discard the deliveries in the outbox.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::DeliveriesState;
use super::channel_changes::CurrentChannels;
use crate::http::{ApiResult, Page, Paging, Params, PathKey, Problem, audit};
use crate::notify::{DeliveryState, DeliveryView};

pub fn routes() -> OpenApiRouter<DeliveriesState> {
    OpenApiRouter::new()
        .routes(routes!(list_deliveries))
        .routes(routes!(get_delivery, discard_delivery))
        .routes(routes!(replay_delivery))
        .routes(routes!(replay_parked))
        .routes(routes!(discard_parked))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DeliveryQuery {
    /// `parked` or `waiting`.
    state: Option<DeliveryState>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    pub replayed: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Discarded {
    pub discarded: usize,
}

/// List what has not been delivered, the parked before the waiting and the newest first
#[utoipa::path(get, path = "/deliveries", tag = "deliveries", params(DeliveryQuery, Paging), responses((status = OK, body = Page<DeliveryView>)))]
async fn list_deliveries(
    State(state): State<DeliveriesState>,
    Params(query): Params<DeliveryQuery>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<DeliveryView>> {
    if matches!(query.state, Some(DeliveryState::Delivered | DeliveryState::Discarded)) {
        return Err(Problem::invalid("state: only parked and waiting deliveries are kept"));
    }
    let (ids, total) = state.outbox.delivery_ids(query.state, paging.skip(), paging.size()).await?;
    Ok(Json(paging.to_page(state.outbox.find(&ids).await?, total)))
}

/// Get a delivery that is waiting or parked
#[utoipa::path(get, path = "/deliveries/{id}", tag = "deliveries", params(("id" = String, Path)), responses((status = OK, body = DeliveryView)))]
async fn get_delivery(State(state): State<DeliveriesState>, PathKey(id): PathKey) -> ApiResult<DeliveryView> {
    state.outbox.find(&[id.to_string()]).await?.pop().map(Json).ok_or_else(|| unknown(&id))
}

/// Discard a delivery
#[utoipa::path(delete, path = "/deliveries/{id}", tag = "deliveries", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn discard_delivery(State(state): State<DeliveriesState>, PathKey(id): PathKey) -> Result<StatusCode, Problem> {
    if state.outbox.discard(vec![id.to_string()]).await? > 0 { Ok(StatusCode::NO_CONTENT) } else { Err(unknown(&id)) }
}

/// Try a delivery again now
#[utoipa::path(post, path = "/deliveries/{id}/replay", tag = "deliveries", params(("id" = String, Path)), responses((status = OK, body = Replayed)))]
async fn replay_delivery(State(state): State<DeliveriesState>, PathKey(id): PathKey) -> ApiResult<Replayed> {
    let answer = replay(&state, &[id.to_string()]).await?;
    if answer.replayed > 0 { Ok(answer) } else { Err(unknown(&id)) }
}

/// Try all parked deliveries again, in their original order
#[utoipa::path(post, path = "/deliveries/replay", tag = "deliveries", responses((status = OK, body = Replayed)))]
async fn replay_parked(State(state): State<DeliveriesState>) -> ApiResult<Replayed> {
    replay(&state, &state.outbox.parked().await?).await
}

/// Discard all parked deliveries
#[utoipa::path(post, path = "/deliveries/discard", tag = "deliveries", responses((status = OK, body = Discarded)))]
async fn discard_parked(State(state): State<DeliveriesState>) -> ApiResult<Discarded> {
    let answer = Discarded { discarded: state.outbox.discard(state.outbox.parked().await?).await? };
    audit::note_facts((answer.discarded > 0).then_some(&answer));
    Ok(Json(answer))
}

async fn replay(state: &DeliveriesState, ids: &[String]) -> ApiResult<Replayed> {
    let current = CurrentChannels::read(state).await?;
    let answer = Replayed { replayed: state.outbox.replay(ids, |delivery| current.apply_to(delivery)).await? };
    audit::note_facts((answer.replayed > 0).then_some(&answer));
    Ok(Json(answer))
}

fn unknown(id: &str) -> Problem {
    Problem::not_found("waiting or parked delivery", id)
}
