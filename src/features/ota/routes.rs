//! OTA campaigns, and the versions that devices run.

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Campaigns;
use super::campaign::Campaign;
use super::control::{Rollback, not_found};
use super::progress::{CampaignState, Progress};
use super::wire::{DeviceUpgrade, ModuleVersion, StateQuery, VersionDistribution};
use crate::http::{ApiResult, Body, Page, Paging, Params, PathKey, Precondition, Problem, Scope, Tagged, audit};
use crate::model::Key;
use crate::rules::routes::{self as rule_routes, NamedRule, WriteOptions};

pub fn routes() -> OpenApiRouter<Campaigns> {
    OpenApiRouter::new()
        .routes(routes!(list_campaigns))
        .routes(routes!(get_campaign, put_campaign, delete_campaign))
        .routes(routes!(pause_campaign))
        .routes(routes!(resume_campaign))
        .routes(routes!(roll_back_campaign))
        .routes(routes!(list_campaign_progress))
        .routes(routes!(get_campaign_progress))
        .routes(routes!(list_campaign_devices))
        .routes(routes!(get_device_versions))
        .routes(routes!(get_product_versions))
}

/// The name in a route's path. A campaign that may reach beyond the caller's scope is not found.
struct CampaignName(Key);

impl FromRequestParts<Campaigns> for CampaignName {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, campaigns: &Campaigns) -> Result<Self, Problem> {
        let (PathKey(name), scope) =
            (PathKey::from_request_parts(parts, &()).await?, Scope::from_request_parts(parts, &()).await?);
        let is_own = campaigns.rules.current().await?.get(&name).is_some_and(|it| scope.covers(&it.selector));
        if is_own { Ok(Self(name)) } else { Err(not_found(&name)) }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ModuleQuery {
    module: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Versions {
    items: Vec<ModuleVersion>,
}

/// A campaign with its state. It can be written back as it is.
#[derive(Serialize, ToSchema)]
#[schema(as = StatedCampaign)]
struct CampaignWithState {
    #[serde(flatten)]
    campaign: NamedRule<Campaign>,
    /// The state of the stored campaign, if there is one. A write ignores it.
    state: Option<CampaignState>,
    /// In a dry run, what the write would undo, such as the campaign's progress or its halt. A write ignores it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// List campaigns, sorted by name
#[utoipa::path(get, path = "/ota-campaigns", tag = "ota", params(Paging), responses((status = OK, body = Page<CampaignWithState>)))]
async fn list_campaigns(
    State(campaigns): State<Campaigns>,
    Params(paging): Params<Paging>,
    scope: Scope,
) -> ApiResult<Page<CampaignWithState>> {
    let all = campaigns.rules.current().await?;
    let own = all.iter().filter(|(_, campaign)| scope.covers(&campaign.selector));
    let masked = own.filter_map(|(name, _)| Some(NamedRule { name: name.clone(), rule: all.masked(name)? })).collect();
    Ok(Json(paging.paginate(masked).map(with_state(&campaigns).await?)))
}

/// Get a campaign
#[utoipa::path(get, path = "/ota-campaigns/{name}", tag = "ota", params(("name" = String, Path)), responses((status = OK, body = CampaignWithState)))]
async fn get_campaign(
    State(campaigns): State<Campaigns>,
    CampaignName(name): CampaignName,
) -> Result<Tagged<CampaignWithState>, Problem> {
    let Tagged(etag, campaign) = rule_routes::get(&campaigns.rules, name).await?;
    Ok(Tagged(etag, with_state(&campaigns).await?(campaign)))
}

/// Create or replace a campaign
///
/// It keeps its progress unless its product, module or version changes.
#[utoipa::path(put, path = "/ota-campaigns/{name}", tag = "ota", params(("name" = String, Path), WriteOptions, Precondition), request_body = Campaign, responses((status = OK, body = CampaignWithState)))]
async fn put_campaign(
    State(campaigns): State<Campaigns>,
    PathKey(name): PathKey,
    Params(options): Params<WriteOptions>,
    precondition: Precondition,
    Body(mut body): Body<Value>,
) -> Result<Tagged<CampaignWithState>, Problem> {
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| name != "state" && name != "warnings"));
    let Tagged(etag, campaign) = rule_routes::put(&campaigns.rules, name, options, precondition, body).await?;
    let warnings = if options.dry_run { campaigns.warnings(&campaign.name, &campaign.rule).await? } else { Vec::new() };
    Ok(Tagged(etag, CampaignWithState { warnings, ..with_state(&campaigns).await?(campaign) }))
}

/// Delete a campaign, and its progress
#[utoipa::path(delete, path = "/ota-campaigns/{name}", tag = "ota", params(("name" = String, Path), Precondition), responses((status = NO_CONTENT)))]
async fn delete_campaign(
    State(campaigns): State<Campaigns>,
    PathKey(name): PathKey,
    precondition: Precondition,
) -> Result<StatusCode, Problem> {
    rule_routes::delete(&campaigns.rules, name, precondition).await
}

/// Make no more offers, and go on following the upgrades under way
#[utoipa::path(post, path = "/ota-campaigns/{name}/pause", tag = "ota", params(("name" = String, Path)), responses((status = OK, body = Progress)))]
async fn pause_campaign(State(campaigns): State<Campaigns>, CampaignName(name): CampaignName) -> ApiResult<Progress> {
    campaigns.set_paused(&name, true).await?;
    progress(&campaigns, &name).await
}

/// Go on after a pause or a halt
///
/// After a halt, the failures so far no longer count toward `abortAbove`.
#[utoipa::path(post, path = "/ota-campaigns/{name}/resume", tag = "ota", params(("name" = String, Path)), responses((status = OK, body = Progress)))]
async fn resume_campaign(State(campaigns): State<Campaigns>, CampaignName(name): CampaignName) -> ApiResult<Progress> {
    campaigns.set_paused(&name, false).await?;
    progress(&campaigns, &name).await
}

/// Take the devices that run a campaign's version back to an earlier one
///
/// It pauses the campaign, and answers with the progress of a new one, `<name>-rollback`.
#[utoipa::path(post, path = "/ota-campaigns/{name}/rollback", tag = "ota", params(("name" = String, Path)), request_body = Rollback, responses((status = OK, body = Progress)))]
async fn roll_back_campaign(
    State(campaigns): State<Campaigns>,
    PathKey(name): PathKey,
    Body(earlier): Body<Rollback>,
) -> ApiResult<Progress> {
    let new = progress(&campaigns, &campaigns.roll_back(&name, earlier).await?).await?;
    audit::note_facts(serde_json::json!({"paused": true, "newCampaign": new.name, "version": new.version}));
    Ok(new)
}

/// List the progress of campaigns, sorted by name
#[utoipa::path(get, path = "/ota-progress", tag = "ota", params(Paging), responses((status = OK, body = Page<Progress>)))]
async fn list_campaign_progress(
    State(campaigns): State<Campaigns>,
    Params(paging): Params<Paging>,
    scope: Scope,
) -> ApiResult<Page<Progress>> {
    let (all, mut progress) = tokio::try_join!(campaigns.rules.current(), campaigns.progress(None))?;
    progress.retain(|it| all.get(&it.name).is_some_and(|campaign| scope.covers(&campaign.selector)));
    Ok(Json(paging.paginate(progress)))
}

/// Get a campaign's progress
#[utoipa::path(get, path = "/ota-campaigns/{name}/progress", tag = "ota", params(("name" = String, Path)), responses((status = OK, body = Progress)))]
async fn get_campaign_progress(
    State(campaigns): State<Campaigns>,
    CampaignName(name): CampaignName,
) -> ApiResult<Progress> {
    progress(&campaigns, &name).await
}

/// List a campaign's devices by state, starting with the failed, and the latest change first
#[utoipa::path(get, path = "/ota-campaigns/{name}/devices", tag = "ota", params(("name" = String, Path), StateQuery, Paging), responses((status = OK, body = Page<DeviceUpgrade>)))]
async fn list_campaign_devices(
    State(campaigns): State<Campaigns>,
    CampaignName(name): CampaignName,
    scope: Scope,
    Params(StateQuery { state }): Params<StateQuery>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<DeviceUpgrade>> {
    let found = campaigns.devices(&name, state, paging.skip(), paging.size()).await?;
    let (mut items, total) = found.ok_or_else(|| not_found(&name))?;
    items.retain(|item| scope.has(&campaigns.fleet.index(), &item.device_key));
    Ok(Json(paging.to_page(items, total)))
}

/// Get the version of each of a device's modules
#[utoipa::path(get, path = "/devices/{key}/versions", tag = "ota", params(("key" = String, Path)), responses((status = OK, body = Versions)))]
async fn get_device_versions(State(campaigns): State<Campaigns>, PathKey(key): PathKey) -> ApiResult<Versions> {
    campaigns.fleet.device(&key, false).await?.ok_or_else(|| Problem::not_found("device", &key))?;
    Ok(Json(Versions { items: campaigns.versions(&key).await? }))
}

/// Count a product's devices by module and version
#[utoipa::path(get, path = "/products/{key}/versions", tag = "ota", params(("key" = String, Path), ModuleQuery), responses((status = OK, body = VersionDistribution)))]
async fn get_product_versions(
    State(campaigns): State<Campaigns>,
    PathKey(key): PathKey,
    Params(ModuleQuery { module }): Params<ModuleQuery>,
    scope: Scope,
) -> ApiResult<VersionDistribution> {
    scope.require_product(&campaigns.fleet, &key)?;
    Ok(Json(campaigns.version_distribution(&key, module.as_deref(), &scope).await?))
}

async fn with_state(
    campaigns: &Campaigns,
) -> Result<impl Fn(NamedRule<Campaign>) -> CampaignWithState + use<>, Problem> {
    let states = campaigns.states().await?;
    Ok(move |campaign: NamedRule<Campaign>| CampaignWithState {
        state: states.get(&campaign.name).copied(),
        warnings: Vec::new(),
        campaign,
    })
}

async fn progress(campaigns: &Campaigns, name: &Key) -> ApiResult<Progress> {
    campaigns.progress(Some(name)).await?.pop().map(Json).ok_or_else(|| not_found(name))
}
