//! Connections to one Redis server. No command is ever sent twice.
//!
//! A [`Connection`] never reconnects, so its holder knows that all its answers came from one run of one server. A
//! [`ReconnectingConnection`] replaces one that has failed, and counts each replacement, since writes may have been
//! lost.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow};
use fred::prelude::*;
use fred::types::CustomCommand;
use fred::types::config::Server;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::error::{StoreError, StoreResult, describe};
use crate::runtime::settings::RedisSettings;
use crate::runtime::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// After a failed attempt to connect, callers get the same error for this long, so that they do not each make their
/// own attempt.
const RECONNECT_DELAY: Duration = Duration::from_millis(40);
/// How many expiry events may wait to be read. Further ones are dropped, and the sweep finds their devices.
const BUFFERED_EVENTS: usize = 4096;

/// Where the first servers are, and how to log in to any server.
#[derive(Clone)]
pub(super) struct ConnectOptions {
    pub config: Config,
    /// For TLS, the name to expect in place of a server's own address.
    pub server_name: Option<String>,
}

impl Deref for ConnectOptions {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

/// Dropping it closes the connection and discards the commands queued on it.
pub(super) struct Connection {
    pub client: Client,
    pub closed: CancellationToken,
    task: AbortHandle,
}

impl Connection {
    /// Connects to `server` with the credentials in `config`. A `subscriber` gets a buffer for bursts of events.
    pub async fn open(config: &ConnectOptions, server: &Server, subscriber: bool) -> StoreResult<Self> {
        let named = Server::new_with_tls(server.host.clone(), server.port, config.server_name.clone());
        let mut builder = Builder::from_config(Config {
            server: ServerConfig::Centralized { server: named },
            ..Config::clone(config)
        });
        builder.with_connection_config(|connection| {
            connection.connection_timeout = CONNECT_TIMEOUT;
            connection.internal_command_timeout = CONNECT_TIMEOUT;
            connection.tcp.nodelay = Some(true);
            connection.max_command_attempts = 1;
        });
        if subscriber {
            builder.with_performance_config(|performance| performance.broadcast_channel_capacity = BUFFERED_EVENTS);
        }
        let client = builder.build()?;
        // This runs in its own task, so that a caller that is cancelled cannot leave an open connection that nothing
        // owns.
        let opening = tokio::spawn(async move {
            let (driver, closed) = (client.init().await?, CancellationToken::new());
            let (task, on_end) = (driver.abort_handle(), closed.clone().drop_guard());
            tokio::spawn(async move { drop((driver.await, on_end)) });
            FredResult::Ok(Self { client, closed, task })
        });
        let opened = opening.await.map_err(|error| StoreError::Unreachable(error.to_string()))?;
        opened.map_err(|error| match error.kind() {
            ErrorKind::Auth => StoreError::Refused(format!(
                "the login at {server} ({}); check the user and the password in the redis settings",
                error.details()
            )),
            // fred passes a TLS error on in its debug form.
            _ if error.details().contains("InvalidCertificate") => StoreError::Unreachable(format!(
                "{server}: invalid peer certificate {}; check redis.ca_file, and that the certificate names this host or redis.server_name",
                error.details().rsplit("InvalidCertificate").next().unwrap_or_default().trim_end_matches([' ', '}'])
            )),
            _ => StoreError::Unreachable(format!("{server}: {}", describe(&error))),
        })
    }

    fn close(&self) {
        self.task.abort();
        self.closed.cancel();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

/// A connection that is opened on first use, closed when it stops answering, and opened again by the next call.
pub(super) struct ReconnectingConnection {
    config: Arc<ConnectOptions>,
    server: Server,
    /// The result of the last attempt to connect, and when that attempt ended.
    attempt: Mutex<Option<(StoreResult<Arc<Connection>>, Instant)>>,
    losses: Arc<AtomicU64>,
}

impl ReconnectingConnection {
    /// `losses` is incremented for each lost connection, before any call is sent on its replacement.
    pub fn new(config: Arc<ConnectOptions>, server: Server, losses: Arc<AtomicU64>) -> Self {
        Self { config, server, attempt: Mutex::default(), losses }
    }

    pub async fn call<T, F>(&self, call: impl FnOnce(Client) -> F) -> StoreResult<T>
    where
        F: Future<Output = FredResult<T>>,
    {
        let connection = self.current().await?;
        let cause = tokio::select! {
            biased;
            answer = timeout(CALL_TIMEOUT, call(connection.client.clone())) => match answer {
                // The primary has been demoted. Reconnect, since its host name may by now resolve to the new primary.
                Ok(Err(error)) if error.details().contains("READONLY") => "it is a replica",
                Ok(answer) => return Ok(answer?),
                Err(_) => "no answer",
            },
            () = connection.closed.cancelled() => "the connection was lost",
        };
        connection.close();
        Err(StoreError::Unreachable(format!("{}: {cause}", self.server)))
    }

    pub async fn query<T: FromValue>(&self, command: &'static str, arguments: &[&str]) -> StoreResult<T> {
        let (command, arguments) = (CustomCommand::new_static(command, None, false), arguments.to_vec());
        self.call(|client| async move { client.custom(command, arguments).await }).await
    }

    async fn current(&self) -> StoreResult<Arc<Connection>> {
        let mut attempt = self.attempt.lock().await;
        match &*attempt {
            Some((Ok(connection), _)) if !connection.closed.is_cancelled() => return Ok(connection.clone()),
            Some((Ok(_), _)) => drop(self.losses.fetch_add(1, Ordering::Relaxed)),
            Some((Err(error), ended)) if ended.elapsed() < RECONNECT_DELAY => return Err(error.clone()),
            _ => {}
        }
        let opened = Connection::open(&self.config, &self.server, false).await.map(Arc::new);
        attempt.insert((opened, Instant::now())).0.clone()
    }
}

/// Builds fred's configuration from the settings: the first servers to contact, and the credentials and TLS options
/// for all servers.
pub(super) fn configure(settings: &RedisSettings) -> anyhow::Result<ConnectOptions> {
    // The TLS scheme is removed from the URL, because with it fred would insist on the system's certificates.
    let url = settings.url.expose();
    let plain = url.scheme().replace("rediss", "redis") + &url[url::Position::AfterScheme..];
    let mut config = Config::from_url(&plain).map_err(|error| anyhow!("redis.url: {}", error.details()))?;
    config.username = settings.url.username();
    config.password =
        settings.password.clone().or_else(|| settings.url.password()).map(|secret| secret.expose().to_owned());
    if settings.uses_tls() {
        let tls = tls::client(settings.ca_file.as_deref(), settings.cert_file.as_deref(), settings.key_file.as_deref());
        config.tls = Some(tls.context("redis: cannot set up TLS")?.into());
    }
    Ok(ConnectOptions { config, server_name: settings.server_name.clone() })
}
