//! The routes that list products, and read and write their settings.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::DevicesState;
use crate::engine::fleet::{Counts, Grouping};
use crate::features::devices::wire::ProductSummary;
use crate::http::{
    Api, ApiResult, Body, ETag, Page, Paging, Params, PathKey, Precondition, Problem, Scope, Tagged, audit,
};
use crate::model::{Key, Product};

pub fn routes() -> OpenApiRouter<DevicesState> {
    OpenApiRouter::new().routes(routes!(list_products)).routes(routes!(get_product, put_product, delete_product))
}

/// List the products that have settings or devices
#[utoipa::path(get, path = "/products", tag = "products", params(Paging), responses((status = OK, body = Page<ProductSummary>)))]
async fn list_products(
    State(api): State<Api>,
    scope: Scope,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<ProductSummary>> {
    api.fleet.loaded().await?;
    let mut stored = api.store.products().await?;
    let index = api.fleet.index();
    let counts: BTreeMap<Key, Counts> = if scope.is_limited() {
        let groups = index.groups(scope.selector(), Grouping::Product);
        groups.filter_map(|group| Some((Key::trusted(group.value?), group.counts))).collect()
    } else {
        let mut counts = BTreeMap::from_iter(stored.keys().map(|key| (key.clone(), Counts::default())));
        counts.extend(index.products().map(|key| (key.clone(), index.counts(Some(key)))));
        counts
    };
    let summary = |(key, counts): (Key, Counts)| ProductSummary {
        settings: stored.remove(&key),
        devices: counts.into(),
        product_key: key,
    };
    Ok(Json(paging.paginate(counts.into_iter().map(summary).collect())))
}

/// Get a product's settings
#[utoipa::path(get, path = "/products/{key}", tag = "products", params(("key" = String, Path)), responses((status = OK, body = Product)))]
async fn get_product(State(api): State<Api>, scope: Scope, PathKey(key): PathKey) -> Result<Tagged<Product>, Problem> {
    scope.require_product(&api.fleet, &key)?;
    let product = api.store.product(&key).await?.ok_or_else(|| Problem::not_found("product", &key))?;
    Ok(Tagged(ETag::of(&product), product))
}

/// Replace a product's settings
///
/// A changed timeout applies at once, also to devices that are already silent.
#[utoipa::path(put, path = "/products/{key}", tag = "products", params(("key" = String, Path), Precondition), request_body = Product, responses((status = OK, body = Product)))]
async fn put_product(
    State(DevicesState { api, schedules }): State<DevicesState>,
    PathKey(key): PathKey,
    precondition: Precondition,
    Body(product): Body<Product>,
) -> Result<Tagged<Product>, Problem> {
    product.check().map_err(Problem::invalid)?;
    schedules.current().await?.check_name(product.schedule.as_ref()).map_err(Problem::invalid)?;
    write(&api, &key, Some(&product), precondition).await?;
    schedules.changed().await?;
    Ok(Tagged(ETag::of(&product), product))
}

/// Delete a product's settings
///
/// Its devices stay, and take the defaults.
#[utoipa::path(delete, path = "/products/{key}", tag = "products", params(("key" = String, Path), Precondition), responses((status = NO_CONTENT)))]
async fn delete_product(
    State(DevicesState { api, schedules }): State<DevicesState>,
    PathKey(key): PathKey,
    precondition: Precondition,
) -> Result<StatusCode, Problem> {
    let existed = write(&api, &key, None, precondition).await?;
    schedules.changed().await?;
    if existed { Ok(StatusCode::NO_CONTENT) } else { Err(Problem::not_found("product", &key)) }
}

/// Returns whether the product existed.
async fn write(api: &Api, key: &Key, product: Option<&Product>, precondition: Precondition) -> Result<bool, Problem> {
    let (stored, json) = api.store.product_with_json(key).await?.unzip();
    precondition.check(stored.as_ref().map(ETag::of))?;
    audit::note_item(key, stored.as_ref(), product);
    audit::save().await?;
    let expected = precondition.is_given().then(|| json.unwrap_or_default());
    Ok(api.fleet.write_product(key, product, expected.as_deref()).await?)
}
