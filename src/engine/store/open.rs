//! Opens the stored data: checks its format version, and creates the partitions if they are missing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::try_join_all;

use super::activity_journal::ActivityJournal;
use super::keys::{Keys, Partition};
use super::log::Heads;
use super::recent_entries::RecentEntries;
use super::{RULES, Shared, Store, keys};
use crate::model::Timeout;
use crate::redis::{CLOCK, Priority, Redis, Script, StoreError, StoreResult, Value, script};
use crate::runtime::Metrics;
use crate::runtime::settings::Settings;

/// The newest format that this release reads. It rises with any change to stored data that an older release would
/// misread. Format 2 adds learned timeouts, and products that have a schedule. Format 3 adds packed alarms, and
/// entries that several alarms or messages share.
const FORMAT_VERSION: u32 = 3;
/// Data is marked with this format until it needs a newer one, so that an older release can open it for as long as
/// possible.
const BASE_FORMAT: u32 = 1;
const LEARNING_FORMAT: u32 = 2;
/// Stands for the format while a restore is under way. No release starts on it.
pub(super) const UNFINISHED_RESTORE: u32 = 9999;

/// The hooks that a setting of this release turns off. Any other that we do not run is a newer release's.
const OPTIONAL_HOOKS: &str = "history availability status-topics";

static FORMAT: Script = script!([], "lua/format.lua");
static PREPARE: Script = script!([CLOCK, RULES], "lua/prepare.lua");

impl Redis {
    /// Checks the stored format version, and returns the stored number of partitions. If Redis is empty, it first
    /// stores the base format and `wanted` partitions.
    pub async fn ensure_format(&self, wanted: u16) -> StoreResult<u16> {
        let arguments = vec![BASE_FORMAT.into(), wanted.into()];
        let (version, partitions): (u32, u16) =
            self.eval(Priority::High, &FORMAT, vec![keys::FLEET], arguments).await?;
        check_version(version).map(|()| partitions)
    }

    /// Like [`Redis::ensure_format`], but writes nothing, and returns `None` if Redis is empty.
    pub async fn stored_partitions(&self) -> StoreResult<Option<u16>> {
        let fields = ["format".into(), "partitions".into()];
        let stored: Vec<Option<u16>> = self.command(Priority::High, "HMGET", keys::FLEET, fields).await?;
        let [Some(version), partitions] = stored[..] else { return Ok(None) };
        check_version(version.into()).map(|()| partitions)
    }
}

pub(super) fn check_version(version: u32) -> StoreResult<()> {
    if version == UNFINISHED_RESTORE {
        return Err(StoreError::Incompatible(
            "a restore into this Redis has not finished; wait for it, or run it again".into(),
        ));
    } else if version > FORMAT_VERSION {
        return Err(StoreError::Incompatible(format!(
            "Redis holds data in format {version}, and this release reads up to format {FORMAT_VERSION}; run a newer presenced"
        )));
    }
    Ok(())
}

impl Store {
    /// `hooks` names the hooks that are enabled; the log keeps unhandled events only for them. Call
    /// [`Store::prepare`] next.
    pub fn new(
        redis: Redis,
        partitions: u16,
        settings: &Settings,
        hooks: Vec<&'static str>,
        metrics: &Metrics,
    ) -> Self {
        Self(Arc::new(Shared {
            keys: Keys::new(partitions, redis.is_cluster()),
            presence: settings.presence.clone(),
            cleanups: Default::default(),
            heads: Heads::new(partitions),
            recent: RecentEntries::new(partitions),
            sizes: (0..partitions).map(|_| AtomicU64::new(0)).collect(),
            deadline_changes: (0..partitions).map(|_| AtomicU64::new(0)).collect(),
            capacity_lock: Default::default(),
            preparing: Default::default(),
            retiming: Default::default(),
            data_losses: metrics.counter("redis_emptied", "Times that Redis was found to have lost its data"),
            watermarks: Default::default(),
            learning_hints: Default::default(),
            report_tap: Default::default(),
            activity_journal: ActivityJournal::new(partitions, metrics),
            memory: Default::default(),
            newest_format_at: Default::default(),
            hooks,
            redis,
        }))
    }

    /// Creates the partitions, or brings them in line with our settings and the stored products.
    pub async fn prepare(&self) -> StoreResult<()> {
        self.raise_format_for([self.0.presence.default_timeout]).await?;
        try_join_all(self.partitions().map(|partition| self.prepare_partition(partition))).await?;
        self.copy_all_rules().await
    }

    /// If false, no timeout has ever been set to `auto`.
    pub async fn may_learn(&self) -> StoreResult<bool> {
        let fields = ["format".into(), "fixed".into()];
        let stored: Vec<Option<u32>> = self.0.redis.command(Priority::High, "HMGET", keys::FLEET, fields).await?;
        Ok(matches!(stored[..], [Some(LEARNING_FORMAT..), None | Some(0)]))
    }

    /// Marks the data with the format that these settings need. Call it before they are stored.
    pub(super) async fn raise_format_for(&self, timeouts: impl IntoIterator<Item = Timeout>) -> StoreResult<()> {
        if timeouts.into_iter().any(|timeout| timeout.is_auto()) { self.raise_format().await } else { Ok(()) }
    }

    pub(super) async fn raise_format(&self) -> StoreResult<()> {
        let arguments = vec![LEARNING_FORMAT.into(), (self.partitions().len() as i64).into()];
        self.0.redis.eval::<Value>(Priority::High, &FORMAT, vec![keys::FLEET], arguments).await.map(drop)
    }

    async fn prepare_partition(&self, partition: Partition) -> StoreResult<()> {
        let presence = &self.0.presence;
        let (timeout, lease) = (presence.default_timeout.to_stored(), presence.connection_lease.0.millis());
        let defaults = format!("{timeout} {lease} {} {}", presence.flap_count, presence.flap_window.millis());
        let keys = self.0.keys.of(partition);
        let arguments: Vec<Value> = vec![defaults.into(), self.0.hooks.join(" ").into(), OPTIONAL_HOOKS.into()];
        let size = self.0.redis.eval(Priority::High, &PREPARE, vec![keys.state(), keys.records()], arguments).await?;
        self.0.sizes[partition.index()].store(size, Ordering::Relaxed);
        Ok(())
    }

    /// Recreates the partitions after Redis has lost its data. Many calls may notice the loss at once, and only the
    /// first does the work: `losses_before` is the count of losses from before the call that noticed it.
    pub(super) async fn recreate_partitions(&self, losses_before: u64) -> StoreResult<()> {
        let Ok(_guard) = self.0.preparing.try_lock() else { return Ok(()) };
        if self.0.data_losses.get() != losses_before {
            return Ok(());
        }
        let partitions = self.partitions().len() as u16;
        if self.0.redis.ensure_format(partitions).await? != partitions {
            return Err(StoreError::Incompatible(
                "the stored number of partitions has changed; restart presenced".into(),
            ));
        }
        self.prepare().await?;
        self.0.data_losses.inc();
        tracing::error!(
            "REDIS HAS LOST ITS DATA. Devices will return as they report, and those that were online and stay silent \
             will get no offline event. Products, rules and the registry must be restored from a backup or applied again"
        );
        Ok(())
    }
}
