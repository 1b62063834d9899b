//! The audit trail: one entry for each request that changes something.
//!
//! A device and the trail are in different slots of a Redis cluster, so no script can write both. The entry is therefore
//! written first, and is marked as completed, or removed, once the request has ended. No change can lack its entry.
//!
//! The middleware knows the actor, the action and the target. Code that writes adds what changed through the functions
//! here, which do nothing outside a request.

mod entry;
mod store;

use std::sync::{Arc, Mutex};

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use serde::Serialize;
use serde_json::json;

pub use entry::{AuditEntry, Changes};
pub use store::AuditStore;

use super::access::is_read_only;
use super::{Api, Caller, Problem, Role};
use crate::redis::StoreResult;
use crate::runtime::lock;

tokio::task_local! {
    static CURRENT: Arc<Mutex<Draft>>;
}

/// The entry of the request that is being handled.
struct Draft {
    store: AuditStore,
    entry: AuditEntry,
    /// The entry as it is in Redis.
    stored: Option<String>,
    /// The request's path names a collection, and the name of what it creates is still to be added to the target.
    is_unnamed: bool,
    /// The handler has found that the request changes nothing.
    changes_nothing: bool,
}

pub async fn record(
    State(api): State<Api>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let Some(caller) = request.extensions().get::<Caller>().filter(|it| is_change(&request, path.as_str(), it)) else {
        return Ok(next.run(request).await);
    };
    let entry = AuditEntry::of_request(&caller.name, request.method(), path.as_str(), request.uri().path());
    let is_unnamed = !path.as_str().contains('{');
    let draft = Draft { store: AuditStore::new(&api), entry, stored: None, is_unnamed, changes_nothing: false };
    let handle = async {
        save().await?;
        let response = next.run(request).await;
        let status = response.status();
        // After a server error the change may have been made or not, so its entry stays as it is.
        edit(|draft| {
            draft.entry.completed = status.is_success();
            draft.changes_nothing |= status.is_client_error();
        });
        if let Err(error) = save().await {
            tracing::warn!("cannot complete an entry of the audit trail: {error}");
        }
        Ok(response)
    };
    CURRENT.scope(Arc::new(Mutex::new(draft)), handle).await
}

/// Whether the request needs an entry. Devices' reports and replies get none, since they would fill the trail.
fn is_change(request: &Request, route: &str, caller: &Caller) -> bool {
    let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let is_dry_run = query.any(|(name, value)| name == "dryRun" && value == "true");
    let is_from_device = ["/reports", "/responses"].iter().any(|end| route.ends_with(end))
        || (route.ends_with("/status") && caller.grant.role == Role::Reporter);
    !(is_read_only(request) || is_dry_run || is_from_device || route.ends_with("/test"))
}

/// Notes the one item that the request creates, changes or deletes. Both values must be free of secrets.
pub fn note_item<T: Serialize>(name: &str, before: Option<&T>, after: Option<&T>) {
    edit(|draft| {
        if std::mem::take(&mut draft.is_unnamed) && draft.entry.action == "create" {
            draft.entry.target = format!("{}/{name}", draft.entry.target);
        } else if draft.entry.action == "update" && before.is_none() {
            draft.entry.action = "create".into();
        }
    });
    note_changes(Changes::between("", &json!(before), &json!(after)));
}

/// Notes what the request changes, in place of any earlier note. With no changes, the request leaves no entry.
pub fn note_changes(changes: Changes) {
    edit(|draft| {
        (draft.changes_nothing, draft.entry.changes) = (changes.is_empty() && draft.entry.action != "create", changes)
    });
}

/// Notes the outcome of a request that is not about a single item, such as how many alarms it has acknowledged.
pub fn note_facts(facts: impl Serialize) {
    note_changes(Changes::between("", &json!(null), &json!(facts)));
}

/// Writes what has been noted so far. Call it before the change itself, so that a crash in between loses nothing.
pub async fn save() -> StoreResult<()> {
    let Ok(draft) = CURRENT.try_with(Arc::clone) else { return Ok(()) };
    let (store, at, old, new) = {
        let Draft { store, entry, stored, changes_nothing, .. } = &*lock(&draft);
        (store.clone(), entry.micros, stored.clone(), (!changes_nothing).then(|| entry.encode()))
    };
    if old != new {
        store.replace(at, old.as_deref(), new.as_deref()).await?;
        lock(&draft).stored = new;
    }
    Ok(())
}

fn edit(change: impl FnOnce(&mut Draft)) {
    CURRENT.try_with(|draft| change(&mut lock(draft))).ok();
}
