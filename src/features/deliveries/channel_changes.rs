//! Applies changes of channels to undelivered notifications: when a rule, a contact or a scene is given a new address,
//! token or template, what waits or is parked gets it too, and is tried at once. What waits for a channel that has
//! been removed from its rule or contact is set aside.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::DeliveriesState;
use crate::engine::dispatch::timer::Timer;
use crate::features::alarms::{Policy, Route};
use crate::features::scenes::Scene;
use crate::model::{self, Key};
use crate::notify::{Channel, Delivery, Request, Source, Transport};
use crate::redis::{StoreResult, Wakeup};
use crate::rules::RuleSet;
use crate::runtime::lock;

pub const WAKEUP: Wakeup = Wakeup("channel changes");
/// A delivery that was being made during a change may still have the old settings, so all are checked again after this.
const RECHECK_DELAY: Duration = Duration::from_secs(3);

/// The channels of all rules and scenes, as they are now.
pub struct CurrentChannels {
    policy: Policy,
    routes: Mutex<HashMap<Key, Arc<Route>>>,
    scenes: Arc<RuleSet<Scene>>,
    transport: Transport,
}

impl CurrentChannels {
    pub async fn read(state: &DeliveriesState) -> StoreResult<Self> {
        let (policy, scenes) = tokio::try_join!(state.alarms.policy(), state.scenes.rules.current())?;
        Ok(Self { policy, routes: Mutex::default(), scenes, transport: state.transport.clone() })
    }

    /// Gives a delivery the current settings of its channel, if that still exists.
    pub fn apply_to(&self, delivery: &mut Delivery) {
        let Delivery { source, request, channel: id, after, .. } = delivery;
        let current = match source {
            Source::Rule(name) => self.of_rule(name, id.as_deref(), request),
            Source::Scene(name) => self.of_scene(name, id.as_deref(), request),
            Source::Campaign(_) => None,
        };
        // An alert that has been delivered can be closed only under the key that opened it.
        let current = current.filter(|channel| !(after.is_empty() && request.answers_other_key(channel)));
        current.inspect(|channel| request.follow(channel, &self.transport));
    }

    /// Whether it is for a channel that its rule no longer has. An alert in PagerDuty must be closed even then.
    fn is_for_removed_channel(&self, Delivery { source, channel, request, .. }: &Delivery) -> bool {
        let (Source::Rule(name), Some(id)) = (source, channel) else { return false };
        let route = self.route(name);
        route.is_complete
            && route.recipient(id).is_none()
            && !route.channels().any(|channel| request.goes_to(channel, &self.transport))
            && !request.answers_alert()
    }

    fn revisions(&self) -> [u64; 3] {
        [self.policy.rules.revision, self.policy.contacts.revision, self.scenes.revision]
    }

    fn route(&self, rule: &Key) -> Arc<Route> {
        let mut routes = lock(&self.routes);
        routes.entry(rule.clone()).or_insert_with(|| Arc::new(self.policy.route(rule, model::now()))).clone()
    }

    fn of_rule(&self, name: &Key, id: Option<&str>, request: &Request) -> Option<Channel> {
        let route = self.route(name);
        // A delivery of an earlier release names no channel, but its address gives the id that the channel had.
        let by_id = route.recipient(id.unwrap_or(&request.endpoint())).map(|recipient| &recipient.channel);
        by_id.or_else(|| route.channels().find(|channel| request.calls(channel))).cloned()
    }

    fn of_scene(&self, name: &Key, id: Option<&str>, request: &Request) -> Option<Channel> {
        let webhooks = self.scenes.get(name)?.webhooks(self.scenes.incarnation(name));
        let channels = Vec::from_iter(webhooks.into_iter().map(|(id, webhook)| (id, Channel::from(webhook))));
        let same_url = channels.iter().filter(|(_, channel)| request.calls(channel)).exactly_one().ok();
        let found = same_url.or_else(|| channels.iter().find(|(other, _)| Some(other.as_str()) == id));
        found.map(|(_, channel)| channel.clone())
    }
}

pub struct ChannelFollower {
    pub state: DeliveriesState,
    /// The revisions that all deliveries were last checked against, and when to check them a second time.
    pub checked: Option<([u64; 3], Option<Instant>)>,
}

impl Timer for ChannelFollower {
    const WAKEUP: Wakeup = WAKEUP;
    const PURPOSE: &'static str = "move notifications to their channels' new addresses";

    async fn step(&mut self) -> anyhow::Result<Duration> {
        let current = CurrentChannels::read(&self.state).await?;
        let revisions = current.revisions();
        let again_at = match self.checked.filter(|(checked, _)| *checked == revisions) {
            Some((_, None)) => return Ok(Duration::MAX),
            Some((_, Some(at))) if Instant::now() < at => return Ok(at - Instant::now()),
            Some(_) => None,
            None => Some(Instant::now() + RECHECK_DELAY),
        };
        let (outbox, mut changed, mut removed) = (&self.state.outbox, Vec::new(), Vec::new());
        let check = |mut delivery: Delivery| {
            // Only at the second check, because a channel may move between a rule and a contact in two saves.
            if again_at.is_none() && current.is_for_removed_channel(&delivery) {
                return removed.push(delivery.id);
            }
            let before = delivery.encode();
            current.apply_to(&mut delivery);
            changed.extend((delivery.encode() != before).then_some((delivery.at, delivery.id)));
        };
        outbox.scan(check).await?;
        let oldest_first = Vec::from_iter(changed.into_iter().sorted_unstable().map(|(_, id)| id));
        outbox.replay(&oldest_first, |delivery| current.apply_to(delivery)).await?;
        // The deliveries of a channel that was added during the scan look like those of a removed one.
        if !removed.is_empty() && CurrentChannels::read(&self.state).await?.revisions() == revisions {
            outbox.set_aside(&removed, "its channel has been removed").await?;
        }
        self.checked = Some((revisions, again_at));
        Ok(RECHECK_DELAY)
    }

    fn on_lease_lost(&mut self) {
        self.checked = None;
    }
}
