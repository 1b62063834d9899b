//! The signals that have been read from the broker and are not yet in Redis.
//!
//! The listener pushes each read, which gets a rising number, and the committer pops batches of reads. A batch
//! merges the signals of each device, so a device takes bounded memory however much it sends. The listener stops
//! reading while the queue is full.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tokio::sync::{Notify, watch};

use super::dialects::Rename;
use crate::engine::watermark::Checkpoint;
use crate::model::{Evidence, Key, Millis, Payload, Signal};
use crate::runtime::{Counter, Gauge, Metrics, lock};

/// A batch of this size is closed once it has a checkpoint, so that the watermark keeps advancing under heavy load.
const BATCH_SIZE: usize = 5000;
const MAX_BATCHES: usize = 32;
const MAX_PAYLOAD_BYTES: usize = 32 << 20;
/// The most signals that a batch keeps for one device. One connection produces fewer from its start to its end.
const SIGNALS_PER_DEVICE: usize = 8;

#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    waiting: Mutex<Waiting>,
    limit: usize,
    pushed: Notify,
    commit_requested: Notify,
    committed: watch::Sender<u64>,
    pending: Gauge,
    payloads_dropped: Counter,
}

#[derive(Default)]
struct Waiting {
    batches: VecDeque<Batch>,
    /// The size of the batch that is being committed.
    in_flight: usize,
    payload_bytes: usize,
    /// The number of the last read that was pushed.
    read_number: u64,
}

impl Queue {
    pub fn new(limit: usize, metrics: &Metrics) -> Self {
        metrics.gauge("ingest_pending_limit", "The number of waiting signals at which ingest pauses").set(limit as i64);
        Self(Arc::new(Shared {
            waiting: Mutex::default(),
            pushed: Notify::new(),
            commit_requested: Notify::new(),
            committed: watch::Sender::new(0),
            pending: metrics.gauge("ingest_pending", "Signals that wait for Redis"),
            payloads_dropped: metrics
                .counter("ingest_payloads_dropped", "Payloads left out of history while it was behind"),
            limit,
        }))
    }

    /// Moves the contents of `arrivals` into the newest batch, and returns the number of this read.
    pub fn push(&self, arrivals: &mut Arrivals, checkpoint: Option<Checkpoint>, term: Millis) -> u64 {
        let Arrivals { signals, payloads, renames } = arrivals;
        let mut guard = lock(&self.0.waiting);
        let waiting = &mut *guard;
        let is_closed = |batch: &Batch| batch.checkpoint.is_some() && batch.size() >= BATCH_SIZE;
        if waiting.batches.back().is_none_or(is_closed) && waiting.batches.len() < MAX_BATCHES {
            waiting.batches.push_back(Batch::default());
        }
        if waiting.payload_bytes >= MAX_PAYLOAD_BYTES {
            self.count_dropped(payloads.drain(..).len());
        }
        waiting.payload_bytes += payload_bytes(payloads);
        waiting.read_number += 1;
        if let Some(batch) = waiting.batches.back_mut() {
            batch.advance_term(term);
            if term < batch.term {
                signals.retain(|signal| matches!(signal.evidence, Evidence::Note(_)));
            }
            signals.drain(..).for_each(|signal| batch.add(signal));
            batch.payloads.append(payloads);
            batch.renames.append(renames);
            (batch.read_number, batch.checkpoint) = (waiting.read_number, checkpoint.or(batch.checkpoint));
        }
        self.update_gauge(waiting);
        self.0.pushed.notify_one();
        waiting.read_number
    }

    pub fn is_full(&self) -> bool {
        self.0.pending.get() as usize >= self.0.limit
    }

    /// Watches the number of the last read that is completely in Redis.
    pub fn watch_commits(&self) -> watch::Receiver<u64> {
        self.0.committed.subscribe()
    }

    pub(super) async fn wait_for_push(&self) {
        self.0.pushed.notified().await;
    }

    /// Asks for the next commit to start without a pause, because the broker sends no more until it gets
    /// acknowledgements.
    pub fn request_commit(&self) {
        self.0.commit_requested.notify_one();
    }

    pub(super) async fn commit_requested(&self) {
        self.0.commit_requested.notified().await;
    }

    /// Takes the oldest batch. The caller must then call [`Queue::committed`] or [`Queue::put_back`].
    pub fn pop(&self) -> Option<Batch> {
        let mut waiting = lock(&self.0.waiting);
        let batch = waiting.batches.pop_front()?;
        waiting.in_flight = batch.size();
        Some(batch)
    }

    pub fn committed(&self, batch: &Batch) {
        let mut waiting = lock(&self.0.waiting);
        waiting.in_flight = 0;
        waiting.payload_bytes -= payload_bytes(&batch.payloads);
        self.update_gauge(&waiting);
        self.0.committed.send_replace(batch.read_number);
    }

    /// Returns a batch whose commit failed, and merges all later batches into it. The retry then covers every
    /// device, so one failing partition, or a refusal to add devices, does not keep the others from being
    /// refreshed.
    pub fn put_back(&self, mut failed: Batch) {
        let mut waiting = lock(&self.0.waiting);
        waiting.batches.drain(..).for_each(|later| failed.merge(later));
        waiting.batches.push_back(failed);
        waiting.in_flight = 0;
        self.update_gauge(&waiting);
    }

    pub fn count_dropped(&self, payloads: usize) {
        self.0.payloads_dropped.inc_by(payloads as u64);
    }

    fn update_gauge(&self, waiting: &Waiting) {
        self.0.pending.set((waiting.in_flight + waiting.batches.iter().map(Batch::size).sum::<usize>()) as i64);
    }
}

fn payload_bytes(payloads: &[Payload]) -> usize {
    payloads.iter().map(|payload| size_of::<Payload>() + payload.topic.len() + payload.body.len()).sum()
}

/// What the messages of one read from the broker were decoded to.
#[derive(Default)]
pub struct Arrivals {
    pub signals: Vec<Signal>,
    pub payloads: Vec<Payload>,
    pub renames: Vec<Rename>,
}

/// Consecutive reads that are committed together.
#[derive(Default)]
pub struct Batch {
    /// The devices whose first signal in this batch was a plain report, each with its product.
    reports: HashMap<Key, Key>,
    /// The other signals of each device, in the order of arrival.
    ordered: HashMap<Key, Vec<Signal>>,
    notes: Vec<Signal>,
    pub payloads: Vec<Payload>,
    /// Applied after the signals, which may still use the old names.
    pub renames: Vec<Rename>,
    /// The number of the last read in this batch.
    pub read_number: u64,
    /// The newest checkpoint among the reads. The watermark advances to it once the batch is committed.
    pub checkpoint: Option<Checkpoint>,
    /// The term of our membership in which the signals were received.
    pub term: Millis,
}

impl Batch {
    pub fn size(&self) -> usize {
        self.reports.len() + self.ordered.len() + self.notes.len() + self.renames.len()
    }

    pub fn add(&mut self, signal: Signal) {
        if signal.is_plain_report() && !self.ordered.contains_key(&signal.device) {
            self.reports.entry(signal.device).or_insert(signal.product);
        } else if matches!(signal.evidence, Evidence::Note(_)) {
            self.notes.push(signal);
        } else {
            append_merged(self.ordered.entry(signal.device.clone()).or_default(), signal);
        }
    }

    /// Moves the batch to a later term. That drops the presence evidence from before this daemon was evicted,
    /// because its peers have since made decisions without it. Notes and payloads are kept.
    pub fn advance_term(&mut self, term: Millis) {
        if term > self.term {
            (self.reports, self.ordered, self.term) = (HashMap::default(), HashMap::default(), term);
        }
    }

    /// Takes out the plain reports, and the signals to apply after them.
    pub fn take_signals(&mut self) -> (Vec<Signal>, Vec<Signal>) {
        let reports = self.reports.drain().map(|(device, product)| Signal::new(device, product, Evidence::Report));
        let others = self.ordered.drain().flat_map(|(_, signals)| signals).chain(self.notes.drain(..));
        (reports.collect(), others.collect())
    }

    pub fn merge(&mut self, mut later: Self) {
        self.advance_term(later.term);
        later.advance_term(self.term);
        let (reports, others) = later.take_signals();
        reports.into_iter().chain(others).for_each(|signal| self.add(signal));
        self.payloads.append(&mut later.payloads);
        self.renames.append(&mut later.renames);
        self.read_number = later.read_number;
        self.checkpoint = later.checkpoint.or(self.checkpoint);
    }
}

/// Appends a signal to those of its device, and drops the ones that it makes redundant.
fn append_merged(signals: &mut Vec<Signal>, signal: Signal) {
    if matches!(signal.evidence, Evidence::Connect { .. } | Evidence::Birth { .. }) {
        // A new connection supersedes the earlier signals, except for one that may register the device. A birth
        // message also keeps the broker's connect event: both are about the same connection, and the broker's later
        // disconnect event must still match it.
        let is_birth = matches!(signal.evidence, Evidence::Birth { .. });
        let connect = signals.iter().find(|one| is_birth && matches!(one.evidence, Evidence::Connect { .. })).cloned();
        signals.retain(|earlier| earlier.evidence.is_report() || matches!(earlier.evidence, Evidence::Birth { .. }));
        signals.truncate(1);
        signals.extend(connect);
    } else if signals.last() == Some(&signal) {
        return;
    } else if signals.len() == SIGNALS_PER_DEVICE {
        // Drops the oldest signal that cannot be the connect, which is always among the first three.
        signals.remove(3);
    }
    signals.push(signal);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(evidence: impl IntoIterator<Item = Evidence>) -> Vec<Evidence> {
        let mut batch = Batch::default();
        evidence.into_iter().for_each(|one| batch.add(Signal::new(Key::trusted("d"), Key::trusted("p"), one)));
        let (reports, others) = batch.take_signals();
        reports.into_iter().chain(others).map(|signal| signal.evidence).collect()
    }

    fn connect(number: u32) -> Evidence {
        Evidence::Connect { connection: number.to_string().into() }
    }

    fn disconnect(number: u32) -> Evidence {
        Evidence::Disconnect { connection: number.to_string().into() }
    }

    #[test]
    fn repeats_merge_and_order_is_kept() {
        use Evidence::Report;
        assert_eq!(merged([Report, Report, disconnect(1), Report, Report]), [Report, disconnect(1), Report]);
        assert_eq!(merged([connect(1), connect(2), disconnect(1)]), [connect(2), disconnect(1)]);
        let birth = || Evidence::Birth { connection: "birth;".into() };
        assert_eq!(merged([connect(1), birth()]), [connect(1), birth()]);
    }

    #[test]
    fn a_device_takes_bounded_room_and_keeps_its_last_connection() {
        let churn = (0..1000).flat_map(|number| [connect(number), Evidence::Report, disconnect(number)]);
        let kept = merged(churn.chain((2000..3000).map(disconnect)));
        assert_eq!(kept.len(), SIGNALS_PER_DEVICE);
        assert!(kept.contains(&connect(999)));
    }
}
