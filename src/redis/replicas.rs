//! Waits until a replica has the writes that are about to be announced or confirmed, so that a failover cannot undo
//! them.
//!
//! A primary that has no replica is not waited for. A primary that has just lost its replica is waited for during a
//! few seconds, since the replica may be gone because it was promoted. Finally the Sentinels, if any, are asked: a
//! primary that they have replaced gives no sign of it, and may still have other replicas.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fred::prelude::Key;
use fred::types::config::Server;
use futures::future::try_join_all;
use tokio::time::Instant;

use super::client::Redis;
use super::connection::{ConnectOptions, ReconnectingConnection};
use super::error::StoreResult;
use super::script::{CLOCK, Script, script};
use crate::runtime::lock;

static CONFIRM: Script = script!([CLOCK], "lua/confirm.lua");

/// How long a missing replica is waited for. It is longer than it takes to learn that the replica was promoted.
const MISSING_REPLICA_WAIT: Duration = Duration::from_secs(4);
/// The most that the time between two answers adds to a replica's absence. A longer gap means that this process or
/// the primary was paused, and could not have learned of a promotion in that time.
const MAX_ABSENCE_STEP: Duration = Duration::from_millis(600);
const WAIT_MILLIS: &str = "100";

/// How long a primary that once had a replica has been answering that it has none.
#[derive(Clone, Copy)]
struct ReplicaAbsence {
    length: Duration,
    answered: Instant,
}

impl ReplicaAbsence {
    fn after(previous: Option<Self>, found: bool, answered: Instant) -> Option<Self> {
        let longer = |last: Self| last.length + (answered - last.answered).min(MAX_ABSENCE_STEP);
        let length = if found { Some(Duration::ZERO) } else { previous.map(longer) };
        length.map(|length| Self { length, answered })
    }
}

/// What is known about the replicas of one primary.
pub(super) struct Replicas {
    /// WAIT blocks its connection, so nothing else uses this one.
    connection: ReconnectingConnection,
    connection_losses: Arc<AtomicU64>,
    checking: tokio::sync::Mutex<()>,
    /// A replica has every write that the primary had at this time. One caller at a time advances it, and the callers
    /// queued behind share the result.
    replicated_until: tokio::sync::Mutex<Instant>,
    absence: Mutex<Option<ReplicaAbsence>>,
}

impl Replicas {
    pub fn new(config: Arc<ConnectOptions>, server: Server) -> Self {
        let connection_losses = Arc::<AtomicU64>::default();
        let (connection, replicated_until) =
            (ReconnectingConnection::new(config, server, connection_losses.clone()), Instant::now().into());
        Self {
            connection,
            connection_losses,
            checking: Default::default(),
            replicated_until,
            absence: Mutex::default(),
        }
    }

    /// Returns once a replica has everything that the primary has now, or no replica is expected, or `wanted` returns
    /// false. `state` is the state hash of any partition or of the fleet on this primary, and takes a marker write.
    async fn catch_up(&self, state: Key, wanted: impl Fn() -> bool) -> StoreResult<()> {
        let asked = Instant::now();
        let mut replicated_until = self.replicated_until.lock().await;
        let (began, mut written_on) = (Instant::now(), None);
        let generation = || Some(self.connection_losses.load(Ordering::Relaxed));
        while *replicated_until <= asked && self.are_expected() && wanted() {
            // WAIT covers only what came before the last write of its own connection, so each new connection writes
            // first.
            if written_on != generation() {
                let state = state.clone();
                written_on = generation();
                self.connection
                    .call(|client| async move { CONFIRM.evalsha_with_reload::<u8, _, _>(&client, state, ()).await })
                    .await?;
            }
            if self.confirm("1").await? && written_on == generation() {
                *replicated_until = began;
                break;
            }
        }
        Ok(())
    }

    /// Checks whether the primary has replicas, unless an earlier check is still waiting. If the user may not run
    /// WAIT, it appears to have none.
    ///
    /// An `eager` check makes replicas acknowledge at once, where they otherwise do so once a second. It returns true
    /// if it waited and found none, in which case the caller may check again without a pause.
    pub async fn check(&self, eager: bool) -> bool {
        let Ok(_guard) = self.checking.try_lock() else { return false };
        matches!(self.confirm(if eager { "1" } else { "0" }).await, Ok(false)) && eager
    }

    /// Whether a replica has our last write. `wanted` is the number of replicas to wait for; with 0, Redis answers at
    /// once.
    async fn confirm(&self, wanted: &str) -> StoreResult<bool> {
        let found = self.connection.query::<u32>("WAIT", &[wanted, WAIT_MILLIS]).await? > 0;
        let mut absence = lock(&self.absence);
        *absence = ReplicaAbsence::after(*absence, found, Instant::now());
        Ok(found)
    }

    pub fn were_seen(&self) -> bool {
        lock(&self.absence).is_some()
    }

    fn are_expected(&self) -> bool {
        lock(&self.absence).is_some_and(|absence| absence.length < MISSING_REPLICA_WAIT)
    }
}

impl Redis {
    /// Returns once, for each primary that holds one of the state hashes in `states`, a replica has everything that
    /// the primary has now. It stops waiting when `wanted` returns false.
    pub async fn wait_for_replicas(&self, states: Vec<Key>, wanted: impl Fn() -> bool + Copy) -> StoreResult<()> {
        let mut primaries = BTreeMap::new();
        for key in states {
            let primary = self.topology().primary(key.cluster_hash())?;
            primaries.insert(primary.server.clone(), (primary, key));
        }
        let waits = primaries.into_values().filter(|(primary, _)| primary.replicas.are_expected());
        let waits = waits.map(|(primary, key)| async move { primary.replicas.catch_up(key, wanted).await });
        try_join_all(waits.collect::<Vec<_>>()).await?;
        self.topology().verify_primary().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn absence_after(answers: &[(u64, bool)]) -> Option<u128> {
        let start = Instant::now();
        let record = |last, &(at, found)| ReplicaAbsence::after(last, found, start + Duration::from_millis(at));
        answers.iter().fold(None, record).map(|absence| absence.length.as_millis())
    }

    #[test]
    fn a_replica_is_missed_only_for_the_time_in_which_its_primary_was_asked() {
        assert_eq!(absence_after(&[(0, false), (500, false)]), None);
        assert_eq!(absence_after(&[(0, true), (500, false), (1000, false)]), Some(1000));
        assert_eq!(absence_after(&[(0, true), (8000, false)]), Some(600));
        assert_eq!(absence_after(&[(0, true), (500, false), (1000, true)]), Some(0));
    }
}
