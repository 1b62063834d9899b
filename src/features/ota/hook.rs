//! Updates firmware records when devices report versions or progress, go online or offline, or are edited.

use super::Campaigns;
use super::campaign::Campaign;
use super::changes::FirmwareChanges;
use super::firmware::{DeviceFirmware, DeviceState};
use crate::engine::dispatch::Hook;
use crate::model::{Event, EventKind, Note};
use crate::redis::UnitOfWork;
use crate::rules::once::{self, Job, Reaction};

pub struct OtaHook(pub Campaigns);

impl Hook for OtaHook {
    const NAME: &'static str = "ota";

    async fn handle(&mut self, events: &[Event]) -> anyhow::Result<()> {
        let Campaigns { rules, fleet, .. } = &self.0;
        let campaigns = rules.current().await?;
        let is_transition = |event: &Event| matches!(event.kind, EventKind::Online | EventKind::Offline);
        let is_relevant = |event: &&Event| match event.kind {
            EventKind::Note => matches!(event.note.as_deref(), Some(Note::Version { .. } | Note::Progress { .. })),
            EventKind::Add | EventKind::Update | EventKind::Delete => true,
            _ => is_transition(event) && !campaigns.is_empty(),
        };
        if !events.iter().any(|event| is_relevant(&event)) {
            return Ok(());
        }
        let mut jobs = once::select(fleet, &campaigns, events.iter().filter(is_relevant), |it| &it.selector).await?;
        jobs.retain(|job| !is_transition(job.event) || !job.rules.is_empty());
        once::react(&self.0.outbox, self, jobs).await
    }
}

impl Reaction<Campaign> for OtaHook {
    const HOOK: &'static str = Self::NAME;

    fn work(_: &Campaign) -> usize {
        1
    }

    async fn plan(&self, jobs: &[Job<'_, Campaign>]) -> anyhow::Result<UnitOfWork> {
        let devices: Vec<_> = jobs.iter().map(|job| job.event.device.clone()).collect();
        let campaign_set = self.0.campaign_set().await?;
        let mut changes = FirmwareChanges::load(&self.0, &campaign_set, &devices).await?;
        for Job { event, labels, .. } in jobs {
            let Some(firmware) = changes.records.get_mut(&event.device) else { continue };
            match event.note.as_deref() {
                Some(Note::Version { module, version }) => {
                    firmware.apply_version(module, version, event.record.since, &campaign_set, event.at())
                }
                Some(Note::Progress { module, step, desc }) => {
                    firmware.apply_progress(module, *step, desc, &campaign_set, event.at())
                }
                _ if event.kind == EventKind::Delete => *firmware = DeviceFirmware::default(),
                _ => {}
            }
            let device = DeviceState { key: &event.device, record: &event.record, labels };
            firmware.reconcile(device, &campaign_set, event.at());
        }
        Ok(changes.finish())
    }
}
