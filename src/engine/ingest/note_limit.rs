//! Limits how many notes a device may add to the event log in a second, since each one is stored.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::model::{Key, Note};
use crate::runtime::logging::LogThrottle;
use crate::runtime::{Counter, Metrics};

const WINDOW: Duration = Duration::from_secs(1);
/// Each kind has a limit of its own, so that a flood of progress does not cost a device its last step or its version.
const LIMITS: [u32; 4] = [100, 20, 20, 1000];

pub struct NoteLimit {
    started: Instant,
    counts: HashMap<Key, [u32; 4]>,
    dropped: Counter,
    warning: LogThrottle,
}

impl NoteLimit {
    pub fn new(metrics: &Metrics) -> Self {
        let help = "Versions, upgrade steps and replies that were dropped because one device sent too many";
        let dropped = metrics.counter("ingest_notes_dropped", help);
        Self { started: Instant::now(), counts: HashMap::default(), dropped, warning: LogThrottle::default() }
    }

    pub fn admits(&mut self, device: &Key, note: &Note) -> bool {
        if self.started.elapsed() >= WINDOW {
            (self.started, self.counts) = (Instant::now(), HashMap::default());
        }
        let kind = match note {
            Note::Progress { step: 0..100, .. } => 0,
            Note::Progress { .. } => 1,
            Note::Version { .. } => 2,
            Note::Reply { .. } => 3,
        };
        let count = &mut self.counts.entry(device.clone()).or_default()[kind];
        *count += 1;
        if *count > LIMITS[kind] {
            self.dropped.inc();
            if let Some(messages) = self.warning.should_log() {
                tracing::warn!(%device, messages, "dropping versions, upgrade steps or replies that come too fast");
            }
        }
        *count <= LIMITS[kind]
    }
}
