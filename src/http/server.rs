//! Accepts HTTP connections. The server runs from the start of the daemon, and answers API requests with a 503 and
//! its cause until the API is ready.
//!
//! Each connection has its own task from the moment it is accepted, so a slow client delays no other.

use std::error::Error;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use futures::TryFutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;
use utoipa_axum::router::OpenApiRouter;

use super::health::Health;
use super::problem::Problem;
use super::streams::CutOff;
use super::{Api, Peer};
use crate::runtime::settings::HttpSettings;
use crate::runtime::{Task, lock, tls};

/// Limits a TLS handshake, and also the wait for each request's headers, including the idle time before the request.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
#[cfg(target_os = "linux")]
const WRITE_TIMEOUT_MILLIS: u32 = 60_000;
/// Clients beyond this number wait to be accepted.
const MAX_CONNECTIONS: u32 = 4096;
/// How long open connections get to finish at shutdown. A client that never completes its request must not use up the
/// time that the daemon has for stopping.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Cheap to clone.
#[derive(Clone)]
pub struct Server {
    health: Health,
    tls: watch::Sender<Option<TlsAcceptor>>,
    pub access: watch::Sender<Arc<HttpSettings>>,
    api: Arc<OnceLock<Router>>,
    /// Cancelled when the server stops, which ends open connections and streams.
    pub closing: CancellationToken,
}

impl Server {
    pub fn new(health: Health, settings: &HttpSettings, tls: Option<TlsAcceptor>) -> Self {
        let (tls, access) = (watch::Sender::new(tls), watch::Sender::new(Arc::new(settings.clone())));
        Self { health, tls, access, api: Arc::default(), closing: CancellationToken::new() }
    }

    /// Takes new tokens for the next request, and new certificates for the next connection.
    pub fn reload(&self, settings: &HttpSettings) -> anyhow::Result<()> {
        self.tls.send_replace(Self::tls(settings)?);
        self.access.send_replace(Arc::new(settings.clone()));
        Ok(())
    }

    /// `None` unless the settings ask for HTTPS.
    pub fn tls(settings: &HttpSettings) -> anyhow::Result<Option<TlsAcceptor>> {
        let files = settings.cert_file.as_ref().zip(settings.key_file.as_ref());
        let config = files.map(|(cert, key)| tls::server(cert, key, settings.client_ca_file.as_deref()));
        Ok(config.transpose().context("http: cannot set up TLS")?.map(|config| Arc::new(config).into()))
    }

    pub async fn bind(settings: &HttpSettings) -> anyhow::Result<TcpListener> {
        let address = settings.listen;
        let bound = TcpListener::bind(address).await;
        bound.with_context(|| format!("http.listen: cannot listen on {address}; free it or choose another address"))
    }

    pub fn open_api(&self, api: Api, routes: OpenApiRouter) {
        let fleet = api.fleet.clone();
        self.api.get_or_init(|| super::router(api, routes));
        // This comes last, because `/readyz` may report ready as soon as the fleet is set.
        self.health.fleet.get_or_init(|| fleet);
    }

    pub async fn run(self, mut listener: TcpListener, task: Task) -> anyhow::Result<()> {
        let server = self.clone();
        let routes = self.health.clone().routes().merge(super::console::routes());
        let routes = routes.fallback(async move |request: Request| server.forward(request).await);
        let connections = self.health.metrics.gauge("http_connections", "Open HTTP connections, of at most 4096");
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        while let Some(Ok(permit)) = task.wait(permits.clone().acquire_owned()).await
            // axum's `accept` retries after errors such as running out of file descriptors.
            && let Some((socket, address)) = task.wait(Listener::accept(&mut listener)).await
        {
            let (server, routes, connections) = (self.clone(), routes.clone(), connections.clone());
            let peer = Peer(address.ip().to_canonical());
            tokio::spawn(async move {
                connections.inc();
                server.handle_connection(socket, routes, peer).await;
                connections.dec();
                drop(permit);
            });
        }
        drop(listener);
        self.closing.cancel();
        timeout(SHUTDOWN_TIMEOUT, permits.acquire_many(MAX_CONNECTIONS)).await.map(drop).ok();
        Ok(())
    }

    async fn handle_connection(&self, socket: TcpStream, routes: Router, peer: Peer) {
        socket.set_nodelay(true).ok();
        // The kernel closes a connection whose reader has taken nothing for this long, which frees its stream.
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_user_timeout(&socket, WRITE_TIMEOUT_MILLIS).ok();
        let tls = self.tls.borrow().clone();
        let Some(tls) = tls else { return serve(socket, routes, peer, &self.closing).await };
        match timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await {
            Ok(Ok(stream)) => serve(stream, routes, peer, &self.closing).await,
            Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
            Err(_) => tracing::debug!("a TLS handshake took too long"),
        }
    }

    async fn forward(&self, request: Request) -> Response {
        match self.api.get() {
            Some(api) => api.clone().call(request).await.into_response(),
            None => Problem::unavailable(self.health.not_ready_reason().unwrap_or_default()).into_response(),
        }
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router, peer: Peer, closing: &CancellationToken) {
    // It is set while the latest response is an event stream.
    let event_stream = &Mutex::new(None::<CutOff>);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        routes.clone().call(request).inspect_ok(|response| *lock(event_stream) = response.extensions().get().cloned())
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HANDSHAKE_TIMEOUT);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    match closing.run_until_cancelled(connection.as_mut()).await {
        Some(Err(error)) if is_write_timeout(&error) => lock(event_stream).iter().for_each(CutOff::count),
        Some(_) => {}
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}

fn is_write_timeout(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use axum::response::sse::Event as Frame;
    use axum::routing::get;
    use futures::{StreamExt, stream};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::http::Streams;
    use crate::runtime::Metrics;

    /// Serves an endless response to a client that reads only its start, and then stays or leaves. Returns the value of
    /// the metric once the connection has ended.
    async fn streams_cut_off(path: &str, client_stays: bool) -> u32 {
        let (metrics, closing) = (Metrics::default(), CancellationToken::new());
        let streams = Arc::new(Streams::new(closing.clone(), &metrics));
        let text = || stream::repeat("x".repeat(60_000));
        let events = |overflows: bool| {
            let streams = streams.clone();
            get(async move || {
                streams.serve(|cut_off| {
                    if overflows {
                        cut_off.count();
                    }
                    text().map(|text| Frame::default().data(text))
                })
            })
        };
        let export = get(async move || axum::body::Body::from_stream(text().map(io::Result::Ok)));
        let routes = Router::new().route("/events", events(false)).route("/overflow", events(true));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (socket, address) = listener.accept().await.unwrap();
        if client_stays {
            rustix::net::sockopt::set_tcp_user_timeout(&socket, 200).unwrap();
        }
        let request = async {
            client.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).await.unwrap();
            client.read_u8().await.unwrap();
            client_stays.then_some(client)
        };
        let served = serve(socket, routes.route("/export", export), Peer(address.ip()), &closing);
        timeout(Duration::from_secs(60), async { tokio::join!(request, served) }).await.unwrap();
        let text = metrics.render();
        text.lines().find_map(|line| line.strip_prefix("presenced_streams_cut_off_total ")?.parse().ok()).unwrap()
    }

    #[tokio::test]
    async fn an_event_stream_that_meets_the_write_timeout_counts_once_as_cut_off() {
        assert_eq!(streams_cut_off("/events", true).await, 1);
        assert_eq!(streams_cut_off("/overflow", true).await, 1);
    }

    #[tokio::test]
    async fn a_client_that_leaves_and_a_stalled_export_do_not_count_as_cut_off() {
        assert_eq!(streams_cut_off("/events", false).await, 0);
        assert_eq!(streams_cut_off("/export", true).await, 0);
    }
}
