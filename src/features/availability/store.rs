//! Stores the fleet's status counts over time, in several series of fixed length. A series that reaches further back
//! has longer steps.

use serde::Serialize;

use super::keys;
use crate::model::{DurationMs, Millis};
use crate::redis::{CLOCK, Priority, Redis, Script, StoreResult, Value, script};

static SAMPLE: Script = script!([CLOCK], "lua/sample.lua");

const HOUR: u64 = 3600;

/// One sample for each `step`, kept for at least `retention`.
#[derive(Debug, Clone, Copy)]
pub struct Series {
    pub step: DurationMs,
    pub retention: DurationMs,
}

impl Series {
    /// From the finest to the coarsest.
    pub const ALL: [Self; 4] =
        [Self::new(5, HOUR), Self::new(120, 24 * HOUR), Self::new(900, 7 * 24 * HOUR), Self::new(HOUR, 30 * 24 * HOUR)];

    const fn new(step: u64, retention: u64) -> Self {
        Self { step: DurationMs::seconds(step), retention: DurationMs::seconds(retention) }
    }
}

/// The last counts that were recorded in one step.
#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    #[schema(value_type = i64)]
    pub at: Millis,
    pub online: u64,
    pub offline: u64,
    pub unstable: u64,
    pub total: u64,
    /// The fewest that were online at any sample in the step.
    pub lowest_online: u64,
}

impl Sample {
    pub fn new(at: Millis, online: u64, offline: u64, unstable: u64) -> Self {
        Self { at, online, offline, unstable, total: online + offline + unstable, lowest_online: online }
    }

    fn parse(text: &str) -> Option<Self> {
        let numbers: Vec<u64> = text.split(' ').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [at, lowest_online, online, offline, unstable] = numbers.try_into().ok()?;
        Some(Self { lowest_online, ..Self::new(at as Millis, online, offline, unstable) })
    }
}

#[derive(Clone)]
pub struct SeriesStore {
    redis: Redis,
}

impl SeriesStore {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    /// Adds the counts to every series, with the time taken from Redis's clock.
    pub async fn append(&self, counts: Sample) -> StoreResult<()> {
        let keys = Series::ALL.iter().map(|series| keys::series(series.step.millis())).collect();
        let counts = [counts.online, counts.offline, counts.unstable].map(|count| count as i64);
        let shapes =
            Series::ALL.map(|Series { step, retention }| [step.millis(), retention.millis() / step.millis() + 1]);
        let arguments = counts.iter().chain(shapes.as_flattened()).map(|&number| Value::from(number)).collect();
        self.redis.eval(Priority::High, &SAMPLE, keys, arguments).await
    }

    /// Oldest first.
    pub async fn samples(&self, series: Series) -> StoreResult<Vec<Sample>> {
        let stored: Vec<String> = self
            .redis
            .command(Priority::High, "LRANGE", keys::series(series.step.millis()), [0.into(), (-1).into()])
            .await?;
        Ok(stored.iter().rev().filter_map(|text| Sample::parse(text)).collect())
    }
}
