//! The task that checks one partition's deadlines as they fall due, and passes the due devices to the offline script.
//!
//! Reports extend a device's status key but not its deadline. So twice a second the sweep looks a little ahead, and
//! postpones the deadlines of devices that have reported since. It remembers the others with the exact expiry of their
//! keys, sleeps until then, and waits for the watermark. One call then takes them offline. A daemon with no peers skips
//! most polls of a partition in which no deadline is near and nothing has been written.

use std::time::Duration;

use foldhash::HashSet;
use futures::future::try_join_all;
use tokio::time::{Instant, sleep_until};

use crate::engine::leases::Leases;
use crate::engine::store::{Expiry, NextDeadlines, Partition, RetimeCursor, SLICE, Store};
use crate::engine::watermark::IngestMonitor;
use crate::model::Millis;
use crate::redis::StoreResult;
use crate::runtime::{Backoff, Task};

/// Shorter than any timeout, so that no deadline can be both set and missed between two polls.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const LOOK_AHEAD: Millis = 600;
/// The longest time for which polls are skipped. It bounds the delay caused by a write that this daemon does not know
/// of.
const MAX_IDLE: Duration = Duration::from_secs(3);
/// Deadlines closer together than this are handled in one call.
const SPACING: Millis = 20;
/// The most devices that one look lists.
const LISTED: usize = 4 * SLICE;
/// While the watermark is older than this, devices do not wait for it in memory. They lapse, which Redis records.
const STALE_WATERMARK: Millis = 1000;

/// The devices whose keys are gone or about to expire.
#[derive(Default)]
struct Upcoming {
    /// The earliest first.
    expiries: Vec<Expiry>,
    /// The last look may have left some out.
    is_incomplete: bool,
}

pub struct Sweep {
    pub store: Store,
    pub leases: Leases,
    pub monitor: IngestMonitor,
    pub partition: Partition,
    /// The time from which polls are scheduled. All partitions share it, so that an idle daemon wakes once for them
    /// all.
    pub origin: Instant,
}

impl Sweep {
    pub async fn run(mut self, task: Task) -> anyhow::Result<()> {
        let mut backoff = Backoff::new(Duration::from_millis(50), POLL_INTERVAL);
        let (mut next_poll, mut retime) = (Instant::now(), RetimeCursor::default());
        let mut upcoming = Upcoming::default();
        // While polls are skipped: the count of deadline changes at the last poll, and when to poll in any case.
        let mut idle: Option<(u64, Instant)> = None;
        while !task.is_stopping() && task.wait(self.leases.holding(self.partition)).await.is_some() {
            let looks_ahead = Instant::now() >= next_poll;
            if looks_ahead {
                let polls = self.origin.elapsed().div_duration_f64(POLL_INTERVAL) as u32;
                next_poll = self.origin + POLL_INTERVAL * (polls + 1);
            }
            let (deadline_changes, started) = (self.store.deadline_changes(self.partition), Instant::now());
            idle.take_if(|&mut (before, until)| {
                before != deadline_changes || started >= until || self.monitor.has_peers()
            });
            if idle.is_some() {
                task.wait(sleep_until(next_poll)).await;
                continue;
            }
            match self.round(looks_ahead, &mut upcoming, &mut retime).await {
                Ok(deadlines) => {
                    idle = (upcoming.expiries.is_empty() && is_idle(deadlines))
                        .then_some((deadline_changes, started + MAX_IDLE));
                    backoff.reset();
                    match upcoming.has_room_for_more() {
                        true => task.progress(),
                        false => _ = task.wait(self.wait_for_work(deadlines, &upcoming, next_poll)).await,
                    }
                }
                Err(error) => {
                    upcoming = Upcoming::default();
                    // The heartbeat reports the failure, once for all partitions.
                    self.monitor.sweep_failed(format!("partition {} cannot be swept: {error}", self.partition));
                    task.sleep(backoff.next_delay()).await;
                }
            }
        }
        Ok(())
    }

    /// Gives the verdicts that the watermark allows, looks for more devices if that is needed, and then does one slice
    /// each of settling and retiming.
    async fn round(
        &self,
        looks_ahead: bool,
        upcoming: &mut Upcoming,
        retime: &mut RetimeCursor,
    ) -> StoreResult<NextDeadlines> {
        let (store, partition) = (&self.store, self.partition);
        let watermark = store.trusted_watermark(self.monitor.watermarks());
        let mut deadlines = match self.take_offline(upcoming, watermark).await? {
            Some(deadlines)
                if !looks_ahead
                    && !upcoming.has_room_for_more()
                    && deadlines.verdict.is_none_or(|at| at > watermark) =>
            {
                deadlines
            }
            _ => self.look(upcoming).await?,
        };
        if deadlines.now - watermark > STALE_WATERMARK {
            deadlines = self.take_offline(upcoming, deadlines.now).await?.unwrap_or(deadlines);
        }
        if deadlines.settling.is_some_and(|time| time <= deadlines.now) {
            store.settle(partition).await?;
        }
        deadlines.retiming = deadlines.retiming && !store.is_retiming();
        if deadlines.retiming {
            store.retime(partition, retime).await?;
        }
        Ok(deadlines)
    }

    /// Passes the devices whose keys are gone at `time` to the offline script. Returns `None` if there are none.
    async fn take_offline(&self, upcoming: &mut Upcoming, time: Millis) -> StoreResult<Option<NextDeadlines>> {
        let (count, mut deadlines) = (upcoming.expiries.partition_point(|expiry| expiry.gone_at <= time), None);
        for slice in upcoming.expiries[..count].chunks(SLICE) {
            deadlines = Some(self.store.offline_after(self.partition, slice, self.monitor.watermarks()).await?);
        }
        upcoming.expiries.drain(..count);
        Ok(deadlines)
    }

    /// Takes lapsed devices offline, and adds to `upcoming` those whose keys expire within [`LOOK_AHEAD`].
    async fn look(&self, upcoming: &mut Upcoming) -> StoreResult<NextDeadlines> {
        let (store, partition, watermarks) = (&self.store, self.partition, self.monitor.watermarks());
        let mut due = store.due(partition, LOOK_AHEAD, watermarks, LISTED).await?;
        upcoming.is_incomplete = due.near.len() == LISTED || due.lapsed.len() == LISTED;
        for slice in due.lapsed.chunks(SLICE) {
            due.deadlines = store.offline(partition, slice, watermarks).await?;
        }
        let known = HashSet::from_iter(upcoming.expiries.iter().map(|expiry| &expiry.device));
        due.near.retain(|device| !known.contains(device));
        let checks = Vec::from_iter(due.near.chunks(SLICE).map(|slice| store.expiries(partition, slice)));
        for (expiries, deadlines) in try_join_all(checks).await? {
            upcoming.expiries.extend(expiries.into_iter().filter(|it| it.gone_at <= deadlines.now + LOOK_AHEAD + 1));
            due.deadlines = std::cmp::max_by_key(due.deadlines, deadlines, |deadlines| deadlines.now);
        }
        upcoming.expiries.sort_by_key(|expiry| expiry.gone_at);
        Ok(due.deadlines)
    }

    /// Sleeps until the next poll or other work, or until the watermark has passed the next device that waits for it.
    async fn wait_for_work(&self, deadlines: NextDeadlines, upcoming: &Upcoming, next_poll: Instant) {
        let (NextDeadlines { now, deadline, verdict, settling, retiming }, started) = (deadlines, Instant::now());
        let instant = |time: Millis| started + Duration::from_millis((time - now).max(SPACING) as u64);
        let first = upcoming.expiries.first().map(|expiry| expiry.gone_at);
        // The key of a deadline is gone one millisecond after it. A deadline that comes before all the expiries that we
        // know of needs a look.
        let unknown =
            deadline.map(|time| time + 1).filter(|&time| first.is_none_or(|first| now < first && time < first));
        let wake = [unknown, settling, retiming.then_some(now)]
            .into_iter()
            .flatten()
            .map(instant)
            .fold(next_poll, Instant::min);
        let Some(verdict) = first.into_iter().chain(verdict).min() else { return sleep_until(wake).await };
        let passed = async {
            if verdict > now {
                sleep_until(instant(verdict)).await;
            }
            self.watermark_passes(verdict).await;
        };
        tokio::time::timeout_at(wake, passed).await.ok();
    }

    async fn watermark_passes(&self, time: Millis) {
        let mut status = self.monitor.watch();
        while self.store.trusted_watermark(status.borrow_and_update().watermarks) < time {
            if status.borrow().held.is_none() {
                self.monitor.request_probe();
            }
            status.changed().await.ok();
        }
    }
}

impl Upcoming {
    fn has_room_for_more(&self) -> bool {
        self.is_incomplete && self.expiries.len() < LISTED / 2
    }
}

/// Whether no poll could find work within [`MAX_IDLE`].
fn is_idle(NextDeadlines { now, deadline, verdict, settling, retiming }: NextDeadlines) -> bool {
    let far = now + (MAX_IDLE + POLL_INTERVAL).as_millis() as Millis + LOOK_AHEAD;
    !retiming && [deadline, verdict, settling].into_iter().flatten().all(|time| time > far)
}
