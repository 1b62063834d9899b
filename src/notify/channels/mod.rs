//! The channels that notifications are sent on. Each is one file that implements [`ChannelKind`].
//!
//! `settings.rs` is the only file that lists them: a new channel needs a field in [`Channel`], and a line in each of
//! `Channel::kinds` and [`Channel::secrets`].

mod alertmanager;
mod dingtalk;
mod email;
mod feishu;
mod http;
mod ids;
mod mqtt;
mod pagerduty;
mod request;
mod settings;
mod slack;
mod teams;
mod telegram;
mod transport;
mod webhook;

use futures::future::BoxFuture;

use super::delivery::digest;
use super::notice::{Notice, Notification};
use super::secrets::origin;
use super::template::TemplateValues;
use super::wording::{Text, Wording};
use crate::engine::ingest::TopicRouter;
use crate::model::DurationMs;
pub use email::Mailer;
pub(super) use mqtt::ENDPOINT as MQTT_ENDPOINT;
pub use request::Request;
pub use settings::Channel;
pub use transport::Transport;
pub use webhook::Webhook;

/// One way of sending, together with its settings.
///
/// The settings are borrowed from a rule's [`Channel`] to validate and render, and from a stored [`Request`] to send.
trait ChannelKind: Send + Sync {
    /// The URL, topic or the like that the user gave.
    fn address(&self) -> String;

    /// Checks the settings, filling in their templates with `sample`. An error starts with the field at fault.
    fn validate(&self, sample: &TemplateValues, router: &TopicRouter) -> Result<(), String>;

    /// The optional fields of a [`Channel`] that it uses, besides `language`.
    fn options(&self) -> &'static [&'static str] {
        &["perMinute"]
    }

    fn receiver(&self) -> Receiver {
        Receiver::Stateless
    }

    /// The webhook that the channel posts to, if it is one underneath.
    fn webhook(&self) -> Option<Webhook> {
        None
    }

    /// Makes the request that is stored in the outbox. Without one, the notice itself is stored.
    fn render(&self, _: &Notification, _: &Wording, _: &TopicRouter) -> Option<Request> {
        None
    }

    /// Names the outbox queue that its requests wait in. The name holds no secret and no space.
    fn endpoint(&self) -> String {
        digest(&self.address())
    }

    /// Where its requests go, for users to read. It holds no secret.
    fn target(&self) -> String {
        origin(&self.address())
    }

    /// How fast the service may be sent to, if it has a limit.
    fn pace(&self) -> Option<Pace> {
        None
    }

    /// Makes one attempt.
    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult>;
}

type AnyChannel<'a> = Box<dyn ChannelKind + 'a>;
pub type SendResult = Result<(), SendError>;

/// What the receiver of a channel remembers, which decides what it has to be told.
#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    /// Each message stands by itself.
    Stateless,
    /// It keeps each first message open until that one is resolved, and does its own reminding, as PagerDuty does.
    TracksMessages,
    /// It keeps a record of each alarm, as Alertmanager does. It is sent the details of every alarm, does its own
    /// grouping, and is told again of those that still fire every `alarms.resend_interval`.
    TracksAlarms,
}

/// A limit on requests: `burst` at once, and then one in each `interval`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pace {
    pub burst: u32,
    pub interval: DurationMs,
}

impl Pace {
    const fn new(burst: u32, interval_millis: u64) -> Self {
        Self { burst, interval: DurationMs::from_millis(interval_millis) }
    }

    /// It leaves a little room, since requests do not arrive exactly as they leave.
    fn per_minute(requests: u32) -> Self {
        Self::new(1, 62_000 / u64::from(requests.max(1)))
    }
}

/// The part of a [`Request`] that is the message rather than the channel's settings.
struct Content<'a> {
    /// It is the same in every attempt at a delivery.
    id: &'a str,
    body: &'a str,
    /// For the templates that are filled in at each attempt.
    values: &'a TemplateValues,
    /// More than one make a digest.
    notices: &'a [Notice],
    wording: Wording,
}

impl Content<'_> {
    fn text(&self) -> Text {
        self.wording.text(self.notices)
    }
}

/// Why an attempt failed. The variant alone decides what the outbox does next.
///
/// The text is logged and shown to users, so it never holds a URL's path, a header or the free text of an answer.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SendError {
    /// The endpoint is down or busy.
    #[error("{0}")]
    Retry(String),
    /// Like `Retry`, but the endpoint has said how long to wait.
    #[error("{0}")]
    RetryAfter(String, DurationMs),
    /// The endpoint works but rejected the request. It may reject all others too, or only this one.
    #[error("{0}")]
    Refused(String),
    /// Trying again cannot help. The delivery is parked at once.
    #[error("{0}")]
    Permanent(String),
}

/// How many of an endpoint's deliveries may be in flight together. More than one only if they stay in order.
pub(super) fn max_in_flight(endpoint: &str) -> usize {
    if endpoint == mqtt::ENDPOINT { mqtt::MAX_IN_FLIGHT } else { 1 }
}

fn boxed<'a>(kind: impl ChannelKind + 'a) -> AnyChannel<'a> {
    Box::new(kind)
}
