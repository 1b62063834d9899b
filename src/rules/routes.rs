//! The list, get, put and delete handlers that every kind of rule shares. No response contains a secret, not even one
//! that was just sent.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{Rule, RuleError, Rules};
use crate::http::{ApiResult, ETag, Page, Paging, Precondition, Problem, Tagged, parse_json};
use crate::model::Key;

pub type TaggedRule<R> = Result<Tagged<NamedRule<R>>, Problem>;

/// A rule under its name, with masks in place of its secrets. It can be written back as it is.
#[derive(Serialize, ToSchema)]
#[schema(as = Shown)]
pub struct NamedRule<R> {
    pub name: Key,
    #[serde(flatten)]
    pub rule: R,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", default)]
#[into_params(parameter_in = Query)]
pub struct WriteOptions {
    /// Only validate the rule, and answer with what would be stored.
    pub dry_run: bool,
}

pub async fn list<R: Rule>(rules: &Rules<R>, paging: Paging) -> ApiResult<Page<NamedRule<R>>> {
    let set = rules.current().await?;
    let masked = set.iter().filter_map(|(name, _)| Some(NamedRule { name: name.clone(), rule: set.masked(name)? }));
    Ok(Json(paging.paginate(masked.collect())))
}

pub async fn get<R: Rule>(rules: &Rules<R>, name: Key) -> TaggedRule<R> {
    let rule = rules.current().await?.masked(&name).ok_or_else(|| Problem::not_found(R::KIND.noun, &name))?;
    Ok(Tagged(ETag::of(&rule), NamedRule { name, rule }))
}

pub async fn put<R: Rule>(
    rules: &Rules<R>,
    name: Key,
    options: WriteOptions,
    precondition: Precondition,
    body: Value,
) -> TaggedRule<R> {
    let rule = parse(&name, body)?;
    write(rules, name, options, precondition, rule).await
}

/// Like [`put`], for a caller that has looked at the rule first.
pub async fn write<R: Rule>(
    rules: &Rules<R>,
    name: Key,
    options: WriteOptions,
    precondition: Precondition,
    rule: R,
) -> TaggedRule<R> {
    let replace = |old: Option<R>| precondition.check(old.as_ref().map(ETag::of)).map(|()| rule.clone());
    let rule = rules.update(&name, options.dry_run, replace).await?;
    Ok(Tagged(ETag::of(&rule), NamedRule { name, rule }))
}

pub async fn delete<R: Rule>(rules: &Rules<R>, name: Key, precondition: Precondition) -> Result<StatusCode, Problem> {
    let existed = match precondition.is_given() {
        true => rules.delete_if(&name, |old| precondition.check(old.as_ref().map(ETag::of))).await?,
        false => rules.delete(&name).await?,
    };
    if existed { Ok(StatusCode::NO_CONTENT) } else { Err(Problem::not_found(R::KIND.noun, &name)) }
}

pub fn parse<R: Rule>(name: &str, body: Value) -> Result<R, Problem> {
    let Value::Object(mut fields) = body else { return Err(Problem::invalid("the body must be a JSON object")) };
    if fields.remove("name").is_some_and(|given| given != name) {
        return Err(Problem::invalid("name: it differs from the name in the path; leave it out"));
    }
    // From a `Value`, serde could not pass a number of 20 digits to a flattened field. From text it can.
    parse_json(Value::Object(fields).to_string().as_bytes())
}

impl From<RuleError> for Problem {
    fn from(error: RuleError) -> Self {
        match error {
            RuleError::Invalid(detail) => Self::invalid(detail),
            RuleError::Store(error) => error.into(),
        }
    }
}
