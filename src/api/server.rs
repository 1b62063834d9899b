//! The listener. It runs from the start, and answers 503 with the cause until the API can work.

use std::sync::{Arc, OnceLock};

use anyhow::Context;
use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tower_service::Service;

use super::problem::Problem;
use super::{Closing, Health, Services};
use crate::config::HttpSettings;
use crate::runtime::Task;

/// Cheap to clone.
#[derive(Clone)]
pub struct Server {
    health: Health,
    api: Arc<OnceLock<Router>>,
    pub closing: Closing,
}

impl Server {
    pub fn new(health: Health) -> Self {
        Self { health, api: Arc::default(), closing: Closing::new() }
    }

    pub async fn bind(settings: &HttpSettings) -> anyhow::Result<TcpListener> {
        let address = settings.listen;
        let bound = TcpListener::bind(address).await;
        bound.with_context(|| format!("http.listen: cannot listen on {address}; free it or choose another address"))
    }

    pub fn open_api(&self, services: Services) {
        self.health.fleet.get_or_init(|| services.fleet.clone());
        self.api.get_or_init(|| super::router(services));
    }

    pub async fn run(self, listener: TcpListener, task: Task) -> anyhow::Result<()> {
        let closing = self.closing.clone();
        let routes = self.health.clone().routes().fallback(async move |request: Request| self.forward(request).await);
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let serving =
            axum::serve(listener, routes).with_graceful_shutdown(closing.clone().cancelled_owned()).into_future();
        tokio::pin!(serving);
        if let Some(ended) = task.wait(&mut serving).await {
            return Ok(ended?);
        }
        closing.cancel();
        // A client that never finishes its request must not use up the time for draining.
        tokio::time::timeout(std::time::Duration::from_secs(2), serving).await.ok();
        Ok(())
    }

    async fn forward(&self, request: Request) -> Response {
        match self.api.get() {
            Some(api) => api.clone().call(request).await.into_response(),
            None => Problem::unavailable(self.health.unready().unwrap_or_default()).into_response(),
        }
    }
}
