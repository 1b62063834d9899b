//! The routes for the event stream and for the latest status changes.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::Event as Frame;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::feed::{Feed, FeedItem, select};
use super::pages::{self, EventPage};
use super::wire::EventView;
use crate::http::{Api, ApiResult, Params, Problem, Scope, SelectorQuery, checked_limit};
use crate::model::{Event, Selector};

const DEFAULT_LATEST: usize = 30;
const MAX_LATEST: usize = 500;
const DEFAULT_PAGE: usize = 1000;
const MAX_PAGE: usize = 10_000;

#[derive(Clone)]
pub struct EventsState {
    pub api: Api,
    pub feed: Feed,
}

pub fn routes() -> OpenApiRouter<EventsState> {
    OpenApiRouter::new().routes(routes!(stream_events)).routes(routes!(list_latest))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PageQuery {
    /// Answer with a page of JSON, of the events after this id. `0` starts at the oldest that is kept.
    after: Option<String>,
    /// The most events on that page. Without `after`, it asks for a page that starts at the oldest.
    #[param(default = 1000, minimum = 1, maximum = 10000)]
    limit: Option<usize>,
}

/// Follow events as they happen, or read them in pages
///
/// Server-sent events. With `Last-Event-ID` the stream resumes after that event. A named event `gap` says that
/// some events are no longer kept; `overflow` says that the reader was too slow and must reconnect. A selector
/// is tested against each device as its event left it.
#[utoipa::path(get, path = "/events", tag = "events", params(("Last-Event-ID" = Option<String>, Header), SelectorQuery, PageQuery),
    responses((status = OK, content((EventView = "text/event-stream"), (EventPage = "application/json")))))]
async fn stream_events(
    State(state): State<EventsState>,
    SelectorQuery(selector): SelectorQuery,
    headers: HeaderMap,
    Params(PageQuery { after, limit }): Params<PageQuery>,
) -> Result<Response, Problem> {
    if after.is_none() && limit.is_none() {
        return Ok(follow(state, selector, headers).await?.into_response());
    }
    let after = after.filter(|id| id != "0").map(|id| id.parse()).transpose();
    let after = after.map_err(|cause| Problem::invalid(format!("after: {cause}; 0 starts at the oldest")))?;
    let limit = checked_limit(limit.unwrap_or(DEFAULT_PAGE), MAX_PAGE)?;
    Ok(Json(pages::read(&state.api, after, &selector, limit).await?).into_response())
}

async fn follow(state: EventsState, selector: Selector, headers: HeaderMap) -> Result<impl IntoResponse, Problem> {
    let last =
        headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| id.to_str().unwrap_or_default().parse());
    let last = last.transpose().map_err(|cause| Problem::invalid(format!("Last-Event-ID: {cause}")))?;
    let reader = state.feed.subscribe(last).await?;
    let items = stream::unfold((reader, state.api.fleet.clone(), selector), async |(mut reader, fleet, selector)| {
        // An error ends the stream, and the client resumes from its last id.
        let items = reader.next().await.ok().filter(|items| !items.is_empty())?;
        let items = if selector.is_empty() { items } else { select(items, &selector, &fleet).await.ok()? };
        Some((stream::iter(items), (reader, fleet, selector)))
    });
    state.api.streams.serve(|cut_off| {
        items.flatten().flat_map(move |item| {
            let notice = |name: &str, detail: &str| {
                vec![
                    Frame::default()
                        .event(name)
                        .data(serde_json::json!({ "type": name, "detail": detail }).to_string()),
                ]
            };
            stream::iter(match item {
                FeedItem::Events(events) => events.iter().filter_map(frame).collect(),
                FeedItem::Gap => notice("gap", "some events are no longer kept; read the current statuses again"),
                FeedItem::Overflow => {
                    cut_off.count();
                    notice("overflow", "this stream was read too slowly; reconnect with Last-Event-ID")
                }
            })
        })
    })
}

fn frame(event: &Event) -> Option<Frame> {
    Frame::default().id(event.id.to_string()).json_data(EventView::from(event)).ok()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LatestQuery {
    #[param(default = 30, minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

/// List the fleet's latest changes of status, newest first
///
/// It reaches back as far as `events.retention`, and costs the same however many devices are changing. Under a
/// scope, it lists those among the fleet's latest 500.
#[utoipa::path(get, path = "/events/latest", tag = "events", params(LatestQuery), responses((status = OK, body = Vec<EventView>)))]
async fn list_latest(
    State(state): State<EventsState>,
    Params(query): Params<LatestQuery>,
    scope: Scope,
) -> ApiResult<Vec<EventView>> {
    let limit = checked_limit(query.limit.unwrap_or(DEFAULT_LATEST), MAX_LATEST)?;
    let events = state.api.store.latest_changes(if scope.is_limited() { MAX_LATEST } else { limit }).await?;
    let index = state.api.fleet.index();
    Ok(Json(events.iter().filter(|event| scope.has(&index, &event.device)).take(limit).map(EventView::from).collect()))
}
