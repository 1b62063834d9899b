//! The route that lists a device's activity.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::engine::dispatch::Hook;
use crate::features::northbound::Northbound;
use crate::http::{Api, ApiResult, Page, Paging, Params, PathKey, Scope};
use crate::model::{Activity, Millis, Reason, Record};
use crate::notify::{DeliveryState, Outbox};

#[derive(Clone)]
pub struct ActivityState {
    pub api: Api,
    pub outbox: Outbox,
}

pub fn routes() -> OpenApiRouter<ActivityState> {
    OpenApiRouter::new().routes(routes!(get_activity))
}

/// List what alarms, scenes, campaigns and the northbound topics did for a device, newest first
#[utoipa::path(get, path = "/devices/{key}/activity", tag = "devices", params(("key" = String, Path), Paging), responses((status = OK, body = Page<Activity>)))]
async fn get_activity(
    State(state): State<ActivityState>,
    PathKey(key): PathKey,
    Params(paging): Params<Paging>,
    scope: Scope,
) -> ApiResult<Page<Activity>> {
    let device = state.api.device(&key, true).await?;
    let (mut entries, announced_until) =
        tokio::try_join!(state.api.store.activity(&key), state.api.store.handled_until(Northbound::NAME, &key))?;
    for entry in &mut entries {
        let mut statuses = state.outbox.statuses(&entry.deliveries).await?;
        if scope.is_limited() {
            // A delivery and its address are the whole fleet's.
            entry.deliveries.clear();
            statuses.iter_mut().for_each(|(_, explanation)| *explanation = None);
        }
        add_delivery_status(entry, statuses);
    }
    entries.extend(announcement(&device.presence.record, announced_until));
    entries.sort_by_key(|entry| Reverse(entry.at));
    Ok(Json(paging.paginate(entries)))
}

/// Adds what became of an entry's deliveries. The entry was written when they were posted, so only the outbox knows
/// whether they have arrived.
fn add_delivery_status(entry: &mut Activity, statuses: Vec<(DeliveryState, Option<String>)>) {
    let has = |wanted| statuses.iter().any(|(state, _)| *state == wanted);
    if has(DeliveryState::Parked) || has(DeliveryState::Discarded) {
        entry.outcome = "failed".into();
    } else if has(DeliveryState::Waiting) && entry.outcome != "failed" {
        entry.outcome = "sending".into();
    }
    entry.detail.extend(statuses.into_iter().filter_map(|(_, explanation)| Some(format!("; {}", explanation?))));
}

/// An entry that says whether the device's last change of status has been published on the northbound topics. It is
/// derived from that hook's position in the event log, so that nothing has to be written for each event.
fn announcement(record: &Record, announced_until: Millis) -> Option<Activity> {
    let topic = if record.reachable { "/message/device/online" } else { "/message/device/offline" };
    let (outcome, detail) = match announced_until >= record.since {
        true => ("announced", format!("published on {topic}")),
        false => ("waiting", format!("not yet published on {topic}")),
    };
    (record.reason != Reason::Registered).then(|| Activity::new(record.since, Northbound::NAME, outcome, detail))
}
