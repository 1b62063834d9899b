//! The task that writes this daemon's watermark to Redis several times a second.
//!
//! From each answer it publishes the [`IngestStatus`], including the reason when verdicts must be held.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::clock::ClockReading;
use super::membership::Membership;
use super::{BrokerState, Checkpoint, IngestMonitor, IngestStatus, STALE_AFTER};
use crate::engine::store::{HeartbeatReply, MemberStatus, WatermarkState};
use crate::model::Millis;
use crate::redis::{StoreError, StoreResult};
use crate::runtime::{Counter, Gauge, Metrics, Task, lock};

/// The longest time between two beats. Each new checkpoint also triggers a beat, and those normally come more
/// often.
const INTERVAL: Duration = Duration::from_millis(300);
/// A daemon evicts peers only after it has been healthy for this long itself, since an outage of Redis or of the
/// broker makes every daemon look unresponsive.
const MIN_HEALTHY_TIME: Duration = Duration::from_secs(3);
/// After a step of Redis's clock, peers keep their partitions for this long, in which each sends its next beat.
const PEERS_AFTER_STEP: Duration = Duration::from_secs(1);

pub struct Heartbeat {
    membership: Membership,
    monitor: IngestMonitor,
    clock: Option<ClockReading>,
    /// When Redis's clock was last found to have been stepped.
    last_step: Option<Instant>,
    written: Option<Written>,
    /// Since when this daemon has reached both Redis and the broker without a break.
    healthy_since: Option<Instant>,
    healthy: Gauge,
    held: Gauge,
    watermark: Gauge,
    gaps: Counter,
    members: Gauge,
}

/// The last checkpoint that was written as our watermark, with `Store::interruptions` and the last step of Redis's
/// clock at that time.
#[derive(Clone, Copy)]
struct Written {
    checkpoint: Checkpoint,
    interruptions: u64,
    last_step: Option<Instant>,
}

impl Heartbeat {
    pub fn new(membership: Membership, monitor: IngestMonitor, metrics: &Metrics) -> Self {
        Self {
            membership,
            monitor,
            clock: None,
            last_step: None,
            written: None,
            healthy_since: None,
            healthy: metrics.gauge("hearing", "1 while this daemon hears the broker and reaches Redis"),
            held: metrics.gauge("verdicts_held", "1 while timeout verdicts wait because some daemon cannot hear"),
            watermark: metrics.gauge("watermark_timestamp_seconds", "The time up to which the fleet has been heard"),
            gaps: metrics.counter("gaps", "Recoveries from a time in which reports may have been lost"),
            members: metrics.gauge("daemons", "Daemons that share this Redis"),
        }
    }

    pub async fn run(mut self, task: Task) -> anyhow::Result<()> {
        let (mut checkpoints, mut broker_state) =
            (self.monitor.0.checkpoint.subscribe(), self.monitor.0.broker_state.subscribe());
        loop {
            let checkpoint = *checkpoints.borrow_and_update();
            match self.beat(checkpoint).await {
                Ok(beat) => self.publish(self.status_after(beat)),
                Err(error @ StoreError::Incompatible(_)) => return Err(error.into()),
                Err(error) => self.report_redis_failure(error.to_string()),
            }
            let changed = async {
                tokio::select! {
                    _ = checkpoints.changed() => {}
                    _ = broker_state.changed() => {}
                }
            };
            if task.wait(timeout(INTERVAL, changed)).await.is_none() {
                let handed_over = *broker_state.borrow() == BrokerState::Closed { handed_over: true };
                // If this fails, peers notice within seconds.
                self.membership.store.leave(&self.membership.identity, handed_over).await.ok();
                return Ok(());
            }
        }
    }

    async fn beat(&mut self, checkpoint: Option<Checkpoint>) -> StoreResult<HeartbeatReply> {
        let Membership { store, identity, .. } = self.membership.clone();
        let listening = *self.monitor.0.broker_state.borrow() == BrokerState::Up
            && lock(&self.monitor.0.last_packet).elapsed() < STALE_AFTER;
        let checkpoint = checkpoint.filter(|checkpoint| {
            self.clock.is_some() && self.written.is_none_or(|last| last.checkpoint.sent < checkpoint.sent)
        });
        let (interruptions, last_step, asked) = (store.interruptions(), self.last_step, Instant::now());
        let interrupted = self.written.zip(checkpoint).is_some_and(|(last, checkpoint)| {
            last.checkpoint.loss_epoch != checkpoint.loss_epoch
                || last.interruptions != interruptions
                || last.last_step != last_step
        });

        let call = store.write_heartbeat(
            &identity,
            listening,
            self.clock.zip(checkpoint).map(|(clock, checkpoint)| clock.time_at(checkpoint.sent)),
            interrupted,
        );
        tokio::pin!(call);
        let beat = match timeout(STALE_AFTER / 2, &mut call).await {
            Ok(beat) => beat?,
            Err(_) => {
                self.report_redis_failure("Redis is not answering".into());
                call.await?
            }
        };

        self.note_clock(ClockReading { time: beat.now, asked, answered: Instant::now() });
        self.healthy_since = listening.then(|| self.healthy_since.unwrap_or_else(Instant::now));
        self.monitor.set_lease(beat.lease);
        match beat.member_status {
            MemberStatus::Member => {
                self.written =
                    checkpoint.map(|checkpoint| Written { checkpoint, interruptions, last_step }).or(self.written)
            }
            MemberStatus::NotMember if listening => drop(self.membership.join(&self.monitor).await?),
            MemberStatus::NotMember => {}
            MemberStatus::Replaced => return Err(self.membership.name_is_taken()),
        }
        self.gaps.inc_by(beat.recovered.into());
        Ok(beat)
    }

    /// A step of Redis's clock moves every deadline, so it counts as a gap. After a step forward, peers also seem to
    /// have been silent for that long, and must not be evicted for it.
    fn note_clock(&mut self, reading: ClockReading) {
        if let Some(step) = self.clock.replace(reading).and_then(|earlier| reading.step_since(earlier)) {
            tracing::warn!(milliseconds = step, "Redis's clock has jumped");
            (self.last_step, self.healthy_since) = (Some(reading.answered), None);
        }
    }

    fn status_after(&self, beat: HeartbeatReply) -> IngestStatus {
        let sweep_error = lock(&self.monitor.0.sweep_error).clone().filter(|(_, at)| at.elapsed() < STALE_AFTER / 2);
        let is_behind = beat.now - beat.watermarks.watermark > STALE_AFTER.as_millis() as Millis;
        let is_alone =
            beat.live.iter().chain(&beat.not_listening).all(|member| *member == self.membership.identity.instance);
        let own_fault =
            self.own_fault(beat.member_status, is_alone && is_behind).or(sweep_error.map(|(error, _)| error));
        let held = own_fault.clone().or_else(|| is_behind.then(|| "another daemon has stopped hearing".into()));
        let steady = self.healthy_since.is_some_and(|since| since.elapsed() >= MIN_HEALTHY_TIME);
        let unresponsive_peers = beat
            .not_listening
            .into_iter()
            .filter(|peer| steady && *peer != self.membership.identity.instance)
            .collect();
        let watermarks = WatermarkState {
            interruptions: self.written.map_or(u64::MAX, |last| last.interruptions),
            ..beat.watermarks
        };
        self.membership.store.set_watermarks(watermarks);
        let has_just_stepped = self.last_step.is_some_and(|step| step.elapsed() < PEERS_AFTER_STEP);
        IngestStatus {
            watermarks,
            fault: own_fault,
            held,
            live: if has_just_stepped { self.monitor.status().live } else { beat.live },
            unresponsive_peers,
            peer_shares: beat.peer_shares,
        }
    }

    /// Why this daemon's own watermark is not advancing, if it is not.
    fn own_fault(&self, member_status: MemberStatus, is_behind: bool) -> Option<String> {
        let is_fresh = |last: Written| !is_behind && last.checkpoint.sent.elapsed() < STALE_AFTER;
        match (&*self.monitor.0.broker_state.borrow(), self.written) {
            (BrokerState::Down(cause), _) => Some(format!("no connection to the broker: {cause}")),
            (BrokerState::Closed { .. }, _) => Some("stopping".into()),
            (BrokerState::Up, Some(last)) if member_status == MemberStatus::Member && is_fresh(last) => None,
            (BrokerState::Up, last) => Some(lock(&self.monitor.0.commit_error).clone().unwrap_or_else(|| match last {
                None => "waiting for the first watermark".into(),
                Some(_) if lock(&self.monitor.0.last_packet).elapsed() >= STALE_AFTER / 2 => {
                    "the broker is not answering".into()
                }
                Some(last) => format!("ingest is {} s behind", last.checkpoint.sent.elapsed().as_secs()),
            })),
        }
    }

    fn report_redis_failure(&mut self, cause: String) {
        self.healthy_since = None;
        self.publish(IngestStatus {
            fault: Some(cause.clone()),
            held: Some(cause),
            unresponsive_peers: Vec::new(),
            ..self.monitor.status()
        });
    }

    fn publish(&self, status: IngestStatus) {
        self.healthy.set(status.fault.is_none().into());
        self.held.set(status.held.is_some().into());
        self.watermark.set(status.watermarks.watermark / 1000);
        self.members.set(status.live.len() as i64);
        let held = status.held.clone();
        match (self.monitor.0.status.send_replace(status).held, held) {
            _ if matches!(*self.monitor.0.broker_state.borrow(), BrokerState::Closed { .. }) => {}
            (None, Some(cause)) => tracing::warn!(%cause, "cannot hear the fleet; holding timeout verdicts"),
            (Some(_), None) => tracing::info!("hearing the fleet; silent devices get one grace period"),
            _ => {}
        }
    }
}
