//! The devices that a caller may see and act on.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use crate::engine::fleet::{Fleet, Index};
use crate::http::Problem;
use crate::model::{Candidate, Key, Selector};

/// The caller's scope. Without one, every method lets everything through.
#[derive(Clone)]
pub struct Scope(Selector);

impl Scope {
    pub(super) fn new(selector: Option<Selector>) -> Self {
        Self(selector.unwrap_or_default())
    }

    /// Validates the scope of a key or a user. An error starts with the field at fault.
    pub fn check(selector: &Selector) -> Result<(), String> {
        let Selector { status, enabled, keyword, q, .. } = selector;
        if status.is_some() || enabled.is_some() || !keyword.is_empty() || !q.is_empty() || selector.is_empty() {
            return Err(
                "scope: give a product, a gateway, tags or attributes, and nothing else; or leave it out".into()
            );
        }
        if let Some((name, _)) = selector.attributes.iter().find(|(_, value)| value.is_empty()) {
            return Err(format!("scope: the attribute {name} has no value"));
        }
        selector.check().map_err(|cause| format!("scope.{cause}"))
    }

    pub fn is_limited(&self) -> bool {
        !self.0.is_empty()
    }

    /// Selects all of its devices.
    pub fn selector(&self) -> &Selector {
        &self.0
    }

    /// Selects those of the selector's devices that are in the scope.
    pub fn narrow(&self, selector: Selector) -> Selector {
        selector.within(&self.0).unwrap_or_else(Selector::nothing)
    }

    /// Like [`Scope::narrow`], for a selector that is to be stored. It refuses one that contradicts the scope.
    pub fn confine(&self, selector: Selector) -> Result<Selector, Problem> {
        selector.within(&self.0).ok_or_else(|| Self::refusal("this selects no device in the scope"))
    }

    /// Whether the selector can never select a device outside the scope.
    pub fn covers(&self, selector: &Selector) -> bool {
        selector.clone().within(&self.0).as_ref() == Some(selector)
    }

    pub fn admits(&self, device: Candidate) -> bool {
        self.0.matches(device)
    }

    /// A device that does not exist is outside every scope.
    pub fn has(&self, index: &Index, device: &str) -> bool {
        !self.is_limited() || index.matches(&self.0, device)
    }

    pub fn require_device(&self, fleet: &Fleet, device: &str) -> Result<(), Problem> {
        if self.has(&fleet.index(), device) { Ok(()) } else { Err(Problem::not_found("device", device)) }
    }

    /// A product is in the scope while one of its devices is.
    pub fn require_product(&self, fleet: &Fleet, product: &Key) -> Result<(), Problem> {
        let is_in =
            !self.is_limited() || fleet.index().count(&self.narrow(Selector::of_product(product.clone()))).total() > 0;
        if is_in { Ok(()) } else { Err(Problem::not_found("product", product)) }
    }

    /// Keeps the idempotency keys of different scopes apart.
    pub fn qualify(&self, key: &[u8]) -> Vec<u8> {
        if self.is_limited() { [serde_json::json!(self.0).to_string().as_bytes(), key].concat() } else { key.into() }
    }

    pub fn refusal(cause: impl std::fmt::Display) -> Problem {
        Problem::new(StatusCode::FORBIDDEN, format!("your access is limited to a scope, and {cause}"))
    }
}

impl<S: Sync> FromRequestParts<S> for Scope {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, "the route has no caller"))
    }
}
