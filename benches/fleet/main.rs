//! Measures the release binary against a real Redis and Mosquitto, and prints a table.
//!
//! `cargo bench [-- PART...]`, where a part is one of `cost`, `learning`, `window`, `size`, `reactions`, `distance`,
//! `queries`, `attributes`, `batch` and `idle`, which run by default, or of the longer `grouping`, `incidents`, `outage`,
//! `report` and `soak`. `DEVICES` sets the size of the fleet, and `MINUTES` the soak. If `RELEASED_BINARY` names the build
//! of a release, each part runs on that first. It reads `/proc`, so it needs Linux.

#[allow(dead_code, unused_imports, reason = "the benchmark uses only a part of the rig")]
#[path = "../../tests/integration/rig/mod.rs"]
mod rig;

#[allow(dead_code, unused_imports, reason = "the benchmark uses only a part of the detector")]
#[path = "../../src/features/incidents/detector/mod.rs"]
mod detector;
#[path = "../../src/model/key_hash.rs"]
mod key_hash;

mod attributes;
mod batch;
mod cost;
mod distance;
mod grouping;
mod incidents;
mod learning;
mod load;
mod measure;
mod outage;
mod queries;
mod reactions;
mod report;
mod size;
mod soak;
mod window;

use std::path::PathBuf;
use std::sync::Mutex;

use key_hash::key_hash;
use rig::{Daemon, Launch, Mosquitto, Redis};

type Millis = i64;

/// The build that is being measured, unless it is that of this checkout.
static PROGRAM: Mutex<Option<PathBuf>> = Mutex::new(None);

struct Servers {
    redis: Redis,
    broker: Mosquitto,
}

impl Servers {
    /// Mosquitto's window for our publishing is that of the shipped `deploy/mosquitto.conf`.
    fn start() -> Self {
        let broker = Mosquitto::with(&["persistence false", "max_inflight_messages 1000"]);
        Self { redis: Redis::with(&["--slowlog-log-slower-than", "2000", "--slowlog-max-len", "100000"]), broker }
    }

    /// With no history, unless the caller turns it on again.
    fn daemon(&self) -> Launch {
        let launch = Daemon::at(&self.redis.url(), &self.broker.url()).program(PROGRAM.lock().unwrap().as_deref());
        launch.timeout("1h").set("HISTORY__LIMIT", 0).set("PRESENCE__MAX_DEVICES", u32::MAX)
    }
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn main() {
    let devices = setting("DEVICES", 300_000);
    let asked: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(&str, &dyn Fn()); 15] = [
        ("cost", &cost::run),
        ("learning", &learning::run),
        ("grouping", &|| grouping::run(devices)),
        ("incidents", &incidents::run),
        ("outage", &outage::run),
        ("report", &|| report::run(devices)),
        ("window", &window::run),
        ("size", &|| size::run(devices)),
        ("reactions", &reactions::run),
        ("distance", &distance::run),
        ("queries", &|| queries::run(devices)),
        ("attributes", &|| attributes::run(devices)),
        ("batch", &batch::run),
        ("idle", &cost::idle),
        ("soak", &|| soak::run(devices, setting("MINUTES", 20))),
    ];
    if let Some(unknown) = asked.iter().find(|word| parts.iter().all(|(name, _)| name != word)) {
        panic!("there is no part {unknown:?}; use {:?}", parts.map(|(name, _)| name));
    }
    println!("| Measure | presenced | Floor in the same run |\n| --- | --- | --- |");
    for (name, run) in parts {
        if asked.iter().any(|word| word == name)
            || (asked.is_empty() && !["grouping", "incidents", "outage", "report", "soak"].contains(&name))
        {
            if let Some(release) = std::env::var_os("RELEASED_BINARY") {
                for (build, program) in [("The release", Some(release.into())), ("This checkout", None)] {
                    *PROGRAM.lock().unwrap() = program;
                    measure::row(&format!("**{build}**"), "", "");
                    run();
                }
            } else {
                run();
            }
        }
    }
}
