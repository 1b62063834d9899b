//! Silences: while one lasts, the alarms that it selects fire but are not sent.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::query::AlarmFilter;
use super::record::Alarm;
use super::rule::check_selector;
use super::wire::{MAX_COMMENT, SilenceRequest};
use super::{Alarms, Policy};
use crate::engine::ingest::TopicRouter;
use crate::features::schedules::Timetable;
use crate::http::Scope;
use crate::model::{self, Candidate, DurationMs, Key, Labels, Millis, Selector, flattened};
use crate::notify::digest;
use crate::redis::{StoreResult, Wakeup};
use crate::rules::{Rule, RuleError, RuleKind, RuleSet};

const MAX_DURATION: DurationMs = DurationMs::seconds(400 * 86_400);
/// How far ahead the end of a recurring silence's window is looked for.
const LONGEST_WINDOW: Millis = 86_400_000;

/// A silence applies to the alarms that match all of the filters that it has.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Silence {
    #[serde(flatten, deserialize_with = "flattened")]
    pub(super) selector: Selector,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) device_keys: BTreeSet<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rule: Option<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) level: Option<String>,
    /// It holds only while this schedule is open, as in a weekly maintenance window. It then needs no end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) schedule: Option<Key>,
    /// Now, unless given.
    #[serde(default = "model::now")]
    #[schema(value_type = i64)]
    pub(super) starts_at: Millis,
    #[schema(value_type = Option<i64>)]
    ends_at: Option<Millis>,
    /// In place of `endsAt`.
    #[serde(default, skip_serializing)]
    duration: Option<DurationMs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) comment: Option<String>,
    /// Whether availability reports leave its time out. Unless given, they do if it names no rule, level or status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    maintenance: Option<bool>,
}

/// The devices and the time of a silence that availability reports leave out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Maintenance {
    pub selector: Selector,
    pub device_keys: BTreeSet<Key>,
    pub during: Range<Millis>,
    pub schedule: Option<Key>,
}

impl Silence {
    pub(super) fn end(&self) -> Millis {
        self.ends_at.unwrap_or(if self.schedule.is_some() { Millis::MAX } else { 0 })
    }

    /// The silence for the parts of a filter that a silence can test.
    pub(super) fn of(
        AlarmFilter { selector, query }: &AlarmFilter,
        SilenceRequest { duration, comment }: SilenceRequest,
    ) -> Self {
        Self {
            selector: selector.clone(),
            device_keys: query.device.iter().cloned().collect(),
            rule: query.rule.clone(),
            level: query.level.clone(),
            schedule: None,
            starts_at: model::now(),
            ends_at: None,
            duration: Some(duration),
            comment,
            maintenance: Some(false),
        }
    }

    /// If it is in force, until when it is at least.
    fn in_force_until(&self, timetable: &Timetable, now: Millis) -> Option<Millis> {
        if !(self.starts_at..self.end()).contains(&now) {
            return None;
        }
        let Some(name) = &self.schedule else { return Some(self.end()) };
        let limit = self.end().min(now + LONGEST_WINDOW);
        Some(timetable.get(name)?.first_closed(now..limit).unwrap_or(limit)).filter(|&until| until > now)
    }

    fn is_for(&self, rule: &Key, level: &str) -> bool {
        self.rule.as_ref().is_none_or(|own| own == rule)
            && self.level.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(level))
    }

    fn selects(&self, device: Candidate) -> bool {
        self.selector.matches(device) && (self.device_keys.is_empty() || self.device_keys.contains(device.key))
    }
}

/// The silences that are in force at one moment, each with the time until which it is.
pub struct ActiveSilences {
    all: Arc<RuleSet<Silence>>,
    active: Vec<(Key, Millis)>,
}

impl Policy {
    /// The revision of the silences, and those that are for maintenance.
    pub fn maintenance(&self) -> (u64, Vec<(Key, Maintenance)>) {
        let silences = self.silences.iter().filter(|(_, it)| {
            it.maintenance.unwrap_or(it.rule.is_none() && it.level.is_none() && it.selector.status.is_none())
        });
        let describe = |(id, it): (&Key, &Silence)| {
            let Silence { selector, device_keys, schedule, starts_at, .. } = it.clone();
            (id.clone(), Maintenance { selector, device_keys, during: starts_at..it.end(), schedule })
        };
        (self.silences.revision, silences.map(describe).collect())
    }

    pub fn active_silences(&self, now: Millis) -> ActiveSilences {
        let until = |(id, silence): (&Key, &Silence)| Some((id.clone(), silence.in_force_until(&self.timetable, now)?));
        ActiveSilences { all: self.silences.clone(), active: self.silences.iter().filter_map(until).collect() }
    }
}

impl ActiveSilences {
    pub fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    /// Of the silences that hold back a device's alarms under a rule, the one that lasts longest.
    pub fn for_device(&self, rule: &Key, level: &str, device: Candidate) -> Option<(Key, Millis)> {
        let holds =
            |(id, _): &&(Key, Millis)| self.all.get(id).is_some_and(|it| it.is_for(rule, level) && it.selects(device));
        self.active.iter().filter(holds).max_by_key(|(_, until)| *until).cloned()
    }

    pub(super) fn holding(&self, alarm: &Alarm, labels: &Labels) -> Option<(Key, Millis)> {
        self.for_device(&alarm.rule, &alarm.level, alarm.device(labels))
    }
}

impl Rule for Silence {
    const KIND: RuleKind = RuleKind { noun: "silence", limit: 1000 };

    fn check(&self, _: &TopicRouter) -> Result<(), String> {
        let now = model::now();
        if self.duration.is_some() || (self.ends_at.is_none() && self.schedule.is_none()) {
            Err("endsAt: a silence with a name needs endsAt or a schedule, and takes no duration".into())
        } else if self.end() <= now.max(self.starts_at) {
            Err("endsAt: it must be in the future and after startsAt; times are Unix milliseconds".into())
        } else if self.schedule.is_none() && self.end() > now + MAX_DURATION.millis() {
            Err(format!("endsAt: a silence must end within {MAX_DURATION}"))
        } else if self.maintenance == Some(true) && self.selector.status.is_some() {
            Err("maintenance: it is for devices whatever their status, so leave the status out".into())
        } else if self.comment.as_ref().is_some_and(|comment| comment.chars().count() > MAX_COMMENT) {
            Err(format!("comment: use at most {MAX_COMMENT} characters"))
        } else {
            check_selector(&self.selector)
        }
    }
}

impl Alarms {
    /// Wakes this task whenever this daemon has written or ended a silence.
    pub fn wake_on_silences(&self, task: Wakeup) {
        self.silences.wake_on_change(task);
    }

    /// Stores a silence under a new id, and makes room by deleting those that have ended. With the `idempotency_key` of
    /// an earlier silence, it replaces that one.
    pub(super) async fn add_silence(
        &self,
        mut silence: Silence,
        idempotency_key: Option<&str>,
    ) -> Result<(Key, Silence), RuleError> {
        silence.ends_at = match (silence.ends_at, silence.duration.take()) {
            (Some(end), None) => Some(end),
            (None, None) if silence.schedule.is_some() => None,
            (None, Some(duration)) => Some(silence.starts_at.saturating_add(duration.millis())),
            _ => return Err(RuleError::Invalid("endsAt: give either endsAt or duration".into())),
        };
        self.delete_ended_silences().await?;
        let id = Key::trusted(&idempotency_key.map_or_else(|| format!("{:012x}", rand::random::<u64>() >> 16), digest));
        let silence = self.silences.put(&id, silence).await?;
        Ok((id, silence))
    }

    /// Call it before a silence is added, so that ended ones do not count towards the limit.
    pub(super) async fn delete_ended_silences(&self) -> Result<(), RuleError> {
        let (now, stored) = (model::now(), self.silences.current().await?);
        let ended: Vec<_> = stored.iter().filter(|(_, old)| old.end() <= now).map(|(id, _)| id).collect();
        for id in ended {
            self.silences.delete_expired(id).await?;
        }
        Ok(())
    }

    /// The silences within a scope that have not ended, sorted by their end.
    pub(super) async fn unexpired_silences(&self, scope: &Scope) -> StoreResult<Vec<(Key, Silence)>> {
        let (now, stored) = (model::now(), self.silences.current().await?);
        let unexpired = stored.iter().filter(|(_, silence)| silence.end() > now && scope.covers(&silence.selector));
        let mut unexpired: Vec<_> = unexpired.map(|(id, silence)| (id.clone(), silence.clone())).collect();
        unexpired.sort_by_key(|(_, silence)| silence.end());
        Ok(unexpired)
    }
}
