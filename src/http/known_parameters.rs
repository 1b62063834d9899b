//! Middleware that refuses a query parameter which its route does not have. Ignoring a misspelt filter would answer
//! for the whole fleet.
//!
//! The parameters come from the OpenAPI document, so a new route is covered as soon as it declares them.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use utoipa::openapi::path::{Operation, Parameter, ParameterIn};
use utoipa::openapi::{OpenApi, RefOr};

use super::problem::Problem;
use super::selector::ATTRIBUTES;
use crate::model::ATTRIBUTE_PREFIX;

/// How the parameters that select by an attribute are listed, here and in a refusal.
const ANY_ATTRIBUTE: &str = "attr.<name>";

/// The names of each route's query parameters, by its path and its method.
#[derive(Clone)]
pub struct KnownParameters(Arc<HashMap<(String, Method), Vec<String>>>);

impl KnownParameters {
    pub fn new(description: &OpenApi) -> Self {
        let names = |operation: &Operation| {
            let parameters = operation.parameters.iter().flatten();
            let name = |parameter: &RefOr<Parameter>| match parameter {
                RefOr::T(Parameter { name, parameter_in: ParameterIn::Query, .. }) => {
                    Some(if name == ATTRIBUTES { ANY_ATTRIBUTE.into() } else { name.clone() })
                }
                _ => None,
            };
            parameters.filter_map(name).collect()
        };
        let mut routes = HashMap::new();
        for (path, item) in &description.paths.paths {
            let operations = [
                (Method::GET, &item.get),
                (Method::HEAD, &item.get),
                (Method::PUT, &item.put),
                (Method::PATCH, &item.patch),
                (Method::POST, &item.post),
                (Method::DELETE, &item.delete),
            ];
            for (method, operation) in operations {
                routes.extend(operation.as_ref().map(|operation| ((path.clone(), method), names(operation))));
            }
        }
        Self(Arc::new(routes))
    }
}

pub async fn refuse_others(
    State(KnownParameters(routes)): State<KnownParameters>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if let Some(query) = request.uri().query()
        && let Some(known) = routes.get(&(path.as_str().to_owned(), request.method().clone()))
    {
        for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
            let listed_as = if name.starts_with(ATTRIBUTE_PREFIX) { ANY_ATTRIBUTE } else { &name };
            // Clients add a parameter such as `_=1700000000` to get past caches.
            if !name.starts_with('_') && !known.iter().any(|known| known == listed_as) {
                let advice =
                    if known.is_empty() { "it takes none".into() } else { format!("use {}", known.join(", ")) };
                return Err(Problem::invalid(format!("{name:.100}: this route has no such parameter; {advice}")));
            }
        }
    }
    Ok(next.run(request).await)
}
