//! What the daemons that share this Redis store in order to work together: their membership, their watermarks, their
//! leases on partitions, and the gaps during which messages may have been lost.

use std::ops::Range;
use std::time::Duration;

use serde::Deserialize;

use super::keys::Partition;
use super::{PARTITION, Store, codec, keys};
use crate::model::{Key, Millis, random_token};
use crate::redis::{CLOCK, FromValue, Priority, Script, StoreError, StoreResult, Value, script};
use crate::runtime::lock;

const MEMBERS: &str = include_str!("lua/lib/members.lua");

static CLAIM: Script = script!([CLOCK, MEMBERS], "lua/claim.lua");
static ABSENCE: Script = script!([CLOCK, MEMBERS], "lua/absence.lua");
static JOIN: Script = script!([CLOCK, MEMBERS], "lua/join.lua");
static BEAT: Script = script!([CLOCK, MEMBERS], "lua/beat.lua");
static EVICT: Script = script!([CLOCK, MEMBERS], "lua/evict.lua");
static UPGRADE: Script = script!([CLOCK, MEMBERS], "lua/upgrade.lua");
static LEAVE: Script = script!([CLOCK, MEMBERS], "lua/leave.lua");
static LEASE: Script = script!([CLOCK, PARTITION], "lua/lease.lua");

/// Identifies one run of one daemon.
#[derive(Debug, Clone)]
pub struct Identity {
    pub instance: Key,
    /// A fencing token. A run that has lost its instance name or a lease to another can no longer write under it.
    pub token: String,
}

impl Identity {
    pub fn new(instance: Key) -> Self {
        Self { instance, token: random_token() }
    }

    /// Script arguments that start with the instance and the token.
    pub(super) fn arguments(&self, more: impl IntoIterator<Item = Value>) -> Vec<Value> {
        [self.instance.as_str().into(), self.token.as_str().into()].into_iter().chain(more).collect()
    }
}

/// What decides whether a silent device may go offline. The watermark, the recovery and the grace are read in one
/// call, so a watermark that has moved past a gap is never seen without that gap's grace period.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WatermarkState {
    /// Every daemon has received and committed all messages up to this time.
    pub watermark: Millis,
    /// When the last gap ended. A gap is a period in which messages may have been lost.
    pub recovery: Millis,
    /// The longest time that a device is given to report again after `recovery`.
    pub grace: Millis,
    /// The latest time that Redis's clock may have shown before it was last stepped back, or 0.
    pub before_step: Millis,
    /// The value of [`Store::interruptions`] when our watermark was written. If it has risen since, Redis may have
    /// lost writes that the watermark covers.
    pub interruptions: u64,
}

/// A daemon's right to commit the messages that it has received. Once its peers have evicted it, they go on without
/// its messages, and committing those late could bring an offline device back online.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MembershipLease {
    /// A time that identifies this membership. It rises when the daemon joins again after an eviction.
    pub term: Millis,
    pub until: Millis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemberStatus {
    Member,
    /// The daemon has not joined yet, was evicted, or Redis has lost the list of members.
    #[serde(rename = "stranger")]
    NotMember,
    /// Another run has taken its instance name.
    Replaced,
}

#[derive(Debug)]
pub struct HeartbeatReply {
    pub member_status: MemberStatus,
    pub now: Millis,
    pub watermarks: WatermarkState,
    /// The watermark that this heartbeat wrote was the first after a gap.
    pub recovered: bool,
    /// The members whose heartbeats are reaching Redis, sorted.
    pub live: Vec<Key>,
    /// The members that have received nothing from the broker for some seconds.
    pub not_listening: Vec<Key>,
    pub lease: MembershipLease,
    /// Another live member has a shared subscription.
    pub peer_shares: bool,
}

/// How long it has been since messages were last received from the broker.
#[derive(Debug, Clone, Copy)]
pub struct Absence {
    /// For this instance. `None` if it is new, or a peer has ended its session.
    pub own: Option<Duration>,
    /// For the peer that was connected most recently. `None` if there are no peers.
    pub peers: Option<Duration>,
    /// For the fleet as a whole, measured from its watermark.
    pub fleet: Duration,
    /// The time since the previous gap ended, at which point the broker was known to be running.
    pub since_recovery: Duration,
}

impl Store {
    /// Call this before [`Store::join`], because joining counts as contact with the broker.
    pub async fn absence(&self, identity: &Identity) -> StoreResult<Absence> {
        let (own, peers, fleet, recovery): (Option<i64>, Option<i64>, i64, i64) =
            self.eval_on_members(&ABSENCE, identity.arguments([])).await?;
        let duration = |millis: i64| Duration::from_millis(millis.max(0) as u64);
        Ok(Absence {
            own: own.map(duration),
            peers: peers.map(duration),
            fleet: duration(fleet),
            since_recovery: duration(recovery),
        })
    }

    /// Takes our instance name over from its previous run, once that run has sent no heartbeat for `quiet`. Returns
    /// `None` on success, and until then the time of that run's last heartbeat.
    pub async fn claim(&self, identity: &Identity, quiet: Duration) -> StoreResult<Option<Millis>> {
        self.eval_on_members(&CLAIM, identity.arguments([(quiet.as_millis() as i64).into()])).await
    }

    /// Joins the list of daemons with these topic filters. Returns the filters of our previous session, and our
    /// lease.
    pub async fn join(&self, identity: &Identity, filters: &[&str]) -> StoreResult<(Vec<String>, MembershipLease)> {
        let ((term, until), previous): ((Millis, Millis), String) =
            self.eval_on_members(&JOIN, identity.arguments([filters.join("\n").into()])).await?;
        Ok((previous.split_terminator('\n').map(str::to_owned).collect(), MembershipLease { term, until }))
    }

    /// Writes our heartbeat, with a new watermark if there is one. `listening` says that messages from the broker are
    /// arriving, and `interrupted` that some may have been lost since the last watermark.
    pub async fn write_heartbeat(
        &self,
        identity: &Identity,
        listening: bool,
        watermark: Option<Millis>,
        interrupted: bool,
    ) -> StoreResult<HeartbeatReply> {
        let watermark = watermark.map_or("".into(), Value::from);
        let arguments = identity.arguments([i64::from(listening).into(), watermark, i64::from(interrupted).into()]);
        let (
            member_status,
            now,
            watermark,
            recovery,
            grace,
            recovered,
            live,
            not_listening,
            (term, until),
            peer_shares,
            before_step,
        ): (String, _, _, _, _, _, String, String, (Millis, Millis), _, _) =
            self.eval_on_members(&BEAT, arguments).await?;
        let mut live = codec::keys(&live);
        live.sort();
        Ok(HeartbeatReply {
            member_status: codec::variant(&member_status).ok_or_else(|| StoreError::malformed("member"))?,
            watermarks: WatermarkState { watermark, recovery, grace, before_step, interruptions: 0 },
            lease: MembershipLease { term, until },
            not_listening: codec::keys(&not_listening),
            now,
            recovered,
            peer_shares,
            live,
        })
    }

    /// Keeps what the heartbeat has read, so that no gap between reports is learned in which some may have been missed.
    pub fn set_watermarks(&self, state: WatermarkState) {
        *lock(&self.0.watermarks) = state;
    }

    /// The watermark, or 0 if Redis may have lost writes since it was written, so that no device goes offline on the
    /// strength of it.
    pub fn trusted_watermark(&self, state: WatermarkState) -> Millis {
        if state.interruptions == self.interruptions() { state.watermark } else { 0 }
    }

    /// Whether the data is in the newest format. With `may_upgrade`, it is marked so once no older release needs it.
    pub async fn has_newest_format(&self, may_upgrade: bool) -> StoreResult<bool> {
        let interruptions = self.interruptions();
        if *lock(&self.0.newest_format_at) == Some(interruptions) {
            return Ok(true);
        }
        let is_newest: bool = self.eval_on_members(&UPGRADE, vec![i64::from(may_upgrade).into()]).await?;
        *lock(&self.0.newest_format_at) = is_newest.then_some(interruptions);
        Ok(is_newest)
    }

    /// Removes a member whose session at the broker has been ended.
    pub async fn evict(&self, instance: &str) -> StoreResult<bool> {
        self.eval_on_members(&EVICT, vec![instance.into()]).await
    }

    /// Announces that we are stopping. `handed_over` says that our session at the broker has ended with no unread
    /// messages in it.
    pub async fn leave(&self, identity: &Identity, handed_over: bool) -> StoreResult<bool> {
        self.eval_on_members(&LEAVE, identity.arguments([i64::from(handed_over).into()])).await
    }

    /// Takes or renews the lease on a partition if it is free or already ours, and returns whether we hold it now. A
    /// `length` of zero releases it.
    pub async fn lease(&self, partition: Partition, identity: &Identity, length: Duration) -> StoreResult<bool> {
        let arguments = identity.arguments([(length.as_millis() as i64).into()]);
        let (held, size) = self.eval_on_partition(Priority::High, &LEASE, partition, &[], arguments).await?;
        self.set_partition_size(partition, size);
        Ok(held)
    }

    /// The periods within `range` in which reports may have been lost, sorted and not overlapping.
    pub async fn gaps(&self, range: Range<Millis>) -> StoreResult<Vec<Range<Millis>>> {
        let bounds = [range.start.into(), "+inf".into()];
        let stored: Vec<String> = self.0.redis.command(Priority::High, "ZRANGEBYSCORE", keys::GAPS, bounds).await?;
        let clip = |gap: &String| {
            let (from, to) = gap.split_once(' ')?;
            Some(range.start.max(from.parse().ok()?)..range.end.min(to.parse().ok()?)).filter(|gap| !gap.is_empty())
        };
        let mut gaps: Vec<_> = stored.iter().filter_map(clip).collect();
        gaps.sort_by_key(|gap| gap.start);
        gaps.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        Ok(gaps)
    }

    async fn eval_on_members<T: FromValue>(&self, script: &Script, arguments: Vec<Value>) -> StoreResult<T> {
        self.eval(Priority::High, script, vec![keys::FLEET, keys::MEMBERS, keys::GAPS], arguments).await
    }
}
