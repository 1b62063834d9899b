//! Makes offers at each campaign's rate, fails upgrades that show no progress in time, and reviews every device's
//! record when campaigns change.

use std::time::Duration;

use super::Campaigns;
use super::campaign_set::{CampaignEntry, CampaignSet};
use super::changes::{FirmwareChanges, QUEUE};
use super::firmware::{DeviceFirmware, DeviceState};
use super::hook::OtaHook;
use super::stats::CampaignStats;
use super::store::{CampaignCounters, WAKEUP};
use super::upgrade::{Failure, UpgradeState};
use crate::engine::dispatch::timer::{Timer, watermark_recheck_time};
use crate::engine::dispatch::{Hook, HookWatermark};
use crate::engine::watermark::IngestMonitor;
use crate::model::{Activity, Millis};
use crate::notify::{Delivery, DeliveryState, Request, Source, new_id};
use crate::redis::{StoreResult, UnitOfWork, Wakeup};
use crate::rules::once::WORK_PER_SLICE;
use crate::runtime::{Gauge, Metrics, SendRate};

/// The counter field that tracks the review. It holds the campaigns' fingerprint, followed by a scan cursor until the
/// review is complete.
const REVIEW: &str = "review";
const LISTS: [&str; 3] = [QUEUE, "offered", "upgrading"];
/// How long offers are put off while the daemon cannot receive devices' messages, and while the previous offers have
/// not reached the broker.
const INGEST_DOWN_PAUSE: Millis = 500;
const BROKER_PAUSE: Millis = 20;

pub struct OtaTimer {
    campaigns: Campaigns,
    monitor: IngestMonitor,
    hook_watermark: HookWatermark,
    halted: Gauge,
}

impl Timer for OtaTimer {
    const WAKEUP: Wakeup = WAKEUP;
    const PURPOSE: &'static str = "run OTA campaigns";

    async fn step(&mut self) -> anyhow::Result<Duration> {
        let campaign_set = self.campaigns.campaign_set().await?;
        if campaign_set.revision == 0 {
            return Ok(Duration::MAX);
        }
        let lists = campaign_set.entries.iter().flat_map(|entry| LISTS.map(|list| (entry.id.as_str(), list)));
        let counters = self.campaigns.ota_store.counters(&lists.collect::<Vec<_>>()).await?;
        let (mut next, mut halted) = (vec![self.review(&campaign_set, &counters).await?], 0);
        for (entry, &[queued, offered, upgrading]) in campaign_set.entries.iter().zip(counters.lowest.as_chunks().0) {
            let stats = CampaignStats { counters: &counters, entry };
            let is_halted = self.check_halt(stats).await?;
            halted += i64::from(is_halted);
            for (state, oldest) in [(UpgradeState::Offered, offered), (UpgradeState::Upgrading, upgrading)] {
                if let Some(oldest) = oldest {
                    next.push(Some(self.time_out(&campaign_set, entry, state, oldest, counters.now).await?));
                }
            }
            if let Some(due) =
                queued.filter(|_| !is_halted && !entry.campaign.is_paused() && stats.offers_allowed() > 0)
            {
                next.push(Some(self.offer(&campaign_set, stats, due).await?));
            }
        }
        self.halted.set(halted);
        let pause = |next: Millis| Duration::from_millis((next - counters.now).max(0) as u64);
        Ok(next.into_iter().flatten().min().map_or(Duration::MAX, pause))
    }

    fn on_lease_lost(&mut self) {
        self.halted.set(0);
    }
}

/// Each method that does timed work returns the time at which it should be called again.
impl OtaTimer {
    pub fn new(campaigns: Campaigns, monitor: IngestMonitor, metrics: &Metrics) -> Self {
        let hook_watermark = HookWatermark::new(campaigns.store.clone(), monitor.clone(), OtaHook::NAME);
        let halted = metrics.gauge("ota_campaigns_halted", "Campaigns that too many failures have halted");
        Self { campaigns, monitor, hook_watermark, halted }
    }

    /// Reconciles the next slice of devices with the campaigns, unless all have been since they last changed.
    async fn review(&self, campaign_set: &CampaignSet, counters: &CampaignCounters) -> StoreResult<Option<Millis>> {
        let (fingerprint, store) = (campaign_set.fingerprint(), &self.campaigns.ota_store);
        let cursor = match counters.text(REVIEW).strip_prefix(&fingerprint) {
            Some("") => return Ok(None),
            under_way => under_way.map(str::trim),
        };
        let (devices, next) = store.devices_with_firmware(cursor, WORK_PER_SLICE).await?;
        let mut changes = FirmwareChanges::load(&self.campaigns, campaign_set, &devices).await?;
        changes.update(counters.now, |_, _, _| {}).await?;
        let mut transaction = changes.finish();
        if next.is_none() {
            let is_left_over =
                |field: &&String| field.split_once(':').is_some_and(|(id, _)| campaign_set.get(id).is_none());
            for field in counters.fields.keys().filter(is_left_over) {
                transaction.set_ota_counter(counters, field, "");
            }
        }
        transaction.set_ota_counter(counters, REVIEW, format!("{fingerprint} {}", next.unwrap_or_default()).trim_end());
        self.campaigns.outbox.commit(transaction).await?;
        Ok(Some(counters.now))
    }

    /// Stores and logs a halt if there are too many failures. Returns whether the campaign is halted.
    async fn check_halt(&self, stats: CampaignStats<'_>) -> StoreResult<bool> {
        let mut transaction = UnitOfWork::default();
        let is_new = stats.record_halt(&mut transaction);
        if self.campaigns.outbox.commit(transaction).await? && is_new {
            tracing::warn!(campaign = %stats.entry.name, "too many upgrades have failed, so the campaign has halted");
        }
        Ok(stats.is_halted())
    }

    /// Fails the upgrades that have been in `state` for too long. `oldest` is the earliest time that one of them changed.
    async fn time_out(
        &self,
        campaign_set: &CampaignSet,
        CampaignEntry { id, campaign, .. }: &CampaignEntry,
        state: UpgradeState,
        oldest: Millis,
        now: Millis,
    ) -> StoreResult<Millis> {
        let (watermarks, timeout, store) =
            (self.monitor.watermarks(), campaign.timeout.millis(), &self.campaigns.ota_store);
        // Progress reports may have been lost while the daemon was not receiving, so timeouts restart at its recovery.
        let due = oldest.max(watermarks.recovery) + timeout;
        if due > now {
            return Ok(due);
        }
        let processed_until = self.hook_watermark.advance_toward(due).await?;
        if processed_until < due {
            let soon = now + HookWatermark::STEP.as_millis() as Millis;
            return Ok(watermark_recheck_time(&self.monitor, watermarks.watermark, due, now).unwrap_or(soon));
        }
        let devices = store.upgrades_due(id, state.name(), processed_until - timeout, WORK_PER_SLICE).await?;
        let mut changes = FirmwareChanges::load(&self.campaigns, campaign_set, &devices).await?;
        let give_up = |_: DeviceState, firmware: &mut DeviceFirmware, _: &mut UnitOfWork| {
            let silent =
                firmware.upgrades.get_mut(id).filter(|it| it.state == state && it.at <= processed_until - timeout);
            silent.into_iter().for_each(|upgrade| upgrade.fail(Failure::Timeout, "", now));
        };
        changes.update(now, give_up).await?;
        self.campaigns.outbox.commit(changes.finish()).await?;
        Ok(now)
    }

    async fn offer(&self, campaign_set: &CampaignSet, stats: CampaignStats<'_>, due: Millis) -> StoreResult<Millis> {
        let entry = stats.entry;
        let (now, pace, store) = (stats.counters.now, SendRate(entry.campaign.rate), &self.campaigns.ota_store);
        let offers_at = due.max(stats.next_offers_at(pace));
        if offers_at > now {
            return Ok(offers_at);
        } else if self.monitor.status().fault.is_some() {
            return Ok(now + INGEST_DOWN_PAUSE);
        }
        // Wait for the previous offers, since offers that piled up behind a slow broker would reach devices all at
        // once.
        let last = self.campaigns.outbox.deliveries(&[stats.last_delivery().to_owned()]).await?;
        if last.iter().any(|last| last.state == DeliveryState::Waiting) {
            return Ok(now + BROKER_PAUSE);
        }
        let limit = pace.slice_size().min(WORK_PER_SLICE).min(stats.offers_allowed());
        let devices = store.upgrades_due(&entry.id, QUEUE, now, limit).await?;
        let mut changes = FirmwareChanges::load(&self.campaigns, campaign_set, &devices).await?;
        let mut sent = Vec::new();
        let offer = |device: DeviceState, firmware: &mut DeviceFirmware, transaction: &mut UnitOfWork| {
            sent.extend(self.post_offer(entry, device, firmware, transaction, now));
        };
        changes.update(now, offer).await?;
        let mut transaction = changes.finish();
        if let Some(last) = sent.last() {
            stats.record_offers(&mut transaction, pace, sent.len(), last);
        }
        self.campaigns.outbox.commit(transaction).await?;
        Ok(now)
    }

    /// Puts one device's offer in the outbox. Returns the delivery's id, or `None` if the device is no longer due.
    fn post_offer(
        &self,
        CampaignEntry { id, file, name, campaign }: &CampaignEntry,
        DeviceState { key: device, record, .. }: DeviceState,
        firmware: &mut DeviceFirmware,
        transaction: &mut UnitOfWork,
        now: Millis,
    ) -> Option<String> {
        let upgrade = firmware.upgrades.get_mut(id).filter(|upgrade| upgrade.due.is_some_and(|due| due <= now))?;
        // The device may have come online after `now` was read. That must not look like a reconnect after the offer,
        // which would cause another offer.
        upgrade.enter(UpgradeState::Offered, now.max(record.since));
        (upgrade.attempts, upgrade.step, upgrade.file) = (upgrade.attempts + 1, None, file.clone());
        let topic = format!("/ota/device/upgrade/{}/{device}", record.product);
        let (request, source) = (Request::publish(topic, campaign.offer()), Source::Campaign(name.clone()));
        let offer = Delivery {
            id: new_id(false),
            kind: "ota.offer".into(),
            source,
            at: now,
            request,
            channel: None,
            after: Vec::new(),
        };
        offer.post(transaction);
        let detail = format!("{name}: {}, attempt {} of {}", campaign.version, upgrade.attempts, campaign.attempts);
        let activity = Activity::new(now, OtaHook::NAME, "offered", detail);
        transaction.add_activity(device, Activity { deliveries: vec![offer.id.clone()], ..activity });
        transaction.count(self.campaigns.attempts.with("offered"));
        Some(offer.id)
    }
}
