//! The routes for a device's history and latest readings. Payloads are parsed only here, when they are read, so that
//! storing them stays cheap.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::memory_budget::MemoryBudget;
use super::readings::{self, LatestReadings, Reading};
use super::store::{HistoryStore, Report, Transition};
use crate::http::{Api, ApiResult, Page, Paging, Params, PathKey, Problem};
use crate::model::{Key, Millis};

/// How many of the newest entries are searched for readings.
const LATEST_DEPTH: usize = 1000;

#[derive(Clone)]
pub struct HistoryState {
    pub api: Api,
    pub store: HistoryStore,
    pub budget: MemoryBudget,
}

pub fn routes() -> OpenApiRouter<HistoryState> {
    OpenApiRouter::new().routes(routes!(get_history)).routes(routes!(get_latest))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct HistoryQuery {
    #[serde(rename = "type")]
    #[param(inline)]
    kind: Option<Kind>,
    /// The earliest time to include.
    from: Option<i64>,
    /// The latest time to include.
    to: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Transition,
    Report,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum HistoryEntry {
    Transition(Transition),
    Report(ReportView),
}

#[derive(Serialize, ToSchema)]
#[schema(as = KeptReport)]
struct ReportView {
    at: i64,
    /// Always `report`.
    #[serde(rename = "type")]
    kind: &'static str,
    topic: String,
    /// The size of the payload as it arrived, in bytes.
    size: usize,
    /// `json`, `text`, `base64`, or `omitted` for a payload that was too large to keep.
    encoding: &'static str,
    #[schema(value_type = Value)]
    payload: Option<Box<RawValue>>,
}

impl From<Report> for ReportView {
    fn from(report: Report) -> Self {
        // JSON is passed on verbatim, so that long numbers keep their digits. It is first parsed in full, which
        // rejects nesting so deep that a client could not parse the response.
        let json = |text| readings::parse::<Value>(text).and_then(|_| readings::parse(text));
        let (encoding, payload) = match (&report.payload, &report.base64) {
            (Some(text), _) => {
                json(text).map_or_else(|| ("text", to_raw_value(text).ok()), |json| ("json", Some(json)))
            }
            (None, Some(base64)) => ("base64", to_raw_value(base64).ok()),
            (None, None) => ("omitted", None),
        };
        Self { at: report.at, kind: "report", size: report.size(), topic: report.topic, encoding, payload }
    }
}

/// List a device's transitions and reports, newest first
///
/// Transitions stay here after reports have pushed them out of `deviceCacheData:<key>`.
#[utoipa::path(get, path = "/devices/{key}/history", tag = "history", params(("key" = String, Path), HistoryQuery, Paging), responses((status = OK, body = Page<HistoryEntry>)))]
async fn get_history(
    State(state): State<HistoryState>,
    PathKey(key): PathKey,
    Params(query): Params<HistoryQuery>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<HistoryEntry>> {
    let wanted = query.from.unwrap_or(Millis::MIN)..=query.to.unwrap_or(Millis::MAX);
    let found = state.store.timelines(std::slice::from_ref(&key)).await?.pop().flatten();
    let (_, mut transitions) = found.ok_or_else(|| Problem::not_found("device", &key))?;
    transitions.retain(|transition| {
        query.kind != Some(Kind::Report) && transition.changes_status() && wanted.contains(&transition.at)
    });

    let mut page = PageBuilder { paging, items: Vec::new(), total: 0 };
    if query.kind != Some(Kind::Transition) {
        let merge = |report: Report| {
            while let Some(newer) = transitions.pop_if(|transition| transition.at > report.at) {
                page.push(|| HistoryEntry::Transition(newer));
            }
            if wanted.contains(&report.at) {
                page.push(|| HistoryEntry::Report(report.into()));
            }
        };
        state.store.for_each_report(&key, state.api.settings.history.limit as usize, merge).await?;
    }
    for transition in transitions.into_iter().rev() {
        page.push(|| HistoryEntry::Transition(transition));
    }
    Ok(Json(paging.to_page(page.items, page.total)))
}

/// Counts all entries for the total, but builds only those on the requested page.
struct PageBuilder {
    paging: Paging,
    items: Vec<HistoryEntry>,
    total: usize,
}

impl PageBuilder {
    fn push(&mut self, entry: impl FnOnce() -> HistoryEntry) {
        if self.total >= self.paging.skip() && self.items.len() < self.paging.size() {
            self.items.push(entry());
        }
        self.total += 1;
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Latest)]
struct LatestView {
    device_key: Key,
    product_key: Key,
    /// When the newest reading arrived.
    at: Option<i64>,
    /// If false, new payloads are not being kept, and the readings may be old.
    keeping: bool,
    properties: Vec<Reading>,
}

/// Get the latest value of each property, with the name, type and unit that the product gives it
#[utoipa::path(get, path = "/devices/{key}/latest", tag = "history", params(("key" = String, Path)), responses((status = OK, body = LatestView)))]
async fn get_latest(State(state): State<HistoryState>, PathKey(key): PathKey) -> ApiResult<LatestView> {
    let product_key = state.api.device(&key, false).await?.presence.record.product;
    let (mut latest, history) = (LatestReadings::default(), &state.api.settings.history);
    let depth = LATEST_DEPTH.min(history.limit as usize);
    let (product, _, ()) = tokio::try_join!(
        state.api.store.product(&product_key),
        state.budget.allows(0),
        state.store.for_each_report(&key, depth, |report| latest.add_report(&key, &report)),
    )?;
    let properties = latest.into_readings(product.unwrap_or_default().properties);
    let at = properties.iter().filter_map(|reading| reading.at).max();
    Ok(Json(LatestView {
        device_key: key,
        product_key,
        at,
        keeping: history.keeps_payloads() && !state.budget.is_critical(),
        properties,
    }))
}
