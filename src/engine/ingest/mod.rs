//! Receives devices' MQTT messages, and writes the signals that they contain to Redis.
//!
//! The path of a report:
//!
//! 1. `listener` reads it from the [`crate::mqtt::Connection`].
//! 2. `reader` has it decoded, and resolves aliases.
//! 3. `dialects` decodes it: the [`TopicRouter`] finds the dialect, such as `dialects/sagoo.rs`, that turns it into
//!    a signal.
//! 4. `queue` merges that with the device's other waiting signals.
//! 5. `committer` writes a batch of signals with [`Store::apply_until`].
//!
//! The listener and the committer are separate tasks, so reading does not wait for Redis until the queue is full,
//! and writing never waits for the broker. A QoS 1 message is acknowledged, and the watermark advances, only after
//! everything before it is committed.
//!
//! Off that path, `session` opens and maintains the session at the broker, and `side_paths` handles the few messages
//! that need more than a signal.

mod committer;
mod dialects;
mod listener;
mod noise;
mod note_limit;
mod queue;
mod reader;
mod session;
mod side_paths;

use std::sync::Arc;

pub use dialects::{Decoded, PUBLISHED_TOPICS, TopicRouter};
pub use noise::{NoisyDevice, NoisyDevices};
pub use session::{SubscriptionPlan, fit_filter, shared_filter, watermark_topic};
pub use side_paths::payloads::PayloadConsumers;

use crate::engine::fleet::Fleet;
use crate::engine::leases::Leases;
use crate::engine::store::Store;
use crate::engine::watermark::{IngestMonitor, Membership};
use crate::mqtt::{Broker, Publisher};
use crate::runtime::settings::Settings;
use crate::runtime::{Metrics, ShutdownStage, Supervisor};
use committer::Committer;
use listener::Listener;
use queue::Queue;
use reader::Reader;
use session::SessionManager;
use side_paths::replies::PostReplies;

/// What ingest needs from the rest of the daemon.
pub struct Ingest {
    pub broker: Broker,
    pub router: Arc<TopicRouter>,
    pub publisher: Publisher,
    pub store: Store,
    pub fleet: Fleet,
    pub leases: Leases,
    pub membership: Membership,
    pub monitor: IngestMonitor,
    pub payloads: PayloadConsumers,
    pub noisy: NoisyDevices,
}

impl Ingest {
    pub fn start(self, settings: &Settings, metrics: &Metrics, supervisor: &mut Supervisor) {
        let Self { broker, router, publisher, store, fleet, leases, membership, monitor, payloads, noisy } = self;
        let queue = Queue::new(settings.ingest.max_pending, metrics);
        let (replies, reply_sender) = PostReplies::new(settings.ingest.post_reply, metrics);
        let listener = Listener {
            router: router.clone(),
            sessions: SessionManager::new(broker, store.clone(), membership, router.clone(), settings),
            store: store.clone(),
            monitor: monitor.clone(),
            queue: queue.clone(),
            reader: Reader::new(router, fleet, leases, replies, payloads.clone(), noisy.clone(), metrics),
        };
        let committer = Committer::new(store, queue, monitor, payloads, noisy, metrics);
        supervisor.spawn(ShutdownStage::Delivery, "post replies", |task| reply_sender.run(publisher, task));
        supervisor.spawn(ShutdownStage::Intake, "listener", |task| listener.run(task));
        supervisor.spawn(ShutdownStage::Commit, "committer", |task| committer.run(task));
    }
}
