//! Reads a [`Selector`] from the query string.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn, ParameterStyle};
use utoipa::openapi::{ArrayBuilder, Object, ObjectBuilder, Ref, RefOr, Required, Schema, Type};

use super::Scope;
use super::problem::Problem;
use crate::model::{ATTRIBUTE_PREFIX, Attributes, Key, Selector, Status};

/// The selector in a request's query, narrowed to the caller's scope. As a route's `params`, it lists those parameters
/// in the OpenAPI document.
pub struct SelectorQuery(pub Selector);

impl<S: Sync> FromRequestParts<S> for SelectorQuery {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let mut selector = Selector::default();
        for (name, value) in url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
            add(&mut selector, &name, &value).map_err(|cause| Problem::invalid(format!("{name}: {cause}")))?;
        }
        selector.check().map_err(Problem::invalid)?;
        Ok(Self(Scope::from_request_parts(parts, state).await?.narrow(selector)))
    }
}

/// Ignores a parameter that is no part of a selector. `known_parameters` has refused those that the route does not have.
fn add(selector: &mut Selector, name: &str, value: &str) -> Result<(), String> {
    let key = || Key::new(value).map_err(|error| error.to_string());
    let is_first = match (name.strip_prefix(ATTRIBUTE_PREFIX), name) {
        (Some(_), _) if selector.attributes.iter().len() == Attributes::MAX_PER_DEVICE => {
            return Err(format!("a device has at most {} attributes", Attributes::MAX_PER_DEVICE));
        }
        (Some(attribute), _) => {
            Attributes::check_name(attribute).and(Attributes::check_value(value))?;
            selector.attributes.insert(attribute, value)
        }
        // HTML forms also send the fields that were left blank.
        _ if value.is_empty() => true,
        (_, "product") => selector.product_key.replace(key()?).is_none(),
        (_, "gateway") => selector.gateway.replace(key()?).is_none(),
        (_, "status") => {
            let status = Status::deserialize(StrDeserializer::<Error>::new(value));
            selector.status.replace(status.map_err(|_| "use online, offline or unstable")?).is_none()
        }
        (_, "enabled") => selector.enabled.replace(value.parse().map_err(|_| "use true or false")?).is_none(),
        (_, "keyword") => std::mem::replace(&mut selector.keyword, value.into()).is_empty(),
        (_, "q") => std::mem::replace(&mut selector.q, value.into()).is_empty(),
        (_, "tag") => {
            selector.tags.push(value.into());
            true
        }
        _ => true,
    };
    if is_first { Ok(()) } else { Err("it is given twice, and only tag may be repeated".into()) }
}

impl IntoParams for SelectorQuery {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let named = |name: &str| RefOr::<Schema>::from(Ref::from_schema_name(name));
        let plain = |kind: Type| RefOr::<Schema>::from(Object::with_type(kind));
        let parameters = [
            ("status", named("Status"), "A status, by its name or its numeric code."),
            ("product", named("Key"), "The devices' product."),
            ("tag", ArrayBuilder::new().items(plain(Type::String)).into(), "A tag. If repeated, all of them."),
            ("gateway", named("Key"), "The gateway that the devices are behind."),
            ("keyword", plain(Type::String), "Part of the key, in any case."),
            ("q", plain(Type::String), "Part of the key, the name or an alias, in any case."),
            ("enabled", plain(Type::Boolean), "Whether the devices are enabled."),
        ];
        let describe = |(name, schema, description): (&str, _, &str)| {
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Query);
            parameter.required(Required::False).description(Some(description)).schema(Some(schema))
        };
        let attributes = describe((
            ATTRIBUTES,
            ObjectBuilder::new().additional_properties(Some(plain(Type::String))).into(),
            "Each entry is sent as a parameter of its own: `{\"attr.site\": \"s7\"}` as `attr.site=s7`. A name is `attr.` \
             and the name of an attribute. An empty value selects the devices that lack it.",
        ));
        let attributes = attributes.style(Some(ParameterStyle::Form)).explode(Some(true));
        parameters.map(describe).into_iter().chain([attributes]).map(ParameterBuilder::build).collect()
    }
}

/// In the OpenAPI document, the object that stands for every parameter that starts with [`ATTRIBUTE_PREFIX`]. A request
/// never has this name itself.
pub(super) const ATTRIBUTES: &str = "attr";
