//! The routes that list and count alarms, and acknowledge or silence them, one at a time or all that match a filter.

use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Alarms;
use super::query::AlarmFilter;
use super::silence::Silence;
use super::wire::{
    Acknowledged, Acknowledgement, AlarmCounts, AlarmOrder, AlarmQuery, AlarmState, AlarmView, SilenceRequest,
    SilenceView,
};
use crate::engine::fleet::Grouping;
use crate::http::{
    ApiResult, Body, Caller, OptionalBody, Page, Paging, Params, PathKey, Problem, Scope, SelectorQuery, audit,
};

/// The most devices that a silence names one by one, which keeps it within the size of a rule.
const MAX_SILENCED_KEYS: usize = 1000;

pub fn routes() -> OpenApiRouter<Alarms> {
    OpenApiRouter::new()
        .routes(routes!(list_alarms))
        .routes(routes!(count_alarms))
        .routes(routes!(acknowledge_alarms))
        .routes(routes!(silence_alarms))
        .routes(routes!(get_alarm))
        .routes(routes!(acknowledge_alarm))
}

impl<S: Send + Sync> FromRequestParts<S> for AlarmFilter {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let SelectorQuery(selector) = SelectorQuery::from_request_parts(parts, state).await?;
        let Params(query) = Params::from_request_parts(parts, state).await?;
        Ok(Self { selector, query })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OrderQuery {
    #[serde(default)]
    #[param(inline)]
    order: AlarmOrder,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct CountQuery {
    /// `rule`, `level`, `product`, `gateway` or the name of an attribute.
    by: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Consent {
    /// Must be true if no filter is given.
    #[serde(default)]
    all: bool,
}

impl Consent {
    /// Narrows the filter to firing alarms. It refuses one that is empty by mistake.
    fn firing(self, mut filter: AlarmFilter) -> Result<AlarmFilter, Problem> {
        if filter.query.state.take() == Some(AlarmState::Resolved) {
            return Err(Problem::invalid("state: only firing alarms can be acknowledged or silenced"));
        } else if !self.all && filter.selector.is_empty() && filter.query == AlarmQuery::default() {
            return Err(Problem::invalid("all: give a filter, or all=true to mean every alarm"));
        }
        filter.query.state = Some(AlarmState::Firing);
        Ok(filter)
    }
}

/// List alarms
///
/// Firing ones come first: the unacknowledged before the others, then the severe, then the newest. A selector is tested
/// against each alarm's device as it is now.
#[utoipa::path(get, path = "/alarms", tag = "alarms", params(AlarmQuery, ("deviceKey" = Option<String>, Query, description = "Another name for `device`."), SelectorQuery, OrderQuery, Paging), responses((status = OK, body = Page<AlarmView>)))]
async fn list_alarms(
    State(alarms): State<Alarms>,
    filter: AlarmFilter,
    Params(OrderQuery { order }): Params<OrderQuery>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<AlarmView>> {
    let (listed, total) = alarms.page(&filter, order, paging.skip(), paging.size()).await?;
    Ok(Json(paging.to_page(alarms.find(&listed).await?, total)))
}

/// Count alarms by their rule, their level or an attribute of their devices
#[utoipa::path(get, path = "/alarms/counts", tag = "alarms", params(CountQuery, AlarmQuery, SelectorQuery), responses((status = OK, body = AlarmCounts)))]
async fn count_alarms(
    State(alarms): State<Alarms>,
    filter: AlarmFilter,
    Params(CountQuery { by }): Params<CountQuery>,
) -> ApiResult<AlarmCounts> {
    Grouping::new(&by).map_err(|cause| Problem::invalid(format!("by: {cause}")))?;
    Ok(Json(alarms.count_by(&filter, &by).await?))
}

/// Acknowledge every firing alarm that matches a filter
#[utoipa::path(post, path = "/alarms/ack", tag = "alarms", params(AlarmQuery, SelectorQuery, Consent), request_body = Option<Acknowledgement>, responses((status = OK, body = Acknowledged)))]
async fn acknowledge_alarms(
    State(alarms): State<Alarms>,
    filter: AlarmFilter,
    Params(consent): Params<Consent>,
    Extension(caller): Extension<Caller>,
    OptionalBody(acknowledgement): OptionalBody<Acknowledgement>,
) -> ApiResult<Acknowledged> {
    let (acknowledgement, filter) = (acknowledgement.signed_by(&caller)?, consent.firing(filter)?);
    let acknowledged = alarms.acknowledge_matching(&filter, &acknowledgement).await?;
    let comment = acknowledgement.comment;
    audit::note_facts((acknowledged > 0).then_some(
        json!({"alarms": acknowledged, "selector": filter.selector, "filter": filter.query, "comment": comment}),
    ));
    Ok(Json(Acknowledged { acknowledged }))
}

/// Silence the alarms that match a filter
///
/// It makes one silence, which also holds back later alarms that match. A silence cannot test a time or an
/// acknowledgement, so with `from`, `to` or `acknowledged` it names the devices whose alarms match now, up to 1,000.
#[utoipa::path(post, path = "/alarms/silence", tag = "alarms", params(AlarmQuery, SelectorQuery, Consent), request_body = SilenceRequest, responses((status = CREATED, body = SilenceView)))]
async fn silence_alarms(
    State(alarms): State<Alarms>,
    filter: AlarmFilter,
    Params(consent): Params<Consent>,
    scope: Scope,
    Body(request): Body<SilenceRequest>,
) -> Result<(StatusCode, Json<SilenceView>), Problem> {
    let filter = consent.firing(filter)?;
    let mut silence = Silence::of(&filter, request);
    let AlarmQuery { from, to, acknowledged, .. } = filter.query;
    if from.is_some() || to.is_some() || acknowledged.is_some() {
        silence.device_keys = alarms.matching(&filter).await?.into_iter().map(|(device, _)| device).collect();
        if !(1..=MAX_SILENCED_KEYS).contains(&silence.device_keys.len()) {
            return Err(Problem::invalid(format!(
                "the alarms of {} devices match, and a filter by time or acknowledgement can silence 1 to \
                 {MAX_SILENCED_KEYS}; filter by attribute, rule or level instead",
                silence.device_keys.len()
            )));
        }
    }
    alarms.confine(&mut silence, &scope)?;
    let (id, silence) = alarms.add_silence(silence, None).await?;
    Ok((StatusCode::CREATED, Json(SilenceView { id, silence })))
}

/// Get an alarm
#[utoipa::path(get, path = "/alarms/{id}", tag = "alarms", params(("id" = String, Path)), responses((status = OK, body = AlarmView)))]
async fn get_alarm(State(alarms): State<Alarms>, scope: Scope, PathKey(id): PathKey) -> ApiResult<AlarmView> {
    let found = alarms.find_by_id(&id).await?;
    found
        .filter(|alarm| scope.has(&alarms.fleet.index(), &alarm.device_key))
        .map(Json)
        .ok_or_else(|| Problem::not_found("alarm", &id))
}

/// Acknowledge a firing alarm
///
/// The alarm keeps firing until its device recovers. Only the first acknowledgement is recorded.
#[utoipa::path(post, path = "/alarms/{id}/ack", tag = "alarms", params(("id" = String, Path)), request_body = Option<Acknowledgement>, responses((status = OK, body = AlarmView)))]
async fn acknowledge_alarm(
    State(alarms): State<Alarms>,
    PathKey(id): PathKey,
    scope: Scope,
    Extension(caller): Extension<Caller>,
    OptionalBody(acknowledgement): OptionalBody<Acknowledgement>,
) -> ApiResult<AlarmView> {
    let acknowledgement = acknowledgement.signed_by(&caller)?;
    let Json(alarm) = get_alarm(State(alarms.clone()), scope.clone(), PathKey(id.clone())).await?;
    let facts = json!({"acknowledged": true, "deviceKey": alarm.device_key, "comment": acknowledgement.comment});
    let count = alarms.acknowledge(vec![(alarm.device_key, alarm.id)], &acknowledgement).await?;
    audit::note_facts((count > 0).then_some(facts));
    let alarm = get_alarm(State(alarms), scope, PathKey(id.clone())).await?;
    match alarm.state {
        AlarmState::Firing => Ok(alarm),
        AlarmState::Resolved => Err(Problem::new(StatusCode::CONFLICT, format!("alarm {id} has already resolved"))),
    }
}
