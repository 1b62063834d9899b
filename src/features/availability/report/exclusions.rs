//! Works out the times of a period that count neither for nor against a device. It does no I/O.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::settings_history::{Setting, Version};
use super::timeline::Profile;
use crate::features::availability::intervals::{Intervals, overlap};
use crate::model::{Key, Millis, Schedule, Selector};

/// No moment is in more than one of the first three, and the earlier has precedence.
pub struct Excluded {
    pub blind: Intervals,
    pub maintenance: Intervals,
    pub off_schedule: Intervals,
    pub all: Intervals,
}

struct Window {
    selector: Selector,
    times: Vec<Range<Millis>>,
}

/// The name of a device's own schedule or else its product, and the numbers of the windows that select it.
type Kind = (Option<Key>, Option<Key>, Vec<usize>);

pub struct Exclusions {
    period: Range<Millis>,
    gaps: Vec<Range<Millis>>,
    schedules: HashMap<Key, Vec<(Range<Millis>, Schedule)>>,
    products: HashMap<Key, Vec<(Range<Millis>, Key)>>,
    windows: Vec<Window>,
    /// The numbers of the windows that name no device, and of those that name each.
    general: Vec<usize>,
    by_device: HashMap<Key, Vec<usize>>,
    known: HashMap<Kind, Arc<Excluded>>,
}

impl Exclusions {
    pub fn new(period: Range<Millis>, gaps: Vec<Range<Millis>>, versions: Vec<Version>) -> Self {
        let (schedules, products, windows, general, by_device, known) = Default::default();
        let (mut all, mut silences) =
            (Self { period, gaps, schedules, products, windows, general, by_device, known }, Vec::new());
        for Version { setting, during } in versions {
            match (overlap(&during, &all.period), setting) {
                (None, _) => {}
                (Some(during), Setting::Schedule(name, it)) => {
                    all.schedules.entry(name).or_default().push((during, it))
                }
                (Some(during), Setting::Product(key, name)) => {
                    all.products.entry(key).or_default().push((during, name))
                }
                (Some(during), Setting::Maintenance(_, it)) => {
                    silences.extend(overlap(&during, &it.during).map(|during| (during, it)))
                }
            }
        }
        for (during, silence) in silences {
            let times = match &silence.schedule {
                Some(name) => all.under(name, &during, |schedule, time| schedule.openings(time).collect()),
                None => vec![during],
            };
            all.general.extend(silence.device_keys.is_empty().then_some(all.windows.len()));
            silence
                .device_keys
                .into_iter()
                .for_each(|key| all.by_device.entry(key).or_default().push(all.windows.len()));
            all.windows.push(Window { selector: silence.selector, times });
        }
        all
    }

    pub fn of(&mut self, device: &str, profile: &Profile) -> Arc<Excluded> {
        let candidates = self.general.iter().chain(self.by_device.get(device).into_iter().flatten()).copied();
        let windows = candidates.filter(|&number| self.windows[number].selector.matches(profile.candidate(device)));
        let product = Some(&profile.product).filter(|it| profile.schedule.is_none() && self.products.contains_key(*it));
        let kind = (profile.schedule.clone(), product.cloned(), windows.collect());
        if let Some(known) = self.known.get(&kind) {
            return known.clone();
        }
        let excluded = Arc::new(self.work_out(&kind));
        self.known.insert(kind, excluded.clone());
        excluded
    }

    fn work_out(&self, (schedule, product, windows): &Kind) -> Excluded {
        let of_product = product.iter().flat_map(|key| &self.products[key]).map(|(during, name)| (during, name));
        let assigned = schedule.iter().map(|name| (&self.period, name)).chain(of_product);
        let closed = assigned.flat_map(|(during, name)| self.under(name, during, Schedule::closed_within));
        let silenced = windows.iter().flat_map(|&number| self.windows[number].times.iter().cloned());
        let (closed, silenced) = (Intervals::union(closed), Intervals::union(silenced));
        let blind = Intervals::new(self.gaps.clone());
        let earlier = Intervals::union(blind.iter().chain(silenced.iter()));
        Excluded {
            maintenance: blind.remove_from(silenced.iter().collect()),
            off_schedule: earlier.remove_from(closed.iter().collect()),
            all: Intervals::union(earlier.iter().chain(closed.iter())),
            blind,
        }
    }

    /// The times that `pick` gives for each version of a schedule, within `during`.
    fn under(
        &self,
        name: &Key,
        during: &Range<Millis>,
        pick: impl Fn(&Schedule, Range<Millis>) -> Vec<Range<Millis>>,
    ) -> Vec<Range<Millis>> {
        let versions = self.schedules.get(name).into_iter().flatten();
        let parts = versions.filter_map(|(valid, schedule)| Some((overlap(valid, during)?, schedule)));
        parts
            .flat_map(|(time, schedule)| {
                pick(schedule, time.clone()).into_iter().filter_map(move |it| overlap(&it, &time))
            })
            .collect()
    }
}
