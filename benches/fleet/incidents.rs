//! How well the daemon's own detector names injected causes, in simulated fleets and beside grouping by one label. It
//! needs no servers, and every run gives the same counts.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;

use crate::detector::Cause;
use crate::detector::simulation::{Happening, Plan, Simulation, cause};
use crate::measure::{quantile, row};

const MINUTE: i64 = 60_000;
const OUTAGE: i64 = 6 * MINUTE;
const RECOVERY: i64 = 5 * MINUTE;
const SITE: usize = 0;

/// The values that some devices have, and the share of them that fails.
type Failure = (Vec<(usize, usize)>, f64);

#[derive(Default)]
struct Score {
    causes: usize,
    named: usize,
    /// Pages that name something, and those of them that name an injected cause.
    naming: usize,
    right: usize,
    /// All pages about the injected failures, with those of single alarms.
    pages: usize,
    seconds: Vec<f64>,
}

pub fn run() {
    for (devices, values, trials) in [(5000, [50, 5, 3, 8, 6], 40), (300_000, [2500, 25, 4, 20, 8], 6)] {
        let (period, loss) = (MINUTE, [0.05, 0.01]);
        let plan = Plan {
            devices,
            values,
            period,
            timeout: 210_000,
            step: 500,
            spread: period,
            loss,
            outages_a_day: 0.01,
            seed: 1,
        };
        let mut fleet = Simulation::new(plan);
        fleet.run(30 * MINUTE);
        for kind in ["one attribute", "two together", "several at once", "partial", "none"] {
            let (mut ours, mut by_site) = (Score::default(), Score::default());
            for trial in 0..trials {
                let failures = draw(kind, trial, &mut fleet);
                play(&mut fleet, &failures, &mut ours, &mut by_site);
            }
            row(&format!("{devices} devices, {kind}"), ours.describe(), format!("By site: {}", by_site.describe()));
        }
        let longest = format!("{} ms", fleet.longest_examination.as_millis());
        row(&format!("{devices} devices, the longest search"), longest, "");

        // A week of reports every minute from the large fleet would take too long to simulate.
        let (period, step) = if devices > 5000 { (15 * MINUTE, 5000) } else { (MINUTE, 500) };
        let mut fleet = Simulation::new(Plan { period, step, spread: period, timeout: period * 7 / 2, ..plan });
        let week = fleet.run(7 * 24 * 60 * MINUTE);
        let incidents = week.iter().filter(|(_, it)| matches!(it, Happening::Opened(_))).count();
        let by_site = format!("By site: {} pages", pages_by_site(&fleet, &week).len());
        row(&format!("{devices} devices, a healthy week"), format!("{incidents} incidents"), by_site);
    }
}

fn draw(kind: &str, trial: usize, fleet: &mut Simulation) -> Vec<Failure> {
    let mut values = |attributes: &[usize]| {
        Vec::from_iter(attributes.iter().map(|&it| (it, fleet.rng.random_range(0..fleet.plan.values[it]))))
    };
    match kind {
        "one attribute" => vec![(values(&[[0, 1, 0, 2, 3, 4][trial % 6]]), 1.0)],
        "two together" => vec![(values(&[[2, 3], [3, 4], [0, 2], [1, 3], [2, 4], [1, 4]][trial % 6]), 1.0)],
        "several at once" => [&[0][..], &[0], [&[3][..], &[2, 4]][trial % 2]].map(|it| (values(it), 1.0)).into(),
        "partial" => vec![(values([&[0][..], &[2], &[3, 4]][trial % 3]), [0.3, 0.6][trial % 2])],
        // One device in two hundred dies at the same moment, with nothing in common.
        _ => vec![(Vec::new(), 0.005)],
    }
}

fn play(fleet: &mut Simulation, failures: &[Failure], ours: &mut Score, by_site: &mut Score) {
    let failures = BTreeMap::from_iter(failures.iter().cloned());
    let failed = BTreeSet::from_iter(failures.iter().flat_map(|(terms, share)| fleet.fail(terms, *share, OUTAGE)));
    let causes = Vec::from_iter(failures.keys().filter(|terms| !terms.is_empty()).map(|terms| cause(terms)));
    let (start, happenings) = (fleet.now, fleet.run(OUTAGE + RECOVERY));
    let named = happenings.iter().filter_map(|(at, it)| match it {
        Happening::Opened(cause) | Happening::Renamed(cause) => Some((*at, cause.clone())),
        _ => None,
    });
    let named = Vec::from_iter(named);
    ours.add(&causes, &named, start);
    by_site.add(&causes, &pages_by_site(fleet, &happenings), start);
    // Single alarms within the default `groupWait` of each other share a page. Those that come earlier or later than the
    // injected failures can time out are of devices that also failed by chance.
    let timeouts = start + fleet.plan.timeout - fleet.plan.period..start + OUTAGE;
    let single = |(at, it): &(i64, Happening)| {
        let is_single = matches!(it, Happening::Alarm(device, true) if failed.contains(device));
        (is_single && timeouts.contains(at)).then_some(at / 2000)
    };
    ours.pages += BTreeSet::from_iter(happenings.iter().filter_map(single)).len();
}

/// Plain grouping: one page for a site once three of its devices have gone offline within ten minutes.
fn pages_by_site(fleet: &Simulation, happenings: &[(i64, Happening)]) -> Vec<(i64, Cause)> {
    let (mut recent, mut pages) = (BTreeMap::<usize, Vec<i64>>::new(), Vec::new());
    for (at, happening) in happenings {
        let Happening::Alarm(device, _) = happening else { continue };
        let site = fleet.value_of(*device, SITE);
        let times = recent.entry(site).or_default();
        times.retain(|earlier| at - earlier < 10 * MINUTE);
        times.push(*at);
        pages.extend((times.len() == 3).then(|| (*at, cause(&[(SITE, site)]))));
    }
    pages
}

impl Score {
    fn add(&mut self, causes: &[Cause], pages: &[(i64, Cause)], start: i64) {
        let first_pages = causes.iter().filter_map(|cause| pages.iter().find(|(_, named)| named == cause));
        self.seconds.extend(first_pages.map(|(at, _)| (at - start) as f64 / 1000.0));
        (self.causes, self.named) = (self.causes + causes.len(), self.seconds.len());
        self.right += pages.iter().filter(|(_, named)| causes.contains(named)).count();
        self.naming += pages.len();
        self.pages += pages.len();
    }

    fn describe(&self) -> String {
        if self.causes == 0 {
            return format!("{} pages that name a cause", self.naming);
        }
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        let first =
            if self.named > 0 { format!("{:.0} s", quantile(self.seconds.clone(), 0.5)) } else { "never".into() };
        format!(
            "precision {:.2}, recall {:.2}, first page {first}, {:.2} pages for each of {} causes",
            share(self.right, self.naming),
            share(self.named, self.causes),
            share(self.pages, self.causes),
            self.causes,
        )
    }
}
