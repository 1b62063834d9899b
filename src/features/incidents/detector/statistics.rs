//! Counts of failures, and the tests that say whether chance explains them.
//!
//! Every score is a log likelihood ratio: chance gives a score above `s` less than once in `e^s` tries.

use std::ops::{Add, AddAssign, Sub};

use super::Millis;

/// Ages are rounded to a quarter of a doubling. This many steps reach from one second to months.
pub const AGES: usize = 96;

/// Some devices: how many they are, how many of them are failing, and how many usually are.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub devices: f64,
    pub failing: f64,
    pub usual: f64,
}

impl Tally {
    pub fn rate(self) -> f64 {
        self.failing / self.devices.max(1.0)
    }

    /// Of the devices that usually work, the share that is failing. It is negative if fewer fail than usual.
    pub fn excess(self) -> f64 {
        (self.failing - self.usual) / (self.devices - self.usual).max(1.0)
    }

    /// How far the failures are from the given rate, in either direction.
    pub fn score(self, expected_rate: f64) -> f64 {
        let expected = self.devices * expected_rate.clamp(1e-9, 1.0 - 1e-9);
        let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
        term(self.failing, expected) + term(self.devices - self.failing, self.devices - expected)
    }

    /// How strongly the failures among these devices gather in `part`, beyond what its size and its usual failures
    /// explain. Zero if it has no more than its share.
    pub fn concentration_in(self, part: Self) -> f64 {
        let (excess, rest) = (self.excess(), self - part);
        let expected_rate = |tally: Self| {
            let usual = tally.usual / tally.devices.max(1.0);
            if excess >= 0.0 { usual + excess * (1.0 - usual) } else { usual * self.failing / self.usual }
        };
        if part.rate() > expected_rate(part) {
            part.score(expected_rate(part)) + rest.score(expected_rate(rest))
        } else {
            0.0
        }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (devices, failing) = (self.devices + other.devices, self.failing + other.failing);
        Self { devices, failing, usual: self.usual + other.usual }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let (devices, failing) = (self.devices - other.devices, self.failing - other.failing);
        Self { devices, failing, usual: self.usual - other.usual }
    }
}

/// The step of an age, below [`AGES`].
pub fn age_step(age: Millis) -> u8 {
    // The upper bits of a float are its exponent and then the first bits of its fraction.
    let step = |age: f32| age.to_bits() >> 21;
    (step(age.max(1024) as f32) - step(1024.0)).min(AGES as u32 - 1) as u8
}

/// Zero if there are no values.
pub fn median(values: impl Iterator<Item = Millis>) -> Millis {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    if values.is_empty() { 0 } else { *values.select_nth_unstable(middle).1 }
}
