//! Keeps batches in Redis: their counts, and the step that each device has reached.
//!
//! One script changes a device's step together with the counts, and only from a pending step. So the counts always add
//! up, and a repeated transition changes nothing.

mod registry;

pub use registry::{Admission, BATCH_LIFETIME, Idempotency};

use super::keys;
use super::model::{Batch, BatchId, ReplyDetails, Statistics, Step};
use crate::engine::store::SLICE;
use crate::model::{Key, Millis};
use crate::redis::{CLOCK, FromValue, Priority, Redis, Script, StoreError, StoreResult, Value, script};

const BATCH: &str = include_str!("../lua/lib/batch.lua");

static PROGRESS: Script = script!([CLOCK, BATCH], "../lua/progress.lua");
static RESULTS: Script = script!([CLOCK, BATCH], "../lua/results.lua");
static MOVE: Script = script!([CLOCK, BATCH], "../lua/move.lua");
static CANCEL: Script = script!([CLOCK, BATCH], "../lua/cancel.lua");

/// A device's index among the sorted devices of a batch.
pub type Position = u32;

/// A change of one device's step, which `move.lua` applies.
#[derive(Debug, Clone)]
pub struct Transition {
    position: Option<Position>,
    device: Option<Key>,
    to: Step,
    details: ReplyDetails,
}

impl Transition {
    pub fn at_position(position: Position, to: Step) -> Self {
        Self { position: Some(position), device: None, to, details: ReplyDetails::default() }
    }

    /// Names the device by its key. That works only once it has been sent the command, or in a track-only batch.
    pub fn for_device(device: Key, to: Step) -> Self {
        Self { position: None, device: Some(device), to, details: ReplyDetails::default() }
    }

    pub fn with_details(self, details: ReplyDetails) -> Self {
        Self { details, ..self }
    }

    fn encode(&self) -> Value {
        let position = self.position.map(|position| position.to_string()).unwrap_or_default();
        let device = self.device.as_deref().unwrap_or_default();
        let details = (self.details != ReplyDetails::default()).then(|| serde_json::json!(self.details).to_string());
        format!("{position}\t{device}\t{}\t{}\t{}", letter(self.to), status(self.to), details.unwrap_or_default())
            .into()
    }
}

/// When transitions were applied, and to which devices.
#[derive(Debug, Default)]
pub struct Applied {
    pub at: Millis,
    pub devices: Vec<(Position, Key)>,
}

/// One device of a batch, and its current step.
#[derive(Debug)]
pub struct Target {
    pub position: Position,
    pub device: Key,
    pub step: Step,
    /// When the device reached that step, or `None` if it was there from the start.
    pub at: Option<Millis>,
    pub details: ReplyDetails,
}

#[derive(Clone)]
pub struct BatchStore {
    redis: Redis,
}

impl BatchStore {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    /// `None` if the batch never existed or has expired.
    pub async fn get(&self, id: BatchId) -> StoreResult<Option<Batch>> {
        type Fields = (Millis, String, Millis, Millis, Option<Millis>, bool, u64, u64, (u64, u64, u64, u64));
        let fields: Option<Fields> = self.eval_on_batch(Priority::High, &PROGRESS, id, Vec::new()).await?;
        let Some((read_at, command, created_at, expires_at, finished_at, cancelled, cut_short, sent, counts)) = fields
        else {
            return Ok(None);
        };
        let command = serde_json::from_str(&command).map_err(|_| StoreError::malformed("batch"))?;
        let (success, failed, offline, pending) = counts;
        let statistics = Statistics { success, failed, offline, pending };
        Ok(Some(Batch {
            id,
            command,
            created_at,
            expires_at,
            finished_at,
            cancelled,
            cut_short,
            sent,
            statistics,
            read_at,
        }))
    }

    /// The positions, in ascending order, of the devices whose step is `wanted`.
    pub async fn positions(&self, id: BatchId, wanted: impl Fn(Step) -> bool) -> StoreResult<Vec<Position>> {
        let letters: Option<String> = self.redis.command(Priority::High, "GET", keys::steps(id), []).await?;
        let is_wanted: Vec<bool> = (0..=u8::MAX).map(|letter| Step::from_letter(letter).is_some_and(&wanted)).collect();
        let positions = letters.as_deref().unwrap_or_default().bytes().zip(0..);
        Ok(positions.filter(|&(letter, _)| is_wanted[usize::from(letter)]).map(|(_, position)| position).collect())
    }

    pub async fn targets(&self, id: BatchId, positions: &[Position]) -> StoreResult<Vec<Target>> {
        let mut targets = Vec::with_capacity(positions.len());
        for slice in positions.chunks(SLICE) {
            let positions = slice.iter().map(|&position| position.into()).collect();
            let lines: String = self.eval_on_batch(Priority::Bulk, &RESULTS, id, positions).await?;
            for line in lines.split_terminator('\n') {
                targets.push(target(line).ok_or_else(|| StoreError::malformed("result"))?);
            }
        }
        Ok(targets)
    }

    /// Applies `transitions` in order, skipping each whose device is not at one of the pending steps in `from`.
    pub async fn apply(&self, id: BatchId, from: &[Step], transitions: &[Transition]) -> StoreResult<Applied> {
        let (from, mut applied) = (from.iter().copied().map(letter).collect::<String>(), Applied::default());
        for slice in transitions.chunks(SLICE) {
            let arguments = std::iter::once(from.as_str().into()).chain(slice.iter().map(Transition::encode)).collect();
            let (at, lines): (Millis, String) = self.eval_on_batch(Priority::Bulk, &MOVE, id, arguments).await?;
            let devices = lines.split('\n').filter_map(|line| {
                let (position, device) = line.split_once('\t')?;
                Some((position.parse().ok()?, Key::trusted(device)))
            });
            applied.devices.extend(devices);
            applied.at = at;
        }
        Ok(applied)
    }

    /// Moves each device in `positions` to the step `to`, if it is at a step in `from`.
    pub async fn move_all(&self, id: BatchId, from: &[Step], positions: &[Position], to: Step) -> StoreResult<Applied> {
        let transitions = Vec::from_iter(positions.iter().map(|&position| Transition::at_position(position, to)));
        self.apply(id, from, &transitions).await
    }

    /// Ends a batch, failing every device that is still pending.
    pub async fn cancel(&self, id: BatchId) -> StoreResult<()> {
        self.eval_on_batch::<()>(Priority::High, &CANCEL, id, Vec::new()).await?;
        // The order matters: a device that is being sent to may still go back to waiting.
        for (from, to) in [(Step::AWAITING_REPLY, Step::Abandoned), (Step::BEFORE_SENDING, Step::Cancelled)] {
            let positions = self.positions(id, |step| from.contains(&step)).await?;
            self.move_all(id, &from, &positions, to).await?;
        }
        Ok(())
    }

    async fn eval_on_batch<T: FromValue>(
        &self,
        priority: Priority,
        script: &Script,
        id: BatchId,
        arguments: Vec<Value>,
    ) -> StoreResult<T> {
        self.redis.eval(priority, script, keys::batch(id, self.redis.is_cluster()), arguments).await
    }
}

fn letter(step: Step) -> char {
    char::from(step as u8)
}

/// The step's outcome as it is spelled in the public `batch:<id>:responses` and `batch:<id>:stats` hashes.
fn status(step: Step) -> String {
    step.outcome().name().to_ascii_uppercase()
}

fn target(line: &str) -> Option<Target> {
    let mut fields = line.splitn(5, '\t');
    Some(Target {
        position: fields.next()?.parse().ok()?,
        step: Step::from_letter(fields.next()?.bytes().next()?)?,
        device: Key::trusted(fields.next()?),
        at: fields.next()?.parse().ok(),
        details: match fields.next()? {
            "" => ReplyDetails::default(),
            json => serde_json::from_str(json).ok()?,
        },
    })
}
