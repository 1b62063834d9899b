//! Reads the event log, wakes its readers, and stores each hook's position in it.
//!
//! A partition's log is a Redis stream with one entry for each script call that produced events. An entry names the
//! one before it, so a reader always knows whether it has missed any.
//!
//! Every script on a partition returns the head of its log. So this daemon's own writes are noticed at once, and
//! those of other daemons at the next lease renewal, with no subscription to keep alive.

use std::fmt;
use std::str::FromStr;

use futures::future::join_all;
use tokio::sync::watch;

use super::keys::Partition;
use super::members::Identity;
use super::{PARTITION, SLICE, Store, codec};
use crate::model::{DurationMs, Event, EventId};
use crate::redis::{CLOCK, Priority, Script, StoreError, StoreResult, Value, script};

static READ: Script = script!([CLOCK, PARTITION], "lua/read.lua");
static LATEST: Script = script!([PARTITION], "lua/latest.lua");
static ADVANCE: Script = script!([CLOCK], "lua/advance.lua");
static TRIM: Script = script!([CLOCK, PARTITION], "lua/trim.lua");

pub(super) const EVENTS_PER_READ: usize = 400;

/// The end of an entry in one partition's log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    pub micros: u64,
    /// How many events the partition had written by then.
    pub count: u64,
}

impl Position {
    /// A position after every entry.
    pub const END: Self = Self { micros: 1 << 52, count: 0 };

    /// The position just before whatever was written at `micros`.
    pub fn before(micros: u64) -> Self {
        Self { micros: micros.saturating_sub(1), count: 1 << 52 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.micros, self.count)
    }
}

impl FromStr for Position {
    type Err = StoreError;

    fn from_str(text: &str) -> StoreResult<Self> {
        let parts = text.split_once('-').and_then(|(micros, count)| micros.parse().ok().zip(count.parse().ok()));
        parts.map(|(micros, count)| Self { micros, count }).ok_or_else(|| StoreError::malformed("position"))
    }
}

#[derive(Debug, Clone, Copy)]
pub enum LogCursor {
    After(Position),
    /// After the stored position of the hook with this name.
    Hook(&'static str),
}

#[derive(Debug)]
pub struct LogRead {
    pub partition: Partition,
    pub events: Vec<Event>,
    /// The position at which the read was asked to start.
    pub from: Position,
    /// The position that comes just before the events. If it differs from `from`, the log was trimmed or Redis lost
    /// writes.
    pub follows: Position,
    /// The position after the last event, from which the next read continues.
    pub to: Position,
    /// Whether there may be more events after `to`.
    pub more: bool,
    /// Redis's clock at the read, in microseconds. After [`Store::follow_log`] it may be an earlier time.
    pub read_at: u64,
}

/// The last seen head of each partition's log.
pub(super) struct Heads(watch::Sender<Vec<Head>>);

#[derive(Clone, Copy, Default)]
struct Head {
    position: Position,
    /// How often the position has changed. Positions cannot be compared instead, since a failover can move a head
    /// backwards.
    moves: u64,
}

impl Heads {
    pub fn new(partitions: u16) -> Self {
        Self(watch::Sender::new(vec![Head { moves: 1, ..Head::default() }; partitions.into()]))
    }

    pub fn observe(&self, partition: Partition, position: Position) {
        self.0.send_if_modified(|heads| {
            let head = &mut heads[partition.index()];
            let moved = head.position != position;
            *head = Head { position, moves: head.moves + u64::from(moved) };
            moved
        });
    }
}

/// For each partition, how many changes of its log's head this daemon had seen at some moment.
#[derive(Debug, Clone, Default)]
pub struct LogVersion(Vec<u64>);

impl LogVersion {
    /// Whether this version includes everything that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(ours, theirs)| ours >= theirs)
    }
}

/// Tells one reader which partitions may have new events. At first, all of them may.
pub struct LogWatch {
    heads: watch::Receiver<Vec<Head>>,
    taken: LogVersion,
}

impl LogWatch {
    /// The partitions whose head has moved since the last call.
    pub fn take(&mut self) -> Vec<Partition> {
        let heads = self.heads.borrow_and_update();
        let moved = heads.iter().zip(&mut self.taken.0).zip(0..);
        moved
            .filter_map(|((head, taken), index)| {
                (std::mem::replace(taken, head.moves) != head.moves).then_some(Partition(index))
            })
            .collect()
    }

    /// The version up to which [`LogWatch::take`] has reported changes.
    pub fn taken(&self) -> LogVersion {
        self.taken.clone()
    }

    /// Resolves when a head has moved. Safe to cancel.
    pub async fn moved(&mut self) {
        if self.heads.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

/// The events of the entry at `position`. One that a newer release has written is `None`: failing there would hold up
/// every later event.
pub(super) fn parse_entry(
    partition: Partition,
    position: Position,
    lines: &str,
) -> impl Iterator<Item = Option<Event>> {
    lines.split('\n').zip(0..).map(move |(line, index)| {
        let id = EventId { micros: position.micros, partition: partition.0, index, check: 0 };
        codec::event(line, id)
            .inspect_err(|_| tracing::debug!(%id, "skipping an event that this release cannot read"))
            .ok()
    })
}

impl Store {
    pub fn watch_log(&self) -> LogWatch {
        LogWatch { heads: self.0.heads.0.subscribe(), taken: LogVersion(vec![0; self.partitions().len()]) }
    }

    pub fn log_version(&self) -> LogVersion {
        LogVersion(self.0.heads.0.borrow().iter().map(|head| head.moves).collect())
    }

    pub async fn read_log(&self, partition: Partition, cursor: LogCursor) -> StoreResult<LogRead> {
        let cursor = match cursor {
            LogCursor::After(position) => position.to_string(),
            LogCursor::Hook(hook) => hook.to_owned(),
        };
        let (from, follows, read_at, entries): (String, String, u64, Vec<(String, String)>) = self
            .eval_on_partition(
                Priority::High,
                &READ,
                partition,
                &[],
                vec![cursor.into(), (EVENTS_PER_READ as i64).into()],
            )
            .await?;
        let (from, follows) = (from.parse()?, follows.parse()?);
        let mut read = LogRead { partition, events: Vec::new(), from, follows, to: follows, more: false, read_at };
        let mut count = 0;
        for (position, lines) in entries {
            read.to = position.parse()?;
            for event in parse_entry(partition, read.to, &lines) {
                count += 1;
                read.events.extend(event);
            }
        }
        read.more = count >= EVENTS_PER_READ;
        Ok(read)
    }

    /// The fleet's latest changes of status that are still in the log, newest first.
    pub async fn latest_changes(&self, limit: usize) -> StoreResult<Vec<Event>> {
        let mut events: Vec<Event> = Vec::new();
        for partition in self.partitions() {
            // Once there are enough, only newer ones matter, so most partitions have little to read.
            let oldest = events.get(limit - 1).map_or(0, |event| event.id.micros);
            let arguments = vec![(limit as i64).into(), (oldest as i64).into()];
            let found: Vec<(String, u16, String)> =
                self.eval_on_partition(Priority::Bulk, &LATEST, partition, &[], arguments).await?;
            for (position, index, line) in found {
                let micros = position.parse::<Position>()?.micros;
                events.push(codec::event(&line, EventId { micros, partition: partition.0, index, check: 0 })?);
            }
            events.sort_by_key(|event| std::cmp::Reverse(event.id));
            events.truncate(limit);
        }
        Ok(events)
    }

    /// Reads the current end of a partition's log from Redis, so it includes what other daemons have written.
    pub async fn log_head(&self, partition: Partition) -> StoreResult<Position> {
        Ok(self.read_log(partition, LogCursor::After(Position::END)).await?.to)
    }

    /// A hook's position in a partition, and the head of its log.
    pub async fn hook_progress(&self, partition: Partition, hook: &str) -> StoreResult<(Position, Position)> {
        let (state, fields) = (self.0.keys.of(partition).state(), [format!("position:{hook}").into(), "head".into()]);
        let (position, head): (Option<String>, Option<String>) =
            self.0.redis.command(Priority::High, "HMGET", state, fields).await?;
        let parse = |text: Option<String>| text.map_or(Ok(Position::default()), |text| text.parse());
        Ok((parse(position)?, parse(head)?))
    }

    /// Stores that a hook has handled the logs of some partitions, each up to a position. The outcome for a partition
    /// is false if another daemon now holds its lease.
    pub async fn advance(
        &self,
        hook: &str,
        positions: &[(Partition, Position)],
        identity: &Identity,
    ) -> Vec<StoreResult<bool>> {
        let advance = async |slice: &[(Partition, Position)]| match self.advance_slice(hook, slice, identity).await {
            Ok(outcomes) => Vec::from_iter(outcomes.into_iter().map(Ok)),
            Err(error) => vec![Err(error); slice.len()],
        };
        // In a cluster, a script can reach only one partition.
        let slices = positions.chunks(if self.0.redis.is_cluster() { 1 } else { SLICE });
        join_all(Vec::from_iter(slices.map(advance))).await.concat()
    }

    async fn advance_slice(
        &self,
        hook: &str,
        positions: &[(Partition, Position)],
        identity: &Identity,
    ) -> StoreResult<Vec<bool>> {
        let (mut keys, mut arguments) = (Vec::new(), vec![hook.into(), identity.token.as_str().into()]);
        for &(partition, position) in positions {
            keys.extend([self.0.keys.of(partition).state(), self.0.keys.of(partition).log()]);
            arguments.push(position.to_string().into());
        }
        let interruptions = self.interruptions();
        let results: Vec<(String, bool)> = self.eval(Priority::High, &ADVANCE, keys, arguments).await?;
        let note = |(&(partition, _), (head, is_ours)): (&(Partition, Position), (String, bool))| {
            self.note_head(partition, &head, interruptions).map(|()| is_ours)
        };
        positions.iter().zip(results).map(note).collect()
    }

    /// Trims a partition's log by `retention` and to its share of the fleet-wide `limit`. Returns the number of
    /// events that each hook has yet to handle.
    pub async fn trim_log(
        &self,
        partition: Partition,
        retention: DurationMs,
        limit: u64,
    ) -> StoreResult<Vec<(&'static str, i64)>> {
        let share = limit.div_ceil(self.partitions().len() as u64).min(1 << 52) as i64;
        let arguments = vec![retention.millis().into(), share.into(), format!(" {} ", self.0.hooks.join(" ")).into()];
        let backlogs: Vec<(String, i64)> = loop {
            let (has_more, backlogs): (bool, Value) =
                self.eval_on_partition(Priority::Bulk, &TRIM, partition, &[], arguments.clone()).await?;
            if !has_more {
                break backlogs.convert()?;
            }
        };
        let ours = |(name, backlog): (String, i64)| Some((*self.0.hooks.iter().find(|&&hook| hook == name)?, backlog));
        Ok(backlogs.into_iter().filter_map(ours).collect())
    }
}
