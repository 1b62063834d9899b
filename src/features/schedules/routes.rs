//! The routes for schedules.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use futures::future::try_join_all;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Schedules;
use super::wire::{ScheduleState, ScheduleSummary};
use crate::engine::store::Store;
use crate::http::{ApiResult, Body, Page, Paging, Params, PathKey, Precondition, Problem};
use crate::model::{self, Key, Schedule};
use crate::redis::StoreResult;
use crate::rules::routes::{self as rule_routes, NamedRule, TaggedRule, WriteOptions};
use crate::runtime::lock;

/// How many of the products or devices that use a schedule a refusal names.
const USERS_NAMED: usize = 3;

pub fn routes() -> OpenApiRouter<Schedules> {
    OpenApiRouter::new().routes(routes!(list_schedules)).routes(routes!(get_schedule, put_schedule, delete_schedule))
}

/// List schedules, sorted by name, each with whether it is open now
#[utoipa::path(get, path = "/schedules", tag = "schedules", params(Paging), responses((status = OK, body = Page<ScheduleSummary>)))]
async fn list_schedules(
    State(schedules): State<Schedules>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<ScheduleSummary>> {
    let (all, now) = (schedules.rules.current().await?, model::now());
    let summary = |(name, schedule): (&Key, &Schedule)| ScheduleSummary {
        name: name.clone(),
        schedule: schedule.clone(),
        state: ScheduleState::of(schedule, now),
    };
    let items = all.iter().skip(paging.skip()).take(paging.size()).map(summary).collect();
    Ok(Json(paging.to_page(items, all.iter().count())))
}

/// Get a schedule
#[utoipa::path(get, path = "/schedules/{name}", tag = "schedules", params(("name" = String, Path)), responses((status = OK, body = NamedRule<Schedule>)))]
async fn get_schedule(State(schedules): State<Schedules>, PathKey(name): PathKey) -> TaggedRule<Schedule> {
    rule_routes::get(&schedules.rules, name).await
}

/// Create or replace a schedule
///
/// It applies at once, also to the alarms that wait for it to open.
#[utoipa::path(put, path = "/schedules/{name}", tag = "schedules", params(("name" = String, Path), WriteOptions, Precondition), request_body = Schedule, responses((status = OK, body = NamedRule<Schedule>)))]
async fn put_schedule(
    State(schedules): State<Schedules>,
    PathKey(name): PathKey,
    Params(options): Params<WriteOptions>,
    precondition: Precondition,
    Body(mut body): Body<Value>,
) -> TaggedRule<Schedule> {
    // An item of the list can be written back as it is.
    body.as_object_mut().map(|fields| fields.remove("state"));
    let written = rule_routes::put(&schedules.rules, name, options, precondition, body).await?;
    schedules.changed().await?;
    Ok(written)
}

/// Delete a schedule
///
/// One that a product, a device, a contact, a step or a silence uses is refused with 409.
#[utoipa::path(delete, path = "/schedules/{name}", tag = "schedules", params(("name" = String, Path), Precondition), responses((status = NO_CONTENT)))]
async fn delete_schedule(
    State(schedules): State<Schedules>,
    PathKey(name): PathKey,
    precondition: Precondition,
) -> Result<StatusCode, Problem> {
    let searches = Vec::from_iter(lock(&schedules.usage_checks).iter().map(|search| search(name.clone())));
    let elsewhere = try_join_all(searches).await?.into_iter().flatten().next();
    if let Some(users) = users(&schedules.store, &name).await?.or(elsewhere) {
        let detail = format!("the schedule {:?} is used by {users}; remove it there first", name.as_str());
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let deleted = rule_routes::delete(&schedules.rules, name, precondition).await?;
    schedules.changed().await?;
    Ok(deleted)
}

/// Names the products that use a schedule or, if none does, the devices. Deletions are rare, so this reads every
/// device's details and needs no index.
async fn users(store: &Store, name: &Key) -> StoreResult<Option<String>> {
    let products = store.products().await?.into_iter().filter(|(_, product)| product.schedule.as_ref() == Some(name));
    if let Some(products) = list("product", products.map(|(key, _)| key).collect()) {
        return Ok(Some(products));
    }
    let mut devices = BTreeSet::new();
    for partition in store.partitions() {
        store
            .scan_details(partition, |device, details| {
                devices.extend((details.schedule() == Some(name)).then(|| Key::trusted(device)))
            })
            .await?;
    }
    Ok(list("device", devices))
}

fn list(noun: &str, keys: BTreeSet<Key>) -> Option<String> {
    let named = Vec::from_iter(keys.iter().take(USERS_NAMED).map(Key::as_str)).join(", ");
    match keys.len() {
        0 => None,
        1 => Some(format!("the {noun} {named}")),
        2..=USERS_NAMED => Some(format!("the {noun}s {named}")),
        count => Some(format!("the {noun}s {named} and {} more", count - USERS_NAMED)),
    }
}
