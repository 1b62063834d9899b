//! Follows devices through their reports, under each of the timeouts being compared. It does no I/O.

use itertools::Itertools;

use super::median::Median;
use super::outcome::Tally;
use crate::model::{DurationMs, Learner, Millis, Timeout, typical_timeout};

/// One report. The caller numbers devices and products from 0.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub at: Millis,
    pub device: u32,
    pub product: Option<u16>,
}

pub struct Simulation {
    /// For each device, its last report and how many gaps it has had.
    devices: Vec<(Option<Millis>, u64)>,
    trials: Vec<Trial>,
}

/// The state under one timeout.
struct Trial {
    timeout: Timeout,
    learner: Option<Learner>,
    devices: Vec<DeviceState>,
    products: Vec<ProductState>,
}

#[derive(Default)]
struct DeviceState {
    /// `None` while an automatic timeout is neither learned nor has an initial value.
    in_force: Option<DurationMs>,
    is_trained: bool,
    offline: u64,
    unjudged: u64,
    timeouts: Median,
}

#[derive(Default)]
struct ProductState {
    trained: Vec<u32>,
    typical: Option<DurationMs>,
    /// How many reports there have been since `typical` was last worked out.
    reports: usize,
}

impl Simulation {
    pub fn new(timeouts: &[Timeout]) -> Self {
        let trial = |&timeout| {
            let learner = if let Timeout::Auto(setting) = timeout { Some(Learner::new(setting)) } else { None };
            Trial { timeout, learner, devices: Vec::new(), products: Vec::new() }
        };
        Self { devices: Vec::new(), trials: timeouts.iter().map(trial).collect() }
    }

    /// Takes a report, which must not be earlier than the device's last.
    pub fn report(&mut self, arrival: Arrival) {
        let (last, gaps) = entry(&mut self.devices, arrival.device as usize);
        let gap = last.map(|last| arrival.at - last);
        // A time that is given twice is one report, as when several gateways have heard it.
        if gap.is_none_or(|gap| gap > 0) {
            (*last, *gaps) = (Some(arrival.at), *gaps + u64::from(gap.is_some()));
            self.trials.iter_mut().for_each(|trial| trial.report(arrival, gap));
        }
    }

    /// Keeps the time until the device's next report from being counted or learned, since reports may be missing in it.
    pub fn skip_gap(&mut self, device: u32) {
        entry(&mut self.devices, device as usize).0 = None;
        let learners = self.trials.iter_mut().filter_map(|trial| trial.learner.as_mut());
        learners.for_each(|learner| learner.skip_gap(device as usize));
    }

    /// For each device in the order of their numbers, a tally for each timeout.
    pub fn finish(self) -> Vec<Vec<Tally>> {
        let tally = |trial: &Trial, device: usize| {
            let DeviceState { offline, unjudged, ref timeouts, .. } = trial.devices[device];
            let median = if let Timeout::Fixed(fixed) = trial.timeout { Some(fixed) } else { timeouts.get() };
            let median_timeout_ms = median.map(DurationMs::millis);
            Tally { timeout: trial.timeout, gaps: self.devices[device].1, offline, unjudged, median_timeout_ms }
        };
        (0..self.devices.len()).map(|device| self.trials.iter().map(|trial| tally(trial, device)).collect()).collect()
    }
}

impl Trial {
    fn report(&mut self, Arrival { at, device, product }: Arrival, gap: Option<Millis>) {
        let typical = product.and_then(|product| self.typical_timeout(product));
        let state = entry(&mut self.devices, device as usize);
        let (setting, learner) = match self.timeout {
            Timeout::Auto(setting) => (setting, self.learner.as_mut().expect("an automatic timeout has a learner")),
            Timeout::Fixed(fixed) => return state.offline += u64::from(gap > Some(fixed.millis())),
        };
        let longest = setting.bounds().1;
        state.offline += u64::from(gap > Some(state.in_force.unwrap_or(longest).millis()));
        state.unjudged += u64::from(gap.is_some() && state.in_force.is_none());

        let fallback = typical.or(setting.initial);
        let learned = learner.report(device as usize, at, fallback.unwrap_or(longest));
        state.in_force = (learned.trained || fallback.is_some()).then_some(learned.timeout);
        state.in_force.into_iter().for_each(|timeout| state.timeouts.add(timeout));
        if let Some(product) = product.filter(|_| learned.trained && !state.is_trained) {
            self.products[usize::from(product)].trained.push(device);
        }
        state.is_trained = learned.trained;
    }

    /// The timeout for the product's untrained devices. As in the daemon, it is recomputed only from time to time.
    fn typical_timeout(&mut self, product: u16) -> Option<DurationMs> {
        let product = entry(&mut self.products, product.into());
        product.reports += 1;
        if product.reports > product.trained.len() {
            let timeouts = product.trained.iter().filter_map(|&device| self.devices[device as usize].in_force);
            (product.typical, product.reports) = (typical_timeout(&mut timeouts.collect_vec()), 0);
        }
        product.typical
    }
}

fn entry<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each device reports at these seconds. All belong to `product`.
    fn run(timeout: &str, product: Option<u16>, devices: &[Vec<i64>]) -> Vec<Tally> {
        let mut simulation = Simulation::new(&[timeout.parse().unwrap()]);
        let reports = (0..).zip(devices).flat_map(|(device, times)| times.iter().map(move |at| (at * 1000, device)));
        for (at, device) in reports.sorted() {
            simulation.report(Arrival { at, device, product });
        }
        simulation.finish().concat()
    }

    #[test]
    fn a_gap_counts_only_if_it_is_longer_than_the_timeout() {
        let Tally { gaps, offline, median_timeout_ms, .. } = run("60s", None, &[vec![0, 60, 60, 121, 130]])[0];
        assert_eq!((gaps, offline, median_timeout_ms), (3, 1, Some(60_000)));
    }

    #[test]
    fn a_new_device_starts_with_what_its_product_has_shown_or_else_the_initial_timeout() {
        let steady = Vec::from_iter((0..100).map(|report| report * 60));
        let fleet = [steady.clone(), steady.clone(), steady, vec![5000, 5060, 5660]];
        let newcomer = |timeout, product| {
            let Tally { offline, unjudged, .. } = run(timeout, product, &fleet)[3];
            (offline, unjudged)
        };
        assert_eq!(newcomer("auto", None), (0, 2));
        assert_eq!(newcomer("auto initial=1h", None), (0, 0));
        assert_eq!(newcomer("auto initial=5m", None), (1, 0));
        assert_eq!(newcomer("auto initial=1h", Some(0)), (1, 0));
    }
}
