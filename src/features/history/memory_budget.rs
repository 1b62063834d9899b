//! Decides whether history may use more of Redis's memory.
//!
//! It may grow while every primary uses less than `history.memory_budget_mb` and less than half of its `maxmemory`.
//! Past that it keeps only the latest readings, and past five eighths of `maxmemory` not even those. The remaining memory
//! is reserved for presence.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::redis::{Redis, StoreResult};
use crate::runtime::settings::HistorySettings;
use crate::runtime::{Gauge, Metrics};

const MEASUREMENT_TTL: Duration = Duration::from_secs(1);
/// Once over budget, writing resumes only below this share of it. Redis's memory use varies with its buffers, and
/// without a margin history would keep switching on and off.
const RESUME_PERCENT: u64 = 95;

/// Cheap to clone.
#[derive(Clone)]
pub struct MemoryBudget(Arc<Shared>);

struct Shared {
    redis: Redis,
    bytes: u64,
    measurement: Mutex<Measurement>,
    exceeded: Gauge,
    is_critical: AtomicBool,
}

struct Measurement {
    expires: Instant,
    /// How many bytes may be written before memory is measured again.
    allowance: u64,
}

impl MemoryBudget {
    pub fn new(redis: Redis, settings: &HistorySettings, metrics: &Metrics) -> Self {
        Self(Arc::new(Shared {
            redis,
            is_critical: AtomicBool::new(false),
            bytes: settings.memory_budget_mb.saturating_mul(1 << 20),
            measurement: Mutex::new(Measurement { expires: Instant::now(), allowance: 0 }),
            exceeded: metrics.gauge(
                "history_over_budget",
                "1 while history gives up its oldest entries, because Redis is past the memory budget",
            ),
        }))
    }

    /// As of the last call of [`MemoryBudget::allows`].
    pub fn is_exceeded(&self) -> bool {
        self.0.exceeded.get() == 1
    }

    /// Whether nothing may be added to the devices' lists, as of the last call of [`MemoryBudget::allows`].
    pub fn is_critical(&self) -> bool {
        self.0.is_critical.load(Ordering::Relaxed)
    }

    /// Whether history may grow by about `bytes`, which are then deducted from the allowance.
    pub async fn allows(&self, bytes: usize) -> StoreResult<bool> {
        let mut measurement = self.0.measurement.lock().await;
        if Instant::now() >= measurement.expires || (!self.is_critical() && measurement.allowance < bytes as u64) {
            // Allow only a quarter of the headroom: other daemons write too, and an entry takes more memory in Redis
            // than its own length.
            *measurement =
                Measurement { allowance: self.measure().await? / 4, expires: Instant::now() + MEASUREMENT_TTL };
        }
        measurement.allowance = measurement.allowance.saturating_sub(bytes as u64);
        Ok(!self.is_exceeded())
    }

    /// Returns how many bytes are left on the fullest primary, of the budget or else until it is critical. It updates
    /// the gauge.
    async fn measure(&self) -> StoreResult<u64> {
        let percent = if self.is_exceeded() { RESUME_PERCENT } else { 100 };
        let headroom = |(used, limit): (u64, Option<u64>)| {
            let budget = limit.map_or(self.0.bytes, |limit| self.0.bytes.min(limit / 2));
            (budget / 100 * percent).saturating_sub(used)
        };
        let memory = self.0.redis.memory().await?;
        let reserve = memory.iter().filter_map(|&(used, limit)| Some((limit? / 8 * 5).saturating_sub(used))).min();
        self.0.is_critical.store(reserve == Some(0), Ordering::Relaxed);
        let headroom = memory.into_iter().map(headroom).min().unwrap_or(u64::MAX);
        match (self.0.exceeded.set((headroom == 0).into()), headroom) {
            (0, 0) => tracing::warn!(
                "history gives up its oldest entries: Redis uses more than history.memory_budget_mb, or half of its maxmemory"
            ),
            (1, 1..) => tracing::info!("Redis is below the history budget again"),
            _ => {}
        }
        Ok(if headroom > 0 { headroom } else { reserve.unwrap_or(u64::MAX) })
    }
}
