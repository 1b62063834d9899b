//! Waits for Redis, opens the stored data, and warns about Redis settings that would harm the daemon.

use std::sync::OnceLock;

use super::Components;
use crate::engine::store::Store;
use crate::engine::watermark::{IngestMonitor, Membership};
use crate::redis::{ServerInfo, StoreError, StoreResult};
use crate::runtime::Retry;

/// What the daemon has once Redis is reachable and this instance has joined the others.
pub struct Opened {
    pub store: Store,
    pub membership: Membership,
    /// False where Redis is known not to send expiry events.
    pub announces_expiry: bool,
}

/// Retries until it succeeds. Only stored data in an incompatible format makes it fail.
pub async fn open(components: &Components, monitor: &IngestMonitor) -> anyhow::Result<Opened> {
    let (mut retry, store) = (Retry::new("open Redis"), OnceLock::new());
    loop {
        match try_open(components, &store).await {
            Ok(opened) => return Ok(opened),
            Err(error @ StoreError::Incompatible(_)) => return Err(error.into()),
            Err(error) => {
                monitor.set_startup_fault(error.to_string());
                tokio::time::sleep(retry.delay_after(error)).await;
            }
        }
    }
}

async fn try_open(components: &Components, store: &OnceLock<(Store, Membership)>) -> StoreResult<Opened> {
    let Components { settings, redis, .. } = components;
    redis.connect().await?;
    let partitions = redis.ensure_format(settings.redis.partitions).await?;
    let (store, membership) = store.get_or_init(|| {
        if partitions != settings.redis.partitions {
            tracing::warn!(partitions, "redis.partitions counts only at the first start; using the stored number");
        }
        let store = components.store(partitions);
        (store.clone(), Membership::new(store, settings))
    });
    membership.claim().await?;
    store.prepare().await?;

    let servers = match redis.server_info().await {
        Err(StoreError::Refused(cause)) => {
            tracing::warn!(
                "cannot check Redis ({cause}); set notify-keyspace-events Ex and maxmemory-policy noeviction"
            );
            Vec::new()
        }
        servers => servers?,
    };
    servers.iter().for_each(warn_about_settings);
    let announces_expiry = servers.iter().all(|server| server.announces_expiry() != Some(false));
    Ok(Opened { store: store.clone(), membership: membership.clone(), announces_expiry })
}

fn warn_about_settings(info: &ServerInfo) {
    let server = &info.address;
    match info.announces_expiry() {
        Some(true) => {}
        Some(false) => tracing::warn!(
            server,
            "Redis sends no expiry events, so the sweep works alone; set notify-keyspace-events Ex"
        ),
        None => tracing::warn!(
            server,
            "CONFIG is denied, so expiry events cannot be checked; set notify-keyspace-events Ex, or the sweep works alone"
        ),
    }
    if let Some(policy) = info.eviction_policy() {
        tracing::error!(
            server,
            policy,
            "a full Redis would evict keys and so call live devices offline; set maxmemory-policy noeviction"
        );
    }
}
