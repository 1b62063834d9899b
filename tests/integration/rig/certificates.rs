//! A private certificate authority, with one certificate for servers and one for clients.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::Launch;

/// The files are `ca.pem`, `server.pem`, `server.key`, `client.pem` and `client.key`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        Self::naming(&["localhost", "127.0.0.1"])
    }

    /// `hosts` are the names that the server's certificate is good for.
    pub fn naming(hosts: &[&str]) -> Self {
        let files = Self(TempDir::new().unwrap());
        let subject = |name: &str| {
            let mut subject =
                CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
            subject.distinguished_name.push(DnType::CommonName, name);
            subject
        };
        let mut authority = subject("authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(files.path("ca.pem"), authority.pem()).unwrap();
        for name in ["server", "client"] {
            let key = KeyPair::generate().unwrap();
            let certificate = subject(name).signed_by(&key, &authority).unwrap();
            std::fs::write(files.path(&format!("{name}.pem")), certificate.pem()).unwrap();
            std::fs::write(files.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
        }
        files
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    /// Has a daemon trust this authority and show the client's certificate. `section` is `REDIS` or `MQTT`.
    pub fn equip(&self, launch: Launch, section: &str) -> Launch {
        let files = [("CA", "ca.pem"), ("CERT", "client.pem"), ("KEY", "client.key")];
        files
            .iter()
            .fold(launch, |launch, (kind, file)| launch.set(&format!("{section}__{kind}_FILE"), self.path(file)))
    }
}
