//! What a simulated fleet is to do. These are also the options of `presenced simulate`.

use anyhow::ensure;

use crate::model::{DurationMs, Key};

const MAX_DEVICES: u64 = 10_000_000;
const FAILURES: &str = "Failures";

#[derive(Debug, Clone, clap::Args)]
pub struct SimulationPlan {
    /// How many devices report by themselves
    #[arg(long, short = 'n', default_value_t = 100, value_name = "N")]
    pub devices: u32,
    /// The time between two reports of a device; the fleet's reports are spread evenly over it
    #[arg(long, default_value = "10s", value_name = "TIME")]
    pub period: DurationMs,
    /// Stop after this long [default: run until Ctrl-C]
    #[arg(long, value_name = "TIME")]
    pub duration: Option<DurationMs>,
    /// The QoS of every message, 0 or 1
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(0..=1))]
    pub qos: u8,
    /// The same seed gives the same readings and the same outages
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// The product key of the devices; that of the gateways is `gateway`
    #[arg(long, default_value = "meter", value_name = "KEY")]
    pub product: Key,
    /// Starts each device key, as in sim-000042
    #[arg(long, default_value = "sim", value_name = "TEXT")]
    pub prefix: Key,
    /// Have each device announce this firmware version with its first report
    #[arg(long, value_name = "VERSION")]
    pub firmware: Option<String>,
    /// How many gateways report for children, besides the devices
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub gateways: u32,
    /// How many children each gateway has
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=1000))]
    pub children: u32,

    /// How many of the devices fall silent for good after their uptime
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = FAILURES)]
    pub deaths: u32,
    /// How many of the devices fall silent after their uptime and return after the downtime, over and over
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = FAILURES)]
    pub dropouts: u32,
    /// How many of the devices are silent for the downtime after every report
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = FAILURES)]
    pub flappers: u32,
    /// How many of the devices, the last ones, drop out together, as at a site that loses power
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = FAILURES)]
    pub together: u32,
    /// How many of the gateways drop out, taking their children with them
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = FAILURES)]
    pub gateway_outages: u32,
    /// How long a failing device works; each gets from half to one and a half times this
    #[arg(long, default_value = "1m", value_name = "TIME", help_heading = FAILURES)]
    pub uptime: DurationMs,
    /// How long a silence lasts; make it longer than the daemon's timeout
    #[arg(long, default_value = "3m", value_name = "TIME", help_heading = FAILURES)]
    pub downtime: DurationMs,
    /// The share of commands and upgrades that fail, from 0 to 1
    #[arg(long, default_value_t = 0.05, value_name = "SHARE", help_heading = FAILURES)]
    pub fail_rate: f64,
    /// The share of commands and upgrade offers that get no answer, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_name = "SHARE", help_heading = FAILURES)]
    pub ignore_rate: f64,
}

impl SimulationPlan {
    /// Devices, gateways and children together.
    pub fn size(&self) -> u64 {
        u64::from(self.devices) + u64::from(self.gateways) * (1 + u64::from(self.children))
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            (1..=MAX_DEVICES).contains(&self.size()),
            "--devices: use 1 to {MAX_DEVICES}, gateways and children included"
        );
        ensure!(self.period >= DurationMs::from_millis(10), "--period: use 10ms or more");
        ensure!(self.prefix.len() <= 200, "--prefix: use at most 200 bytes");
        let failing: u64 = [self.deaths, self.dropouts, self.flappers, self.together].into_iter().map(u64::from).sum();
        ensure!(
            failing <= self.devices.into(),
            "--deaths, --dropouts, --flappers and --together add up to more than --devices"
        );
        ensure!(self.gateway_outages <= self.gateways, "--gateway-outages is more than --gateways");
        ensure!(
            self.fail_rate >= 0.0 && self.ignore_rate >= 0.0 && self.fail_rate + self.ignore_rate <= 1.0,
            "--fail-rate and --ignore-rate: use shares from 0 to 1 that add up to at most 1, such as 0.05 for 5%"
        );
        Ok(())
    }
}
