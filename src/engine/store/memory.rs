//! Tells how close Redis is to its `maxmemory`, so that what matters least is given up first.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::Store;
use crate::runtime::lock;

/// Short, because a large outage can fill Redis within seconds.
const MEASUREMENT_LIFETIME: Duration = Duration::from_millis(250);

/// That of the fullest primary. History has a budget of its own, and has stopped growing before any of this.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryPressure {
    Low,
    /// From three quarters of `maxmemory`, no activity and no ended run of a scene is recorded.
    High,
    /// From nine tenths, handled events and most resolved alarms are deleted too.
    Critical,
}

/// The last measurement, and when it was made. That time is `None` while one is under way.
pub(super) struct MemoryGauge(Mutex<(MemoryPressure, Option<Instant>)>);

impl Default for MemoryGauge {
    fn default() -> Self {
        Self(Mutex::new((MemoryPressure::Low, Some(Instant::now()))))
    }
}

impl Store {
    /// As it was last measured. If that is some time ago, this starts a measurement in the background, so that a primary
    /// which does not answer holds up no caller.
    pub fn memory_pressure(&self) -> MemoryPressure {
        let (pressure, measured_at) = &mut *lock(&self.0.memory.0);
        if measured_at.take_if(|at| at.elapsed() >= MEASUREMENT_LIFETIME).is_some() {
            tokio::spawn(self.clone().measure_memory());
        }
        *pressure
    }

    async fn measure_memory(self) {
        let pressure = |memory: Vec<(u64, Option<u64>)>| match memory
            .into_iter()
            .filter_map(|(used, limit)| Some(used * 100 / limit?))
            .max()
        {
            Some(90..) => MemoryPressure::Critical,
            Some(75..) => MemoryPressure::High,
            _ => MemoryPressure::Low,
        };
        let measured = self.0.redis.memory().await.map(pressure);
        let mut gauge = lock(&self.0.memory.0);
        *gauge = (measured.unwrap_or(gauge.0), Some(Instant::now()));
    }
}
