//! Subscribes to Redis's key expiry events, and passes the expired devices to the offline script.
//!
//! A subscription can fail silently, so it is pinged, replaced if no events arrive, and replaced every few hours in
//! any case.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep, timeout};

use crate::engine::fleet::Fleet;
use crate::engine::leases::Leases;
use crate::engine::store::Store;
use crate::engine::watermark::IngestMonitor;
use crate::model::{DurationMs, Key, Millis};
use crate::redis::{Expirations, Expired};
use crate::runtime::logging::LogThrottle;
use crate::runtime::settings::ExpirySettings;
use crate::runtime::{Backoff, Counter, Gauge, Labelled, Metrics, Task};

/// Expired keys are collected for this long, and then checked in one batch.
const BATCH_DELAY: Duration = Duration::from_millis(50);
/// A deadline that is at most this far past the watermark is left to the sweep.
const SWEPT_SOON: Millis = 1000;
/// This many events in one batch are a flood. The sweep is then at work anyway, and the events would only add to the
/// load, so there is no subscription for [`FLOOD_PAUSE`].
const MAX_BATCH: usize = 300;
const FLOOD_PAUSE: Duration = Duration::from_secs(2);

/// The reasons for replacing a subscription, which are also the values of the metric's `cause` label.
const CLOSED: &str = "closed";
const PINGS: &str = "pings";
const SILENCE: &str = "silence";
const AGE: &str = "age";
const FAILOVER: &str = "failover";
const FLOOD: &str = "flood";

pub struct Subscriber {
    store: Store,
    fleet: Fleet,
    leases: Leases,
    monitor: IngestMonitor,
    settings: ExpirySettings,
    subscribed: Gauge,
    events: Counter,
    dropped: Counter,
    rebuilds: Labelled<Counter>,
}

impl Subscriber {
    pub fn new(
        store: Store,
        fleet: Fleet,
        leases: Leases,
        monitor: IngestMonitor,
        settings: ExpirySettings,
        metrics: &Metrics,
    ) -> Self {
        let causes = [CLOSED, PINGS, SILENCE, AGE, FAILOVER, FLOOD];
        Self {
            subscribed: metrics.gauge("expiry_subscribed", "1 while there is a subscription to expiry events"),
            events: metrics.counter("expiry_events", "Expiry events of status keys"),
            dropped: metrics.counter("expiry_events_dropped", "Expiry events that were left to the sweep in a flood"),
            rebuilds: metrics.counters("expiry_rebuilds", "Times that the subscription was replaced", "cause", &causes),
            store,
            fleet,
            leases,
            monitor,
            settings,
        }
    }

    pub async fn run(self, task: Task) -> anyhow::Result<()> {
        task.wait(self.keep_subscribed()).await;
        Ok(())
    }

    async fn keep_subscribed(&self) {
        let mut backoff = Backoff::new(self.settings.backoff_min.duration(), self.settings.backoff_max.duration());
        let (mut warning, mut previous) = (LogThrottle::default(), None);
        loop {
            let mut failover = pin!(self.store.redis().failover());
            let opening = timeout(Duration::from_secs(10), self.store.redis().subscribe_to_expirations()).await;
            // A healthy subscription is closed only once its successor is open.
            drop(previous.take());
            let problem = match opening {
                Ok(Ok(mut expirations)) => {
                    self.subscribed.set(1);
                    let cause = tokio::select! {
                        cause = self.listen(&mut expirations, &mut backoff) => cause,
                        () = &mut failover => FAILOVER,
                    };
                    self.rebuilds.with(cause).inc();
                    if matches!(cause, AGE | FAILOVER) {
                        previous = Some(expirations);
                        continue;
                    } else if cause == FLOOD {
                        drop(expirations);
                        sleep(FLOOD_PAUSE).await;
                        continue;
                    }
                    format!("the subscription failed ({cause})")
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "Redis did not answer".into(),
            };
            self.subscribed.set(0);
            let delay = backoff.next_delay();
            if let Some(failures) = warning.should_log() {
                tracing::warn!(failures, "no expiry events, so the sweep works alone for now: {problem}");
            }
            tracing::debug!(delay_ms = delay.as_millis() as u64, "subscribing to expiry events again");
            timeout(delay, failover).await.ok();
        }
    }

    /// Handles events until the subscription must be replaced, and returns the reason.
    async fn listen(&self, expirations: &mut Expirations, backoff: &mut Backoff) -> &'static str {
        let settings = &self.settings;
        let (mut pings, mut checks) = (every(settings.ping_interval), every(settings.silence_check));
        let mut max_age = pin!(sleep(settings.rebuild_interval.duration()));
        let mut batch_timer = pin!(sleep(BATCH_DELAY));
        let (mut expired, mut last_event, mut failed_pings) = (Vec::new(), Instant::now(), 0);
        loop {
            tokio::select! {
                event = expirations.next() => {
                    let Ok(event) = event else { return CLOSED };
                    last_event = Instant::now();
                    if expired.is_empty() {
                        batch_timer.as_mut().reset(last_event + BATCH_DELAY);
                    }
                    self.add_to_batch(event, &mut expired);
                    if expired.len() == MAX_BATCH {
                        self.dropped.inc_by(MAX_BATCH as u64);
                        return FLOOD;
                    }
                }
                () = &mut batch_timer, if !expired.is_empty() => {
                    self.check(std::mem::take(&mut expired)).await;
                }
                _ = pings.tick() => {
                    match timeout(settings.ping_timeout.duration(), expirations.ping()).await {
                        Ok(Ok(())) => {
                            failed_pings = 0;
                            backoff.reset();
                        }
                        _ if failed_pings + 1 >= settings.ping_failures => return PINGS,
                        _ => failed_pings += 1,
                    }
                }
                _ = checks.tick() => {
                    if last_event.elapsed() > settings.silence_limit.duration() {
                        return SILENCE;
                    }
                    self.store.expire_canary(&self.leases.identity().instance).await.ok();
                }
                () = &mut max_age => return AGE,
            }
        }
    }

    /// Most events are about devices that the sweep has just taken offline, or is about to. It needs fewer calls for
    /// that, so they are left to it.
    async fn check(&self, mut expired: Vec<Key>) {
        {
            let index = self.fleet.index();
            expired.retain(|device| index.get(device).is_none_or(|entry| entry.reachable));
        }
        let watermarks = self.monitor.watermarks();
        // An error is ignored, because the sweep finds these devices in the end.
        self.store.offline_unswept(expired, watermarks.watermark + SWEPT_SOON, watermarks).await.ok();
    }

    fn add_to_batch(&self, event: Expired, expired: &mut Vec<Key>) {
        match event {
            // The key may be a canary, another program's, or of a device in another daemon's partition.
            Expired::Key(key) => {
                if let Some(device) = self.store.device_of(&key).filter(|device| self.leases.holds_device(device)) {
                    self.events.inc();
                    expired.push(device);
                }
            }
            Expired::Dropped(count) => _ = self.dropped.inc_by(count),
        }
    }
}

fn every(period: DurationMs) -> Interval {
    let mut interval = interval_at(Instant::now() + period.duration(), period.duration());
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}
