//! Finds, orders and counts the alarms that match a filter.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use tokio::sync::MutexGuard;

use super::Alarms;
use super::index::{AlarmIndex, AlarmSummary};
use super::wire::{AlarmCounts, AlarmGroup, AlarmOrder, AlarmQuery, AlarmState};
use crate::engine::fleet::Index;
use crate::model::{Key, Selector};
use crate::redis::StoreResult;

const MAX_GROUPS: usize = 1000;

/// Matches the alarms that pass `query`, of the devices that `selector` selects now.
#[derive(Default)]
pub struct AlarmFilter {
    pub selector: Selector,
    pub query: AlarmQuery,
}

/// An alarm's id and its summary.
type Match<'a> = (&'a str, &'a AlarmSummary);

impl AlarmQuery {
    fn matches(&self, alarm: &AlarmSummary) -> bool {
        self.state.is_none_or(|state| (state == AlarmState::Resolved) == alarm.resolved_at.is_some())
            && self.device.as_ref().is_none_or(|device| *device == alarm.device)
            && self.rule.as_ref().is_none_or(|rule| *rule == alarm.rule)
            && self.level.as_ref().is_none_or(|level| level.eq_ignore_ascii_case(&alarm.level))
            && self.acknowledged.is_none_or(|wanted| wanted == alarm.is_acknowledged)
            && self.from.is_none_or(|from| from <= alarm.raised_at)
            && self.to.is_none_or(|to| alarm.raised_at < to)
    }
}

impl Alarms {
    /// The device and the id of each match on one page, and the number of all.
    pub(super) async fn page(
        &self,
        filter: &AlarmFilter,
        order: AlarmOrder,
        skip: usize,
        size: usize,
    ) -> StoreResult<(Vec<(Key, String)>, usize)> {
        self.with_matches(filter, |mut matches, _| {
            let rank = |&(id, alarm): &Match<'_>| {
                let is_ranked = order == AlarmOrder::Urgent && alarm.resolved_at.is_none();
                let urgency = is_ranked.then_some((!alarm.is_acknowledged, alarm.severity));
                let time = alarm.resolved_at.unwrap_or(alarm.raised_at);
                (
                    alarm.resolved_at.is_some(),
                    Reverse((urgency, time)),
                    Reverse(id.as_bytes().first_chunk::<22>().copied()),
                )
            };
            let (total, end) = (matches.len(), skip.saturating_add(size));
            if end < total {
                matches.select_nth_unstable_by_key(end, rank);
                matches.truncate(end);
            }
            matches.sort_unstable_by_key(rank);
            (matches.iter().skip(skip).map(|(id, alarm)| (alarm.device.clone(), id.to_string())).collect(), total)
        })
        .await
    }

    /// The device and the id of every match.
    pub(super) async fn matching(&self, filter: &AlarmFilter) -> StoreResult<Vec<(Key, String)>> {
        let pair = |(id, alarm): Match| (alarm.device.clone(), id.to_owned());
        self.with_matches(filter, |matches, _| matches.into_iter().map(pair).collect()).await
    }

    /// Counts the matches by `rule`, `level`, `product`, `gateway` or an attribute. The largest groups come first.
    pub(super) async fn count_by(&self, filter: &AlarmFilter, by: &str) -> StoreResult<AlarmCounts> {
        self.with_matches(filter, |matches, devices| {
            let mut counts = HashMap::<Option<&str>, (u64, u64)>::default();
            for (_, alarm) in &matches {
                let value = match by {
                    "rule" => Some(alarm.rule.as_str()),
                    "level" => Some(alarm.level.as_str()),
                    "product" => devices.get(&alarm.device).map(|entry| entry.product.as_str()),
                    "gateway" => devices.get(&alarm.device).and_then(|entry| entry.gateway).map(Key::as_str),
                    attribute => Some(devices.attribute(&alarm.device, attribute)).filter(|value| !value.is_empty()),
                };
                let (total, unacknowledged) = counts.entry(value).or_default();
                *total += 1;
                *unacknowledged += u64::from(!alarm.is_acknowledged);
            }
            let group_count = counts.len();
            let largest =
                counts.into_iter().k_smallest_by_key(MAX_GROUPS, |&(value, (total, _))| (Reverse(total), value));
            let group = |(value, (total, unacknowledged)): (Option<&str>, _)| AlarmGroup {
                value: value.map(str::to_owned),
                total,
                unacknowledged,
            };
            AlarmCounts { groups: largest.map(group).collect(), group_count, total: matches.len() }
        })
        .await
    }

    pub(super) async fn current_index(&self) -> StoreResult<MutexGuard<'_, AlarmIndex>> {
        let mut index = self.index.lock().await;
        index.refresh(&self.alarm_store, self.store.interruptions()).await?;
        Ok(index)
    }

    async fn with_matches<T>(
        &self,
        filter: &AlarmFilter,
        answer: impl FnOnce(Vec<Match>, &Index) -> T,
    ) -> StoreResult<T> {
        let (index, ()) = tokio::try_join!(self.current_index(), self.fleet.loaded())?;
        Ok(tokio::task::block_in_place(|| {
            let matches = index.alarms.iter().filter(|(_, alarm)| filter.query.matches(alarm));
            let (mut matches, devices) =
                (matches.map(|(id, alarm)| (id.as_str(), alarm)).collect_vec(), self.fleet.index());
            if !filter.selector.is_empty() && !matches.is_empty() {
                let mut selected = HashSet::default();
                devices.for_each_match(&filter.selector, |key, _| _ = selected.insert(key));
                matches.retain(|(_, alarm)| selected.contains(alarm.device.as_str()));
            }
            answer(matches, &devices)
        }))
    }
}
