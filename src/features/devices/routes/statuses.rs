//! The routes that handle many statuses in one request: reports that arrive over HTTP, status snapshots from other
//! systems, and look-ups.

use std::collections::BTreeMap;
use std::fmt;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::DevicesState;
use super::review::{DESCRIBED, note_deletions};
use crate::engine::fleet::{Snapshot, SnapshotOutcome};
use crate::http::{Api, ApiResult, BulkBody, Caller, Problem, Role, Scope, audit};
use crate::model::{Candidate, DEFAULT_PRODUCT, Evidence, Key, Labels, Refusal, Signal, Status};

pub fn routes() -> OpenApiRouter<DevicesState> {
    OpenApiRouter::new().routes(routes!(post_reports)).routes(routes!(query_statuses)).routes(routes!(put_snapshot))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Report {
    device_key: Key,
    product_key: Key,
}

#[derive(Serialize, ToSchema)]
struct Reported {
    accepted: usize,
    /// Why each ignored device was ignored.
    ignored: BTreeMap<Key, Refusal>,
}

/// Submit reports for devices that do not use MQTT
#[utoipa::path(post, path = "/reports", tag = "statuses", request_body = Vec<Report>, responses((status = OK, body = Reported)))]
async fn post_reports(
    State(api): State<Api>,
    scope: Scope,
    BulkBody(mut reports, _permit): BulkBody<Vec<Report>>,
) -> ApiResult<Reported> {
    let received = reports.len();
    let outside =
        Vec::from_iter(reports.extract_if(.., |it| !may_report(&api, &scope, &it.device_key, &it.product_key)));
    let signal = |report: Report| Signal::new(report.device_key, report.product_key, Evidence::Report);
    let mut ignored = api.fleet.report(reports.into_iter().map(signal).collect()).await?;
    ignored.extend(outside.into_iter().map(|report| (report.device_key, Refusal::Unknown)));
    Ok(Json(Reported { accepted: received - ignored.len(), ignored: ignored.into_iter().collect() }))
}

/// An unknown device is in the scope if it would be, once a report has registered it under `product`.
fn may_report(api: &Api, scope: &Scope, name: &Key, product: &Key) -> bool {
    if !scope.is_limited() {
        return true;
    }
    let mut key = name.clone();
    api.fleet.resolve(&mut key);
    let (index, labels) = (api.fleet.index(), &Labels::default());
    let new = Candidate { key: &key, product, status: None, enabled: true, gateway: None, labels };
    if index.get(&key).is_some() { scope.has(&index, &key) } else { scope.admits(new) }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct StatusQuery {
    device_keys: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Statuses {
    /// Unknown keys are left out.
    statuses: BTreeMap<String, Status>,
}

/// Look up the statuses of many devices
#[utoipa::path(post, path = "/status/query", tag = "statuses", request_body = StatusQuery, responses((status = OK, body = Statuses)))]
async fn query_statuses(
    State(api): State<Api>,
    scope: Scope,
    BulkBody(query, permit): BulkBody<StatusQuery>,
) -> ApiResult<Statuses> {
    api.fleet.loaded().await?;
    let look_up = || {
        let index = api.fleet.index();
        query
            .device_keys
            .into_iter()
            .filter(|key| scope.has(&index, key))
            .filter_map(|key| index.get(&key).map(|entry| (key, entry.status)))
            .collect()
    };
    Ok(Json(Statuses { statuses: if permit.is_some() { tokio::task::block_in_place(look_up) } else { look_up() } }))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = Snapshot)]
struct SnapshotBody {
    /// The product of any device that is new; `default` unless given.
    product_key: Option<Key>,
    /// The status of each device, by its name or its numeric code.
    #[serde(deserialize_with = "sorted_statuses")]
    #[schema(value_type = BTreeMap<String, Status>)]
    statuses: Vec<(Key, Status)>,
    /// Delete the product's devices that are left out.
    #[serde(default)]
    prune: bool,
}

/// Set the statuses of many devices
///
/// Only statuses that change cause events. An invalid snapshot changes nothing.
#[utoipa::path(put, path = "/status", tag = "statuses", request_body = SnapshotBody, responses((status = OK, body = SnapshotOutcome)))]
async fn put_snapshot(
    State(api): State<Api>,
    scope: Scope,
    Extension(caller): Extension<Caller>,
    BulkBody(mut body, _permit): BulkBody<SnapshotBody>,
) -> ApiResult<SnapshotOutcome> {
    if body.prune && (scope.is_limited() || caller.grant.role == Role::Reporter) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "prune deletes devices, and needs an operator with no scope"));
    }
    if body.prune && body.product_key.is_none() {
        return Err(Problem::invalid("prune: say with productKey whose devices are to be pruned"));
    }
    if body.prune && body.statuses.is_empty() {
        return Err(Problem::invalid("prune: the snapshot is empty, and would delete every device of the product"));
    }
    let product = body.product_key.unwrap_or_else(|| Key::trusted(DEFAULT_PRODUCT));
    let listed = body.statuses.len();
    if scope.is_limited() {
        body.statuses.retain(|(device, _)| may_report(&api, &scope, device, &product));
    }
    let outside = listed - body.statuses.len();
    let done = api.fleet.apply_snapshot(Snapshot { product, statuses: body.statuses, prune: body.prune }).await?;
    let facts = serde_json::json!((done.changed > 0 || done.pruned > 0).then_some(&done));
    note_deletions(
        audit::Changes::between("", &().into(), &facts),
        &done.unlisted[..done.unlisted.len().min(DESCRIBED)],
    );
    Ok(Json(SnapshotOutcome { received: done.received + outside, ignored: done.ignored + outside, ..done }))
}

fn sorted_statuses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(Key, Status)>, D::Error> {
    deserializer.deserialize_map(StatusesVisitor)
}

struct StatusesVisitor;

impl<'de> Visitor<'de> for StatusesVisitor {
    type Value = Vec<(Key, Status)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of device keys and their statuses")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut statuses: Self::Value =
            std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>()?;
        statuses.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        statuses.dedup();
        match statuses.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(serde::de::Error::custom(format!("{:?} has two different statuses", pair[0].0.as_str()))),
            None => Ok(statuses),
        }
    }
}
