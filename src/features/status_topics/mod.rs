//! Keeps a retained message with each device's status at the broker and, if wanted, one with which Home Assistant
//! discovers the device. Both are removed with the device.
//!
//! A hook publishes the devices that change. A task publishes all of them when this daemon takes over partitions or has
//! reconnected, since the broker may never have had them or may have lost them. Both publish a device's present state
//! and not that of an event, and they take turns, so neither overwrites a newer status with an older one.

mod messages;

use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use tokio::sync::Mutex;

use crate::engine::dispatch::Hook;
use crate::engine::fleet::Fleet;
use crate::engine::ingest::TopicRouter;
use crate::engine::leases::Leases;
use crate::engine::watermark::IngestMonitor;
use crate::features::context::FeatureContext;
use crate::model::{Event, EventKind, Key, Selector};
use crate::mqtt::Publisher;
use crate::runtime::logging::LogThrottle;
use crate::runtime::settings::Settings;
use crate::runtime::{Backoff, Counter, Retry, ShutdownStage, Task};
use messages::Messages;

const DEVICES_AT_ONCE: usize = 500;
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// After the broker has refused a message, all devices are published again, less and less often while it goes on.
const FIRST_REPAIR_DELAY: Duration = Duration::from_secs(2);
const LONGEST_REPAIR_DELAY: Duration = Duration::from_secs(3600);

pub fn hook(settings: &Settings) -> Option<&'static str> {
    settings.status_topics.enabled.then_some(StatusTopics::NAME)
}

pub fn check(settings: &Settings, router: &TopicRouter) -> anyhow::Result<()> {
    if settings.status_topics.enabled { Messages::new(settings).check(router) } else { Ok(()) }
}

pub fn start(context: &mut FeatureContext) {
    let refused =
        context.metrics.counter("status_topics_refused", "Statuses and discovery messages that the broker refused");
    if !context.settings.status_topics.enabled {
        return;
    }
    let topics = StatusTopics {
        messages: Messages::new(context.settings).into(),
        publisher: context.publisher.retaining(),
        router: context.router.clone(),
        fleet: context.fleet.clone(),
        publish_lock: Arc::default(),
        refused,
    };
    let (leases, monitor) = (context.leases.clone(), context.monitor.clone());
    context.supervisor.spawn(ShutdownStage::Intake, "all statuses", |task| topics.clone().run(leases, monitor, task));
    context.add_hook(topics);
}

#[derive(Clone)]
struct StatusTopics {
    messages: Arc<Messages>,
    publisher: Publisher,
    router: Arc<TopicRouter>,
    fleet: Fleet,
    /// Held from reading the state of devices until the broker has it. It also throttles the warning about refusals.
    publish_lock: Arc<Mutex<LogThrottle>>,
    refused: Counter,
}

impl Hook for StatusTopics {
    const NAME: &'static str = "status-topics";

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        let is_description = |event: &&Event| match event.kind {
            EventKind::Add | EventKind::Update | EventKind::Delete => true,
            // A device that registers by reporting has no other event for that.
            kind => kind == EventKind::Online && event.record.seq == 1,
        };
        for events in events.chunks(DEVICES_AT_ONCE) {
            let changed = events.iter().filter(|event| event.kind != EventKind::Note).map(|event| event.device.clone());
            let described = events.iter().filter(is_description).map(|event| event.device.clone());
            self.publish(changed.unique().collect(), described.unique().collect()).await?;
        }
        Ok(())
    }
}

impl StatusTopics {
    async fn run(self, leases: Leases, monitor: IngestMonitor, task: Task) -> anyhow::Result<()> {
        let (mut retry, mut published_for) = (Retry::new("publish the status of every device"), None);
        // The count of refusals when the last round began, and the earliest time to make up for later ones.
        let (mut refused_before, mut next_repair) = (0, Instant::now());
        let mut repairs = Backoff::new(FIRST_REPAIR_DELAY, LONGEST_REPAIR_DELAY);
        while task.sleep(CHECK_INTERVAL).await {
            let occasion = Some((leases.taken(), monitor.last_disconnect()));
            let needs_repair = self.refused.get() != refused_before && Instant::now() >= next_repair;
            if (occasion == published_for && !needs_repair) || monitor.status().fault.is_some() {
                continue;
            }
            refused_before = self.refused.get();
            let mut after = Some(String::new());
            while let Some(last) = &after {
                match task.wait(self.publish_after(last, &leases)).await {
                    Some(Ok(next)) => {
                        retry.succeeded();
                        after = next;
                    }
                    Some(Err(error)) => drop(retry.failed(&task, error).await),
                    None => return Ok(()),
                }
            }
            if self.refused.get() == refused_before {
                repairs.reset();
            }
            (published_for, next_repair) = (occasion, Instant::now() + repairs.next_delay());
        }
        Ok(())
    }

    /// Publishes our share of the next devices. Returns the last of them, or `None` if there are no more.
    async fn publish_after(&self, after: &str, leases: &Leases) -> anyhow::Result<Option<String>> {
        self.fleet.loaded().await?;
        let mut devices = self.fleet.index().keys_after(&Selector::default(), after, DEVICES_AT_ONCE);
        let last = devices.last().map(Key::to_string);
        devices.retain(|device| leases.holds_device(device));
        self.publish(devices.clone(), devices).await.map(|()| last)
    }

    /// Publishes the status of `changed`, and the discovery message of `described`.
    async fn publish(&self, changed: Vec<Key>, mut described: Vec<Key>) -> anyhow::Result<()> {
        let mut warning = self.publish_lock.lock().await;
        self.fleet.caught_up().await?;
        described.retain(|_| self.messages.has_discovery());
        let devices = described.iter().zip(self.fleet.look_up(described.clone()).await?);
        let status = |key: &Key| self.messages.status(key, self.fleet.index().get(key).map(|entry| entry.reachable));
        let all = devices
            .map(|(key, device)| self.messages.discovery(key, device.as_ref()))
            .chain(changed.iter().map(status));
        // A device's own key can make its topic one that we listen to.
        let messages = all.filter(|message| !self.router.accepts_topic(&message.topic)).collect_vec();
        let refusals = self.publisher.publish_each_within_quota(messages).await?;
        self.refused.inc_by(refusals.len() as u64);
        if let Some((_, refusal)) = refusals.first()
            && warning.should_log().is_some()
        {
            tracing::warn!("status topics: {refusal}");
        }
        Ok(())
    }
}
