//! Lets an incident stand for the alarms of its devices.
//!
//! An open incident has a *hold*. The timer keeps each unsent alarm that a hold describes pending, in the same way as
//! under a gateway's alarm, until the hold is lifted. An alarm under a rule with `groupBy` first waits a little, so
//! that an incident has the time to open.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};

use serde::{Deserialize, Serialize};

use super::gateways::chain;
use super::keys;
use super::record::Alarm;
use super::store::WAKEUP;
use crate::engine::fleet::Index;
use crate::model::{Key, Millis, Presence};
use crate::redis::{Redis, StoreError, StoreResult, UnitOfWork};

/// The start of the id of every incident and every hold. No alarm's id has it.
pub const INCIDENT_PREFIX: &str = "inc_";
/// How long an alarm waits for an incident.
const WAIT: Millis = 5000;
/// How long it waits if the search for incidents is behind, or is about to confirm one.
const LONGEST_WAIT: Millis = 30_000;
const RECHECK_DELAY: Millis = 500;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// It is never used again once the hold has been lifted.
    pub id: String,
    pub incident: String,
    pub rule: Key,
    pub cause: BTreeMap<String, String>,
    /// A device that still worked at this time has failed for a reason of its own.
    pub worked_before: Millis,
}

/// The holds as they were read, each with its JSON.
#[derive(Default)]
pub(super) struct Holds(Vec<(Hold, String)>);

/// Passes times between the alarm timer and the search for incidents, which run on the same daemon.
#[derive(Default)]
pub struct SearchProgress {
    requested: AtomicI64,
    reached: AtomicI64,
}

impl UnitOfWork {
    pub fn set_hold(&mut self, hold: &Hold) {
        self.set(keys::ALARM_HOLDS, &hold.id, serde_json::to_string(hold).unwrap_or_default());
    }

    /// The alarms that it held become due.
    pub fn lift_hold(&mut self, id: &str) {
        self.set(keys::ALARM_HOLDS, id, "");
        self.add("SADD", keys::ALARMS_LIFTED, [id]);
        self.wake(WAKEUP);
    }
}

impl Holds {
    pub async fn read(redis: &Redis) -> StoreResult<Self> {
        let decode = |(_, json): (String, String)| Some((serde_json::from_str(&json).ok()?, json));
        let holds = redis.scan_all(keys::ALARM_HOLDS).await?.into_iter().map(decode).collect::<Option<_>>();
        holds.map(Self).ok_or_else(|| StoreError::malformed("hold"))
    }

    /// The hold that describes an alarm, or else the one named `of_gateway`. The commit of `transaction` will fail if
    /// that hold has changed, since an alarm under a lifted hold would never become due.
    pub fn claim(
        &self,
        alarm: &Alarm,
        presence: &Presence,
        of_gateway: Option<&str>,
        index: &Index,
        transaction: &mut UnitOfWork,
    ) -> Option<&Hold> {
        let has_value = |(name, value): (&String, &String)| match name.as_str() {
            "product" => alarm.product.as_str() == value,
            "gateway" => chain(index, alarm.device.clone()).iter().any(|gateway| gateway.as_str() == value),
            _ => index.attribute(&alarm.device, name) == value,
        };
        let describes = |hold: &Hold| {
            hold.rule == alarm.rule && presence.worked_until() < hold.worked_before && hold.cause.iter().all(has_value)
        };
        let (hold, json) = self.0.iter().find(|(hold, _)| describes(hold) || Some(hold.id.as_str()) == of_gateway)?;
        transaction.expect(keys::ALARM_HOLDS, &hold.id, json);
        Some(hold)
    }
}

impl SearchProgress {
    /// The time up to which an alarm wants the devices to be examined, although none of them has changed lately.
    pub fn requested(&self) -> Millis {
        self.requested.load(Ordering::Relaxed)
    }

    /// Says that every incident that the evidence up to this time calls for has been opened.
    pub fn set_reached(&self, time: Millis) {
        self.reached.store(time, Ordering::Relaxed);
    }

    /// When to look at an alarm again, if it must still wait for an incident.
    pub(super) fn postponement(&self, alarm: &mut Alarm, now: Millis) -> Option<Millis> {
        let since = *alarm.lifecycle.awaits_incident_since.get_or_insert(now);
        if since - alarm.since > RECHECK_DELAY {
            self.requested.fetch_max(since, Ordering::Relaxed);
        }
        let is_behind = self.reached.load(Ordering::Relaxed) < since && now < since + LONGEST_WAIT;
        if now < since + WAIT { Some(since + WAIT) } else { is_behind.then_some(now + RECHECK_DELAY) }
    }
}
