//! The sections that say where Redis, the broker and our own listener are.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::ensure;
use rustls::pki_types::ServerName;
use serde::{Deserialize, Deserializer};

use super::fields::list;
use super::notifications::is_http_url;
use super::secret::{Secret, ServerUrl};
use crate::model::{DurationMs, Key};

/// The `[redis]` section: the address, the login and the TLS files.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RedisSettings {
    pub url: ServerUrl,
    pub password: Option<Secret>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The name that the servers' certificates must have, in place of the address at which each is reached.
    pub server_name: Option<String>,
    /// Used only at the first start. After that, the count that is stored in Redis applies.
    pub partitions: u16,
}

impl Default for RedisSettings {
    fn default() -> Self {
        Self {
            url: default_url("redis://127.0.0.1:6379/0"),
            password: None,
            password_file: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            server_name: None,
            partitions: 32,
        }
    }
}

impl RedisSettings {
    pub fn uses_tls(&self) -> bool {
        self.url.expose().scheme().starts_with("rediss")
    }

    pub(super) fn resolve(&mut self) -> anyhow::Result<()> {
        const SCHEMES: [&str; 6] =
            ["redis", "rediss", "redis-sentinel", "rediss-sentinel", "redis-cluster", "rediss-cluster"];
        ensure!(
            SCHEMES.contains(&self.url.expose().scheme()),
            "redis.url: use one of the schemes {}",
            SCHEMES.join(", ")
        );
        ensure!((1..=1024).contains(&self.partitions), "redis.partitions: use 1 to 1024");
        check_tls_files("redis", self.uses_tls(), &self.ca_file, &self.cert_file, &self.key_file)?;
        if let Some(name) = &self.server_name {
            ensure!(self.uses_tls(), "redis.server_name: it is for TLS, so start redis.url with rediss");
            ensure!(ServerName::try_from(name.as_str()).is_ok(), "redis.server_name: give a host name, with no port");
        }
        Secret::resolve("redis.password", &mut self.password, self.password_file.as_deref())
    }
}

/// The `[mqtt]` section: how to reach the broker, and how to subscribe there.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct MqttSettings {
    pub url: ServerUrl,
    pub password: Option<Secret>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub version: MqttVersion,
    /// The most slashes that the broker allows in a topic or a filter. MQTT has no way for a broker to announce this.
    pub max_topic_slashes: Option<usize>,
    /// The name of the shared subscription's group. It is also the prefix of our client ids and of the watermark topic.
    pub group: Key,
    /// Whether to use shared subscriptions where the broker has them.
    pub shared_subscriptions: bool,
    /// How long the broker keeps QoS 1 messages for a daemon that is disconnected.
    pub session_expiry: DurationMs,
}

/// The protocol version to use with the broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum MqttVersion {
    /// MQTT 5 where the broker speaks it, and otherwise MQTT 3.1.1.
    Auto,
    V5,
    V3,
}

impl TryFrom<String> for MqttVersion {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.as_str() {
            "auto" => Ok(Self::Auto),
            "5" => Ok(Self::V5),
            "3.1.1" => Ok(Self::V3),
            _ => Err(r#"use "auto", "5" or "3.1.1""#),
        }
    }
}

impl Default for MqttSettings {
    fn default() -> Self {
        Self {
            url: default_url("mqtt://127.0.0.1:1883"),
            password: None,
            password_file: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            version: MqttVersion::Auto,
            max_topic_slashes: None,
            group: Key::trusted("presenced"),
            shared_subscriptions: true,
            session_expiry: DurationMs::seconds(86_400),
        }
    }
}

impl MqttSettings {
    pub fn uses_tls(&self) -> bool {
        self.url.expose().scheme() == "mqtts"
    }

    /// `max_topic_slashes`, or else the limit of AWS IoT Core if the URL names one of its endpoints.
    pub fn max_slashes(&self) -> Option<usize> {
        let host = self.url.expose().host_str().unwrap_or_default().to_ascii_lowercase();
        let is_aws = host.contains(".iot.") && host.trim_end_matches(".cn").ends_with(".amazonaws.com");
        self.max_topic_slashes.or(is_aws.then_some(7))
    }

    pub(super) fn resolve(&mut self) -> anyhow::Result<()> {
        ensure!(matches!(self.url.expose().scheme(), "mqtt" | "mqtts"), "mqtt.url: use the scheme mqtt or mqtts");
        ensure!(
            self.max_topic_slashes.is_none_or(|limit| limit >= 3),
            "mqtt.max_topic_slashes: use 3 or more, which the daemon's own topics need"
        );
        check_tls_files("mqtt", self.uses_tls(), &self.ca_file, &self.cert_file, &self.key_file)?;
        Secret::resolve("mqtt.password", &mut self.password, self.password_file.as_deref())
    }
}

/// The `[http]` section: the address, the tokens and the TLS files of the API.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HttpSettings {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// The address at which people reach the console, for the links in messages.
    public_url: Option<String>,
    pub token: Option<Secret>,
    pub token_file: Option<PathBuf>,
    pub read_token: Option<Secret>,
    pub read_token_file: Option<PathBuf>,
    /// The header in which a single sign-on proxy names the user, and the addresses from which it is believed.
    pub user_header: Option<String>,
    #[serde(deserialize_with = "addresses")]
    pub trusted_proxies: Vec<IpAddr>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub client_ca_file: Option<PathBuf>,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8470).into(),
            public_url: None,
            token: None,
            token_file: None,
            read_token: None,
            read_token_file: None,
            user_header: None,
            trusted_proxies: Vec::new(),
            cert_file: None,
            key_file: None,
            client_ca_file: None,
        }
    }
}

impl HttpSettings {
    /// `public_url`, or else a guess from where the daemon listens. It ends with a slash.
    pub fn console_url(&self) -> String {
        let scheme = if self.cert_file.is_some() { "https" } else { "http" };
        let guess = || match self.listen.ip().is_unspecified() {
            true => format!("{scheme}://{}:{}", gethostname::gethostname().to_string_lossy(), self.listen.port()),
            false => format!("{scheme}://{}", self.listen),
        };
        format!("{}/", self.public_url.clone().unwrap_or_else(guess).trim_end_matches('/'))
    }

    pub(super) fn resolve(&mut self) -> anyhow::Result<()> {
        ensure!(
            self.public_url.as_ref().is_none_or(|url| is_http_url(url) && !url.contains(['?', '#', '@', ' '])),
            "http.public_url: write an address such as https://presence.example.com, with no query and no login"
        );
        check_tls_files("http", true, &None, &self.cert_file, &self.key_file)?;
        ensure!(
            self.client_ca_file.is_none() || self.cert_file.is_some(),
            "http.client_ca_file works only over HTTPS; set http.cert_file and http.key_file too"
        );
        Secret::resolve("http.token", &mut self.token, self.token_file.as_deref())?;
        Secret::resolve("http.read_token", &mut self.read_token, self.read_token_file.as_deref())?;
        ensure!(
            self.token.is_some() || self.listen.ip().is_loopback(),
            "http.listen: {} is beyond loopback, where anyone could change the fleet; set http.token, or listen on 127.0.0.1",
            self.listen
        );
        ensure!(
            self.read_token.is_none() || self.token.is_some(),
            "http.read_token is set while anyone may write; set http.token too"
        );
        ensure!(
            self.read_token.is_none() || self.read_token != self.token,
            "http.read_token is the same as http.token, so it could write; give it another value"
        );
        ensure!(
            self.user_header.is_some() != self.trusted_proxies.is_empty(),
            "http.user_header and http.trusted_proxies go together; set both"
        );
        ensure!(
            self.user_header.as_ref().is_none_or(|name| axum::http::HeaderName::try_from(name).is_ok()),
            "http.user_header: write the name of a header, such as X-Forwarded-User"
        );
        ensure!(
            self.user_header.is_none() || self.token.is_some(),
            "http.user_header is set while anyone may write; set http.token too"
        );
        Ok(())
    }
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let address = String::deserialize(deserializer)?.parse();
    address.map_err(|_| serde::de::Error::custom("write an IP address and a port, such as 127.0.0.1:8470"))
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpAddr>, D::Error> {
    let addresses: Result<_, _> = list::<_, String>(deserializer)?.iter().map(|text| text.parse()).collect();
    addresses.map_err(|_| serde::de::Error::custom("write IP addresses, such as 127.0.0.1"))
}

fn default_url(url: &str) -> ServerUrl {
    url.to_owned().try_into().expect("a built-in URL is valid")
}

fn check_tls_files(
    section: &str,
    uses_tls: bool,
    ca: &Option<PathBuf>,
    cert: &Option<PathBuf>,
    key: &Option<PathBuf>,
) -> anyhow::Result<()> {
    ensure!(cert.is_some() == key.is_some(), "{section}.cert_file and {section}.key_file go together; set both");
    ensure!(
        uses_tls || (ca.is_none() && cert.is_none()),
        "{section}.url would connect in plain text although TLS files are set; use the scheme {section}s"
    );
    Ok(())
}
