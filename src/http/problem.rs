//! Error responses in the format of RFC 9457 (problem details). Each error type is mapped to its status code in one
//! `From` impl.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder};

use crate::redis::StoreError;

/// The faults of 20 rows of an import fit.
const MAX_DETAIL_BYTES: usize = 8000;

pub type ApiResult<T> = Result<Json<T>, Problem>;

/// An error response, in the format of RFC 9457.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Problem {
    // The client reads only `detail`, and also accepts an error body that has nothing else.
    #[serde(rename = "type", default)]
    #[schema(required = true)]
    kind: String,
    #[serde(default)]
    #[schema(required = true)]
    title: String,
    #[serde(default)]
    #[schema(required = true)]
    status: u16,
    /// The cause and, where there is one, the fix.
    pub(super) detail: String,
    /// The field or parameter at fault, such as `notify[0].webhook`. `detail` then starts with it and a colon.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        let mut detail = detail.into();
        // A parser's message may quote a value of any length.
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
        Self { kind: "about:blank".into(), title: title.into(), status: status.as_u16(), detail, field: None }
    }

    /// If one field is at fault, `detail` should start with its name and a colon.
    pub fn invalid(detail: impl Into<String>) -> Self {
        let problem = Self::new(StatusCode::BAD_REQUEST, detail);
        let field = problem.detail.split_once(": ").map(|(field, _)| field).filter(|field| !field.contains(' '));
        Self { field: field.map(str::to_owned), ..problem }
    }

    pub(super) fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn not_found(what: &str, name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {what} {name:?}"))
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Limit(_) | StoreError::Conflict(_) => Self::new(StatusCode::CONFLICT, error.to_string()),
            StoreError::Stale => Self::new(StatusCode::PRECONDITION_FAILED, error.to_string()),
            _ => Self::unavailable(error.to_string()),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status();
        let mut response = (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(self)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

pub async fn no_such_route() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")
}

pub async fn no_such_method() -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
}

/// Adds [`Problem`] as the default response of every operation, so that handlers need not each declare it. OpenAPI
/// requires a description of every response, so those that have none get the name of their status.
pub fn describe_errors(description: &mut OpenApi) {
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let error = ResponseBuilder::new().description("An error").content("application/problem+json", content).build();
    for path in description.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.put, &mut path.patch, &mut path.post, &mut path.delete].into_iter().flatten()
        {
            for (status, response) in &mut operation.responses.responses {
                if let RefOr::T(response) = response
                    && response.description.is_empty()
                {
                    let reason = status.parse().ok().and_then(|status: StatusCode| status.canonical_reason());
                    response.description = reason.unwrap_or("The answer").into();
                }
            }
            operation.responses.responses.insert("default".into(), error.clone().into());
        }
    }
}
