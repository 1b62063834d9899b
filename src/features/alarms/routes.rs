//! The routes for alarm rules.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Alarms;
use super::rule::AlarmRule;
use super::wire::ChannelTestResults;
use crate::http::{ApiResult, Body, Page, Paging, Params, PathKey, Precondition, Problem};
use crate::model;
use crate::rules::routes::{self as rule_routes, NamedRule, TaggedRule, WriteOptions};

pub fn routes() -> OpenApiRouter<Alarms> {
    OpenApiRouter::new()
        .routes(routes!(list_alarm_rules))
        .routes(routes!(get_alarm_rule, put_alarm_rule, delete_alarm_rule))
        .routes(routes!(test_alarm_rule))
}

/// List alarm rules, sorted by name
#[utoipa::path(get, path = "/alarm-rules", tag = "alarms", params(Paging), responses((status = OK, body = Page<NamedRule<AlarmRule>>)))]
async fn list_alarm_rules(
    State(alarms): State<Alarms>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<NamedRule<AlarmRule>>> {
    rule_routes::list(&alarms.rules, paging).await
}

/// Get an alarm rule
#[utoipa::path(get, path = "/alarm-rules/{name}", tag = "alarms", params(("name" = String, Path)), responses((status = OK, body = NamedRule<AlarmRule>)))]
async fn get_alarm_rule(State(alarms): State<Alarms>, PathKey(name): PathKey) -> TaggedRule<AlarmRule> {
    rule_routes::get(&alarms.rules, name).await
}

/// Create or replace an alarm rule
///
/// The rule applies to changes from now on. An `offline` rule raises nothing for devices that are offline already,
/// unless a backfill is asked for. A `neverSeen` rule also applies to the devices that were registered before it.
#[utoipa::path(put, path = "/alarm-rules/{name}", tag = "alarms", params(("name" = String, Path), WriteOptions, Precondition), request_body = AlarmRule, responses((status = OK, body = NamedRule<AlarmRule>)))]
async fn put_alarm_rule(
    State(alarms): State<Alarms>,
    PathKey(name): PathKey,
    Params(options): Params<WriteOptions>,
    precondition: Precondition,
    Body(body): Body<Value>,
) -> TaggedRule<AlarmRule> {
    let (rule, references) = (rule_routes::parse::<AlarmRule>(&name, body)?, alarms.references(options).await?);
    for (number, channels) in rule.channel_lists().enumerate() {
        references.check_channels(&AlarmRule::list_field(number), channels)?;
    }
    for (index, step) in rule.escalate.iter().enumerate() {
        references.check_schedule(&format!("escalate[{index}]."), step.schedule.as_ref())?;
    }
    rule_routes::write(&alarms.rules, name, options, precondition, rule).await
}

/// Delete an alarm rule
///
/// Its alarms and incidents resolve, and those who were told of them are told that too.
#[utoipa::path(delete, path = "/alarm-rules/{name}", tag = "alarms", params(("name" = String, Path), Precondition), responses((status = NO_CONTENT)))]
async fn delete_alarm_rule(
    State(alarms): State<Alarms>,
    PathKey(name): PathKey,
    precondition: Precondition,
) -> Result<StatusCode, Problem> {
    rule_routes::delete(&alarms.rules, name, precondition).await
}

/// Send a test on each of a rule's channels, those of its contacts and steps too
#[utoipa::path(post, path = "/alarm-rules/{name}/test", tag = "alarms", params(("name" = String, Path)), responses((status = OK, body = ChannelTestResults)))]
async fn test_alarm_rule(State(alarms): State<Alarms>, PathKey(name): PathKey) -> ApiResult<ChannelTestResults> {
    let policy = alarms.policy().await?;
    let rule = policy.rules.get(&name).ok_or_else(|| Problem::not_found("alarm rule", &name))?;
    let route = policy.route(&name, model::now());
    let channels = Vec::from_iter(route.channels());
    Ok(Json(
        alarms.test_channels(("alarm rule", &name), &rule.level, rule.trigger.trigger(), channels.into_iter()).await,
    ))
}
