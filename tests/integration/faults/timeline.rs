//! What the faults of a run did to Redis's clock, and when they may have lost its writes.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::rig::Event;

/// Stands for the end of a period that has not ended.
const FAR: Duration = Duration::from_secs(365 * 86_400);

pub struct Timeline {
    started: SystemTime,
    /// Each offset of Redis's clock in seconds, and when it may have been in force. Neighbours overlap, because a
    /// step takes a moment to reach Redis.
    offsets: Vec<(f64, Range<SystemTime>)>,
    losses: Vec<Loss>,
}

/// The events that one fault may lose.
struct Loss {
    written: Range<SystemTime>,
    /// One that was announced before this time must survive.
    announced_from: SystemTime,
}

impl Timeline {
    pub fn start() -> Self {
        let started = SystemTime::now();
        Self { started, offsets: vec![(0.0, UNIX_EPOCH..started + FAR)], losses: Vec::new() }
    }

    /// How far into the run `time` is.
    pub fn time_of(&self, time: SystemTime) -> Duration {
        time.duration_since(self.started).unwrap_or_default()
    }

    /// Records a step of the clock that was made at `made`, and has reached Redis by now.
    pub fn note_step(&mut self, offset: f64, made: SystemTime) {
        self.offsets.last_mut().unwrap().1.end = SystemTime::now();
        self.offsets.push((offset, made..made + FAR));
    }

    /// From now on Redis may lose writes, but no event that is announced within `safe_for`.
    pub fn begin_loss(&mut self, safe_for: Duration) {
        let now = SystemTime::now();
        self.losses.push(Loss { written: now..now + FAR, announced_from: now + safe_for });
    }

    /// Ends the last loss, unless it has ended.
    pub fn end_loss(&mut self) {
        let written = &mut self.losses.last_mut().unwrap().written;
        written.end = written.end.min(SystemTime::now());
    }

    /// The latest time, by the machine's clock, at which Redis can have written the event.
    pub fn written(&self, event: &Event) -> SystemTime {
        self.times_written(event).max().unwrap_or(UNIX_EPOCH)
    }

    pub fn may_have_lost(&self, event: &Event) -> bool {
        let mut losses = self.losses.iter().filter(|loss| event.at >= loss.announced_from);
        losses.any(|loss| self.times_written(event).any(|time| loss.written.contains(&time)))
    }

    /// The event's timestamp by the machine's clock, for each offset under which it can have been written.
    fn times_written(&self, event: &Event) -> impl Iterator<Item = SystemTime> {
        // The timestamp is rounded down.
        let (stamp, received) = (event.message.json()["data"]["timestamp"].as_i64().unwrap() + 1, event.at);
        self.offsets.iter().filter_map(move |(offset, period)| {
            let time = UNIX_EPOCH + Duration::from_millis((stamp - (offset * 1000.0).round() as i64) as u64);
            // Timestamps do not go back with the clock, so one can be later than the event's arrival.
            Some(time.min(period.end).min(received)).filter(|time| *time >= period.start)
        })
    }
}
