//! Which roles may use each route, and what a scope means for it.
//!
//! A route that is not listed here is closed to every caller with a scope, and only an admin may write through it. So a
//! new route is safe until somebody opens it.

use axum::http::Method;

use super::caller::Role::{self, Admin, Operator, Reporter, Viewer};

const ANYONE: &[Role] = &[Viewer, Reporter, Operator, Admin];
const READERS: &[Role] = &[Viewer, Operator, Admin];
const REPORTERS: &[Role] = &[Reporter, Operator, Admin];
const OPERATORS: &[Role] = &[Operator, Admin];
const ADMINS: &[Role] = &[Admin];

pub struct RoutePolicy {
    pub roles: &'static [Role],
    pub reach: Reach,
}

/// Which devices a route reads or changes.
#[derive(Clone, Copy)]
pub enum Reach {
    Nothing,
    /// The one in its path. The guard answers 404 if that is outside the scope.
    Device,
    /// Those in the scope. Its handler takes a `SelectorQuery`, which is narrowed to the scope, or the `Scope` itself.
    Scope,
    /// Any. The guard refuses a caller that has a scope.
    Fleet,
}

/// `None` for signing in and out, which need no caller.
pub fn of(method: &Method, path: &str) -> Option<RoutePolicy> {
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    let (roles, reach) = match (method, path.trim_start_matches("/api/v1")) {
        (_, "/session") => return None,
        ("GET", "/access") | ("PUT", "/password") => (ANYONE, Reach::Nothing),
        ("GET", "/ingest") => (READERS, Reach::Nothing),
        ("GET", "/audit" | "/api-keys" | "/api-keys/{name}" | "/users" | "/users/{name}") => (ADMINS, Reach::Fleet),

        ("GET", "/devices/{key}" | "/devices/{key}/activity" | "/devices/{key}/history" | "/devices/{key}/latest")
        | ("GET", "/devices/{key}/rhythm" | "/devices/{key}/uptime" | "/devices/{key}/versions") => {
            (READERS, Reach::Device)
        }
        ("PATCH" | "DELETE", "/devices/{key}") => (OPERATORS, Reach::Device),

        ("GET", "/devices" | "/export" | "/stats" | "/values" | "/links" | "/events" | "/events/latest")
        | ("POST", "/status/query")
        | ("GET", "/products" | "/products/{key}" | "/products/{key}/uptime" | "/products/{key}/versions")
        | ("GET", "/availability" | "/availability/outages")
        | ("GET", "/alarms" | "/alarms/counts" | "/alarms/{id}" | "/silences" | "/silences/{id}")
        | ("GET", "/incidents" | "/incidents/{id}")
        | ("GET", "/batches" | "/batches/{id}" | "/batches/{id}/events" | "/batches/{id}/results")
        | ("GET", "/api/batch/{id}/progress")
        | ("GET", "/ota-campaigns" | "/ota-progress" | "/ota-campaigns/{name}")
        | ("GET", "/ota-campaigns/{name}/progress" | "/ota-campaigns/{name}/devices") => (READERS, Reach::Scope),

        ("POST", "/reports") | ("PUT", "/status") => (REPORTERS, Reach::Scope),

        ("PUT", "/devices/{key}")
        | ("POST", "/devices" | "/import")
        | ("POST", "/alarms/ack" | "/alarms/silence" | "/alarms/{id}/ack" | "/incidents/{id}/ack" | "/silences")
        | ("PUT" | "DELETE", "/silences/{id}")
        | ("POST", "/batches" | "/batches/{id}/cancel" | "/batches/{id}/retry" | "/batches/{id}/responses")
        | ("POST", "/ota-campaigns/{name}/pause" | "/ota-campaigns/{name}/resume") => (OPERATORS, Reach::Scope),

        (
            "POST",
            "/deliveries/replay" | "/deliveries/{id}/replay" | "/alarm-rules/{name}/test" | "/contacts/{name}/test",
        ) => (OPERATORS, Reach::Fleet),
        ("GET", _) => (READERS, Reach::Fleet),
        _ => (ADMINS, Reach::Fleet),
    };
    Some(RoutePolicy { roles, reach })
}
