//! The routes that give an offline rule the devices that are offline already.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use tokio::sync::Semaphore;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Alarms;
use super::rule::{AlarmRule, Cause};
use super::wire::BackfillView;
use crate::http::{ApiResult, PathKey, Problem, audit};
use crate::model::Key;
use crate::rules::RuleSet;

/// A count reads every offline device that the rule selects, so only this many requests do so at once.
static COUNTS: Semaphore = Semaphore::const_new(2);

pub fn routes() -> OpenApiRouter<Alarms> {
    OpenApiRouter::new().routes(routes!(get_backfill, start_backfill))
}

/// Count the devices that are offline already, and have no alarm under an offline rule
#[utoipa::path(get, path = "/alarm-rules/{name}/backfill", tag = "alarms", params(("name" = String, Path)), responses((status = OK, body = BackfillView)))]
async fn get_backfill(State(alarms): State<Alarms>, PathKey(name): PathKey) -> ApiResult<BackfillView> {
    let rules = alarms.rules.current().await?;
    count(&alarms, &rules, name).await.map(Json)
}

/// Raise an offline rule's alarms for the devices that are offline already
///
/// The work goes on after the answer, and across restarts. It is safe to repeat: a device that has an alarm under the
/// rule gets no second one.
#[utoipa::path(post, path = "/alarm-rules/{name}/backfill", tag = "alarms", params(("name" = String, Path)), responses((status = ACCEPTED, body = BackfillView)))]
async fn start_backfill(
    State(alarms): State<Alarms>,
    PathKey(name): PathKey,
) -> Result<(StatusCode, Json<BackfillView>), Problem> {
    let rules = alarms.rules.current().await?;
    let view = count(&alarms, &rules, name).await?;
    audit::note_facts(&view);
    alarms.request_backfill(&rules, &view.rule).await?;
    Ok((StatusCode::ACCEPTED, Json(view)))
}

async fn count(alarms: &Alarms, rules: &RuleSet<AlarmRule>, name: Key) -> Result<BackfillView, Problem> {
    let rule = rules.get(&name).ok_or_else(|| Problem::not_found("alarm rule", &name))?;
    if rule.trigger != Cause::Offline {
        let detail = format!("a backfill is for a rule with the trigger offline, and {name} has another");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let _permit = COUNTS.acquire().await;
    Ok(BackfillView { devices: alarms.count_backfill(&name, rule).await?, rule: name })
}
