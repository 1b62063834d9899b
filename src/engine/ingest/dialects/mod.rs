//! Decodes MQTT messages into signals about devices, without any I/O.
//!
//! A dialect is one convention for topics and payloads, and has one file here. The [`TopicRouter`] offers each
//! message to the configured dialects in turn. At most one decodes it, and nothing that the daemon itself publishes
//! counts as evidence. The router's subscriptions do not overlap, except for those of presets that have no fixed
//! prefix.

mod chirpstack;
mod connection_name;
mod context;
mod custom;
mod echo;
mod emqx;
mod esphome;
mod eui;
mod homie;
mod json;
mod mosquitto;
mod pattern;
mod prefix;
mod routes;
mod sagoo;
mod sagoo_reply;
mod shelly;
mod sleep;
mod sparkplug;
mod tasmota;
#[cfg(test)]
mod testing;
mod ttn;
mod zigbee2mqtt;

use std::sync::Arc;

use anyhow::anyhow;
use bytes::Bytes;
use tokio::sync::watch;

pub use echo::PUBLISHED_TOPICS;
pub use routes::Route;
pub use sagoo_reply::post_reply;

use crate::model::{DEFAULT_PRODUCT, InvalidKey, Key, Signal};
use crate::mqtt::Message;
use crate::runtime::settings::{ConnectionSource, IngestSettings, Preset};
use context::DecodeContext;
use sleep::SleepingDevices;

/// One item decoded from a message. A message may yield several.
#[derive(Debug, Clone, PartialEq)]
pub enum Decoded {
    /// `payload` is what history keeps for the device. Only a report has one.
    Signal {
        signal: Signal,
        payload: Option<Bytes>,
    },
    /// The gateway has started a new session, and each of its children must send a new birth message.
    NewSession {
        gateway: Key,
        product: Key,
    },
    Rename(Rename),
}

/// A bridge has stopped using a name for one of its children.
#[derive(Debug, Clone, PartialEq)]
pub struct Rename {
    pub gateway: Key,
    /// The product that the bridge's children get when they register themselves.
    pub product: Key,
    pub from: Key,
    /// `None` if the bridge has removed the child, or does not say what it is called now.
    pub to: Option<Key>,
}

/// What the router found out about a message, besides the decoded items.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MessageInfo {
    /// The message arrived on an ordered route, so every daemon receives it.
    pub ordered: bool,
    /// Why a device or product key was dropped, if one was.
    pub invalid: Option<InvalidKey>,
}

/// One convention for topics and payloads.
trait Dialect: Send + Sync {
    /// The subscriptions that together cover every topic that this dialect accepts.
    fn routes(&self) -> Vec<Route>;

    /// Whether a message on this topic can be evidence, given the right payload.
    fn accepts_topic(&self, topic: &str) -> bool;

    /// Adds what the message means to `context`. Returns `None` to leave the message to the next dialect.
    fn decode(&self, context: &mut DecodeContext<'_>) -> Option<()>;
}

/// Knows the topics to subscribe to, and finds the dialect that decodes each message.
pub struct TopicRouter(watch::Sender<Arc<RoutingTable>>);

struct RoutingTable {
    settings: IngestSettings,
    /// In the order in which they are asked.
    dialects: Vec<Box<dyn Dialect>>,
    routes: Vec<Route>,
    /// The prefix of the watermark topics of our group.
    watermark_prefix: String,
}

impl RoutingTable {
    fn new(settings: &IngestSettings, group: &str) -> anyhow::Result<Self> {
        let watermark_prefix = format!("{group}/watermark/");
        let mut dialects: Vec<_> = settings.connections.iter().copied().map(connection_source).collect();
        let mut plain: Vec<Box<dyn Dialect>> = Vec::new();
        for (index, topic) in settings.topics.iter().enumerate() {
            let custom_topic = custom::CustomTopic::new(topic, &settings.topics[..index])
                .and_then(|custom_topic| {
                    echo::check(&custom_topic, &watermark_prefix, settings.post_reply).map(|()| custom_topic)
                })
                .map_err(|fix| anyhow!("ingest.topics[{index}] ({:?}): {fix}", topic.pattern))?;
            // Patterns without a birth or a will are asked last, so that a broad one cannot mistake a will for a
            // report.
            if custom_topic.tracks_connections() { &mut dialects } else { &mut plain }.push(Box::new(custom_topic));
        }
        for &name in &settings.presets {
            let dialect = preset(name, settings);
            echo::check(&*dialect, &watermark_prefix, settings.post_reply)
                .map_err(|fix| anyhow!("ingest.presets: {fix}"))?;
            dialects.push(dialect);
        }
        dialects.append(&mut plain);
        let routes = routes::disjoint(dialects.iter().flat_map(|dialect| dialect.routes()));
        Ok(Self { settings: settings.clone(), dialects, routes, watermark_prefix })
    }
}

impl TopicRouter {
    pub fn new(settings: &IngestSettings, group: &str) -> anyhow::Result<Self> {
        Ok(Self(watch::Sender::new(RoutingTable::new(settings, group)?.into())))
    }

    /// Decodes like `other` from now on.
    pub fn replace_with(&self, other: &Self) {
        let table = other.0.borrow().clone();
        self.0.send_if_modified(|ours| std::mem::replace(ours, table.clone()).routes != table.routes);
    }

    /// Resolves once the routes are different from those at the time of this call.
    pub fn routes_changed(&self) -> impl Future<Output = ()> + use<> {
        let mut tables = self.0.subscribe();
        async move { drop(tables.changed().await) }
    }

    pub fn settings(&self) -> IngestSettings {
        self.0.borrow().settings.clone()
    }

    pub fn routes(&self) -> Vec<Route> {
        self.0.borrow().routes.clone()
    }

    /// Appends the items that the message contains to `decoded`.
    pub fn decode(&self, message: &Message, decoded: &mut Vec<Decoded>) -> MessageInfo {
        let table = self.0.borrow();
        let Some(name) = str::from_utf8(&message.topic).ok().filter(|name| !name.starts_with(&table.watermark_prefix))
        else {
            return MessageInfo { ordered: false, invalid: None };
        };
        let mut context = DecodeContext::new(name, message, decoded);
        let mut invalid = None;
        for dialect in &table.dialects {
            if dialect.decode(&mut context).is_some() {
                invalid = context.invalid;
                break;
            }
            invalid = invalid.or(context.invalid.take());
        }
        let ordered = table.routes.iter().any(|route| route.ordered && route.matches(name));
        MessageInfo { ordered, invalid }
    }

    /// Whether a message on this topic can count as evidence.
    pub fn accepts_topic(&self, topic: &str) -> bool {
        self.0.borrow().dialects.iter().any(|dialect| dialect.accepts_topic(topic))
    }
}

fn preset(name: Preset, settings: &IngestSettings) -> Box<dyn Dialect> {
    let trust_retained = settings.trust_retained.contains(&name);
    let sleeping = SleepingDevices::new(&settings.sleeping_devices);
    match name {
        Preset::Sagoo => Box::new(sagoo::Sagoo),
        Preset::Tasmota => Box::new(tasmota::Tasmota { trust_retained, sleeping }),
        Preset::Zigbee2mqtt => Box::new(zigbee2mqtt::Zigbee2mqtt { trust_retained }),
        Preset::Homie => Box::new(homie::Homie { trust_retained }),
        Preset::Sparkplug => {
            Box::new(sparkplug::Sparkplug { trust_retained, scoped_keys: settings.sparkplug_scoped_keys })
        }
        Preset::Chirpstack => Box::new(chirpstack::Chirpstack { trust_retained }),
        Preset::Ttn => Box::new(ttn::Ttn),
        Preset::Esphome => Box::new(esphome::Esphome { trust_retained, sleeping }),
        Preset::Shelly => Box::new(shelly::Shelly { trust_retained, sleeping }),
    }
}

fn connection_source(name: ConnectionSource) -> Box<dyn Dialect> {
    match name {
        ConnectionSource::Emqx => Box::new(emqx::Emqx),
        ConnectionSource::Mosquitto => Box::new(mosquitto::Mosquitto),
    }
}
