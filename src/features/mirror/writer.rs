//! The loop that keeps one part of the mirror up to date, and has it rewritten whenever Redis may differ from what
//! was written.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::store::MirrorStore;
use crate::engine::fleet::{ChangeTracker, Fleet};
use crate::engine::leases::Leases;
use crate::engine::store::{Partition, Store};
use crate::model::Status;
use crate::redis::StoreResult;
use crate::runtime::{Retry, Task};

/// How often to check the in-memory index for changes. The check makes no Redis call.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often to compare the size of the keys in Redis with what was written.
pub const AUDIT_INTERVAL: Duration = Duration::from_secs(4);
/// How many devices are read under one lock of the index, which blocks updates from the event log.
pub const CHUNK_SIZE: usize = 20_000;

/// What the tasks for the shards and for the indexes both need.
#[derive(Clone)]
pub struct MirrorWriter {
    pub store: MirrorStore,
    /// Used only to learn when Redis may have lost writes.
    pub presence: Store,
    pub fleet: Fleet,
    pub changes: Arc<ChangeTracker>,
    pub leases: Leases,
}

/// One part of the mirror: the shards or the indexes. Each has its own task, so that a long rewrite of the shards
/// does not delay the indexes.
pub trait MirrorPart: Send {
    const NAME: &'static str;

    /// Makes the next update write everything again.
    fn invalidate(&mut self, mirror: &MirrorWriter);

    fn update(&mut self, mirror: &MirrorWriter, task: &Task) -> impl Future<Output = StoreResult<()>> + Send;
}

impl MirrorWriter {
    pub async fn run<P: MirrorPart>(mut self, mut part: P, task: Task) -> anyhow::Result<()> {
        let mut retry = Retry::new(format!("write the {}", P::NAME));
        let mut interruptions = self.presence.interruptions();
        loop {
            // After the signal to stop, one more update writes the last changes.
            let keep_running = task.sleep(POLL_INTERVAL).await;
            // Another daemon that resumes after a stall may have completed an outdated write. Its return changes this
            // daemon's leases, so any change of leases causes a rewrite.
            let leases_changed = self.leases.changed().now_or_never().is_some();
            let before = std::mem::replace(&mut interruptions, self.presence.interruptions());
            if leases_changed || before != interruptions {
                part.invalidate(&self);
            }
            if self.holds_lease() && self.fleet.is_loaded() {
                match part.update(&self, &task).await {
                    Ok(()) if self.holds_lease() => retry.succeeded(),
                    // The lease was lost, so the update may have stopped halfway.
                    Ok(()) => part.invalidate(&self),
                    Err(error) => {
                        part.invalidate(&self);
                        retry.failed(&task, error).await;
                    }
                }
            }
            if !keep_running {
                return Ok(());
            }
        }
    }

    /// Whether this daemon is the one that should write the mirror.
    pub fn holds_lease(&self) -> bool {
        self.leases.holds(Partition::FIRST) && self.leases.ended(&[Partition::FIRST]).now_or_never().is_none()
    }

    /// Calls `visit` for the next chunk of devices whose keys sort after `after`, and advances `after`. Returns false
    /// if there were none.
    pub fn visit_next_chunk(&self, after: &mut String, mut visit: impl FnMut(&str, Status)) -> bool {
        let index = self.fleet.index();
        let mut last = None;
        for (device, status) in index.statuses_after(after).take(CHUNK_SIZE) {
            visit(device, status);
            last = Some(device);
        }
        last.map(str::to_owned).map(|last| *after = last).is_some()
    }
}
