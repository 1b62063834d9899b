//! Checks that timeouts fit, by comparing them with how a sample of the devices really reports.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};

use super::finding::Finding;
use crate::engine::store::{Store, StoredDevice};
use crate::features::schedules::Schedules;
use crate::features::timeouts::{Replay, ReportGap, gaps_between, recorded_times};
use crate::model::{self, DurationMs, Key, Millis, Schedule};
use crate::redis::StoreResult;
use crate::terminal::humanize;

const CHECK: &str = "timeouts";
const SAMPLE_SIZE: usize = 1000;
/// The most entries that are read from one device's history, and the most report times collected while listening.
const MAX_REPORTS: usize = 200;
const READS_AT_ONCE: usize = 8;
/// Messages closer together than this are one report in several parts.
const BURST: Millis = 500;
const MAX_NAMED: usize = 5;

/// A sample of the registered devices, with the times at which they reported.
#[derive(Default)]
pub struct Sample {
    devices: BTreeMap<Key, SampledDevice>,
    /// The periods in which the daemons may have missed reports.
    blind: Vec<Range<Millis>>,
}

struct SampledDevice {
    product: Key,
    timeout: DurationMs,
    has_own_timeout: bool,
    is_auto: bool,
    schedule: Option<Schedule>,
    /// The times of the reports in the device's history.
    recorded: Vec<Millis>,
    /// The times of the reports that arrived during this run.
    observed: Vec<Millis>,
}

/// How a timeout fails to fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Misfit {
    UnderTwoPeriods,
    ShortForItsLink,
    FarTooLong,
}

/// What one device's reports show.
struct Measured<'a> {
    key: &'a Key,
    device: &'a SampledDevice,
    /// Such as `reports every 1m, loses 5%`.
    habit: String,
    /// What is wrong with its timeout, and the one that would fit.
    misfit: Option<(Misfit, DurationMs)>,
}

impl Sample {
    pub async fn take(store: &Store, schedules: Schedules) -> StoreResult<Self> {
        let keys = store.sample(SAMPLE_SIZE).await?;
        let (timetable, stored) = (schedules.current().await?, store.inspect_fully(&keys).await?);
        let found = stored.into_iter().zip(keys).filter_map(|(found, key)| Some((found?, key)));
        // Skip connected devices: a connection keeps a device online however seldom it reports.
        let reads = found.filter(|(it, _)| it.presence.record.enabled && !it.presence.record.connected);
        let reads = reads.map(async |(StoredDevice { presence, details, .. }, key)| {
            let device = SampledDevice {
                schedule: timetable.of(&presence.record.product, &details).map(|assigned| assigned.schedule.clone()),
                recorded: recorded_times(store, &key, MAX_REPORTS).await?,
                observed: Vec::new(),
                has_own_timeout: presence.own_timeout.is_some(),
                is_auto: presence.learning.is_some(),
                product: presence.record.product,
                timeout: presence.timeout,
            };
            StoreResult::Ok((key, device))
        });
        let devices = stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        Ok(Self { devices, blind: store.gaps(0..Millis::MAX).await? })
    }

    /// The product of any sampled device.
    pub fn product(&self) -> Option<&str> {
        self.devices.values().next().map(|sampled| sampled.product.as_str())
    }

    pub fn record_report(&mut self, device: &Key) {
        if let Some(sampled) = self.devices.get_mut(device).filter(|sampled| sampled.observed.len() < MAX_REPORTS) {
            sampled.observed.push(model::now());
        }
    }

    pub fn evaluate(&self) -> Vec<Finding> {
        let measured = Vec::from_iter(self.devices.iter().filter_map(|(key, device)| device.measure(key, &self.blind)));
        if measured.is_empty() {
            let advice = "try again when history holds more reports, or with a --listen of three intervals";
            let detail = "no device is known to have reported at three separate times";
            return vec![Finding::unknown(CHECK, detail).and([advice])];
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for one in &measured {
            if let Some((misfit, fitting)) = one.misfit {
                groups
                    .entry((&one.device.product, misfit, one.device.has_own_timeout))
                    .or_default()
                    .push((fitting, one));
            }
        }
        if groups.is_empty() {
            return vec![Finding::ok(CHECK, format!("each of {} measured has a timeout that fits", measured.len()))];
        }
        let warn = |((product, misfit, _), group): ((&Key, _, _), _)| {
            warning(misfit, group, measured.iter().filter(|one| one.device.product == *product).count())
        };
        groups.into_iter().map(warn).collect()
    }
}

impl SampledDevice {
    fn measure<'a>(&'a self, key: &'a Key, blind: &[Range<Millis>]) -> Option<Measured<'a>> {
        // The two lists of times may be on different clocks, so the time between them is no gap.
        let mut gaps = self.gaps(&self.recorded, blind);
        let observed = self.gaps(&self.observed, &[]);
        let Replay { rhythm, timeout: learned } =
            Replay::of(if gaps.len() < observed.len() { &observed } else { &gaps });
        gaps.extend(observed);
        let mut lengths = Vec::from_iter(gaps.iter().filter(|gap| gap.counts()).map(ReportGap::millis));
        lengths.sort_unstable();
        // Unlike the mean, the median is not distorted by an outage.
        let median = (lengths.len() >= 2).then(|| lengths[(lengths.len() - 1) / 2])?;
        let period = rhythm.period.unwrap_or(DurationMs::from_millis(median as u64));
        let habit = match rhythm.loss.filter(|&loss| loss >= 0.005) {
            _ if rhythm.trained && rhythm.period.is_none() => "reports at irregular times".to_owned(),
            Some(loss) => format!("reports every {}, loses {}", humanize::approximate(period), humanize::percent(loss)),
            None => format!("reports every {}", humanize::approximate(period)),
        };
        let (timeout, three_periods) =
            (self.timeout.millis(), DurationMs::seconds((3 * period.millis() as u64 + 500) / 1000));
        let overruns = lengths.iter().filter(|&&length| length > timeout).count();
        let misfit = match learned.map(|learned| (learned, learned.millis())) {
            _ if self.is_auto => None,
            // To survive one lost report, a timeout must be twice the period. Accept 1.9 times, to allow for jitter.
            _ if timeout * 10 < period.millis() * 19 => {
                Some((Misfit::UnderTwoPeriods, learned.unwrap_or_default().max(three_periods)))
            }
            Some((learned, millis)) if timeout < millis * 6 / 10 || timeout < millis && overruns >= 2 => {
                Some((Misfit::ShortForItsLink, learned))
            }
            Some((learned, millis)) if timeout > (5 * millis).max(millis + 60_000) => {
                Some((Misfit::FarTooLong, learned))
            }
            _ => None,
        };
        Some(Measured { key, device: self, habit, misfit })
    }

    /// The gaps between `times`, with each burst counted as one report.
    fn gaps(&self, times: &[Millis], blind: &[Range<Millis>]) -> Vec<ReportGap> {
        let (mut times, burst) = (times.to_vec(), BURST.min(self.timeout.millis() / 10));
        times.dedup_by(|next, kept| *next - *kept < burst);
        gaps_between(&times, blind, self.schedule.as_ref())
    }
}

/// The warning for some devices of one product, each given with the timeout that would fit it. `measured` is how many
/// of the product's devices were measured.
fn warning(misfit: Misfit, mut group: Vec<(DurationMs, &Measured)>, measured: usize) -> Finding {
    group.sort_by_key(|(fitting, _)| std::cmp::Reverse(*fitting));
    let (longest, Measured { device, .. }) = group[0];
    let consequence = match misfit {
        Misfit::UnderTwoPeriods => "one lost report takes a device offline",
        Misfit::ShortForItsLink => "live devices are often silent for longer than their timeout",
        Misfit::FarTooLong => "a dead device could be noticed much sooner",
    };
    let name = |(fitting, Measured { key, device, habit, .. }): &(DurationMs, &Measured)| {
        format!("{key} {habit} and times out after {}, where {fitting} would fit", device.timeout)
    };
    let named = Vec::from_iter(group.iter().take(MAX_NAMED).map(name)).join("; ");
    let detail = format!("in {}, {consequence} ({} of {measured} measured): {named}", device.product, group.len());
    let setting = format!("auto initial={}", longest.min(model::AutoTimeout::MAX).to_string().replace(' ', ""));
    match device.has_own_timeout {
        true => Finding::warning(
            CHECK,
            detail,
            format!("set their own timeout to \"{setting}\", with `presenced devices edit`"),
        ),
        false => Finding::warning(CHECK, detail, "let each device's timeout be learned, with `presenced apply`:")
            .and([format!("[products.{}]", serde_json::json!(device.product)), format!("timeout = \"{setting}\"")]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::doctor::finding::Verdict;

    fn finding(timeout: u64, seconds: &[f64]) -> Finding {
        finding_under(None, timeout, seconds)
    }

    fn finding_under(schedule: Option<Schedule>, timeout: u64, seconds: &[f64]) -> Finding {
        let sampled = SampledDevice {
            product: Key::trusted("meter"),
            timeout: DurationMs::seconds(timeout),
            has_own_timeout: false,
            is_auto: false,
            schedule,
            recorded: seconds.iter().map(|at| (at * 1000.0) as Millis).collect(),
            observed: Vec::new(),
        };
        Sample { devices: [(Key::trusted("a"), sampled)].into(), blind: Vec::new() }.evaluate().remove(0)
    }

    #[test]
    fn bursts_and_outages_do_not_hide_the_interval() {
        assert_eq!(finding(120, &[0.0, 0.1, 0.2, 100.0, 100.1, 100.2, 200.0]).verdict, Verdict::Warning);
        assert_eq!(finding(120, &[0.0, 60.5, 121.0, 9000.0]).verdict, Verdict::Ok);
        assert_eq!(finding(120, &[0.0, 9000.0]).verdict, Verdict::Unknown);
    }

    #[test]
    fn the_nights_of_a_device_with_a_schedule_do_not_count() {
        let is_open = |minute: &u32| (8 * 60..18 * 60).contains(&(minute % 1440));
        let days = Vec::from_iter((0..6 * 1440).step_by(30).filter(is_open).map(|it| f64::from(it) * 60.0));
        let shop = model::schedule_samples::schedule("UTC", &["08:00-18:00"]);
        assert_eq!(finding(4500, &days).verdict, Verdict::Warning);
        assert_eq!(finding_under(Some(shop), 4500, &days).verdict, Verdict::Ok);
    }

    #[test]
    fn a_lossy_link_and_a_slow_timeout_are_named() {
        let minutes = |keep: fn(&u32) -> bool| Vec::from_iter((0..200).filter(keep).map(|it| f64::from(it) * 60.0));
        let lossy = finding(150, &minutes(|minute| minute % 7 < 4)).detail;
        assert!(lossy.contains("often silent") && lossy.contains("a reports every 1m, loses"), "{lossy}");
        assert!(finding(3600, &minutes(|_| true)).detail.contains("times out after 1h, where 2m 16s would fit"));
        assert_eq!(finding(150, &minutes(|_| true)).verdict, Verdict::Ok);
    }
}
