//! Sets up logging to standard error, as text or JSON, and limits the rate of recurring log lines.

use std::io::IsTerminal;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use super::settings::{LogFormat, LogLevel, LogSettings};

static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

/// Installs the logger. It keeps only this crate's lines, because libraries log commands and URLs, which may hold
/// passwords.
pub fn init(settings: &LogSettings) {
    let (ours, handle) = reload::Layer::new(filter(settings.level));
    FILTER.get_or_init(|| handle);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match settings.format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();
}

pub fn set_level(level: LogLevel) {
    FILTER.get().map(|handle| handle.reload(filter(level)));
}

fn filter(level: LogLevel) -> Targets {
    Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::from(level))
}

/// Limits a recurring log line to one every 30 seconds, and counts the occurrences in between.
#[derive(Default)]
pub struct LogThrottle {
    last: Option<Instant>,
    occurrences: u64,
}

impl LogThrottle {
    const INTERVAL: Duration = Duration::from_secs(30);

    /// Counts one occurrence. If it is time to log, returns the number of occurrences since the last line, this one
    /// included.
    pub fn should_log(&mut self) -> Option<u64> {
        self.occurrences += 1;
        if self.last.is_some_and(|last| last.elapsed() < Self::INTERVAL) {
            return None;
        }
        self.last = Some(Instant::now());
        Some(std::mem::take(&mut self.occurrences))
    }
}
