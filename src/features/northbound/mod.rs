//! Publishes a message on `/message/device/<type>` whenever a device goes online or offline, or is added or deleted.

mod refusals;

use serde::Serialize;

use crate::engine::dispatch::Hook;
use crate::engine::store::Store;
use crate::features::context::FeatureContext;
use crate::model::{self, Event, EventId, EventKind, Key, Millis, Reason};
use crate::mqtt::{Outgoing, Publisher};
use crate::runtime::{Counter, Histogram, Labelled, Metrics};
use refusals::RefusedTopics;

const ANNOUNCED: [EventKind; 4] = [EventKind::Online, EventKind::Offline, EventKind::Add, EventKind::Delete];

pub const HOOK: &str = Northbound::NAME;

pub fn start(context: &mut FeatureContext) {
    context.add_hook(Northbound::new(context.publisher.clone(), context.store.clone(), context.metrics));
}

pub struct Northbound {
    publisher: Publisher,
    /// The last attempt did not get all its messages through.
    has_failed: bool,
    refused_topics: RefusedTopics,
    refused: Labelled<Counter>,
    announced: Labelled<Counter>,
    delay: Histogram,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Announcement<'a> {
    meta: Meta,
    message_id: EventId,
    product_key: &'a Key,
    device_key: &'a Key,
    data: Data,
}

/// Subscribers parse this object as a map of strings, so `seq` is a string too.
#[derive(Serialize)]
struct Meta {
    seq: String,
    reason: Reason,
}

#[derive(Serialize)]
struct Data {
    timestamp: Millis,
    desc: &'static str,
}

impl Northbound {
    fn new(publisher: Publisher, store: Store, metrics: &Metrics) -> Self {
        let buckets = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];
        let kinds = ANNOUNCED.map(EventKind::name);
        let help = "Northbound messages dropped because the broker refuses their topic and accepts another";
        Self {
            refused_topics: RefusedTopics::new(publisher.clone(), store),
            refused: metrics.counters("announcements_refused", help, "type", &kinds),
            has_failed: false,
            publisher,
            announced: metrics.counters(
                "announcements",
                "Northbound messages that the broker accepted",
                "type",
                &kinds,
            ),
            delay: metrics.histogram("offline_delay_seconds", "From a device's deadline to its announcement", &buckets),
        }
    }
}

impl Hook for Northbound {
    const NAME: &'static str = "northbound";

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        let announced = Vec::from_iter(events.iter().filter(|event| ANNOUNCED.contains(&event.kind)));
        if announced.is_empty() {
            return Ok(());
        }
        let mut dropped = Vec::new();
        match std::mem::replace(&mut self.has_failed, true) {
            true => dropped = self.refused_topics.publish(&announced).await?,
            false => self.publisher.publish(announced.iter().copied().map(message).collect::<Result<_, _>>()?).await?,
        }
        self.has_failed = self.refused_topics.any();
        let now = model::now();
        for (index, event) in announced.into_iter().enumerate() {
            if dropped.get(index) == Some(&true) {
                self.refused.with(event.kind.name()).inc();
                continue;
            }
            self.announced.with(event.kind.name()).inc();
            if let Some(due) = event.due {
                self.delay.observe((now - due).max(0) as f64 / 1000.0);
            }
        }
        Ok(())
    }
}

fn message(event: &Event) -> serde_json::Result<Outgoing> {
    let announcement = Announcement {
        meta: Meta { seq: event.record.seq.to_string(), reason: event.reason },
        message_id: event.id,
        product_key: &event.record.product,
        device_key: &event.device,
        data: Data { timestamp: event.at(), desc: event.reason.explanation() },
    };
    let topic = ["/message/device/", event.kind.name()].concat();
    Ok(Outgoing { topic, payload: serde_json::to_vec(&announcement)?.into() })
}
