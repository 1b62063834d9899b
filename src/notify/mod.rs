//! Sends everything that alarms, scenes and campaigns have to say to other systems.
//!
//! A delivery is added to the outbox in the same transaction as the change that causes it, and stays in Redis until
//! the receiver has accepted it, so it is sent at least once. Each endpoint has its own queue: it gets its deliveries
//! in order, and a failing endpoint delays no other. A delivery that keeps failing is *parked*, which
//! brings it to the attention of users; `worker.rs` says when it is still tried.
//!
//! Only [`channels`] knows the ways of sending, such as webhooks and MQTT.

mod bundle;
mod channels;
mod delivery;
mod keys;
mod notice;
mod outbox;
mod secrets;
mod sender;
mod standard;
mod store;
mod template;
mod wording;
mod worker;

pub use bundle::Bundler;
pub use channels::{Channel, Mailer, Receiver, Request, Transport, Webhook};
pub use delivery::{Delivery, Source, digest, envelope, new_id, rfc3339};
pub(crate) use keys::key;
pub use notice::{
    AlarmDetails, DeviceDescription, DeviceState, IncidentStage, MAX_DESCRIBED_DEVICES, News, Notice, Notification,
    Subject, TEST_DEVICE, severity,
};
pub use outbox::{DeliveryView, Outbox};
pub use secrets::{MASK_START, SecretField, origin};
pub use sender::Sender;
pub use store::DeliveryState;
pub use template::TemplateValues;
pub use wording::{Wording, escape_html};
