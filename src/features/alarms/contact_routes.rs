//! The routes for contacts.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use itertools::Itertools;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Alarms;
use super::contact::Contact;
use super::wire::ChannelTestResults;
use crate::http::{ApiResult, Body, Page, Paging, Params, PathKey, Precondition, Problem};
use crate::rules::routes::{self as rule_routes, NamedRule, TaggedRule, WriteOptions};

pub fn routes() -> OpenApiRouter<Alarms> {
    OpenApiRouter::new()
        .routes(routes!(list_contacts))
        .routes(routes!(get_contact, put_contact, delete_contact))
        .routes(routes!(test_contact))
}

/// List contacts, sorted by name
#[utoipa::path(get, path = "/contacts", tag = "alarms", params(Paging), responses((status = OK, body = Page<NamedRule<Contact>>)))]
async fn list_contacts(
    State(alarms): State<Alarms>,
    Params(paging): Params<Paging>,
) -> ApiResult<Page<NamedRule<Contact>>> {
    rule_routes::list(&alarms.contacts, paging).await
}

/// Get a contact
#[utoipa::path(get, path = "/contacts/{name}", tag = "alarms", params(("name" = String, Path)), responses((status = OK, body = NamedRule<Contact>)))]
async fn get_contact(State(alarms): State<Alarms>, PathKey(name): PathKey) -> TaggedRule<Contact> {
    rule_routes::get(&alarms.contacts, name).await
}

/// Create or replace a contact
///
/// Notifications that have not been delivered follow a channel to its new address.
#[utoipa::path(put, path = "/contacts/{name}", tag = "alarms", params(("name" = String, Path), WriteOptions, Precondition), request_body = Contact, responses((status = OK, body = NamedRule<Contact>)))]
async fn put_contact(
    State(alarms): State<Alarms>,
    PathKey(name): PathKey,
    Params(options): Params<WriteOptions>,
    precondition: Precondition,
    Body(body): Body<Value>,
) -> TaggedRule<Contact> {
    let (contact, references) = (rule_routes::parse::<Contact>(&name, body)?, alarms.references(options).await?);
    references.check_schedule("", contact.schedule.as_ref())?;
    references.check_channels("notify", &contact.notify)?;
    rule_routes::write(&alarms.contacts, name, options, precondition, contact).await
}

/// Delete a contact
///
/// One that an alarm rule names is refused with 409.
#[utoipa::path(delete, path = "/contacts/{name}", tag = "alarms", params(("name" = String, Path), Precondition), responses((status = NO_CONTENT)))]
async fn delete_contact(
    State(alarms): State<Alarms>,
    PathKey(name): PathKey,
    precondition: Precondition,
) -> Result<StatusCode, Problem> {
    let rules = alarms.rules.current().await?;
    let users =
        rules.iter().filter(|(_, rule)| rule.channel_lists().flatten().any(|it| it.contact.as_ref() == Some(&name)));
    let users = users.map(|(rule, _)| rule).take(5).join(", ");
    if !users.is_empty() {
        let detail =
            format!("the contact {:?} is used by the alarm rules {users}; remove it there first", name.as_str());
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    rule_routes::delete(&alarms.contacts, name, precondition).await
}

/// Send a test on each of a contact's channels, whatever its schedule
#[utoipa::path(post, path = "/contacts/{name}/test", tag = "alarms", params(("name" = String, Path)), responses((status = OK, body = ChannelTestResults)))]
async fn test_contact(State(alarms): State<Alarms>, PathKey(name): PathKey) -> ApiResult<ChannelTestResults> {
    let contacts = alarms.contacts.current().await?;
    let contact = contacts.get(&name).ok_or_else(|| Problem::not_found("contact", &name))?;
    Ok(Json(alarms.test_channels(("contact", &name), "info", None, contact.notify.iter()).await))
}
