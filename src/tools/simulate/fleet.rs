//! Computes the keys of the simulated devices, and which of them are alive at a given time. It does no I/O, and the
//! same plan always gives the same answers.
//!
//! Members are numbered: first the devices, then the gateways, then each gateway's children. Among the devices, those
//! that die come first, then those that drop out, then those that flap. Those that drop out together are the last.

use std::ops::Range;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::plan::SimulationPlan;

pub(super) const GATEWAY_PRODUCT: &str = "gateway";

/// The number of a simulated device, gateway or child.
pub type Member = u32;

pub struct SimulatedFleet {
    pub(super) plan: SimulationPlan,
}

impl SimulatedFleet {
    pub fn new(plan: SimulationPlan) -> anyhow::Result<Self> {
        plan.check()?;
        Ok(Self { plan })
    }

    pub fn members(&self) -> Range<Member> {
        0..self.plan.size() as Member
    }

    /// The devices that drop out together.
    pub fn together(&self) -> Range<Member> {
        self.plan.devices - self.plan.together..self.plan.devices
    }

    /// How many members send reports: all but the children.
    pub(super) fn senders(&self) -> u32 {
        self.plan.devices + self.plan.gateways
    }

    pub fn key(&self, member: Member) -> String {
        let SimulationPlan { prefix, devices, children, .. } = &self.plan;
        match member.checked_sub(self.senders()) {
            Some(child) => format!("{prefix}-gw{}-{}", child / children, child % children),
            None if member >= *devices => format!("{prefix}-gw{}", member - devices),
            None => format!("{prefix}-{member:06}"),
        }
    }

    pub fn product(&self, member: Member) -> &str {
        if self.is_gateway(member) { GATEWAY_PRODUCT } else { &self.plan.product }
    }

    pub(super) fn find(&self, product: &str, key: &str) -> Option<Member> {
        let number = |text: &str| text.parse::<u32>().ok();
        let name = key.strip_prefix(self.plan.prefix.as_str())?.strip_prefix('-')?;
        let member = match name.strip_prefix("gw").map(|name| name.split_once('-').ok_or(name)) {
            Some(Ok((gateway, child))) => {
                let first = number(gateway)?.checked_mul(self.plan.children)?.checked_add(self.senders())?;
                first.checked_add(number(child)?)?
            }
            Some(Err(gateway)) => number(gateway)?.checked_add(self.plan.devices)?,
            None => number(name)?,
        };
        (self.members().contains(&member) && self.key(member) == key && self.product(member) == product)
            .then_some(member)
    }

    pub(super) fn is_gateway(&self, member: Member) -> bool {
        (self.plan.devices..self.senders()).contains(&member)
    }

    pub(super) fn children(&self, member: Member) -> Range<Member> {
        if !self.is_gateway(member) {
            return 0..0;
        }
        let first = self.senders() + (member - self.plan.devices) * self.plan.children;
        first..first + self.plan.children
    }

    /// Every member is alive during the first period, so that it reports once before it fails.
    pub(super) fn is_alive(&self, member: Member, at: Duration) -> bool {
        let SimulationPlan { devices, deaths, dropouts, flappers, gateway_outages, children, .. } = self.plan;
        if let Some(child) = member.checked_sub(self.senders()) {
            return self.is_alive(devices + child / children, at);
        }
        let (at, period) = (at.as_millis() as i64, self.plan.period.millis());
        // Round up to whole periods, so that every uptime contains a report and no downtime is cut short.
        let periods = |millis: i64| ((millis + period - 1) / period).max(1);
        let uptime = |member: Member| {
            let mut rng = SmallRng::seed_from_u64(self.plan.seed.rotate_left(32) ^ u64::from(member));
            periods((self.plan.uptime.millis() as f64 * rng.random_range(0.5..1.5)) as i64)
        };
        let cycles = |up: i64| at / period % (up + periods(self.plan.downtime.millis())) < up;
        if member < deaths {
            at / period < uptime(member)
        } else if member < deaths + dropouts || (devices..devices + gateway_outages).contains(&member) {
            cycles(uptime(member))
        } else if self.together().contains(&member) {
            cycles(uptime(self.together().start))
        } else {
            member >= deaths + dropouts + flappers || cycles(1)
        }
    }
}
