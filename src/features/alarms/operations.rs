//! The operations behind the alarm routes: reading alarms, acknowledging them, and testing a rule's channels.

use futures::future::join_all;

use super::Alarms;
use super::changes::AlarmChanges;
use super::labels::DeviceLabels;
use super::message::Message;
use super::query::AlarmFilter;
use super::record::Alarm;
use super::trigger::AlarmTrigger;
use super::wire::{Acknowledgement, AlarmView, ChannelTestResult, ChannelTestResults};
use crate::model::{self, Key};
use crate::notify::{Channel, new_id};
use crate::redis::{StoreError, StoreResult, UnitOfWork};
use crate::rules::once::WORK_PER_SLICE;

const MAX_ACK_ATTEMPTS: usize = 20;

impl Alarms {
    /// The alarm with this id, if it has been raised and is still stored.
    pub(super) async fn find_by_id(&self, id: &str) -> StoreResult<Option<AlarmView>> {
        // A packed alarm that is open is stored under its device, which only the index knows.
        let device = match self.alarm_store.record(id).await? {
            Some(alarm) => Some(alarm.device),
            None => self.current_index().await?.alarms.get(id).map(|summary| summary.device.clone()),
        };
        Ok(self.find(device.map(|device| (device, id.to_owned())).as_slice()).await?.pop())
    }

    /// Those alarms that have been raised and are still stored. Each is given by its device and its id.
    pub(super) async fn find(&self, alarms: &[(Key, String)]) -> StoreResult<Vec<AlarmView>> {
        let alarms = self.alarm_store.find(alarms).await?;
        let covering: Vec<_> =
            alarms.iter().filter(|alarm| alarm.lifecycle.covers).map(|alarm| alarm.id.clone()).collect();
        let mut counts = self.alarm_store.covered_counts(&covering).await?.into_iter();
        let (policy, mut labels) = (self.policy().await?, DeviceLabels::default());
        let silences = policy.active_silences(model::now());
        if !silences.is_empty() {
            let firing = alarms.iter().filter(|alarm| alarm.is_firing()).map(|alarm| alarm.device.clone());
            labels.read(&self.store, &policy, &Vec::from_iter(firing)).await?;
        }
        let with_count = |mut alarm: Alarm| {
            // An alarm that was sent before the silence began does not record the silence, so it is looked up here.
            if alarm.is_firing() && alarm.lifecycle.silence.is_none() {
                alarm.lifecycle.silence = silences.holding(&alarm, &labels.of(&alarm)).map(|(id, _)| id);
            }
            let covered = if alarm.lifecycle.covers { counts.next().unwrap_or_default() } else { 0 };
            AlarmView::new(alarm, covered)
        };
        Ok(alarms.into_iter().filter_map(with_count).collect())
    }

    /// Acknowledges the firing alarms that match, and returns how many of them were not acknowledged yet.
    pub async fn acknowledge_matching(&self, filter: &AlarmFilter, ack: &Acknowledgement) -> StoreResult<usize> {
        self.acknowledge(self.matching(filter).await?, ack).await
    }

    /// Acknowledges alarms, each given by its device and its id, and returns how many. One that has resolved, or is
    /// acknowledged already, is left as it is.
    pub(super) async fn acknowledge(&self, alarms: Vec<(Key, String)>, ack: &Acknowledgement) -> StoreResult<usize> {
        let mut count = 0;
        for slice in alarms.chunks(WORK_PER_SLICE) {
            count += self.acknowledge_slice(slice, ack).await?;
        }
        Ok(count)
    }

    async fn acknowledge_slice(&self, wanted: &[(Key, String)], ack: &Acknowledgement) -> StoreResult<usize> {
        let whom = ack.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        for _ in 0..MAX_ACK_ATTEMPTS {
            let devices = wanted.iter().map(|(device, _)| device.clone()).collect();
            let (mut changes, mut count) = (AlarmChanges::open(self, devices, UnitOfWork::default()).await?, 0);
            for (device, id) in wanted {
                let mut alarms = changes.by_device.get_mut(device).into_iter().flat_map(|it| &mut it.alarms);
                if let Some(alarm) = alarms.find(|it| it.id == *id && it.is_firing() && it.lifecycle.ack.is_none()) {
                    changes.transitions.record_activity(alarm, "acknowledged", &format!("alarm {id}{whom}"));
                    alarm.lifecycle.ack = Some(ack.made_at(changes.transitions.now));
                    alarm.lifecycle.paging.is_ack_untold = true;
                    changes.transitions.schedule_acknowledgement(alarm);
                    count += 1;
                }
            }
            if self.outbox.commit(changes.close().await?).await? {
                return Ok(count);
            }
        }
        Err(StoreError::Limit("the alarm keeps changing; try again".into()))
    }

    /// Sends a test message once on each channel. It bypasses the outbox, so that the result is the endpoint's own
    /// answer.
    pub(super) async fn test_channels(
        &self,
        what: (&str, &Key),
        level: &str,
        trigger: Option<AlarmTrigger>,
        channels: impl Iterator<Item = &Channel>,
    ) -> ChannelTestResults {
        let requests = channels.map(|channel| channel.render(Message::test(what, level, trigger), &self.transport));
        let attempts = requests.map(|request| async move {
            let error = request.send(&new_id(false), &self.transport).await.err().map(|failure| failure.to_string());
            ChannelTestResult { target: request.target(), delivered: error.is_none(), error }
        });
        ChannelTestResults { results: join_all(Vec::from_iter(attempts)).await }
    }
}
