//! Test helpers: builds a router from TOML, and formats what it decodes as `product/device [via gateway] evidence`.

use bytes::Bytes;
use config::{Config, File, FileFormat};

use super::{Decoded, MessageInfo, Rename, TopicRouter};
use crate::model::{Evidence, InvalidKey};
use crate::mqtt::Message;
use crate::runtime::settings::IngestSettings;

pub fn settings(section: &str) -> IngestSettings {
    Config::builder().add_source(File::from_str(section, FileFormat::Toml)).build().unwrap().try_deserialize().unwrap()
}

pub fn router(section: &str) -> TopicRouter {
    TopicRouter::new(&settings(section), "presenced").unwrap()
}

pub fn refusal(section: &str) -> String {
    TopicRouter::new(&settings(section), "presenced").err().expect(section).to_string()
}

impl TopicRouter {
    /// Decodes one message, and checks that exactly one subscription would have delivered it if it yields a signal.
    pub(super) fn deliver(
        &self,
        topic: &str,
        payload: impl AsRef<[u8]>,
        retained: bool,
    ) -> (Vec<Decoded>, MessageInfo) {
        let payload = Bytes::copy_from_slice(payload.as_ref());
        let message =
            Message { topic: topic.to_owned().into(), payload, retained, published_retained: None, ack: None };
        let mut decoded = Vec::new();
        let info = self.decode(&message, &mut decoded);
        for one in &decoded {
            let Decoded::Signal { signal, payload } = one else { continue };
            assert!(self.accepts_topic(topic));
            assert_eq!(self.routes().iter().filter(|route| route.matches(topic)).count(), 1, "{topic}");
            assert_eq!(payload.is_some(), signal.evidence.is_report());
            assert!(info.ordered || signal.evidence.is_report() || matches!(signal.evidence, Evidence::Note(_)));
        }
        (decoded, info)
    }

    pub(super) fn decode_live(&self, topic: &str, payload: impl AsRef<[u8]>) -> Vec<String> {
        self.deliver(topic, payload, false).0.iter().map(describe).collect()
    }

    pub(super) fn decode_retained(&self, topic: &str, payload: &str) -> Vec<String> {
        self.deliver(topic, payload, true).0.iter().map(describe).collect()
    }

    pub(super) fn invalid(&self, topic: &str, payload: impl AsRef<[u8]>) -> Option<InvalidKey> {
        self.deliver(topic, payload, false).1.invalid
    }

    pub(super) fn is_ordered(&self, topic: &str) -> bool {
        self.deliver(topic, "", false).1.ordered
    }
}

fn describe(decoded: &Decoded) -> String {
    let signal = match decoded {
        Decoded::Signal { signal, .. } => signal,
        Decoded::NewSession { gateway, .. } => return format!("{gateway} starts a session"),
        Decoded::Rename(Rename { from, to: Some(to), .. }) => return format!("{from} is now {to}"),
        Decoded::Rename(Rename { from, to: None, .. }) => return format!("{from} is gone"),
    };
    let via = signal.via.as_ref().map(|gateway| format!(" via {gateway}")).unwrap_or_default();
    let evidence = match &signal.evidence {
        Evidence::Report => "report".into(),
        Evidence::Sleep => "sleep".into(),
        Evidence::Connect { connection } => format!("connect {connection}"),
        Evidence::Birth { connection } => format!("birth {connection}"),
        Evidence::State { seen_at } => format!("state {}", seen_at.map(|at| at.to_string()).unwrap_or_default()),
        Evidence::RetainedBirth { connection, trusted: true } => format!("retained {connection}"),
        Evidence::RetainedBirth { trusted: false, .. } => "replayed birth".into(),
        Evidence::RetainedWill => "replayed will".into(),
        Evidence::Disconnect { connection } => format!("disconnect {connection}"),
        Evidence::Note(note) => format!("{note:?}"),
        other => panic!("no message says {other:?}"),
    };
    format!("{}/{}{via} {}", signal.product, signal.device, evidence.trim_end())
}
