//! Tracks the watermark: the time up to which every daemon has received and committed all messages.
//!
//! A timeout verdict, the decision that a silent device is offline, waits until the watermark has passed the
//! device's deadline. So an outage of the broker, of Redis or of a daemon is never mistaken for silent devices.
//!
//! Ingest reports its progress to the [`IngestMonitor`]. The heartbeat writes that to Redis as this daemon's
//! watermark, and reads back the [`IngestStatus`] of all daemons together.

mod clock;
mod eviction;
mod heartbeat;
mod membership;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

pub use membership::Membership;

use crate::engine::store::{MembershipLease, WatermarkState};
use crate::model::Key;
use crate::mqtt::Broker;
use crate::runtime::{Metrics, ShutdownStage, Supervisor, lock};
use heartbeat::Heartbeat;

/// Verdicts count as held when the watermark is older than this.
const STALE_AFTER: Duration = Duration::from_secs(2);

/// Starts the heartbeat, and the task that evicts unresponsive peers.
pub fn start(
    membership: Membership,
    monitor: IngestMonitor,
    broker: Broker,
    metrics: &Metrics,
    supervisor: &mut Supervisor,
) {
    let heartbeat = Heartbeat::new(membership.clone(), monitor.clone(), metrics);
    supervisor.spawn(ShutdownStage::Commit, "heartbeat", |task| heartbeat.run(task));
    supervisor.spawn(ShutdownStage::Intake, "eviction", |task| eviction::run(membership, monitor, broker, task));
}

/// A point in the stream of messages: everything that the broker had for us at `sent` comes before it. Once the
/// checkpoint is committed, `sent` becomes this daemon's watermark.
#[derive(Debug, Clone, Copy)]
pub struct Checkpoint {
    /// When the probe that established this checkpoint was sent.
    pub sent: Instant,
    /// Differs from that of the previous checkpoint if messages may have been lost between the two.
    pub loss_epoch: u64,
}

/// The state of the ingest connection.
#[derive(Debug, Clone, PartialEq)]
pub enum BrokerState {
    Up,
    Down(String),
    /// The daemon is stopping. `handed_over` means that it has read all of its messages, and peers now get its
    /// share.
    Closed {
        handed_over: bool,
    },
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct IngestStatus {
    pub watermarks: WatermarkState,
    /// Why this daemon cannot receive or commit messages. `None` while it is healthy.
    pub fault: Option<String>,
    /// Why timeout verdicts are held, which may be a fault of this daemon or of a peer. `None` while they are
    /// given.
    pub held: Option<String>,
    /// The daemons that reach Redis, sorted.
    pub live: Vec<Key>,
    /// Peers that have stopped receiving from the broker, and are to be evicted.
    pub unresponsive_peers: Vec<Key>,
    /// Another live daemon takes reports through a shared subscription.
    pub peer_shares: bool,
}

/// Tells whether messages from the broker are being received and committed, and up to what time: the watermark. Ingest
/// and the heartbeat update it, and everything that must wait for the watermark reads it. Cheap to clone.
#[derive(Clone)]
pub struct IngestMonitor(Arc<Shared>);

struct Shared {
    broker_state: watch::Sender<BrokerState>,
    last_packet: Mutex<Instant>,
    commit_error: Mutex<Option<String>>,
    sweep_error: Mutex<Option<(String, Instant)>>,
    checkpoint: watch::Sender<Option<Checkpoint>>,
    last_disconnect: Mutex<Option<Instant>>,
    lease: Mutex<MembershipLease>,
    probe_requested: Notify,
    status: watch::Sender<IngestStatus>,
}

impl Default for IngestMonitor {
    fn default() -> Self {
        let starting = Some("starting".to_owned());
        Self(Arc::new(Shared {
            broker_state: watch::Sender::new(BrokerState::Down("not connected yet".into())),
            last_packet: Mutex::new(Instant::now()),
            commit_error: Mutex::default(),
            sweep_error: Mutex::default(),
            checkpoint: watch::Sender::new(None),
            last_disconnect: Mutex::default(),
            lease: Mutex::default(),
            probe_requested: Notify::new(),
            status: watch::Sender::new(IngestStatus {
                fault: starting.clone(),
                held: starting,
                ..IngestStatus::default()
            }),
        }))
    }
}

impl IngestMonitor {
    pub fn set_broker_state(&self, broker_state: BrokerState) {
        if matches!(broker_state, BrokerState::Down(_)) {
            *lock(&self.0.last_disconnect) = Some(Instant::now());
        }
        self.0.broker_state.send_replace(broker_state);
    }

    /// When the connection to the broker was last found to be down.
    pub fn last_disconnect(&self) -> Option<Instant> {
        *lock(&self.0.last_disconnect)
    }

    pub fn packet_arrived(&self) {
        *lock(&self.0.last_packet) = Instant::now();
    }

    pub fn set_commit_error(&self, error: Option<String>) {
        *lock(&self.0.commit_error) = error;
    }

    /// The error expires after a second, so a sweep that keeps failing must report it at least twice a second.
    pub fn sweep_failed(&self, error: String) {
        *lock(&self.0.sweep_error) = Some((error, Instant::now()));
    }

    pub fn lease(&self) -> MembershipLease {
        *lock(&self.0.lease)
    }

    fn set_lease(&self, new: MembershipLease) {
        let mut lease = lock(&self.0.lease);
        *lease = MembershipLease { term: lease.term.max(new.term), ..new };
    }

    /// Records that everything up to `checkpoint` is in Redis.
    pub fn set_checkpoint(&self, checkpoint: Checkpoint) {
        self.0.checkpoint.send_replace(Some(checkpoint));
    }

    /// Asks for a fresh watermark now, because a verdict waits for it.
    pub fn request_probe(&self) {
        self.0.probe_requested.notify_one();
    }

    pub async fn probe_requested(&self) {
        self.0.probe_requested.notified().await;
    }

    pub fn status(&self) -> IngestStatus {
        self.0.status.borrow().clone()
    }

    pub fn watermarks(&self) -> WatermarkState {
        self.0.status.borrow().watermarks
    }

    pub fn has_peers(&self) -> bool {
        self.0.status.borrow().live.len() > 1
    }

    pub fn a_peer_shares(&self) -> bool {
        self.0.status.borrow().peer_shares
    }

    pub fn watch(&self) -> watch::Receiver<IngestStatus> {
        self.0.status.subscribe()
    }

    /// Sets why the daemon is not ready, for the time before the heartbeat runs.
    pub fn set_startup_fault(&self, cause: String) {
        self.0.status.send_modify(|status| (status.fault, status.held) = (Some(cause.clone()), Some(cause)));
    }
}
