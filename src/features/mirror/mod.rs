//! Copies statuses to the `device:status:*` keys, for programs that read them straight from Redis.
//!
//! The daemon that holds the first partition's lease writes all of these keys from its in-memory index. With one
//! writer and one source, a full rewrite cannot race with an update, and no state has to survive a restart: whenever
//! Redis may differ from what was written, everything is written again.

mod indexes;
mod keys;
mod shards;
mod store;
mod writer;

use crate::features::context::FeatureContext;
use crate::runtime::ShutdownStage;
use indexes::MirrorIndexes;
use shards::MirrorShards;
use store::MirrorStore;
use writer::{MirrorPart, MirrorWriter};

pub fn start(context: &mut FeatureContext) {
    let FeatureContext { settings, metrics, supervisor, store, fleet, leases, .. } = context;
    if settings.mirror.enabled {
        let mirror = MirrorWriter {
            store: MirrorStore::new(store.redis().clone()),
            presence: store.clone(),
            fleet: fleet.clone(),
            changes: fleet.track_changes(),
            leases: leases.clone(),
        };
        let (shards, indexes) = (MirrorShards::new(settings.mirror.shards, metrics), MirrorIndexes::default());
        supervisor.spawn(ShutdownStage::Delivery, MirrorShards::NAME, |task| mirror.clone().run(shards, task));
        supervisor.spawn(ShutdownStage::Delivery, MirrorIndexes::NAME, |task| mirror.run(indexes, task));
    }
}
