//! Counts devices by product, gateway or attribute, and lists the tags and attribute names that are in use.

use std::hash::Hash;
use std::ops::Deref;

use foldhash::HashMap;

use super::chunk::Chunk;
use super::interner::{Interner, Symbol};
use super::{Counts, Index};
use crate::model::{Attributes, Selector};

/// What devices are counted by.
#[derive(Debug, Clone, Copy)]
pub enum Grouping<'a> {
    Product,
    Gateway,
    Attribute(&'a str),
}

/// The devices that share one value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Group<'a> {
    /// `None` for the devices that have no value.
    pub value: Option<&'a str>,
    pub counts: Counts,
}

type Groups<'a> = Box<dyn Iterator<Item = Group<'a>> + 'a>;

impl<'a> Grouping<'a> {
    /// Reads `product`, `gateway` or the name of an attribute.
    pub fn new(name: &'a str) -> Result<Self, String> {
        match name {
            "product" => Ok(Self::Product),
            "gateway" => Ok(Self::Gateway),
            _ => Attributes::check_name(name).map(|()| Self::Attribute(name)),
        }
    }
}

impl Index {
    /// Counts the devices that match `selector`. The groups are in no order, and none is empty. They are not
    /// collected, since an attribute such as a serial number makes a group of every device.
    pub fn groups(&self, selector: &Selector, grouping: Grouping) -> Groups<'_> {
        match grouping {
            Grouping::Product => self.count_by(selector, &self.products, |chunk, row| Some(chunk.rows[row].product)),
            Grouping::Gateway => self.count_by(selector, &self.gateways, |chunk, row| chunk.rows[row].gateway),
            Grouping::Attribute(name) => {
                let name = self.attribute_names.find(name);
                self.count_by(selector, &self.attribute_values, |chunk, row| chunk.attribute(row, name?))
            }
        }
    }

    /// Each tag with the number of matching devices that have it, in no order.
    pub fn tags(&self, selector: &Selector) -> Vec<(&str, u64)> {
        let (mut counts, mut by_set) = (HashMap::<&str, u64>::default(), vec![0u32; self.tag_sets.slots().len()]);
        self.scan(selector, |chunk, row| chunk.rows[row].tags.iter().for_each(|tags| by_set[tags.index()] += 1));
        for (tags, devices) in self.tag_sets.slots().zip(by_set).filter(|&(_, devices)| devices > 0) {
            tags.iter().for_each(|tag| *counts.entry(tag).or_default() += u64::from(devices));
        }
        counts.into_iter().collect()
    }

    /// The name of each attribute with the number of matching devices that have it, in no order.
    pub fn attribute_names(&self, selector: &Selector) -> Vec<(&str, u64)> {
        if selector.is_empty() {
            return self.attribute_names.iter().map(|(name, devices)| (name.as_str(), devices.into())).collect();
        }
        let mut counts = vec![0; self.attribute_names.slots().len()];
        self.scan(selector, |chunk, row| chunk.attributes.get(row).iter().for_each(|it| counts[it.name.index()] += 1));
        let names = self.attribute_names.slots().map(|name| name.as_str());
        names.zip(counts).filter(|(_, devices)| *devices > 0).collect()
    }

    fn count_by<'a, T: Deref<Target = str> + Clone + Eq + Hash>(
        &self,
        selector: &Selector,
        values: &'a Interner<T>,
        value_of: impl Fn(&Chunk, usize) -> Option<Symbol>,
    ) -> Groups<'a> {
        // The first entry counts the devices that have no value, and the others follow the symbols.
        let mut counts = vec![[0u32; 3]; values.slots().len() + 1];
        self.scan(selector, |chunk, row| {
            counts[value_of(chunk, row).map_or(0, |symbol| symbol.index() + 1)][chunk.rows[row].status as usize] += 1;
        });
        let values = std::iter::once(None).chain(values.slots().map(Some));
        let used = values.zip(counts).filter(|(_, counts)| *counts != [0; 3]);
        Box::new(
            used.map(|(value, counts)| Group { value: value.map(T::deref), counts: Counts(counts.map(u64::from)) }),
        )
    }
}
