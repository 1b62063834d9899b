//! Requests to the daemon.
//!
//! `get`, `put`, `post` and `delete` take a path under `/api/v1` and insist on success. `call` takes the
//! same path and gives any answer. `request` and `fetch` take a path from the root.

use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{EventStream, PATIENCE, PRODUCT, until_equal};

/// It keeps no connection, since the daemon behind a port may have been replaced.
static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy().tls_built_in_root_certs(false);
    builder.pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap()
});

#[derive(Clone)]
pub struct Http {
    pub url: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the body is JSON.
    pub json: Value,
}

impl Answer {
    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().unwrap();
        Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn success(self) -> Value {
        assert!(self.status < 300, "{} {}", self.status, self.text);
        self.json
    }
}

/// Makes `text` one segment of a path or one value of a query.
pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

impl Http {
    pub fn new(url: String) -> Self {
        Self { url, headers: Vec::new() }
    }

    pub fn anonymous(&self) -> Self {
        Self::new(self.url.clone())
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut http = self.clone();
        http.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        http.headers.push((name.to_owned(), value.to_owned()));
        http
    }

    /// For a body that is not JSON: finish the request and pass it to [`Answer::to`].
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = CLIENT.request(method.parse().unwrap(), format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    #[track_caller]
    pub fn fetch(&self, path: &str) -> Answer {
        Answer::to(self.request("GET", path))
    }

    /// A null `body` sends none.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Answer {
        let request = self.request(method, &format!("/api/v1{path}"));
        Answer::to(if body.is_null() { request } else { request.json(&body) })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, Value::Null).success()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Value {
        self.call("PUT", path, body).success()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.call("POST", path, body).success()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.call("DELETE", path, Value::Null).success()
    }

    pub fn is_ready(&self) -> bool {
        self.request("GET", "/readyz").send().is_ok_and(|response| response.status() == 200)
    }

    /// The device's details, or the problem if it is unknown.
    #[track_caller]
    pub fn device(&self, key: &str) -> Value {
        self.call("GET", &format!("/devices/{}", escaped(key)), Value::Null).json
    }

    /// Registers a device of [`PRODUCT`] with the attribute `customer`.
    #[track_caller]
    pub fn register_for(&self, device: &str, customer: &str) {
        self.put(&format!("/devices/{device}"), json!({"productKey": PRODUCT, "attributes": {"customer": customer}}));
    }

    /// Sends one snapshot that gives them all this status, and names no product.
    #[track_caller]
    pub fn set_statuses(&self, devices: &[impl AsRef<str>], status: &str) {
        self.put("/status", json!({"statuses": Value::from_iter(devices.iter().map(|key| (key.as_ref(), status)))}));
    }

    #[track_caller]
    pub fn until_status(&self, key: &str, status: &str) {
        until_equal(&format!("the status of {key}"), || self.device(key)["status"].clone(), status);
    }

    /// The sum of the series of that name, or 0. `name{label="value"}` takes those that have the label.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let (name, label) = name.trim_end_matches('}').split_once('{').unwrap_or((name, ""));
        let text = self.fetch("/metrics").text;
        let series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(label));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Opens server-sent events at a path under `/api/v1`.
    #[track_caller]
    pub fn stream(&self, path: &str) -> EventStream {
        EventStream::new(self.request("GET", &format!("/api/v1{path}")).send().unwrap().error_for_status().unwrap())
    }
}
