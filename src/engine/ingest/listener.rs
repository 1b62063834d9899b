//! The task that owns the ingest connection: it reads messages, sends watermark probes, and reconnects.
//!
//! It acknowledges a QoS 1 message only once the committer has written it to Redis.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::dialects::TopicRouter;
use super::queue::Queue;
use super::reader::Reader;
use super::session::{IngestSession, PendingAcks, SessionManager};
use crate::engine::store::Store;
use crate::engine::watermark::{BrokerState, Checkpoint, IngestMonitor};
use crate::model::Millis;
use crate::mqtt::Incoming;
use crate::runtime::{Retry, Task};

/// After a read, messages collect in the socket for this long, so that a busy stream costs few system calls.
const READ_PAUSE: Duration = Duration::from_millis(4);
/// A read with this many messages indicates a backlog, so the next read follows without a pause.
const LARGE_READ: usize = 1000;
/// So does one with this many bytes of payloads, however few messages they are.
const LARGE_READ_BYTES: usize = 48 << 10;
/// At shutdown, how long to go on reading what the broker has already sent.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Listener {
    pub router: Arc<TopicRouter>,
    pub sessions: SessionManager,
    pub store: Store,
    pub monitor: IngestMonitor,
    pub queue: Queue,
    pub reader: Reader,
}

/// The state of one connection. A reconnect starts with a new one.
struct ConnectionState {
    session: IngestSession,
    /// The term of our membership when the connection was opened. It changes if peers evict this daemon.
    term: Millis,
    /// The broker has answered all of the initial subscriptions.
    subscribed: bool,
    /// Something waits for the watermark, so the next probe is sent early.
    probe_requested: bool,
    closing: bool,
    /// Resolves when a reload has changed what must be subscribed to.
    routes_changed: BoxFuture<'static, ()>,
    /// The number of the last read that is committed.
    commits: watch::Receiver<u64>,
    acks: PendingAcks,
    last_read_number: u64,
    /// Everything that the broker had for us at this time has arrived. `None` until the first probe returns.
    received_until: Option<Instant>,
}

impl Listener {
    pub async fn run(mut self, task: Task) -> anyhow::Result<()> {
        let mut retry = Retry::new("listen to the broker");
        'connections: while let Some(opened) = task.wait(self.open()).await {
            let error = match opened {
                Ok(mut state) => loop {
                    if (&mut state.routes_changed).now_or_never().is_some() {
                        // The session stays at the broker, and the next connection changes its subscriptions.
                        self.monitor.set_broker_state(BrokerState::Down("subscribing to other topics".into()));
                        self.sessions.close(state.session, false).await.ok();
                        continue 'connections;
                    }
                    match task.wait(self.step(&mut state)).await {
                        Some(Ok(())) if state.received_until.is_some() => retry.succeeded(),
                        Some(Ok(())) => {}
                        Some(Err(error)) => {
                            self.sessions.lost(&state.session, state.received_until.is_some());
                            break error;
                        }
                        None => {
                            if let Err(error) = self.close(state).await {
                                tracing::warn!("could not leave the broker in good order: {error:#}");
                            }
                            return Ok(());
                        }
                    }
                },
                Err(error) => error,
            };
            self.sessions.note_failure(&error);
            self.monitor.set_broker_state(BrokerState::Down(format!("{error:#}")));
            retry.failed(&task, error).await;
        }
        Ok(())
    }

    async fn open(&mut self) -> anyhow::Result<ConnectionState> {
        self.reader.ready().await?;
        Ok(ConnectionState {
            routes_changed: self.router.routes_changed().boxed(),
            session: self.sessions.open(&self.monitor).await?,
            term: self.monitor.lease().term,
            subscribed: false,
            probe_requested: true,
            closing: false,
            commits: self.queue.watch_commits(),
            acks: PendingAcks::new(Instant::now()),
            last_read_number: 0,
            received_until: None,
        })
    }

    /// Waits for the socket, a commit or the next probe's time, and then handles what has arrived. Safe to cancel.
    async fn step(&mut self, state: &mut ConnectionState) -> anyhow::Result<()> {
        ensure!(
            state.term == self.monitor.lease().term,
            "other daemons took over our share while we were out of touch"
        );
        let probe_due =
            state.session.probes.next_due(&state.session.connection, state.probe_requested, self.monitor.has_peers());
        // While the queue is full nothing is read, so the backlog stays at the broker and holds back the watermark.
        let paused = self.queue.is_full();
        tokio::select! {
            exchanged = state.session.connection.exchange(), if !paused => exchanged?,
            _ = state.commits.changed(), if paused || !state.acks.is_empty() => {}
            () = self.monitor.probe_requested(), if !state.probe_requested => state.probe_requested = true,
            () = sleep_until(probe_due), if state.subscribed => {
                state.probe_requested = false;
                state.session.probes.send(&mut state.session.connection)?;
                // If this fails, the connection is dropped before a ping that `send` has just queued reaches the
                // broker.
                self.sessions.check_ping_fallback(&state.session)?;
            }
        }
        let (messages, bytes) = self.handle_incoming(state)?;
        if paused {
            self.monitor.packet_arrived();
        }
        if !state.acknowledge()?
            && (1..LARGE_READ).contains(&messages)
            && bytes < LARGE_READ_BYTES
            && !state.acks.was_full_recently(Instant::now())
        {
            state.session.connection.pause_reading(READ_PAUSE).await;
        }
        Ok(())
    }

    /// Handles every packet that has arrived, and queues the resulting signals. Returns the number of device
    /// messages, and the bytes of their payloads.
    fn handle_incoming(&mut self, state: &mut ConnectionState) -> anyhow::Result<(usize, usize)> {
        let mut bytes = 0;
        let (mut packets, mut messages, mut checkpoint, mut acks) = (0, 0, None, Vec::new());
        self.reader.set_sharing(state.session.plan.shares(), self.monitor.a_peer_shares());
        while let Some(incoming) = state.session.connection.next()? {
            packets += 1;
            let IngestSession { probes, replay, .. } = &mut state.session;
            match incoming {
                Incoming::Message(message) => {
                    acks.extend(message.ack);
                    if probes.has_topic(&message.topic) {
                        checkpoint = probes.returned(&message.payload).or(checkpoint);
                    } else if !message.retained || replay.has_begun() {
                        if message.ack.is_some() {
                            probes.note_queued_message();
                        }
                        self.reader.read(&message);
                        (messages, bytes) = (messages + 1, bytes + message.payload.len());
                    }
                }
                Incoming::Published { refusal, .. } => probes.acknowledged(refusal.is_some()),
                Incoming::Unsubscribed { id } => checkpoint = probes.ping_answered(id).or(checkpoint),
                Incoming::Subscribed { filter, grant } => {
                    self.sessions.check_grant(&mut state.session, &filter, grant)?;
                    self.note_subscribed(state);
                }
            }
        }
        if packets > 0 {
            self.monitor.packet_arrived();
        }
        if messages > 0 || checkpoint.is_some() || !acks.is_empty() {
            if state.received_until.is_none() {
                self.reader.note_backlog();
            }
            state.last_read_number = self.reader.flush(&self.queue, checkpoint, state.term);
            state.received_until = checkpoint.map(|checkpoint| checkpoint.sent).or(state.received_until);
            if state.acks.add(state.last_read_number, acks, Instant::now()) {
                self.queue.request_commit();
            }
        }
        if let Some(checkpoint) = checkpoint.filter(|_| !state.closing) {
            self.advance_replay(state, checkpoint)?;
        }
        Ok((messages, bytes))
    }

    fn note_subscribed(&self, state: &mut ConnectionState) {
        if state.session.connection.awaits_grants() {
            return;
        }
        state.session.replay.confirmed(Instant::now());
        state.probe_requested = true;
        if !std::mem::replace(&mut state.subscribed, true) {
            state.session.probes.start();
            self.monitor.set_broker_state(BrokerState::Up);
        }
    }

    fn advance_replay(&self, state: &mut ConnectionState, checkpoint: Checkpoint) -> anyhow::Result<()> {
        let subscriptions = state.session.replay.advance(checkpoint, self.store.interruptions(), Instant::now());
        Ok(state.session.connection.subscribe(&subscriptions)?)
    }

    /// Reads what the broker has already sent, acknowledges it once it is committed, and disconnects.
    ///
    /// If other daemons are running, our session is ended so that they get our share of the messages. Otherwise the
    /// session stays at the broker and collects QoS 1 messages until we return.
    async fn close(&mut self, mut state: ConnectionState) -> anyhow::Result<()> {
        let hands_over = self.monitor.has_peers();
        state.closing = true;
        for subscription in state.session.plan.subscriptions.iter().filter(|_| hands_over) {
            state.session.connection.unsubscribe(&subscription.filter)?;
        }
        let stopped = Instant::now();
        let drain = async {
            while state.received_until.is_none_or(|until| until < stopped) {
                state.probe_requested = true;
                self.step(&mut state).await?;
            }
            anyhow::Ok(())
        };
        let drained = matches!(timeout(DRAIN_TIMEOUT, drain).await, Ok(Ok(())));
        state.commits.wait_for(|&read_number| read_number >= state.last_read_number).await.map(drop)?;
        state.acknowledge()?;
        self.sessions.close(state.session, hands_over).await?;
        self.monitor.set_broker_state(BrokerState::Closed { handed_over: hands_over && drained });
        Ok(())
    }
}

impl ConnectionState {
    /// Queues the acknowledgements of the messages that are committed. Returns whether there were any.
    fn acknowledge(&mut self) -> anyhow::Result<bool> {
        let (committed, mut any) = (*self.commits.borrow_and_update(), false);
        while let Some(id) = self.acks.pop(committed) {
            self.session.connection.ack(id)?;
            any = true;
        }
        Ok(any)
    }
}
