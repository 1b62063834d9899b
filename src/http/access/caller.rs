//! Who makes a request, with which role and scope.

use axum::http::StatusCode;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::http::Problem;
use crate::model::Selector;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads.
    Viewer,
    /// Only posts reports and statuses.
    Reporter,
    /// Reads and reports, and also edits devices, handles alarms and sends commands.
    Operator,
    /// Does everything.
    Admin,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Reporter => "reporter",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }
}

/// What a key or a user may do.
#[derive(Debug, Clone, PartialEq)]
pub struct Grant {
    pub role: Role,
    pub scope: Option<Selector>,
}

/// How a caller has proved who it is. It has no `Debug`, since it may hold a secret.
#[derive(Clone, PartialEq)]
pub enum Credential {
    /// No `http.token` is set, and the request comes from this machine.
    Loopback,
    /// `http.token` or `http.read_token`.
    Token,
    ApiKey(String),
    Session(String),
    /// The user whom a trusted proxy has named.
    Proxy(String),
}

impl Credential {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Loopback => "loopback",
            Self::Token => "token",
            Self::ApiKey(_) => "key",
            Self::Session(_) => "session",
            Self::Proxy(_) => "proxy",
        }
    }

    /// Whether it is looked up in Redis, and so can be revoked.
    pub(super) fn is_stored(&self) -> bool {
        !matches!(self, Self::Loopback | Self::Token)
    }

    /// Whether a browser adds it by itself, even to a request that another site has caused.
    pub fn is_sent_by_browser(&self) -> bool {
        matches!(self, Self::Session(_) | Self::Proxy(_))
    }
}

#[derive(Clone, PartialEq)]
pub struct Caller {
    /// The name of a key or a user, or one in parentheses such as `(token)`.
    pub name: String,
    pub grant: Grant,
    pub credential: Credential,
}

impl Caller {
    pub(super) fn built_in(name: &str, role: Role, credential: Credential) -> Self {
        Self { name: format!("({name})"), grant: Grant { role, scope: None }, credential }
    }

    /// The name to record as the author of an action. For a signed-in user it is always the user's own. For any other
    /// caller it is `given`, or else the name of its API key.
    pub fn sign(&self, given: Option<String>) -> Option<String> {
        let own = self.credential.is_stored().then(|| self.name.clone());
        if self.credential.is_sent_by_browser() { own } else { given.or(own) }
    }

    pub(super) fn refusal(&self, allowed: &[Role]) -> Problem {
        let needed = allowed.iter().map(|role| role.name()).join(" or ");
        let detail = match self.credential {
            Credential::Token => format!("this token may only read, and this needs the role {needed}"),
            _ => format!("this needs the role {needed}, and that of {} is {}", self.name, self.grant.role.name()),
        };
        Problem::new(StatusCode::FORBIDDEN, detail)
    }
}
