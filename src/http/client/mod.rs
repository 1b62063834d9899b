//! The HTTP API client that the command line uses.
//!
//! Every wait has a timeout, and a user-supplied name is always escaped into a single path segment. An error says how
//! to fix the problem, and never contains the token.

mod endpoint;
mod error;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use reqwest::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, ETAG, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

pub use endpoint::Endpoint;
pub use error::{ClientError, ClientResult};

use super::page::{MAX_PAGE_SIZE, Page};
use crate::runtime::tls;
use endpoint::Target;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the 15 s between the keep-alive comments of an event stream.
pub const READ_TIMEOUT: Duration = Duration::from_secs(40);
/// Long, because one write may cover a whole fleet.
const WRITE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Client {
    http: reqwest::Client,
    root: Url,
}

/// A request that has not been sent yet.
#[must_use]
pub struct ApiRequest<'a> {
    client: &'a Client,
    request: ClientResult<RequestBuilder>,
    limit: Duration,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> anyhow::Result<Self> {
        Self::for_target(endpoint.resolve(|name| std::env::var(name).ok())?)
    }

    /// A client without TLS or a token, whatever the `PRESENCED_` variables say.
    pub fn plain(address: SocketAddr) -> anyhow::Result<Self> {
        Self::for_target(Target::plain(address)?)
    }

    fn for_target(target: Target) -> anyhow::Result<Self> {
        let mut headers = HeaderMap::from_iter([(CACHE_CONTROL, HeaderValue::from_static("no-cache"))]);
        if let Some(token) = &target.token {
            let mut value = HeaderValue::try_from(format!("Bearer {}", token.expose()))
                .context("the token holds a line break or another control character")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        // Following a redirect could turn a write into a `GET`, which would then seem to have succeeded.
        let mut builder = reqwest::Client::builder().redirect(redirect::Policy::none());
        builder = builder.default_headers(headers).connect_timeout(CONNECT_TIMEOUT).tls_built_in_root_certs(false);
        if target.url.scheme() == "https" {
            let [ca, cert, key] = [&target.ca_file, &target.cert_file, &target.key_file].map(Option::as_deref);
            builder = builder.use_preconfigured_tls(tls::client(ca, cert, key)?);
        }
        if target.is_loopback() {
            builder = builder.no_proxy();
        }
        Ok(Self { http: builder.build()?, root: target.url })
    }

    pub fn address(&self) -> &str {
        self.root.as_str().trim_end_matches('/')
    }

    /// Whether the daemon answers `/readyz` with a success.
    pub async fn is_ready(&self) -> bool {
        let request = self.http.get(format!("{}/readyz", self.address())).timeout(READ_TIMEOUT);
        request.send().await.is_ok_and(|response| response.status().is_success())
    }

    pub fn get(&self, path: &[&str]) -> ApiRequest<'_> {
        self.call(Method::GET, path, READ_TIMEOUT)
    }

    pub fn put(&self, path: &[&str], body: &impl Serialize) -> ApiRequest<'_> {
        self.call(Method::PUT, path, WRITE_TIMEOUT).with(|request| request.json(body))
    }

    pub fn post(&self, path: &[&str], body: &impl Serialize) -> ApiRequest<'_> {
        self.call(Method::POST, path, WRITE_TIMEOUT).with(|request| request.json(body))
    }

    pub fn patch(&self, path: &[&str], body: &impl Serialize) -> ApiRequest<'_> {
        self.call(Method::PATCH, path, WRITE_TIMEOUT).with(|request| request.json(body))
    }

    pub fn post_csv(&self, path: &[&str], text: String) -> ApiRequest<'_> {
        self.call(Method::POST, path, WRITE_TIMEOUT).with(|request| request.header(CONTENT_TYPE, "text/csv").body(text))
    }

    pub fn delete(&self, path: &[&str]) -> ApiRequest<'_> {
        self.call(Method::DELETE, path, WRITE_TIMEOUT)
    }

    /// Fetches the first `limit` items of a paged list, in as many requests as that takes.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: &impl Serialize,
        limit: usize,
    ) -> ClientResult<Page<T>> {
        let (size, mut items) = (limit.clamp(1, MAX_PAGE_SIZE), Vec::new());
        loop {
            let paging = [("page", items.len() / size + 1), ("pageSize", size)];
            let page: Page<T> = self.get(path).query(filter).query(&paging).json().await?;
            let is_last = page.items.len() < size;
            items.extend(page.items);
            if is_last || items.len() >= limit.min(page.total) {
                items.truncate(limit);
                return Ok(Page { items, total: page.total, page: 1, page_size: limit });
            }
        }
    }

    fn call(&self, method: Method, path: &[&str], limit: Duration) -> ApiRequest<'_> {
        let mut url = self.root.clone();
        // A URL cannot hold a dot segment, so the daemon takes those with a `+` before them.
        let segments = path.iter().map(|&segment| match segment {
            "." => "+.",
            ".." => "+..",
            other => other,
        });
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(["api", "v1"]).extend(segments);
        let request = match path.contains(&"") {
            true => Err(ClientError::EmptyPathSegment),
            false => Ok(self.http.request(method, url)),
        };
        ApiRequest { client: self, request, limit }
    }

    /// Awaits one step of a request, and turns its failure or timeout into a [`ClientError`].
    pub async fn with_timeout<T, E: std::error::Error + 'static>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, E>>,
    ) -> ClientResult<T> {
        match tokio::time::timeout(limit, step).await {
            Ok(outcome) => outcome.map_err(|error| ClientError::connection(self.address(), &error)),
            Err(_) => Err(ClientError::timed_out(self.address(), limit)),
        }
    }
}

impl ApiRequest<'_> {
    pub fn query(self, query: &impl Serialize) -> Self {
        self.with(|request| request.query(query))
    }

    pub fn header(self, name: &'static str, value: Option<&str>) -> Self {
        self.with(|request| value.into_iter().fold(request, |request, value| request.header(name, value)))
    }

    /// Fails unless the response has a 2xx status.
    pub async fn send(self) -> ClientResult<Response> {
        let response = self.client.with_timeout(self.limit, self.request?.send()).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.client.with_timeout(READ_TIMEOUT, response.bytes()).await?;
        Err(ClientError::from_response(self.client.address(), status, &body))
    }

    pub async fn json<T: DeserializeOwned>(self) -> ClientResult<T> {
        Ok(self.json_and_etag().await?.0)
    }

    /// The response and its `ETag`, if it has one. A 404 gives `None`.
    pub async fn tagged<T: DeserializeOwned>(self) -> ClientResult<Option<(T, Option<String>)>> {
        match self.json_and_etag().await {
            Err(ClientError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn json_and_etag<T: DeserializeOwned>(self) -> ClientResult<(T, Option<String>)> {
        let (client, response) = (self.client, self.send().await?);
        let etag = response.headers().get(ETAG).and_then(|tag| tag.to_str().ok()).map(str::to_owned);
        let body = client.with_timeout(READ_TIMEOUT, response.bytes()).await?;
        let json = serde_json::from_slice(&body);
        Ok((json.map_err(|error| ClientError::unexpected_response(client.address(), error))?, etag))
    }

    fn with(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { request: self.request.map(change), ..self }
    }
}
