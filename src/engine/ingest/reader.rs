//! Turns the messages of one read from the broker into an entry in the queue.
//!
//! The router decodes each message. The reader then resolves aliases, decides whether this daemon stores the
//! payload and replies to it, and counts the messages that have an invalid key.

use std::sync::Arc;

use super::dialects::{Decoded, TopicRouter};
use super::noise::{NoiseMeter, NoisyDevices};
use super::note_limit::NoteLimit;
use super::queue::{Arrivals, Queue};
use super::side_paths::payloads::PayloadConsumers;
use super::side_paths::rebirths::Rebirths;
use super::side_paths::replies::PostReplies;
use crate::engine::fleet::Fleet;
use crate::engine::leases::Leases;
use crate::engine::watermark::Checkpoint;
use crate::model::{self, Evidence, Millis, Payload, Signal};
use crate::mqtt::Message;
use crate::redis::StoreResult;
use crate::runtime::logging::LogThrottle;
use crate::runtime::{Counter, Metrics};

pub struct Reader {
    router: Arc<TopicRouter>,
    fleet: Fleet,
    leases: Leases,
    replies: PostReplies,
    consumers: PayloadConsumers,
    shares: bool,
    peer_shares: bool,
    /// Reused for each message, to avoid an allocation.
    decoded: Vec<Decoded>,
    arrivals: Arrivals,
    rebirths: Rebirths,
    note_limit: NoteLimit,
    noise: NoiseMeter,
    /// When the current read arrived. The clock is read once for all of its messages.
    arrival: Option<Millis>,
    messages: Counter,
    invalid_keys: Counter,
    invalid_warning: LogThrottle,
}

impl Reader {
    pub fn new(
        router: Arc<TopicRouter>,
        fleet: Fleet,
        leases: Leases,
        replies: PostReplies,
        consumers: PayloadConsumers,
        noisy: NoisyDevices,
        metrics: &Metrics,
    ) -> Self {
        Self {
            router,
            fleet,
            leases,
            replies,
            consumers,
            shares: false,
            peer_shares: false,
            decoded: Vec::new(),
            arrivals: Arrivals::default(),
            rebirths: Rebirths::default(),
            note_limit: NoteLimit::new(metrics),
            noise: NoiseMeter::new(noisy),
            arrival: None,
            messages: metrics.counter("ingest_messages", "Messages read from the broker"),
            invalid_keys: metrics
                .counter("ingest_invalid_keys", "Messages that named a device or product by an invalid key"),
            invalid_warning: LogThrottle::default(),
        }
    }

    /// Sets whether this daemon, and whether any other, receives reports through a shared subscription.
    pub fn set_sharing(&mut self, shares: bool, peer_shares: bool) {
        (self.shares, self.peer_shares) = (shares, peer_shares);
    }

    pub fn read(&mut self, message: &Message) {
        self.messages.inc();
        let info = self.router.decode(message, &mut self.decoded);
        let mut decoded = std::mem::take(&mut self.decoded);
        for (index, item) in decoded.drain(..).enumerate() {
            match item {
                Decoded::Signal { mut signal, payload } => {
                    self.fleet.resolve(&mut signal.device);
                    if index == 0 {
                        self.noise.count(&signal.device, message.payload.len());
                    }
                    if matches!(&signal.evidence, Evidence::Note(note) if !self.note_limit.admits(&signal.device, note))
                    {
                        continue;
                    }
                    signal.via.iter_mut().for_each(|gateway| self.fleet.resolve(gateway));
                    self.arrivals.signals.extend(gateway_report(&signal).filter(|_| index == 0));
                    // Exactly one daemon must store the payload and reply. A shared subscription delivers a report
                    // to one daemon, which is then responsible. If every daemon gets the message, the responsible
                    // one is the holder of the lease on the device's partition.
                    let is_ours = || match !info.ordered && (self.shares || self.peer_shares) {
                        true => self.shares,
                        false => self.leases.holds_device(&signal.device),
                    };
                    if payload.is_some() && signal.via.is_none() {
                        self.replies.answer(message, is_ours);
                    }
                    if let Some(body) = payload.filter(|_| self.consumers.any_active() && is_ours()) {
                        let (device, at) = (signal.device.clone(), *self.arrival.get_or_insert_with(model::now));
                        self.arrivals.payloads.push(Payload { device, at, topic: message.topic.clone(), body });
                    }
                    self.rebirths.note(&signal);
                    self.arrivals.signals.push(signal);
                }
                Decoded::NewSession { mut gateway, product } => {
                    self.fleet.resolve(&mut gateway);
                    self.rebirths.start_session(gateway, &product, &mut self.arrivals.signals);
                }
                Decoded::Rename(mut rename) => {
                    self.fleet.resolve(&mut rename.gateway);
                    self.arrivals.renames.push(rename);
                }
            }
        }
        self.decoded = decoded;
        if let Some(cause) = info.invalid {
            self.invalid_keys.inc();
            if let Some(messages) = self.invalid_warning.should_log() {
                let topic = String::from_utf8_lossy(&message.topic[..message.topic.len().min(400)]);
                tracing::warn!(?topic, messages, "dropping a report with an invalid key: {cause}");
            }
        }
    }

    /// Says that what has been read so far was a backlog, which tells nothing about how fast devices send.
    pub fn note_backlog(&mut self) {
        self.noise.restart_window();
    }

    /// Waits until aliases are known. Before that, a message under an alias would register a new device.
    pub(super) async fn ready(&self) -> StoreResult<()> {
        self.fleet.loaded().await
    }

    /// Queues what has been read since the last call, and returns the number of that read.
    pub fn flush(&mut self, queue: &Queue, checkpoint: Option<Checkpoint>, term: Millis) -> u64 {
        self.arrival = None;
        self.noise.end_window_if_due();
        self.rebirths.finish_read(&self.fleet, &mut self.arrivals.signals);
        queue.push(&mut self.arrivals, checkpoint, term)
    }
}

/// A report for the gateway that forwarded `signal`. Forwarding proves that it is alive, even if it never reports
/// about itself.
fn gateway_report(signal: &Signal) -> Option<Signal> {
    let gateway = signal.via.as_ref().filter(|_| signal.evidence.is_report())?;
    Some(Signal::new(gateway.clone(), signal.product.clone(), Evidence::Report))
}
