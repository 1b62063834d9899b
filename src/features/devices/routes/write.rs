//! The routes that register, change and delete devices, one at a time or in bulk.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::DevicesState;
use super::read::{etag, tagged};
use super::review::{DESCRIBED, note_deletions, require_in_scope, review, review_all};
use crate::engine::fleet::Device;
use crate::features::devices::entry::{DeviceEntry, DevicePatch};
use crate::features::devices::wire::{Cleared, DeviceView};
use crate::features::schedules::Timetable;
use crate::http::{Api, ApiResult, Body, BulkBody, Params, PathKey, Precondition, Problem, Scope, Tagged, audit};
use crate::model::{Key, Registration};

pub fn routes() -> OpenApiRouter<DevicesState> {
    OpenApiRouter::new()
        .routes(routes!(put_device, patch_device, delete_device))
        .routes(routes!(import_devices, clear_devices))
}

/// Register a device, or replace its entry
#[utoipa::path(put, path = "/devices/{key}", tag = "devices", params(("key" = String, Path), Precondition), request_body = DeviceEntry, responses((status = OK, body = DeviceView)))]
async fn put_device(
    State(DevicesState { api, schedules }): State<DevicesState>,
    PathKey(key): PathKey,
    precondition: Precondition,
    scope: Scope,
    Body(entry): Body<DeviceEntry>,
) -> Result<Tagged<DeviceView>, Problem> {
    let entry = entry.into_registration(key.clone()).map_err(Problem::invalid)?;
    let timetable = schedules.current().await?;
    timetable.check_name(entry.details.schedule()).map_err(Problem::invalid)?;
    let replace = |stored: Option<&Device>| precondition.check(stored.map(|it| etag(&api, it))).map(|()| entry.clone());
    Ok(tagged(&api, edit(&api, &scope, &key, replace).await?, &timetable))
}

async fn edit(
    api: &Api,
    scope: &Scope,
    key: &Key,
    change: impl Fn(Option<&Device>) -> Result<Registration, Problem>,
) -> Result<Device, Problem> {
    let reviewed = |stored: Option<&Device>| {
        stored.map_or(Ok(()), |device| require_in_scope(scope, device))?;
        change(stored).and_then(|write| review(&api.fleet, scope, stored, &write).map(|()| write))
    };
    // This first look gets the change into the audit trail before it is made.
    reviewed(api.fleet.devices(vec![key.clone()]).await?.first())?;
    audit::save().await?;
    api.fleet.edit(key, reviewed).await
}

/// Change some fields of a device
///
/// Patches that arrive together all take effect.
#[utoipa::path(patch, path = "/devices/{key}", tag = "devices", params(("key" = String, Path), Precondition), request_body = DevicePatch, responses((status = OK, body = DeviceView)))]
async fn patch_device(
    State(DevicesState { api, schedules }): State<DevicesState>,
    PathKey(key): PathKey,
    precondition: Precondition,
    scope: Scope,
    Body(patch): Body<DevicePatch>,
) -> Result<Tagged<DeviceView>, Problem> {
    let timetable = schedules.current().await?;
    timetable.check_name(patch.schedule.as_ref().and_then(Option::as_ref)).map_err(Problem::invalid)?;
    let change = |stored: Option<&Device>| {
        precondition.check(stored.map(|it| etag(&api, it)))?;
        let before = DeviceEntry::from(stored.ok_or_else(|| Problem::not_found("device", &key))?);
        patch.apply_to(&before).and_then(|after| after.into_edit(key.clone(), &before)).map_err(Problem::invalid)
    };
    Ok(tagged(&api, edit(&api, &scope, &key, change).await?, &timetable))
}

/// Delete a device and its history
///
/// Its past stays in availability reports and in the audit trail.
#[utoipa::path(delete, path = "/devices/{key}", tag = "devices", params(("key" = String, Path), Precondition), responses((status = NO_CONTENT)))]
async fn delete_device(
    State(api): State<Api>,
    PathKey(key): PathKey,
    precondition: Precondition,
    scope: Scope,
) -> Result<StatusCode, Problem> {
    // The deletion is skipped if the entry changes after the check. A report can cause that too, so check again.
    loop {
        let stored = api.fleet.device(&key, true).await?;
        precondition.check(stored.as_ref().map(|it| etag(&api, it)))?;
        let stored = stored.ok_or_else(|| Problem::not_found("device", &key))?;
        require_in_scope(&scope, &stored)?;
        audit::note_item(&key, Some(&DeviceEntry::from(&stored)), None);
        audit::save().await?;
        if api.fleet.remove_unchanged(&stored).await? {
            return Ok(StatusCode::NO_CONTENT);
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Imported {
    added: u64,
    /// Devices that were registered already, whose entries were replaced.
    replaced: u64,
}

/// Register many devices
///
/// If any entry is invalid, or the new devices would not all fit, nothing is written.
#[utoipa::path(post, path = "/devices", tag = "devices", request_body = Vec<DeviceEntry>, responses((status = OK, body = Imported)))]
async fn import_devices(
    State(DevicesState { api, schedules }): State<DevicesState>,
    scope: Scope,
    BulkBody(entries, _permit): BulkBody<Vec<DeviceEntry>>,
) -> ApiResult<Imported> {
    let timetable = schedules.current().await?;
    let mut registrations =
        tokio::task::block_in_place(|| registrations(entries, &timetable)).map_err(Problem::invalid)?;
    review_all(&api.fleet, &scope, &mut registrations).await?;
    let written = api.fleet.register(&registrations).await?;
    if let [first, ..] = &written.stale[..] {
        let skipped =
            format!("{} of the devices, such as {:?}, were edited meanwhile", written.stale.len(), first.as_str());
        return Err(Problem::new(StatusCode::CONFLICT, format!("{skipped} and were left as they are; send it again")));
    }
    Ok(Json(Imported { added: written.added, replaced: registrations.len() as u64 - written.added }))
}

fn registrations(entries: Vec<DeviceEntry>, timetable: &Timetable) -> Result<Vec<Registration>, String> {
    let mut indexes = HashMap::default();
    let register = |(index, mut entry): (usize, DeviceEntry)| {
        let device = entry.device_key.take().ok_or_else(|| format!("[{index}].deviceKey: it is required"))?;
        if let Some(first) = indexes.insert(device.clone(), index) {
            return Err(format!("[{index}].deviceKey: {:?} is also at [{first}]", device.as_str()));
        }
        let checked = timetable.check_name(entry.schedule.as_ref().and_then(Option::as_ref));
        checked.and_then(|()| entry.into_registration(device)).map_err(|cause| format!("[{index}].{cause}"))
    };
    entries.into_iter().enumerate().map(register).collect()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Confirmation {
    /// The current number of devices in the fleet. It guards against clearing the wrong fleet.
    confirm: Option<u64>,
}

/// Delete every device
#[utoipa::path(delete, path = "/devices", tag = "devices", params(Confirmation), responses((status = OK, body = Cleared)))]
async fn clear_devices(State(api): State<Api>, Params(query): Params<Confirmation>) -> ApiResult<Cleared> {
    api.fleet.synced().await?;
    let total = api.fleet.index().counts(None).total();
    if query.confirm != Some(total) {
        return Err(Problem::invalid(format!("this deletes all {total} devices; to go ahead, add ?confirm={total}")));
    }
    let first = api.fleet.index().keys_after(&Default::default(), "", DESCRIBED);
    note_deletions(audit::Changes::between("devices", &total.into(), &0.into()), &first);
    audit::save().await?;
    Ok(Json(Cleared { deleted: api.fleet.clear().await? }))
}
