//! Works out the daemon's URL and the credentials for it. Command-line options come first, then the client's
//! environment variables, then the variables that configure a local daemon.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use url::{Host, Url};

use crate::runtime::settings::{HttpSettings, Secret};

// The variables are read here and not by clap, which would print their values in the help.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Reaching the daemon", about = None, long_about = None)]
pub struct Endpoint {
    /// The daemon's address, or PRESENCED_URL [default: http://127.0.0.1:8470]
    #[arg(long, global = true)]
    url: Option<String>,
    /// A bearer token, or PRESENCED_TOKEN
    #[arg(long, global = true, conflicts_with = "token_file", allow_hyphen_values = true)]
    token: Option<String>,
    /// A file that holds the token, or PRESENCED_TOKEN_FILE
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust in place of the system's, or PRESENCED_CA_FILE
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A PEM certificate to show if the daemon asks for one, or PRESENCED_CERT_FILE
    #[arg(long, global = true, value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// The private key of that certificate, or PRESENCED_KEY_FILE
    #[arg(long, global = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

pub(super) struct Target {
    pub url: Url,
    pub token: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Endpoint {
    pub(super) fn resolve(self, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Target> {
        let variable = |name: &str| variable(&format!("PRESENCED_{name}")).filter(|value| !value.is_empty());
        let pair = |name: &str| (variable(name), variable(&format!("{name}_FILE")).map(PathBuf::from));
        let explicit_url = self.url.or_else(|| variable("URL"));
        // `PRESENCED_HTTP__TOKEN` belongs to the local daemon, so it is never sent to a URL that the user named.
        let sources = [
            Some((self.token, self.token_file)),
            Some(pair("TOKEN")),
            explicit_url.is_none().then(|| pair("HTTP__TOKEN")),
        ];
        let given = sources.into_iter().flatten().find(|(token, file)| token.is_some() || file.is_some());
        let (token, file) = given.unwrap_or_default();
        let mut token = token.map(Secret::from);
        Secret::resolve("token", &mut token, file.as_deref())?;
        let url = match explicit_url {
            Some(url) => url,
            None => local_url(variable("HTTP__LISTEN"), variable("HTTP__CERT_FILE").is_some())?,
        };
        let file = |option: Option<PathBuf>, name| option.or_else(|| variable(name).map(Into::into));
        let (cert_file, key_file) = (file(self.cert_file, "CERT_FILE"), file(self.key_file, "KEY_FILE"));
        ensure!(cert_file.is_some() == key_file.is_some(), "--cert-file and --key-file go together; give both");
        Ok(Target { url: parse(&url)?, token, ca_file: file(self.ca_file, "CA_FILE"), cert_file, key_file })
    }
}

impl Target {
    pub fn plain(address: SocketAddr) -> anyhow::Result<Self> {
        Ok(Self { url: parse(&address.to_string())?, token: None, ca_file: None, cert_file: None, key_file: None })
    }

    pub fn is_loopback(&self) -> bool {
        self.url.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
    }
}

fn local_url(listen: Option<String>, uses_tls: bool) -> anyhow::Result<String> {
    let mut address: SocketAddr = match listen {
        Some(text) => text.parse().context("PRESENCED_HTTP__LISTEN: write an IP address and a port")?,
        None => HttpSettings::default().listen,
    };
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    Ok(format!("{}://{address}", if uses_tls { "https" } else { "http" }))
}

/// Accepts what people are likely to paste: a bare host and port, the console's URL or the API's.
fn parse(text: &str) -> anyhow::Result<Url> {
    const FORM: &str = "--url: write http://host:port or https://host:port";
    let text = text.trim();
    let mut url =
        Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") }).context(FORM)?;
    ensure!(matches!(url.scheme(), "http" | "https"), FORM);
    ensure!(url.username().is_empty() && url.password().is_none(), "--url takes no login; use --token");
    let path = url.path().trim_end_matches('/').trim_end_matches("/api/v1").to_owned();
    url.set_path(&path);
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(endpoint: Endpoint, variables: &[(&str, &str)]) -> (String, Option<String>) {
        let variable = |name: &str| variables.iter().find(|one| name == format!("PRESENCED_{}", one.0));
        let target = endpoint.resolve(|name| variable(name).map(|one| one.1.to_owned())).unwrap();
        (target.url.into(), target.token.map(|token| token.expose().to_owned()))
    }

    #[test]
    fn the_daemons_own_variables_count_only_where_no_url_is_given() {
        let own = [("HTTP__LISTEN", "0.0.0.0:9"), ("HTTP__TOKEN", "own"), ("URL", "")];
        assert_eq!(find(Endpoint::default(), &[]), ("http://127.0.0.1:8470/".into(), None));
        assert_eq!(find(Endpoint::default(), &own), ("http://127.0.0.1:9/".into(), Some("own".into())));
        let elsewhere = Endpoint { url: Some("localhost:7/api/v1/".into()), ..Endpoint::default() };
        assert_eq!(find(elsewhere, &own), ("http://localhost:7/".into(), None));
    }

    #[test]
    fn an_option_beats_a_variable() {
        let endpoint = Endpoint { token: Some("typed".into()), ..Endpoint::default() };
        assert_eq!(find(endpoint, &[("TOKEN_FILE", "missing")]).1.unwrap(), "typed");
    }
}
