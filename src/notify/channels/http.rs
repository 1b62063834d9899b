//! The HTTP client of the channels, and what a status means for a delivery.

use std::sync::{Arc, OnceLock};

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect};
use serde_json::Value;

use super::{SendError, SendResult};
use crate::model::DurationMs;
use crate::notify::template::parse_url;

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// Cheap to clone.
#[derive(Clone)]
pub(super) struct HttpClient {
    timeout: DurationMs,
    /// Built at first use, because building it reads the system's certificates.
    client: Arc<OnceLock<Result<Client, SendError>>>,
}

pub(super) struct Answer {
    pub status: StatusCode,
    retry_after: Option<DurationMs>,
    /// An error if the connection broke after the status had arrived.
    body: Result<Vec<u8>, SendError>,
}

impl HttpClient {
    pub fn new(timeout: DurationMs) -> Self {
        Self { timeout, client: Arc::default() }
    }

    pub async fn post_json(&self, url: &str, body: &Value) -> Result<Answer, SendError> {
        let url = parse_url(url).map_err(SendError::Permanent)?;
        self.send(|client| client.post(url).json(body)).await
    }

    pub async fn send(&self, request: impl FnOnce(&Client) -> RequestBuilder) -> Result<Answer, SendError> {
        let response = request(&self.client()?).send().await.map_err(|error| self.unavailable(error))?;
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        // The body is read even if nothing is expected of it, so that the connection can be used again.
        let (status, body) = (response.status(), read_body(response).await.map_err(|error| self.unavailable(error)));
        Ok(Answer { status, retry_after, body })
    }

    fn client(&self) -> Result<Client, SendError> {
        let build = || {
            let builder = Client::builder().redirect(redirect::Policy::none()).timeout(self.timeout.duration());
            let builder =
                builder.user_agent(concat!("presenced/", env!("CARGO_PKG_VERSION"))).pool_max_idle_per_host(2);
            builder.build().map_err(|error| self.unavailable(error))
        };
        self.client.get_or_init(build).clone()
    }

    fn unavailable(&self, error: reqwest::Error) -> SendError {
        let why = match error.is_timeout() {
            true => format!("the endpoint did not answer within {}", self.timeout),
            false => format!("cannot reach the endpoint: {}", anyhow::Error::new(error.without_url()).root_cause()),
        };
        SendError::Retry(why)
    }
}

impl Answer {
    /// Succeeds if the status is 2xx. `detail`, unless it is empty, is added to an error.
    pub fn check_status(&self, detail: &str) -> SendResult {
        let status = self.status;
        let answered = format!("the endpoint answered {status}{}{detail}", if detail.is_empty() { "" } else { ": " });
        if status.is_success() {
            Ok(())
        } else if status.is_redirection() {
            Err(SendError::Refused(format!("{answered}, and redirects are not followed")))
        } else if status.is_server_error()
            || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
        {
            Err(match self.retry_after {
                Some(delay) => SendError::RetryAfter(answered, delay),
                None => SendError::Retry(answered),
            })
        } else {
            Err(SendError::Refused(answered))
        }
    }

    /// Null unless the body is JSON.
    pub fn json(&self) -> Result<Value, SendError> {
        Ok(serde_json::from_slice(self.body.as_ref().map_err(Clone::clone)?).unwrap_or_default())
    }

    /// Empty unless the body is text.
    pub fn text(&self) -> &str {
        str::from_utf8(self.body.as_deref().unwrap_or_default()).unwrap_or_default()
    }
}

/// Checks the URL in a channel's `field`.
pub(super) fn check_url(field: &str, text: &str) -> Result<(), String> {
    parse_url(text).map(drop).map_err(|why| format!("{field}: {why}"))
}

async fn read_body(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < MAX_ANSWER_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
