//! The errors of an API request, with messages for the person who typed the command.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use reqwest::StatusCode;

use crate::http::Problem;

pub type ClientResult<T> = Result<T, ClientError>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The connection failed or timed out.
    #[error("{0}")]
    Connection(String),
    #[error("{detail}")]
    Refused { status: StatusCode, detail: String },
    #[error("{address} does not answer as presenced {} does ({cause}); check --url", env!("CARGO_PKG_VERSION"))]
    UnexpectedResponse { address: String, cause: String },
    #[error("\"\" cannot be part of a URL")]
    EmptyPathSegment,
}

impl ClientError {
    /// Whether the same request may work later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Connection(_) => true,
            Self::Refused { status, .. } => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            Self::UnexpectedResponse { .. } | Self::EmptyPathSegment => false,
        }
    }

    pub(super) fn connection(address: &str, error: &(dyn Error + 'static)) -> Self {
        let cause = anyhow::Chain::new(error).last().unwrap_or(error);
        let kind = cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        Self::Connection(if kind == Some(std::io::ErrorKind::ConnectionRefused) {
            format!("no daemon is running at {address}; start one with `presenced serve`, or name another with --url")
        } else if cause.to_string().contains("UnknownIssuer") {
            format!("the certificate of {address} is from an unknown authority; name that with --ca-file")
        } else {
            format!("the connection to {address} failed: {cause}")
        })
    }

    pub(super) fn timed_out(address: &str, limit: Duration) -> Self {
        Self::Connection(format!("{address} gave no answer in {} s", limit.as_secs()))
    }

    pub fn unexpected_response(address: &str, cause: impl Display) -> Self {
        Self::UnexpectedResponse { address: address.to_owned(), cause: cause.to_string() }
    }

    pub(super) fn from_response(address: &str, status: StatusCode, body: &[u8]) -> Self {
        let detail = match serde_json::from_slice(body) {
            _ if status == StatusCode::UNAUTHORIZED => {
                format!("{address} needs a valid token; give it with --token-file, --token or PRESENCED_TOKEN")
            }
            Ok(Problem { detail, .. }) => detail,
            // A reverse proxy answers like this while the daemon behind it is down.
            Err(_) if status.is_server_error() => format!("{address} answered {status}"),
            Err(_) => return Self::unexpected_response(address, status),
        };
        Self::Refused { status, detail }
    }
}
