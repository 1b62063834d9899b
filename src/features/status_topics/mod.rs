//! Keeps a retained message with each device's status at the broker and, if wanted, one with which Home Assistant
//! discovers the device. Both are removed with the device.
//!
//! A hook publishes the devices that change. A task publishes all of them when this daemon takes over partitions or has
//! reconnected, since the broker may never have had them or may have lost them. Both publish a device's present state
//! and not that of an event, and they take turns, so neither overwrites a newer status with an older one.

mod messages;

use std::sync::Arc;
use std::time::Duration;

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
use crate::runtime::{Counter, Retry, ShutdownStage, Task};
use messages::Messages;

const DEVICES_AT_ONCE: usize = 500;
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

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
        turn: Arc::default(),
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
    /// Held from reading the state of devices until the broker has it. It has the throttle of the warning about refusals.
    turn: Arc<Mutex<LogThrottle>>,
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
        while task.sleep(CHECK_INTERVAL).await {
            let occasion = Some((leases.taken(), monitor.last_disconnect()));
            if occasion == published_for || monitor.status().fault.is_some() {
                continue;
            }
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
            published_for = occasion;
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
        let mut warning = self.turn.lock().await;
        self.fleet.caught_up().await?;
        described.retain(|_| self.messages.has_discovery());
        let mut devices = self.fleet.devices(described.clone()).await?.into_iter().peekable();
        let discovery = |key: &Key| self.messages.discovery(key, devices.next_if(|it| it.key == *key).as_ref());
        let status = |key: &Key| self.messages.status(key, self.fleet.index().get(key).map(|entry| entry.reachable));
        let all = described.iter().map(discovery).chain(changed.iter().map(status));
        // A device's own key can make its topic one that we listen to.
        let messages = all.filter(|message| !self.router.accepts_topic(&message.topic)).collect_vec();
        let (count, mut refusals) = (messages.len(), self.publisher.publish_each(messages).await?);
        let refused = refusals.len();
        match refusals.pop() {
            // The cause is then the broker's configuration, and nothing is lost by waiting for that to be fixed.
            Some((_, refusal)) if refused == count => return Err(refusal.into()),
            Some((_, refusal)) if warning.should_log().is_some() => tracing::warn!("status topics: {refusal}"),
            _ => {}
        }
        self.refused.inc_by(refused as u64);
        Ok(())
    }
}
