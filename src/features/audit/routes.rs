//! The route that lists and exports the audit trail.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::features::devices::spreadsheet;
use crate::http::audit::{AuditEntry, AuditStore};
use crate::http::{Api, Page, Paging, Params, Problem};
use crate::model::Millis;
use crate::notify::rfc3339;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(list_audit))
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    pub actor: Option<String>,
    pub action: Option<String>,
    /// One item, such as `devices/m1`, or a kind, such as `alarm-rules`.
    pub target: Option<String>,
    /// Only those at or after this time.
    #[param(value_type = Option<i64>)]
    pub from: Option<Millis>,
    /// Only those before this time.
    #[param(value_type = Option<i64>)]
    pub to: Option<Millis>,
    /// `csv` gives every match, whatever the page.
    #[param(inline)]
    pub format: Option<Format>,
}

#[derive(PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Csv,
}

impl AuditQuery {
    /// Quotes inside a JSON string are escaped, and each of these fields is followed by another, so a value in an entry's
    /// changes cannot pass for one of them.
    fn needles(&self) -> Vec<Vec<String>> {
        let field = |name: &str, value: &str| format!(",\"{name}\":{},", json!(value));
        let target = |target: &String| {
            let (kind, quoted) = (json!(format!("{target}/")).to_string(), json!(target).to_string());
            let mut texts = vec![field("target", target), format!(",\"target\":{}", kind.trim_end_matches('"'))];
            // A change of many devices names the first of them in its fields, as in `devices/m1.name`.
            texts.extend(target.contains('/').then(|| format!("{}.", &quoted[..quoted.len() - 1])));
            texts
        };
        let exact = [("actor", &self.actor), ("action", &self.action)];
        let exact = exact.into_iter().filter_map(|(name, value)| Some(vec![field(name, value.as_ref()?)]));
        exact.chain(self.target.as_ref().map(target)).collect()
    }
}

/// List the audit trail, newest first
#[utoipa::path(get, path = "/audit", tag = "accounts", params(AuditQuery, Paging),
    responses((status = OK, content((Page<AuditEntry> = "application/json"), (String = "text/csv")))))]
async fn list_audit(
    State(api): State<Api>,
    Params(query): Params<AuditQuery>,
    Params(paging): Params<Paging>,
) -> Result<Response, Problem> {
    let is_csv = query.format == Some(Format::Csv);
    let (skip, size) = if is_csv { (0, api.settings.audit.limit as usize) } else { (paging.skip(), paging.size()) };
    let period = query.from.unwrap_or(0)..query.to.unwrap_or(Millis::MAX);
    let (entries, total) = AuditStore::new(&api).search(period, &query.needles(), skip, size).await?;
    if !is_csv {
        return Ok(Json(paging.to_page(entries, total)).into_response());
    }
    let row = |AuditEntry { at, actor, action, target, changes, completed, .. }| {
        (vec![actor, action, target, json!(changes).to_string()], vec![rfc3339(at), completed.to_string()])
    };
    Ok(spreadsheet(&["actor", "action", "target", "changes", "at", "completed"], entries.into_iter().map(row)))
}
