//! Notes which devices have reported and when. An ordinary report writes no event, so a feature that follows reports
//! as they come reads them here.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::model::{Signal, key_hash};
use crate::runtime::lock;

/// The most reports that wait to be taken. Each takes 8 bytes.
const MAX_WAITING: usize = 4_000_000;

/// It notes nothing until it is made active.
#[derive(Default)]
pub struct ReportTap {
    is_active: AtomicBool,
    waiting: Mutex<TappedReports>,
}

#[derive(Default)]
pub struct TappedReports {
    /// The hashes of the devices' keys, in the batches in which they were written.
    pub batches: Vec<(Instant, Vec<u64>)>,
    /// Some were dropped, because nobody took them.
    pub is_incomplete: bool,
    count: usize,
}

impl ReportTap {
    pub fn set_active(&self, is_active: bool) {
        if self.is_active.swap(is_active, Ordering::Relaxed) && !is_active {
            self.take();
        }
    }

    pub fn take(&self) -> TappedReports {
        std::mem::take(&mut lock(&self.waiting))
    }

    pub(super) fn note(&self, reports: &[Signal], others: &[Signal]) {
        if !self.is_active.load(Ordering::Relaxed) {
            return;
        }
        let all = reports.iter().chain(others.iter().filter(|signal| signal.evidence.is_report()));
        let hashes = Vec::from_iter(all.map(|signal| key_hash(&signal.device)));
        let mut waiting = lock(&self.waiting);
        waiting.count += hashes.len();
        if waiting.count > MAX_WAITING {
            waiting.is_incomplete = true;
        } else if !hashes.is_empty() {
            waiting.batches.push((Instant::now(), hashes));
        }
    }
}
