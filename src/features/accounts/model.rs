//! Keys and users as they are stored, and the JSON of their routes.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::engine::ingest::TopicRouter;
use crate::http::{Grant, Role, Scope};
use crate::model::{DurationMs, Key, Millis, Selector, flattened};
use crate::notify::SecretField;
use crate::rules::{Rule, RuleKind};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    pub role: Role,
    pub scope: Option<Selector>,
    #[schema(value_type = i64)]
    pub created_at: Millis,
    #[schema(value_type = Option<i64>)]
    pub expires_at: Option<Millis>,
    /// The token is random and long, so a fast hash protects it as well as a slow one would.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schema(ignore)]
    pub hash: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewApiKey {
    pub name: Key,
    pub role: Role,
    /// Limits it to the devices with this product, gateway, tags or attributes.
    #[serde(default, deserialize_with = "strict_scope")]
    pub scope: Option<Selector>,
    #[schema(value_type = Option<i64>)]
    pub expires_at: Option<Millis>,
    /// In place of `expiresAt`.
    pub expires_in: Option<DurationMs>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub role: Role,
    /// Limits the user to the devices with this product, gateway, tags or attributes.
    #[serde(default, deserialize_with = "strict_scope")]
    pub scope: Option<Selector>,
    /// It is stored as a hash, and shown as a mask. If it is left out, the stored one stays. A user whom a proxy names
    /// needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
}

/// A misspelt field would otherwise be ignored, and so make the scope wider than was meant.
fn strict_scope<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Selector>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        #[serde(flatten, deserialize_with = "flattened")]
        selector: Selector,
    }
    Ok(Option::<Strict>::deserialize(deserializer)?.map(|strict| strict.selector))
}

impl User {
    pub fn grant(&self) -> Grant {
        Grant { role: self.role, scope: self.scope.clone() }
    }
}

impl Rule for ApiKey {
    const KIND: RuleKind = RuleKind { noun: "API key", limit: 1000 };

    fn check(&self, _: &TopicRouter) -> Result<(), String> {
        if self.expires_at.is_some_and(|at| at <= self.created_at) {
            return Err("expiresAt: it must be in the future; times are Unix milliseconds".into());
        }
        self.scope.as_ref().map_or(Ok(()), Scope::check)
    }

    fn hide_internals(&mut self) {
        self.hash.clear();
    }
}

impl Rule for User {
    const KIND: RuleKind = RuleKind { noun: "user", limit: 1000 };

    fn check(&self, _: &TopicRouter) -> Result<(), String> {
        self.scope.as_ref().map_or(Ok(()), Scope::check)
    }

    fn inherit(&mut self, old: Option<&Self>) {
        self.password = self.password.take().or_else(|| old?.password.clone());
    }

    fn secrets(&mut self) -> Vec<SecretField<'_>> {
        self.password.iter_mut().map(|hash| SecretField::text("password".into(), hash, "")).collect()
    }
}

/// 256 random bits, as text that needs no escaping in a header or a cookie.
pub fn new_token() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// The SHA-256 of a token, which is stored in its place.
pub fn fingerprint(token: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, token.as_bytes()))
}
