//! One device's versions and upgrades, and the rules by which they change. No I/O.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::roster::{Entry, Roster};
use super::upgrade::{Failure, Upgrade, UpgradeState};
use crate::presence::{DEFAULT_MODULE, Key, Millis, Record};
use crate::store::{StoreError, StoreResult};

/// Versions of further modules are not kept.
const MAX_MODULES: usize = 16;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sheet {
    pub product: Option<Key>,
    /// By module.
    pub versions: BTreeMap<String, String>,
    /// By the campaign's id.
    pub upgrades: BTreeMap<String, Upgrade>,
    /// While an offer is awaited, the `seq` that decided its place in the queue. A device that leaves and
    /// returns thus changes its sheet, and a writer that saw it away has to look again.
    seq: u64,
}

/// A device, as far as campaigns care.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub record: &'a Record,
    pub tags: &'a [CompactString],
}

impl Sheet {
    pub fn decode(json: &str) -> StoreResult<Self> {
        match json {
            "" => Ok(Self::default()),
            _ => serde_json::from_str(json).map_err(|_| StoreError::malformed("firmware")),
        }
    }

    pub fn encode(&self) -> String {
        if self.versions.is_empty() { String::new() } else { serde_json::to_string(self).unwrap_or_default() }
    }

    pub fn inform(&mut self, module: &str, version: &str, roster: &Roster, at: Millis) {
        if self.versions.len() < MAX_MODULES || self.versions.contains_key(module) {
            self.versions.insert(module.to_owned(), version.to_owned());
        }
        for (_, upgrade) in self.of_module(module, roster) {
            // A device that has failed asks again in this way.
            upgrade.due = upgrade.due.map(|due| due.min(at));
        }
    }

    pub fn progress(&mut self, module: &str, step: i32, desc: &str, roster: &Roster, at: Millis) {
        // A device may go on after we have given up on it.
        let is_open = |upgrade: &Upgrade| {
            upgrade.state.is_under_way() || (upgrade.failure == Some(Failure::Timeout) && upgrade.attempts > 0)
        };
        // Devices may leave the module out of their progress.
        let is_unnamed = module == DEFAULT_MODULE && !self.versions.contains_key(module);
        let is_meant = |id: &str| roster.get(id).is_some_and(|entry| is_unnamed || entry.campaign.module == module);
        let open = self.upgrades.iter_mut().filter(|(id, upgrade)| is_open(upgrade) && is_meant(id));
        let Some((_, upgrade)) = open.max_by_key(|(_, upgrade)| (upgrade.state.is_under_way(), upgrade.at)) else {
            return;
        };
        upgrade.step = Some(step.min(100));
        if step < 0 {
            upgrade.fail(Failure::of_step(step), desc, at);
        } else {
            upgrade.enter(UpgradeState::Upgrading, at);
            upgrade.desc = desc.to_owned();
        }
    }

    /// Brings the upgrades into line with the versions, the campaigns and the device. Safe to repeat.
    pub fn settle(&mut self, device: Standing, roster: &Roster, at: Millis) {
        let Standing { record, tags } = device;
        self.product = Some(record.product.clone());
        let selects = |entry: &&Entry| entry.campaign.selector.selects(&record.product, tags);
        self.upgrades.retain(|id, _| roster.get(id).filter(selects).is_some());
        for (module, version) in self.versions.clone() {
            let entries = roster.entries.iter().filter(|entry| entry.campaign.module == module).filter(selects);
            let wanted = entries.clone().max_by_key(|entry| entry.campaign.precedence());
            let wanted = wanted.filter(|entry| entry.campaign.outdates(&version)).map(|entry| &entry.id);
            for entry in entries {
                self.judge(entry, &version, wanted == Some(&entry.id), at);
            }
            let is_busy = self.of_module(&module, roster).any(|(_, upgrade)| upgrade.state.is_under_way());
            for (entry, upgrade) in self.of_module(&module, roster) {
                let is_queued = upgrade.state.awaits_offer() && record.reachable && !is_busy;
                upgrade.due = is_queued.then(|| match upgrade.state {
                    // The latest to come online go first, as they may not stay for long.
                    UpgradeState::Pending => -record.since,
                    _ if record.since > upgrade.at => record.since,
                    _ => upgrade.due.unwrap_or(Millis::MAX).min(upgrade.at + entry.campaign.retry_after.millis()),
                });
            }
        }
        self.seq = if self.upgrades.values().any(|upgrade| upgrade.state.awaits_offer()) { record.seq } else { 0 };
    }

    fn judge(&mut self, Entry { id, campaign, .. }: &Entry, version: &str, is_wanted: bool, at: Millis) {
        use UpgradeState::*;
        let Some(upgrade) = self.upgrades.get_mut(id) else {
            self.upgrades.extend(is_wanted.then(|| (id.clone(), Upgrade { at, ..Upgrade::default() })));
            return;
        };
        if campaign.is_version(version) && upgrade.state != Succeeded {
            *upgrade = Upgrade { state: Succeeded, attempts: upgrade.attempts, at, ..Upgrade::default() };
        } else if is_wanted && upgrade.state == Succeeded {
            upgrade.fail(Failure::Reverted, "", at);
        }
        match upgrade.state {
            Pending if !is_wanted => drop(self.upgrades.remove(id)),
            Retrying | Failed if is_wanted && upgrade.attempts < campaign.attempts => upgrade.state = Retrying,
            Retrying => upgrade.state = Failed,
            _ => {}
        }
    }

    fn of_module<'a>(
        &'a mut self,
        module: &str,
        roster: &'a Roster,
    ) -> impl Iterator<Item = (&'a Entry, &'a mut Upgrade)> {
        let upgrades = self.upgrades.iter_mut().filter_map(|(id, upgrade)| Some((roster.get(id)?, upgrade)));
        upgrades.filter(move |(entry, _)| entry.campaign.module == module)
    }
}
