//! Opens connections: TCP, TLS if the URL asks for it, and the login.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rumqttc::v5::mqttbytes::v5::{Connect, ConnectProperties, Login, Packet};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::connection::KEEP_ALIVE;
use super::{Connection, MqttError};
use crate::config::MqttSettings;
use crate::runtime::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Broker {
    host: String,
    port: u16,
    login: Option<Login>,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

#[derive(Debug, Clone, Copy)]
pub enum Session {
    /// Discards what the broker kept under the client id, and leaves nothing behind.
    Clean,
    /// Resumes subscriptions and queued messages, and has them kept this long after the link ends.
    Persistent(Duration),
}

impl Broker {
    pub fn new(settings: &MqttSettings) -> anyhow::Result<Self> {
        let url = settings.url.expose();
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let tls = settings.uses_tls().then(|| {
            let config =
                tls::client(settings.ca_file.as_deref(), settings.cert_file.as_deref(), settings.key_file.as_deref())?;
            anyhow::Ok((Arc::new(config).into(), ServerName::try_from(host.clone())?))
        });
        let password = settings.password.clone().or_else(|| settings.url.password());
        let login = |name| Login::new(name, password.as_ref().map_or("", |password| password.expose()));
        Ok(Self {
            port: url.port().unwrap_or(if settings.uses_tls() { 8883 } else { 1883 }),
            login: settings.url.username().map(login),
            tls: tls.transpose().context("mqtt: cannot set up TLS")?,
            host,
        })
    }

    pub async fn connect(&self, client_id: &str, session: Session) -> Result<Connection, MqttError> {
        let hello = Connect {
            keep_alive: KEEP_ALIVE.as_secs() as u16,
            client_id: client_id.to_owned(),
            clean_start: matches!(session, Session::Clean),
            properties: Some(ConnectProperties {
                session_expiry_interval: match session {
                    Session::Clean => None,
                    Session::Persistent(expiry) => Some(expiry.as_secs() as u32),
                },
                // Lifts Mosquitto's window of 20. No packet size is given, since Mosquitto loses a
                // slot of the window to every message that it holds back for its size.
                receive_maximum: Some(u16::MAX),
                ..ConnectProperties::new()
            }),
        };
        let open = async {
            let mut connection = self.dial().await.map_err(|error| self.unreachable(error))?;
            connection.log_in(Packet::Connect(hello, None, self.login.clone())).await?;
            Ok(connection)
        };
        tokio::time::timeout(CONNECT_TIMEOUT, open).await.map_err(|_| self.unreachable("no answer"))?
    }

    async fn dial(&self) -> std::io::Result<Connection> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        let handle = socket.as_fd().try_clone_to_owned()?;
        Ok(match &self.tls {
            Some((tls, name)) => Connection::over(handle, tls.connect(name.clone(), socket).await?),
            None => Connection::over(handle, socket),
        })
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> MqttError {
        MqttError::Link(format!("{}:{}: {cause}", self.host, self.port))
    }
}
