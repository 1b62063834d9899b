//! Decides whether an alarm is *covered*: while a gateway has a firing alarm, the alarms of the devices behind it stay
//! pending, so that one outage is reported once. An alarm that waits for the gateway's schedule covers them too, since
//! they cannot be heard while the gateway is switched off.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::AlarmChanges;
use super::hook::AlarmHook;
use super::record::Alarm;
use super::trigger::AlarmTrigger;
use crate::engine::dispatch::Hook;
use crate::engine::fleet::Index;
use crate::model::{Key, Status};
use crate::redis::StoreResult;

const MAX_DEPTH: usize = 8;

pub enum Cover {
    None,
    /// A gateway may be about to get an alarm.
    Undecided,
    /// Covered by this gateway's alarm, given as an index into the gateway's open alarms.
    By(Key, usize),
    /// A gateway's alarm is under the incident's hold with this id.
    Hold(String),
}

pub struct Gateways {
    /// For each gateway: itself, the gateway that it is behind, and so on upwards.
    chains: BTreeMap<Key, Vec<Key>>,
    /// Gateways that are not online, where the alarm hook has not yet handled the event that says so.
    unhandled: BTreeSet<Key>,
}

impl Gateways {
    /// Reads the alarms of `gateways`, and of the gateways above them, into `changes`.
    pub async fn read(changes: &mut AlarmChanges<'_>, gateways: BTreeSet<Key>) -> StoreResult<Self> {
        let mut found = Self { chains: BTreeMap::new(), unhandled: BTreeSet::new() };
        if gateways.is_empty() {
            return Ok(found);
        }
        let (store, fleet) = (&changes.transitions.alarms.store, &changes.transitions.alarms.fleet);
        fleet.loaded().await?;
        found.chains = gateways.into_iter().map(|gateway| (gateway.clone(), chain(&fleet.index(), gateway))).collect();
        let all = Vec::from_iter(BTreeSet::from_iter(found.chains.values().flatten().cloned()));
        for (gateway, presence) in all.iter().zip(store.inspect(&all).await?) {
            if let Some(down) = presence.filter(|presence| presence.record.status() != Status::Online)
                && store.handled_until(AlarmHook::NAME, gateway).await? < down.record.since
            {
                found.unhandled.insert(gateway.clone());
            }
        }
        changes.read(all).await?;
        Ok(found)
    }

    pub fn cover(&self, changes: &AlarmChanges, alarm: &Alarm) -> Cover {
        let is_coverable = alarm.trigger != AlarmTrigger::Online
            && alarm.lifecycle.ended.is_none()
            && !(alarm.lifecycle.covers && alarm.is_firing());
        let Some(chain) = alarm.gateway.as_ref().filter(|_| is_coverable).and_then(|key| self.chains.get(key)) else {
            return Cover::None;
        };
        let is_imminent = |other: &Alarm| {
            let rule = changes.transitions.policy.rules.get(&other.rule);
            other.is_pending()
                && other.lifecycle.covered_by.is_none()
                && rule.is_some_and(|it| other.earliest_raise(it) <= changes.transitions.now)
        };
        let mut cover = Cover::None;
        for gateway in chain.iter().rev().filter(|gateway| **gateway != alarm.device) {
            let alarms = &changes.by_device[gateway].alarms;
            let held = || alarms.iter().position(|other| other.is_held(changes.transitions.now));
            if let Some(index) = alarms.iter().position(Alarm::is_firing).or_else(held) {
                return Cover::By(gateway.clone(), index);
            } else if let Some(hold) = alarms.iter().find_map(Alarm::hold) {
                return Cover::Hold(hold.to_owned());
            } else if self.unhandled.contains(gateway) || alarms.iter().any(is_imminent) {
                cover = Cover::Undecided;
            }
        }
        cover
    }
}

/// A gateway and those above it. Empty if the chain is too long, as it is when gateways form a cycle: each would wait
/// for the other's alarm.
pub fn chain(index: &Index, gateway: Key) -> Vec<Key> {
    let above = |gateway: &Key| index.get(gateway)?.gateway.cloned();
    let chain: Vec<_> = std::iter::successors(Some(gateway), above).take(MAX_DEPTH + 1).collect();
    if chain.len() > MAX_DEPTH { Vec::new() } else { chain }
}
