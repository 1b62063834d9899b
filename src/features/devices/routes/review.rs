//! Checks each write of a device against the caller's scope, and notes it for the audit trail.

use serde_json::json;

use crate::engine::fleet::{Device, Fleet};
use crate::features::devices::entry::DeviceEntry;
use crate::http::audit::{self, Changes};
use crate::http::{Problem, Scope};
use crate::model::{Candidate, Details, EntryVersion, Key, Labels, Registration, Selector};

/// How many devices of a bulk write the audit trail describes one by one.
pub const DESCRIBED: usize = 20;
const DEVICES_PER_READ: usize = 5000;

/// Checks and notes a write of one device.
pub fn review(fleet: &Fleet, scope: &Scope, stored: Option<&Device>, write: &Registration) -> Result<(), Problem> {
    let after = result_of(write, stored);
    check_scope(fleet, scope, stored, &after)?;
    audit::note_item(&write.device, stored.map(DeviceEntry::from).as_ref(), Some(&DeviceEntry::from(after)));
    Ok(())
}

/// Like [`review`], for many writes. Under a scope, each then succeeds only if its device stays as it was checked.
pub async fn review_all(fleet: &Fleet, scope: &Scope, writes: &mut [Registration]) -> Result<(), Problem> {
    let (mut changes, total, mut described) = (Changes::default(), writes.len(), 0);
    let read = if scope.is_limited() { total } else { total.min(DESCRIBED) };
    changes.add("devices", &json!(null), &json!(Some(total).filter(|&total| total > 0)));
    for writes in writes[..read].chunks_mut(DEVICES_PER_READ) {
        let stored = fleet.look_up(writes.iter().map(|it| it.device.clone()).collect()).await?;
        for (write, stored) in writes.iter_mut().zip(stored) {
            let after = result_of(write, stored.as_ref());
            check_scope(fleet, scope, stored.as_ref(), &after)?;
            if described < DESCRIBED {
                let [before, after] = [stored.as_ref().map(DeviceEntry::from), Some(after.into())].map(|it| json!(it));
                changes.add(&format!("devices/{}", write.device), &before, &after);
                described += 1;
            }
            if scope.is_limited() {
                write.expected.get_or_insert(stored.map_or(EntryVersion::ABSENT, |device| device.version));
            }
        }
    }
    audit::note_changes(changes);
    Ok(audit::save().await?)
}

/// Notes a deletion of many devices, given the first of them.
pub fn note_deletions(mut changes: Changes, first: &[Key]) {
    first.iter().for_each(|device| changes.add(&format!("devices/{device}.deleted"), &json!(false), &json!(true)));
    audit::note_changes(changes);
}

pub fn require_in_scope(scope: &Scope, device: &Device) -> Result<(), Problem> {
    let is_in = !scope.is_limited()
        || scope.admits(Candidate::new(&device.key, &device.presence.record, &Labels::from(&*device.details)));
    if is_in { Ok(()) } else { Err(Problem::not_found("device", &device.key)) }
}

/// The write with everything filled in that it leaves as stored.
fn result_of(write: &Registration, stored: Option<&Device>) -> Registration {
    let (old, new) = (stored.map(|device| Details::clone(&device.details)).unwrap_or_default(), write.details.clone());
    let details = Details {
        schedule: new.schedule.or(old.schedule).filter(Option::is_some),
        attributes: new.attributes.or(old.attributes).filter(|it| !it.is_empty()),
        aliases: new.aliases.or(old.aliases),
        ..new
    };
    let gateway = write.gateway.clone().unwrap_or_else(|| stored?.presence.record.gateway.clone());
    Registration { details, gateway: gateway.map(Some), ..write.clone() }
}

fn check_scope(fleet: &Fleet, scope: &Scope, stored: Option<&Device>, after: &Registration) -> Result<(), Problem> {
    if !scope.is_limited() {
        return Ok(());
    }
    stored.map_or(Ok(()), |device| require_in_scope(scope, device))?;
    let Registration { device: key, product, enabled, details, .. } = after;
    let gateway = after.gateway.as_ref().and_then(Option::as_ref);
    let new_gateway = gateway.filter(|&it| stored.is_none_or(|old| old.presence.record.gateway.as_ref() != Some(it)));
    let mut owner = key.clone();
    fleet.resolve(&mut owner);
    let children = Selector { gateway: Some(key.clone()), ..Selector::default() };
    let has_other_children = || {
        let index = fleet.index();
        index.count(&children).total() > index.count(&scope.narrow(children.clone())).total()
    };
    let candidate = Candidate { key, product, status: None, enabled: *enabled, gateway, labels: &details.into() };
    // A new key may be in use outside the scope all the same, as an alias or as a gateway.
    if stored.is_none() && (owner != *key || has_other_children()) {
        Err(Problem::not_found("device", key))
    } else if !scope.admits(candidate) {
        Err(Scope::refusal(format!("this would put {key} outside it")))
    } else if details.aliases() != stored.map(|device| device.details.aliases()).unwrap_or_default() {
        Err(Scope::refusal("an alias could take the messages of a device outside it"))
    } else {
        new_gateway
            .filter(|&it| scope.selector().gateway.as_ref() != Some(it))
            .map_or(Ok(()), |it| scope.require_device(fleet, it))
    }
}
