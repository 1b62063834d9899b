//! What every long-running component needs: settings, supervision, retries, logs, metrics and TLS.

pub mod logging;
mod metrics;
mod rate;
mod retry;
pub mod settings;
mod supervisor;
mod task;
pub mod tls;

pub use metrics::{GaugeTable, Labelled, Metrics};
pub use rate::{SendRate, check_rate};
pub use retry::{Backoff, Retry};
pub use supervisor::{ShutdownStage, Supervisor};
pub use task::{Task, TaskHealth};

pub use prometheus_client::metrics::{counter::Counter, gauge::Gauge, histogram::Histogram};

/// Resolves at SIGTERM or Ctrl-C. The signals are caught from this call on, not from the first poll.
pub fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Locks a mutex and ignores poisoning. A panic ends the daemon, so a lock can be poisoned only during shutdown.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
