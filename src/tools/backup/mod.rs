//! Backs up what people entered and the fleet's presence and availability, and restores it into any Redis.

mod file;
mod keys;

use std::path::Path;

use anyhow::Context;
use itertools::Itertools;

use crate::daemon::Components;
use crate::engine::store::SLICE;
use file::{Binary, Line, Writer};

/// It is safe beside a running daemon. Returns the number of devices.
pub async fn back_up(components: &Components, path: &Path) -> anyhow::Result<usize> {
    let redis = &components.redis;
    redis.connect().await?;
    let stamp = redis.fleet_stamp().await?.context("this Redis holds no fleet; check redis.url")?;
    let (store, mut file, mut count) = (components.store(stamp.partitions), Writer::create(path, stamp)?, 0);
    for partition in store.partitions() {
        for slice in store.device_keys(partition).await?.chunks(SLICE) {
            let devices = store.export_devices(partition, slice).await?;
            count += devices.len();
            file.write(&Line::Devices(
                devices.into_iter().map(|(key, parts)| (key, parts.into_iter().map(Binary).collect())).collect(),
            ))?;
        }
    }
    keys::copy_out(redis, &mut file).await?;
    file.finish().map(|()| count)
}

/// Returns the number of devices. If it is cut short, no daemon starts on that Redis until it has been run again.
pub async fn restore(components: &Components, path: &Path) -> anyhow::Result<usize> {
    let (redis, stamp) = (&components.redis, file::check(path)?);
    redis.connect().await?;
    redis.begin_restore(stamp).await?;
    let (store, mut count) = (components.store(stamp.partitions), 0);
    store.prepare().await?;
    for line in file::lines(path)? {
        match line? {
            Line::Devices(devices) => {
                count += devices.len();
                let devices =
                    devices.into_iter().map(|(key, parts)| (key, parts.into_iter().map(|it| it.0).collect_vec()));
                store.import_devices(devices.collect()).await?;
            }
            Line::Key(part) => keys::copy_in(redis, part).await?,
            Line::Start { .. } | Line::End { .. } => {}
        }
    }
    redis.finish_restore(stamp).await?;
    Ok(count)
}
