//! A webhook endpoint that answers with a chosen status, and keeps every request.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;

use super::background::Background;
use super::{Port, until};

pub struct Receiver {
    /// Any other path on the port works too.
    pub url: String,
    pub port: Port,
    state: Arc<Mutex<State>>,
    server: Background,
}

/// Gives the status and the body of the answer to a request.
type Responder = Box<dyn FnMut(&Delivery) -> (u16, String) + Send>;

struct State {
    status: u16,
    reply: String,
    responder: Option<Responder>,
    requests: Vec<Delivery>,
}

#[derive(Debug, Clone)]
pub struct Delivery {
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    /// Null unless the body is JSON.
    pub json: Value,
    pub answered: u16,
}

impl Receiver {
    pub fn start() -> Self {
        let port = Port::free();
        let state =
            Arc::new(Mutex::new(State { status: 200, reply: String::new(), responder: None, requests: Vec::new() }));
        let shared = state.clone();
        let handler = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let mut state = shared.lock().unwrap();
            let json = serde_json::from_str(&body).unwrap_or_default();
            let request = Delivery { path: uri.to_string(), headers, body, json, answered: 0 };
            let usual = (state.status, state.reply.clone());
            let (answered, reply) = state.responder.as_mut().map_or(usual, |respond| respond(&request));
            state.requests.push(Delivery { answered, ..request });
            (StatusCode::from_u16(answered).unwrap(), reply)
        };
        let routes = axum::Router::new().fallback(handler);
        let server = Background::serve(&port, |listener| axum::serve(listener, routes).into_future());
        Self { url: format!("http://{}/hook", port.address()), port, state, server }
    }

    pub fn set_status(&self, status: u16) {
        self.state.lock().unwrap().status = status;
    }

    /// Sets the body of the answers.
    pub fn set_reply(&self, reply: &str) {
        self.state.lock().unwrap().reply = reply.to_owned();
    }

    /// Has each answer depend on its request.
    pub fn respond_with(&self, responder: impl FnMut(&Delivery) -> (u16, String) + Send + 'static) {
        self.state.lock().unwrap().responder = Some(Box::new(responder));
    }

    /// Every request, accepted or not.
    pub fn requests(&self) -> Vec<Delivery> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn accepted(&self) -> Vec<Delivery> {
        self.requests().into_iter().filter(|request| request.answered < 300).collect()
    }

    /// The `data` of the accepted bodies whose `type` is `kind`.
    pub fn of(&self, kind: &str) -> Vec<Value> {
        let bodies = self.accepted().into_iter().map(|request| request.json);
        bodies.filter(|body| body["type"] == kind).map(|body| body["data"].clone()).collect()
    }

    /// How many alarms the accepted bodies of that type tell of together.
    pub fn alarms_in(&self, kind: &str) -> u64 {
        self.of(kind).iter().map(|data| data["count"].as_u64().unwrap()).sum()
    }

    /// Waits for at least `count` bodies of that type, and gives their `data`.
    #[track_caller]
    pub fn until(&self, kind: &str, count: usize) -> Vec<Value> {
        until(&format!("{count} {kind} webhooks"), || self.of(kind).len() >= count);
        self.of(kind)
    }
}
