//! Watermark probes: messages that the daemon sends to itself through the broker, to learn how far it has read.
//!
//! A broker delivers to one subscriber in order, so when a probe returns, everything published before it has
//! arrived. Probes use QoS 1, which queues them behind any QoS 1 backlog. They are numbered, so a missing one shows
//! that the broker has dropped messages. If the broker does not return probes, pings replace them, with a weaker
//! guarantee: a ping does not wait behind a backlog.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::watermark::Checkpoint;
use crate::model::random_token;
use crate::mqtt::{Connection, MqttError, PacketId, Qos};

const INTERVAL_ALONE: Duration = Duration::from_millis(250);
/// The time between probes when there are several daemons. It is shorter, because a timeout waits for every daemon's
/// watermark and a daemon can request an early probe only from itself.
const INTERVAL_WITH_PEERS: Duration = Duration::from_millis(100);
/// Used when half of the broker's window is taken by unacknowledged probes. It makes the other half last through a
/// long backlog, and is still too short to count as a gap.
const INTERVAL_BEHIND: Duration = Duration::from_millis(1500);
const INTERVAL_REQUESTED: Duration = Duration::from_millis(10);
/// How long to wait for the first probe before using pings. Some brokers enforce an ACL by dropping messages
/// silently.
const FIRST_PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// With [`Probes::wait_out_backlog`], a pause this long in QoS 1 messages shows that the backlog has ended.
const BACKLOG_PAUSE: Duration = Duration::from_millis(100);
/// The longest wait for that pause, since the messages of a busy fleet never pause.
const BACKLOG_LIMIT: Duration = Duration::from_secs(3);
const MAX_AWAITED: usize = 4096;

/// The probes of one connection.
pub struct Probes {
    topic: String,
    /// Starts each payload. It is random, to tell our probes from those that an earlier connection left in the
    /// session.
    prefix: String,
    started: Instant,
    last_sent: Instant,
    sent: u64,
    /// The number and the send time of each probe that has not returned.
    awaited: VecDeque<(u64, Instant)>,
    pings: VecDeque<(PacketId, Instant)>,
    unacknowledged: usize,
    delivery: Delivery,
    /// The trial showed that the broker delivers on watermark topics, so a late probe must be waiting behind a
    /// backlog.
    is_allowed: bool,
    any_acknowledged: bool,
    any_returned: bool,
    /// When the last QoS 1 device message arrived. It is set only while probes may be overtaking the session's
    /// backlog.
    backlog_seen: Option<Instant>,
    warned: bool,
    /// See [`Checkpoint::loss_epoch`]. It starts at random, so that a new connection counts as a possible loss.
    loss_epoch: u64,
}

/// Whether the broker delivers our probes.
#[derive(PartialEq)]
enum Delivery {
    Untried,
    Works,
    Forbidden,
}

impl Probes {
    pub fn new(topic: String, is_allowed: bool) -> Self {
        Self {
            prefix: random_token() + ":",
            started: Instant::now(),
            last_sent: Instant::now(),
            sent: 0,
            awaited: VecDeque::new(),
            pings: VecDeque::new(),
            unacknowledged: 0,
            delivery: Delivery::Untried,
            is_allowed,
            any_acknowledged: false,
            any_returned: false,
            backlog_seen: None,
            warned: false,
            loss_epoch: rand::random::<u32>().into(),
            topic,
        }
    }

    /// Whether a message arrived on the probes' topic. RabbitMQ delivers each dot of a topic as a slash.
    pub fn has_topic(&self, topic: &[u8]) -> bool {
        let is_same = |(sent, &arrived): (u8, &u8)| sent == arrived || (sent, arrived) == (b'.', b'/');
        self.topic.len() == topic.len() && self.topic.bytes().zip(topic).all(is_same)
    }

    /// Starts the wait for the first probe. Call it once the subscriptions are granted.
    pub fn start(&mut self) {
        self.started = Instant::now();
        self.note_queued_message();
    }

    /// Ignores returned probes until the session's backlog seems to have ended. NATS and aedes let new messages
    /// overtake that backlog.
    pub fn wait_out_backlog(&mut self) {
        self.backlog_seen = Some(Instant::now());
    }

    /// Records that a QoS 1 message from a device has arrived.
    pub fn note_queued_message(&mut self) {
        self.backlog_seen = self.backlog_seen.map(|_| Instant::now());
    }

    pub fn any_returned(&self) -> bool {
        self.any_returned
    }

    /// Whether probes were sent, and the broker has neither answered nor delivered any.
    pub fn all_unanswered(&self) -> bool {
        self.sent > 0 && !self.any_acknowledged && !self.any_returned
    }

    /// Whether probes seem unable to return, so that pings have to stand in for them.
    pub fn needs_pings(&self) -> bool {
        match self.delivery {
            Delivery::Untried => !self.is_allowed && self.started.elapsed() > FIRST_PROBE_TIMEOUT,
            Delivery::Works => false,
            Delivery::Forbidden => true,
        }
    }

    pub fn next_due(&self, connection: &Connection, requested: bool, has_peers: bool) -> Instant {
        let under_way = if self.delivery == Delivery::Works { self.awaited.len() } else { self.pings.len() };
        self.last_sent
            + match () {
                () if self.unacknowledged > connection.window() / 2 => INTERVAL_BEHIND,
                () if requested && under_way == 0 => INTERVAL_REQUESTED,
                () if has_peers => INTERVAL_WITH_PEERS,
                () => INTERVAL_ALONE,
            }
    }

    pub fn send(&mut self, connection: &mut Connection) -> Result<(), MqttError> {
        self.last_sent = Instant::now();
        if self.delivery != Delivery::Forbidden && self.unacknowledged < connection.window() {
            self.sent += 1;
            connection.publish(&self.topic, format!("{}{}", self.prefix, self.sent).into(), Qos::AtLeastOnce)?;
            self.unacknowledged += 1;
            push_bounded(&mut self.awaited, (self.sent, self.last_sent));
        }
        if self.needs_pings() {
            // The ping is an UNSUBSCRIBE from a filter that we never had. Unlike PINGREQ, it has a packet id to
            // match the answer by.
            let id = connection.unsubscribe(&format!("{}/ping", self.topic))?;
            push_bounded(&mut self.pings, (id, self.last_sent));
        }
        Ok(())
    }

    /// Records the broker's PUBACK for a probe.
    pub fn acknowledged(&mut self, refused: bool) {
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
        self.any_acknowledged = true;
        if refused {
            self.forbid();
        }
    }

    pub fn forbid(&mut self) {
        self.delivery = Delivery::Forbidden;
    }

    /// Handles a message on the probe topic. Returns a checkpoint if it is one of our probes, and did not overtake
    /// a backlog.
    pub fn returned(&mut self, payload: &[u8]) -> Option<Checkpoint> {
        let number: u64 = str::from_utf8(payload).ok()?.strip_prefix(&self.prefix)?.parse().ok()?;
        let index = self.awaited.iter().position(|&(awaited, _)| awaited == number)?;
        let (_, sent) = self.awaited.drain(..=index).next_back()?;
        (self.delivery, self.any_returned) = (Delivery::Works, true);
        self.loss_epoch += u64::from(index > 0);
        self.backlog_seen.take_if(|seen| seen.elapsed() >= BACKLOG_PAUSE || self.started.elapsed() >= BACKLOG_LIMIT);
        self.backlog_seen.is_none().then_some(Checkpoint { sent, loss_epoch: self.loss_epoch })
    }

    pub fn ping_answered(&mut self, id: PacketId) -> Option<Checkpoint> {
        let (_, sent) = self.pings.pop_front_if(|(awaited, _)| *awaited == id)?;
        if self.delivery == Delivery::Works {
            return None;
        }
        if !std::mem::replace(&mut self.warned, true) {
            tracing::error!(
                topic = self.topic,
                "THE BROKER DOES NOT RETURN OUR WATERMARK. Falling back to pings, which do not wait behind a backlog at \
                 the broker, so a backlog can cause false offline events. Let this client publish and subscribe to the topic"
            );
        }
        Some(Checkpoint { sent, loss_epoch: self.loss_epoch })
    }
}

fn push_bounded<T>(awaited: &mut VecDeque<T>, item: T) {
    if awaited.len() == MAX_AWAITED {
        awaited.remove(1);
    }
    awaited.push_back(item);
}
