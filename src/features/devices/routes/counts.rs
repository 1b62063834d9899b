//! The routes that count devices: by status, by attribute, and by each value that a filter could be given.

use std::cmp::{Ordering, Reverse};

use axum::Json;
use axum::extract::State;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::DevicesState;
use crate::engine::fleet::{Counts, Group, Grouping};
use crate::features::devices::wire::{GroupView, Stats};
use crate::http::{Api, ApiResult, Params, Problem, Scope, SelectorQuery, checked_limit};
use crate::model::{ATTRIBUTE_PREFIX, Status, fold_case};

const DEFAULT_GROUPS: usize = 1000;
const DEFAULT_VALUES: usize = 100;
const MAX_LIMIT: usize = 10_000;

pub fn routes() -> OpenApiRouter<DevicesState> {
    OpenApiRouter::new().routes(routes!(get_stats)).routes(routes!(list_values))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StatsQuery {
    /// Also count by this attribute, or by `product` or `gateway`.
    by: Option<String>,
    /// The most groups to list.
    #[param(default = 1000, minimum = 1, maximum = 10000)]
    limit: Option<usize>,
}

/// Count devices by status, and say whether the daemon is receiving their reports
#[utoipa::path(get, path = "/stats", tag = "devices", params(SelectorQuery, StatsQuery), responses((status = OK, body = Stats)))]
async fn get_stats(
    State(api): State<Api>,
    SelectorQuery(selector): SelectorQuery,
    Params(query): Params<StatsQuery>,
    scope: Scope,
) -> ApiResult<Stats> {
    let grouping = query.by.as_deref().map(Grouping::new).transpose();
    let grouping = grouping.map_err(|cause| Problem::invalid(format!("by: {cause}")))?;
    let limit = checked_limit(query.limit.unwrap_or(DEFAULT_GROUPS), MAX_LIMIT)?;
    api.fleet.loaded().await?;
    let (hearing, index) = (api.monitor.status(), api.fleet.index());
    let (mut counts, mut group_count) = (Counts::default(), 0);
    let groups = match grouping {
        Some(grouping) => {
            let add = |group: &Group| (counts, group_count) = (counts + group.counts, group_count + 1);
            let worst = index.groups(&selector, grouping).inspect(add).k_smallest_relaxed_by(limit, worst_first);
            let view = |Group { value, counts }| GroupView { value: value.map(str::to_owned), counts: counts.into() };
            Some(worst.map(view).collect::<Vec<_>>())
        }
        None => {
            counts = index.count(&selector);
            None
        }
    };
    Ok(Json(Stats {
        counts: counts.into(),
        fleet_total: index.count(scope.selector()).total(),
        group_count: groups.is_some().then_some(group_count),
        groups,
        hearing: hearing.held.is_none(),
        cause: hearing.held,
        watermark: hearing.watermarks.watermark,
        recovered_at: hearing.watermarks.recovery,
        instances: hearing.live,
        noisy: api.noisy.named().into_iter().filter(|device| scope.has(&index, &device.device_key)).collect(),
    }))
}

/// The smallest share online comes first, and of equal shares the larger group.
fn worst_first(one: &Group, other: &Group) -> Ordering {
    let [(online, total), (other_online, other_total)] =
        [one, other].map(|group| (group.counts.of(Status::Online), group.counts.total()));
    (online * other_total)
        .cmp(&(other_online * total))
        .then(other_total.cmp(&total))
        .then_with(|| one.value.cmp(&other.value))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ValuesQuery {
    /// `tag`, `product`, `gateway`, `attr.<name>`, or `attribute` for the names of attributes.
    of: String,
    /// Only values that contain this, in any case.
    q: Option<String>,
    #[param(default = 100, minimum = 1, maximum = 10000)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Values {
    items: Vec<ValueCount>,
    /// How many values there are, including those beyond `limit`.
    total: usize,
}

#[derive(Serialize, ToSchema)]
struct ValueCount {
    value: String,
    devices: u64,
}

/// List the values that devices have, the most common first
#[utoipa::path(get, path = "/values", tag = "devices", params(ValuesQuery), responses((status = OK, body = Values)))]
async fn list_values(State(api): State<Api>, scope: Scope, Params(query): Params<ValuesQuery>) -> ApiResult<Values> {
    let limit = checked_limit(query.limit.unwrap_or(DEFAULT_VALUES), MAX_LIMIT)?;
    api.fleet.loaded().await?;
    let (index, all) = (api.fleet.index(), scope.selector());
    let groups =
        |grouping| Box::new(index.groups(all, grouping).filter_map(|group| Some((group.value?, group.counts.total()))));
    let values: Box<dyn Iterator<Item = (&str, u64)>> =
        match (query.of.strip_prefix(ATTRIBUTE_PREFIX), query.of.as_str()) {
            (Some(name), _) => groups(Grouping::Attribute(name)),
            (_, "product") => groups(Grouping::Product),
            (_, "gateway") => groups(Grouping::Gateway),
            (_, "tag") => Box::new(index.tags(all).into_iter()),
            (_, "attribute") => Box::new(index.attribute_names(all).into_iter()),
            _ => return Err(Problem::invalid("of: use tag, product, gateway, attribute or attr.<name>")),
        };
    let (part, mut total) = (query.q.as_deref().map(fold_case), 0);
    let common = values
        .filter(|(value, _)| part.as_ref().is_none_or(|part| fold_case(value).contains(part)))
        .inspect(|_| total += 1)
        .k_smallest_relaxed_by_key(limit, |&(value, devices)| (Reverse(devices), value));
    let items = common.map(|(value, devices)| ValueCount { value: value.to_owned(), devices }).collect();
    Ok(Json(Values { items, total }))
}
