//! Tells how close Redis is to its `maxmemory`, so that what matters least is given up first.

use std::time::Duration;

use tokio::time::Instant;

use super::Store;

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

impl Store {
    /// It counts as low while Redis does not tell.
    pub async fn memory_pressure(&self) -> MemoryPressure {
        let mut measured = self.0.memory_pressure.lock().await;
        if let Some((pressure, _)) = measured.filter(|(_, at)| at.elapsed() < MEASUREMENT_LIFETIME) {
            return pressure;
        }
        let memory = self.0.redis.memory().await.unwrap_or_default();
        let pressure = match memory.into_iter().filter_map(|(used, limit)| Some(used * 100 / limit?)).max() {
            Some(90..) => MemoryPressure::Critical,
            Some(75..) => MemoryPressure::High,
            _ => MemoryPressure::Low,
        };
        measured.insert((pressure, Instant::now())).0
    }
}
