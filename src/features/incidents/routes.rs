//! The routes that list, show and acknowledge incidents.

use std::cmp::Reverse;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Incidents;
use super::changes::IncidentChanges;
use super::record::TimelineKind;
use super::scope::ScopedIncident;
use super::wire::{IncidentDetails, IncidentQuery, IncidentState, IncidentView};
use crate::features::alarms::{Acknowledgement, AlarmFilter, AlarmQuery};
use crate::http::{ApiResult, Caller, OptionalBody, Page, Paging, Params, PathKey, Problem, Scope, audit};
use crate::notify::severity;
use crate::redis::StoreError;

const MAX_ACK_ATTEMPTS: usize = 20;
/// How many of the latest resolved incidents are searched for those of a scope.
const RESOLVED_UNDER_SCOPE: usize = 200;

pub fn routes() -> OpenApiRouter<Incidents> {
    OpenApiRouter::new()
        .routes(routes!(list_incidents))
        .routes(routes!(get_incident))
        .routes(routes!(acknowledge_incident))
}

/// List incidents
///
/// Open ones come first: the unacknowledged before the others, then the severe, then the newest.
#[utoipa::path(get, path = "/incidents", tag = "incidents", params(IncidentQuery, Paging), responses((status = OK, body = Page<IncidentView>)))]
async fn list_incidents(
    State(incidents): State<Incidents>,
    Params(IncidentQuery { state }): Params<IncidentQuery>,
    Params(paging): Params<Paging>,
    scope: Scope,
) -> ApiResult<Page<IncidentView>> {
    let mut open =
        if state == Some(IncidentState::Resolved) { Vec::new() } else { incidents.store.open().await?.incidents };
    open.sort_by_key(|it| (it.ack.is_some(), Reverse((severity(&it.level), it.opened_at))));
    if scope.is_limited() {
        if state != Some(IncidentState::Open) {
            open.extend(incidents.store.resolved(0, RESOLVED_UNDER_SCOPE).await?.0);
        }
        let view = |incident| {
            let scoped = ScopedIncident::of(incident, &scope, &incidents.fleet.index())?;
            Some(IncidentView::from(&scoped.into_incident()))
        };
        return Ok(Json(paging.paginate(tokio::task::block_in_place(|| open.into_iter().filter_map(view).collect()))));
    }
    let mut page = paging.paginate(open);
    if state != Some(IncidentState::Open) {
        let (skip, size) = (paging.skip().saturating_sub(page.total), paging.size() - page.items.len());
        let (resolved, total) = incidents.store.resolved(skip, size).await?;
        page.items.extend(resolved);
        page.total += total;
    }
    Ok(Json(page.map(|incident| IncidentView::from(&incident))))
}

/// Get an incident, with its timeline and its plot
#[utoipa::path(get, path = "/incidents/{id}", tag = "incidents", params(("id" = String, Path)), responses((status = OK, body = IncidentDetails)))]
async fn get_incident(
    State(incidents): State<Incidents>,
    scope: Scope,
    PathKey(id): PathKey,
) -> ApiResult<IncidentDetails> {
    Ok(Json(find(&incidents, &id, &scope).await?.into_incident().into()))
}

/// Acknowledge an open incident
///
/// This also acknowledges the alarms that its devices raised before it opened. Only the first acknowledgement is
/// recorded.
#[utoipa::path(post, path = "/incidents/{id}/ack", tag = "incidents", params(("id" = String, Path)), request_body = Option<Acknowledgement>, responses((status = OK, body = IncidentView)))]
async fn acknowledge_incident(
    State(incidents): State<Incidents>,
    PathKey(id): PathKey,
    scope: Scope,
    Extension(caller): Extension<Caller>,
    OptionalBody(acknowledgement): OptionalBody<Acknowledgement>,
) -> ApiResult<IncidentView> {
    let acknowledgement = acknowledgement.signed_by(&caller)?;
    if let ScopedIncident::Part(_) = find(&incidents, &id, &scope).await? {
        return Err(Scope::refusal("this incident reaches beyond it"));
    }
    for _ in 0..MAX_ACK_ATTEMPTS {
        let mut changes = IncidentChanges::new(&incidents, incidents.store.open().await?);
        let Some(incident) = changes.incidents.iter_mut().find(|incident| incident.id == id.as_str()) else {
            return Err(Problem::new(StatusCode::CONFLICT, format!("incident {id} has already resolved")));
        };
        let facts = serde_json::json!({"acknowledged": true, "comment": acknowledgement.comment});
        audit::note_facts(incident.ack.is_none().then_some(facts));
        if incident.ack.is_none() {
            incident.ack = Some(acknowledgement.made_at(changes.now));
            incident.paging.is_ack_untold = true;
            incident.note(changes.now, TimelineKind::Acknowledged);
        }
        let mut view = IncidentView::from(&*incident);
        view.device_keys.retain(|device| scope.has(&incidents.fleet.index(), device));
        let (from, to) = (Some(incident.outage.since), Some(incident.outage.worked_before));
        if changes.commit().await? {
            let query = AlarmQuery { rule: Some(view.rule.clone()), from, to, ..AlarmQuery::default() };
            let filter = AlarmFilter { selector: scope.narrow(view.selector.clone()), query };
            incidents.alarms.acknowledge_matching(&filter, &acknowledgement).await?;
            return Ok(Json(view));
        }
    }
    Err(StoreError::Limit("the incident keeps changing; try again".into()).into())
}

async fn find(incidents: &Incidents, id: &str, scope: &Scope) -> Result<ScopedIncident, Problem> {
    let found = incidents.store.find(&[id.to_owned()]).await?.pop();
    found
        .and_then(|it| ScopedIncident::of(it, scope, &incidents.fleet.index()))
        .ok_or_else(|| Problem::not_found("incident", id))
}
