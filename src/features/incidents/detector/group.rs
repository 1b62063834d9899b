//! The devices that a rule selects and a cause describes.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;

use super::Millis;
use super::column::{Column, NO_VALUE, ValueId};
use super::table::DeviceTable;

/// Attributes with their values. If it is empty, it describes every device.
pub type Cause = BTreeMap<String, String>;

/// As a cause, a gateway describes itself and all that is behind it, through other gateways too.
pub const GATEWAY: &str = "gateway";
const MAX_GATEWAY_DEPTH: usize = 8;

pub struct Group<'a> {
    table: &'a DeviceTable,
    rule: usize,
    /// `None` for an attribute or a value that no device has.
    conditions: Vec<Option<Condition<'a>>>,
}

enum Condition<'a> {
    Equals(&'a Column, ValueId),
    /// The slot of a gateway, and the values that stand for it and for the gateways behind it.
    Behind(&'a Column, Option<usize>, HashSet<ValueId>),
}

impl<'a> Group<'a> {
    pub fn new(table: &'a DeviceTable, rule: usize, cause: &Cause) -> Self {
        let condition = |(name, value): (&String, &String)| {
            let column = table.column(name)?;
            if name != GATEWAY {
                return Some(Condition::Equals(column, column.find(value)?));
            }
            let wanted = column.find(value)?;
            let leads_to_it = |id: &ValueId| gateways_from(table, column, *id).any(|above| above == wanted);
            let gateways = (1..column.texts().len() as ValueId).filter(leads_to_it).collect();
            Some(Condition::Behind(column, table.slot_of(value), gateways))
        };
        Self { table, rule, conditions: cause.iter().map(condition).collect() }
    }

    pub(super) fn contains(&self, slot: usize) -> bool {
        let holds = |condition: &Option<Condition>| match condition {
            Some(Condition::Equals(column, value)) => column.values[slot] == *value,
            Some(Condition::Behind(column, own, gateways)) => {
                *own == Some(slot) || gateways.contains(&column.values[slot])
            }
            None => false,
        };
        self.conditions.iter().all(holds) && self.table.selected[self.rule][slot]
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = usize> {
        (0..self.table.rows.len()).filter(|&slot| self.contains(slot))
    }

    /// The time from which its reports are still known.
    pub fn reports_known_from(&self) -> Millis {
        self.table.recent_from
    }

    /// How many reports its devices sent in each `step` of `period`.
    pub fn reports(&self, period: Range<Millis>, step: Millis) -> Vec<u64> {
        let mut counts = vec![0; ((period.end - period.start + step - 1) / step).max(0) as usize];
        self.table.for_each_report(period.clone(), |at, slot| {
            counts[((at - period.start) / step) as usize] += u64::from(self.contains(slot));
        });
        counts
    }

    /// How many reports its regular devices send in a second.
    pub fn expected_rate(&self) -> f64 {
        let periods = self.slots().filter_map(|slot| self.table.rows[slot].cadence.period());
        periods.map(|period| 1000.0 / period as f64).sum()
    }
}

/// A gateway and those above it, as values of the gateway column.
pub(super) fn gateways_from(table: &DeviceTable, column: &Column, first: ValueId) -> impl Iterator<Item = ValueId> {
    let above = |&gateway: &ValueId| Some(column.values[table.slot_of(column.text(gateway))?]);
    std::iter::successors(Some(first), above).take_while(|&gateway| gateway != NO_VALUE).take(MAX_GATEWAY_DEPTH)
}
