//! Turns finished messages into deliveries. It adds the devices' names and attributes, and keeps count for receivers
//! such as PagerDuty, whose alert stands for a whole first message and may be closed only with its last alarm.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::route::Recipient;
use super::{Alarms, keys};
use crate::model::Key;
use crate::notify::{
    Channel, Delivery, DeviceDescription, MAX_DESCRIBED_DEVICES, News, Notification, Receiver, Source, new_id,
};
use crate::redis::{Priority, StoreResult, UnitOfWork, Value};

/// One message for one recipient.
pub struct Page {
    /// The id that its delivery will have.
    pub id: String,
    pub recipient: String,
    /// `None` if the rule no longer has the recipient.
    pub channel: Option<Channel>,
    pub notification: Notification,
    /// The undelivered messages that it must not overtake.
    pub after: Vec<String>,
    /// How many alarms it is about, which is 1 for an incident. In a resolution, how many of them the recipient knows
    /// to be acknowledged.
    pub alarms: u64,
    pub acknowledged: u64,
}

/// A first message to a receiver that [tracks messages](Receiver::TracksMessages), while any of its alarms fires.
#[derive(Serialize, Deserialize)]
struct OpenMessage {
    firing: u64,
    acknowledged: u64,
    /// As it was then.
    channel: Channel,
}

impl Page {
    /// A message about one thing, such as an incident. `first` is the id of the message that first told the recipient.
    pub fn single(
        recipient: &str,
        current: Option<&Recipient>,
        first: Option<&String>,
        mut notification: Notification,
    ) -> Self {
        notification.notice.threads.extend(first.cloned());
        Self {
            id: notification.notice.news.new_id(),
            recipient: recipient.to_owned(),
            channel: current.map(|recipient| recipient.channel.clone()),
            after: first.into_iter().cloned().collect(),
            alarms: 1,
            acknowledged: 0,
            notification,
        }
    }

    fn tracked_message(&self) -> Option<&String> {
        let may_track = self.channel.as_ref().is_none_or(|channel| channel.receiver() == Receiver::TracksMessages);
        self.notification.notice.threads.first().filter(|_| may_track)
    }
}

impl Alarms {
    pub async fn post_pages(&self, mut pages: Vec<Page>, transaction: &mut UnitOfWork) -> StoreResult<()> {
        self.describe_devices(&mut pages).await?;
        let ids = Vec::from_iter(pages.iter().filter_map(Page::tracked_message).unique().cloned());
        let mut open = self.open_messages(&ids, transaction).await?;
        for mut page in pages {
            if let Some(id) = page.tracked_message().cloned() {
                let Some(message) = open.get_mut(&id) else { continue };
                if message.count(&mut page) {
                    self.follow_first_message(&mut page, message, transaction);
                } else {
                    continue;
                }
            } else if let Some(channel) = page.channel.clone().filter(|it| it.receiver() == Receiver::TracksMessages)
                && !page.notification.notice.is_final()
            {
                open.insert(page.id.clone(), OpenMessage { firing: page.alarms, acknowledged: 0, channel });
            }
            self.delivery_of(page).inspect(|delivery| delivery.post(transaction));
        }
        for (id, message) in open {
            let json = serde_json::to_string(&message).ok().filter(|_| message.firing > 0);
            transaction.set(keys::ALARM_MESSAGES, &id, json.unwrap_or_default());
        }
        Ok(())
    }

    /// An alert can be closed only under the key that opened it. If the channel has been removed, the page goes to the
    /// old key. If it has been changed, either key may have got the first message, so the old one gets a copy, which is
    /// dropped if it cannot be delivered.
    fn follow_first_message(&self, page: &mut Page, first: &OpenMessage, transaction: &mut UnitOfWork) {
        let current = page.channel.get_or_insert_with(|| first.channel.clone());
        let is_answer = matches!(page.notification.notice.news, News::Resolved | News::Acknowledged);
        if is_answer && current.address_id() != first.channel.address_id() {
            let (channel, notification) = (Some(first.channel.clone()), page.notification.clone());
            let copy =
                Page { id: new_id(true), recipient: String::new(), channel, notification, after: Vec::new(), ..*page };
            self.delivery_of(copy).inspect(|delivery| delivery.post(transaction));
        }
    }

    pub(super) fn delivery_of(
        &self,
        Page { id, recipient, channel, notification, after, .. }: Page,
    ) -> Option<Delivery> {
        let notice = &notification.notice;
        let (kind, source, at) = (notice.event_type(), Source::Rule(notice.rule.clone()), notice.at);
        let request = channel?.render(notification, &self.transport);
        Some(Delivery { id, kind, source, at, request, channel: Some(recipient), after })
    }

    async fn describe_devices(&self, pages: &mut [Page]) -> StoreResult<()> {
        let first =
            |page: &Page| Vec::from_iter(page.notification.device_keys.iter().take(MAX_DESCRIBED_DEVICES).cloned());
        let wanted = pages.iter().filter(|page| {
            page.notification.alarms.is_empty()
                || page.channel.as_ref().is_some_and(|it| it.receiver() != Receiver::TracksAlarms)
        });
        let devices = self.fleet.devices(wanted.flat_map(first).unique().collect()).await?;
        let devices = BTreeMap::from_iter(devices.iter().map(|device| (&device.key, device)));
        let describe = |key: Key| match devices.get(&key) {
            Some(device) => DeviceDescription {
                device_key: key,
                name: device.details.name.clone(),
                attributes: device.details.attributes().clone(),
                last_seen: device.presence.last_seen,
            },
            None => DeviceDescription::of_key(key),
        };
        pages
            .iter_mut()
            .for_each(|page| page.notification.notice.devices = first(page).into_iter().map(describe).collect());
        Ok(())
    }

    /// The commit of `transaction` will fail if any of them has changed.
    async fn open_messages(
        &self,
        ids: &[String],
        transaction: &mut UnitOfWork,
    ) -> StoreResult<BTreeMap<String, OpenMessage>> {
        let mut open = BTreeMap::new();
        if !ids.is_empty() {
            let fields = Vec::from_iter(ids.iter().map(Value::from));
            let found: Vec<Value> =
                self.store.redis().command(Priority::High, "HMGET", keys::ALARM_MESSAGES, fields).await?;
            for (id, json) in ids.iter().zip(found).filter_map(|(id, json)| Some((id, json.into_string()?))) {
                transaction.expect(keys::ALARM_MESSAGES, id, &json);
                open.extend(serde_json::from_str(&json).ok().map(|message| (id.clone(), message)));
            }
        }
        Ok(open)
    }
}

impl OpenMessage {
    /// Counts the page's alarms, and returns whether its news now holds for the whole message. A resolution that
    /// leaves only acknowledged alarms becomes an acknowledgement.
    fn count(&mut self, page: &mut Page) -> bool {
        match page.notification.notice.news {
            News::Resolved => {
                self.firing = self.firing.saturating_sub(page.alarms);
                self.acknowledged = self.acknowledged.saturating_sub(page.acknowledged);
                let is_taken = (1..=self.acknowledged).contains(&self.firing) && page.alarms > page.acknowledged;
                if is_taken {
                    page.notification.notice.news = News::Acknowledged;
                }
                self.firing == 0 || is_taken
            }
            News::Acknowledged => {
                self.acknowledged += page.alarms;
                self.acknowledged >= self.firing
            }
            _ => true,
        }
    }
}
