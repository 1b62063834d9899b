//! Everything that alarms, scenes and campaigns send: webhooks, MQTT messages and alerts.
//!
//! A delivery is posted in the transaction that causes it, and stays in Redis until it has been
//! accepted, so it is sent at least once. Each endpoint gets its deliveries in order, and waits for no other.

mod carrier;
mod message;
mod outbox;
mod queue;
mod sender;
mod template;
mod webhook;

pub use carrier::Carrier;
pub use message::{Delivery, Request, Source, digest, envelope, new_id, rfc3339};
pub use outbox::{DeliveryView, Outbox};
pub use sender::Sender;
pub use template::Values;
pub use webhook::Webhook;
