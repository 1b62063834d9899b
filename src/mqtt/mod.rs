//! MQTT 5 connections. The only user of rumqttc.
//!
//! rumqttc reads and writes the packets, and [`Connection`] moves them. Its own event loop is not
//! used, because it makes a system call for every acknowledgement and every publish.

mod broker;
mod connection;
mod hush;
mod message;
mod publisher;
pub mod topic;

pub use broker::{Broker, Session};
pub use connection::Connection;
pub use message::{Incoming, Message, Outgoing, PacketId, Qos, Subscription};
pub use publisher::Publisher;

#[derive(Debug, Clone, thiserror::Error)]
pub enum MqttError {
    /// The link failed, and a new one may work.
    #[error("{0}")]
    Link(String),
    /// The link failed while these messages were on it, which a broker may do to refuse one.
    #[error("the connection to the broker was lost")]
    Cut,
    /// The broker said no, and will again until its configuration changes.
    #[error("the broker refused {what}: {reason}")]
    Refused { what: String, reason: String },
}

impl MqttError {
    fn link(cause: impl std::fmt::Display) -> Self {
        Self::Link(cause.to_string())
    }
}
