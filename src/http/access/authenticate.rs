//! Finds out who makes a request: from a bearer token, a trusted proxy's header or a session cookie, in that order.
//!
//! Without `http.token` the daemon listens on loopback and trusts local programs, but not web pages that are open in a
//! local browser. It refuses a foreign `Origin`, which marks a request from another site, and a foreign `Host`, which
//! marks a domain name that was pointed at loopback (DNS rebinding).

use std::borrow::Cow;
use std::net::IpAddr;

use axum::http::header::AsHeaderName;
use axum::http::uri::Authority;
use axum::http::{Extensions, HeaderMap, StatusCode, header};
use futures::future::BoxFuture;
use subtle::ConstantTimeEq;

use super::caller::{Caller, Credential, Role};
use crate::http::{Api, Problem};
use crate::runtime::settings::Secret;

pub const API_KEY_PREFIX: &str = "presenced_";
pub const SESSION_COOKIE: &str = "presenced_session";
/// A page of another site cannot add a header to a request, since the daemon allows no cross-origin requests.
const CSRF_HEADER: &str = "X-Requested-With";

/// The address that a request comes from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// The stored keys, users and sessions.
pub trait Directory: Send + Sync {
    /// Fails with a 401 unless the credential is good at this moment.
    fn look_up<'a>(&'a self, credential: &'a Credential) -> BoxFuture<'a, Result<Caller, Problem>>;
}

pub(super) async fn caller(api: &Api, headers: &HeaderMap, extensions: &Extensions) -> Result<Caller, Problem> {
    let (settings, authorization) =
        (api.access.borrow().clone(), text(headers, header::AUTHORIZATION).unwrap_or_default());
    let bearer = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let bearer = bearer.map(|(_, token)| token.trim()).unwrap_or_default();
    let is = |token: &Option<Secret>| {
        token.as_ref().is_some_and(|token| token.expose().as_bytes().ct_eq(bearer.as_bytes()).into())
    };
    let is_from_proxy = extensions.get().is_some_and(|Peer(address)| settings.trusted_proxies.contains(address));
    let named = settings.user_header.as_deref().filter(|_| is_from_proxy).and_then(|name| text(headers, name));
    let unauthorized = |detail| Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    if is(&settings.token) {
        Ok(Caller::built_in("token", Role::Admin, Credential::Token))
    } else if is(&settings.read_token) {
        Ok(Caller::built_in("read token", Role::Viewer, Credential::Token))
    } else if bearer.starts_with(API_KEY_PREFIX) {
        look_up(api, &Credential::ApiKey(bearer.into())).await
    } else if settings.token.is_none() {
        let refusal = "without http.token, the API answers only to localhost and to its own pages";
        is_local(text(headers, header::HOST).as_deref(), text(headers, header::ORIGIN).as_deref())
            .then(|| Caller::built_in("loopback", Role::Admin, Credential::Loopback))
            .ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, refusal))
    } else if let Some(name) = named.filter(|name| !name.is_empty()) {
        look_up(api, &Credential::Proxy(name.into())).await
    } else if !bearer.is_empty() {
        unauthorized("the token is not valid")
    } else if let Some(token) = session_token(headers) {
        look_up(api, &Credential::Session(token.into())).await
    } else {
        unauthorized("send a token as Authorization: Bearer <token>")
    }
}

pub(super) async fn look_up(api: &Api, credential: &Credential) -> Result<Caller, Problem> {
    api.directory.get().ok_or_else(|| Problem::unavailable("accounts are not ready"))?.look_up(credential).await
}

pub fn session_token(headers: &HeaderMap) -> Option<&str> {
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    cookies.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(SESSION_COOKIE)?.strip_prefix('=')).next()
}

pub fn require_csrf_header(headers: &HeaderMap) -> Result<(), Problem> {
    let detail = || format!("send the header {CSRF_HEADER}, which shows that no other site has caused the request");
    headers.get(CSRF_HEADER).map(drop).ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, detail()))
}

/// Of several headers of one name, a proxy adds the last.
fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<Cow<'_, str>> {
    headers.get_all(name).iter().next_back().map(|value| String::from_utf8_lossy(value.as_bytes()))
}

/// Browsers always send `Host`, so a request with none comes from a program.
fn is_local(host: Option<&str>, origin: Option<&str>) -> bool {
    let is_loopback = |authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    };
    host.is_none_or(|host| host.parse().is_ok_and(is_loopback))
        && origin.is_none_or(|origin| origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host))
}
