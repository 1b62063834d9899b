//! The routes for the availability of a device or a product, and for the fleet's status counts over time.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use tokio::sync::Semaphore;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::period::{PeriodQuery, gaps};
use super::sampler::sample_now;
use super::scheduled::ScheduledPeriods;
use super::store::{Sample, Series, SeriesStore};
use super::uptime::{Period, Tally};
use super::wire::{DeviceTally, DeviceUptime, Gap, ProductUptime};
use crate::features::history::HistoryStore;
use crate::features::schedules::Schedules;
use crate::http::{Api, ApiResult, Params, PathKey, Problem, Scope, SelectorQuery};
use crate::model::{self, DurationMs, Selector};

const DAY: DurationMs = DurationMs::seconds(86_400);
const WORST_COUNT: usize = 10;
const DEVICES_PER_READ: usize = 2000;
/// Computing a product's uptime reads all of its devices, so only this many requests do so at once.
static PRODUCT_READS: Semaphore = Semaphore::const_new(2);
const PERMIT_TIMEOUT: DurationMs = DurationMs::seconds(20);

#[derive(Clone)]
pub struct AvailabilityState {
    pub api: Api,
    pub history: HistoryStore,
    pub series: SeriesStore,
    pub schedules: Schedules,
}

pub fn routes() -> OpenApiRouter<AvailabilityState> {
    OpenApiRouter::new().routes(routes!(device_uptime)).routes(routes!(product_uptime)).routes(routes!(get_series))
}

/// Get a device's availability over a period, by default the last 24 hours
#[utoipa::path(get, path = "/devices/{key}/uptime", tag = "history", params(("key" = String, Path), PeriodQuery), responses((status = OK, body = DeviceUptime)))]
async fn device_uptime(
    State(state): State<AvailabilityState>,
    PathKey(key): PathKey,
    Params(query): Params<PeriodQuery>,
) -> ApiResult<DeviceUptime> {
    let range = query.resolve(DAY, model::now())?;
    let found = state.history.timelines(std::slice::from_ref(&key)).await?.pop().flatten();
    let (record, transitions) = found.ok_or_else(|| Problem::not_found("device", &key))?;
    let period = Period::new(range.clone(), gaps(&state.api, &range).await?);
    let mut periods = ScheduledPeriods::new(period, state.schedules.current().await?);
    let period = periods.of(&state.api.store, std::slice::from_ref(&key)).await?.remove(0);
    let (tally, spans) = (period.tally(&record, &transitions), period.stretches(&record, &transitions));
    Ok(Json(DeviceUptime { device_key: key, from: range.start, to: range.end, tally, spans }))
}

/// Get the availability of a product's devices over a period, by default the last 24 hours
#[utoipa::path(get, path = "/products/{key}/uptime", tag = "history", params(("key" = String, Path), PeriodQuery, SelectorQuery), responses((status = OK, body = ProductUptime)))]
async fn product_uptime(
    State(state): State<AvailabilityState>,
    PathKey(key): PathKey,
    Params(query): Params<PeriodQuery>,
    SelectorQuery(selector): SelectorQuery,
    scope: Scope,
) -> ApiResult<ProductUptime> {
    scope.require_product(&state.api.fleet, &key)?;
    if selector.product_key.as_ref().is_some_and(|product| *product != key) {
        return Err(Problem::invalid("product: it differs from the product in the path; leave it out"));
    }
    let range = query.resolve(DAY, model::now())?;
    let busy = |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many products' uptimes are being worked out");
    let _permit = tokio::time::timeout(PERMIT_TIMEOUT.duration(), PRODUCT_READS.acquire()).await.map_err(busy)?;
    state.api.fleet.loaded().await?;
    let keys = state.api.fleet.index().keys(&Selector { product_key: Some(key.clone()), ..selector });
    let has_devices = state.api.fleet.index().counts(Some(&key)).total() > 0;
    if !has_devices && state.api.store.product(&key).await?.is_none() {
        return Err(Problem::not_found("product", &key));
    }
    let gaps = gaps(&state.api, &range).await?;
    let blind = gaps.iter().map(Gap::from).collect();
    let mut periods = ScheduledPeriods::new(Period::new(range.clone(), gaps), state.schedules.current().await?);

    let (mut sum, mut devices, mut worst) = (Tally::default(), 0, Vec::new());
    for slice in keys.chunks(DEVICES_PER_READ) {
        let (timelines, periods) =
            tokio::try_join!(state.history.timelines(slice), periods.of(&state.api.store, slice))?;
        for ((device, found), period) in slice.iter().zip(timelines).zip(periods) {
            let Some((record, transitions)) = found else { continue };
            let tally = period.tally(&record, &transitions);
            sum += tally;
            devices += 1;
            if tally.offline_ms > 0 {
                worst.push(DeviceTally { device_key: device.clone(), tally });
            }
        }
        let share = |device: &DeviceTally| device.tally.availability.unwrap_or(1.0);
        worst.sort_by(|a, b| share(a).total_cmp(&share(b)));
        worst.truncate(WORST_COUNT);
    }
    Ok(Json(ProductUptime { product_key: key, from: range.start, to: range.end, devices, tally: sum, blind, worst }))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Series)]
struct SeriesView {
    from: i64,
    to: i64,
    step_ms: i64,
    /// Oldest first. A step during which no daemon ran has no point.
    points: Vec<Sample>,
    blind: Vec<Gap>,
}

/// Get the fleet's counts over a period, by default the last hour
///
/// A period that ends now has the live counts as its last point.
#[utoipa::path(get, path = "/stats/series", tag = "history", params(PeriodQuery), responses((status = OK, body = SeriesView)))]
async fn get_series(
    State(state): State<AvailabilityState>,
    Params(query): Params<PeriodQuery>,
) -> ApiResult<SeriesView> {
    state.api.fleet.loaded().await?;
    let live = sample_now(&state.api.fleet);
    let range = query.resolve(Series::ALL[0].retention, live.at)?;
    let [finer @ .., coarsest] = Series::ALL;
    let covering = |start| finer.into_iter().find(|it| live.at - start <= it.retention.millis()).unwrap_or(coarsest);
    let mut series = covering(range.start);
    let mut points = state.series.samples(series).await?;
    // If recording began within the period, a finer series may cover all that there is.
    while let finer = covering(points.first().map_or(live.at, |oldest| oldest.at - series.step.millis()))
        && finer.step < series.step
    {
        (series, points) = (finer, state.series.samples(finer).await?);
    }
    points.retain(|point| range.contains(&point.at));
    points.extend((range.end == live.at).then_some(live));
    let blind = gaps(&state.api, &range).await?.iter().map(Gap::from).collect();
    Ok(Json(SeriesView { from: range.start, to: range.end, step_ms: series.step.millis(), points, blind }))
}
