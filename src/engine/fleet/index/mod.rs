//! An index in memory of all that a selector can ask about a device. It is sorted by key, and takes about 60 bytes for
//! each device, 8 more for each attribute, and the length of its name and aliases.
//!
//! A query visits every chunk. It reads a chunk's rows unless the chunk's own counts, or the filter of its keys, answer
//! for it. That is quick too, since keys are contiguous in memory and the other values are interned as numbers.

mod chunk;
mod column;
mod groups;
mod interner;
mod query;
mod trigrams;

use compact_str::CompactString;

pub use groups::{Group, Grouping};

use crate::model::{Key, Labels, Record, Status};
use chunk::{Attribute, Chunk, Row};
use interner::Interner;

pub struct Index {
    /// Sorted, with at least one chunk. A chunk is empty only if it is the only one.
    chunks: Vec<Chunk>,
    products: Interner<Key>,
    gateways: Interner<Key>,
    tag_sets: Interner<Vec<CompactString>>,
    attribute_names: Interner<CompactString>,
    attribute_values: Interner<CompactString>,
    /// Indexed by the product's symbol.
    counts: Vec<Counts>,
}

/// One device, as the index knows it.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub status: Status,
    pub reachable: bool,
    pub marked_unstable: bool,
    pub enabled: bool,
    pub product: &'a Key,
    pub gateway: Option<&'a Key>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts([u64; Status::ALL.len()]);

impl Counts {
    pub fn of(self, status: Status) -> u64 {
        self.0[status as usize]
    }

    pub fn total(self) -> u64 {
        self.0.iter().sum()
    }
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|status| self.0[status] + other.0[status]))
    }
}

impl Default for Index {
    fn default() -> Self {
        let (products, gateways, tag_sets, attribute_names, attribute_values, counts) = Default::default();
        Self { chunks: vec![Chunk::default()], products, gateways, tag_sets, attribute_names, attribute_values, counts }
    }
}

impl Index {
    pub fn get(&self, device: &str) -> Option<Entry<'_>> {
        let chunk = &self.chunks[self.chunk_for(device)];
        Some(self.entry(&chunk.rows[chunk.find(device).ok()?]))
    }

    /// A device's labels, which are empty if it is unknown.
    pub fn labels(&self, device: &str) -> Labels {
        let chunk = &self.chunks[self.chunk_for(device)];
        let Ok(position) = chunk.find(device) else { return Labels::default() };
        let text = |&Attribute { name, value }| {
            (self.attribute_names.get(name).as_str(), self.attribute_values.get(value).as_str())
        };
        Labels {
            tags: chunk.rows[position].tags.map(|tags| self.tag_sets.get(tags).clone()).unwrap_or_default(),
            attributes: chunk.attributes.get(position).iter().map(text).collect(),
            names: String::from_utf8_lossy(chunk.names.get(position)).into_owned(),
        }
    }

    /// The value of one of a device's attributes, which is empty if there is none.
    pub fn attribute(&self, device: &str, name: &str) -> &str {
        let chunk = &self.chunks[self.chunk_for(device)];
        let value = || chunk.attribute(chunk.find(device).ok()?, self.attribute_names.find(name)?);
        value().map_or("", |value| self.attribute_values.get(value))
    }

    /// Returns a function like [`Index::get`] that is faster when keys are looked up in ascending order.
    pub fn sequential_reader<'a>(&'a self) -> impl FnMut(&str) -> Option<Entry<'a>> {
        let (mut at, mut next) = (0, 0);
        move |device| {
            if self.chunks[at].rows.len() <= next || self.chunks[at].key(next) != device {
                at = self.chunk_for(device);
                next = self.chunks[at].find(device).ok()?;
            }
            next += 1;
            Some(self.entry(&self.chunks[at].rows[next - 1]))
        }
    }

    /// The number of devices in each status, for one product or for the whole fleet.
    pub fn counts(&self, product: Option<&Key>) -> Counts {
        match product {
            Some(product) => self.products.find(product).map(|symbol| self.counts[symbol.index()]).unwrap_or_default(),
            None => self.counts.iter().fold(Counts::default(), |sum, &counts| sum + counts),
        }
    }

    /// The products that have devices, in no order.
    pub fn products(&self) -> impl Iterator<Item = &Key> {
        self.products.iter().map(|(product, _)| product)
    }

    /// Adds or updates a device, keeping its labels.
    pub(super) fn put(&mut self, device: &str, record: &Record) {
        let mut row = Row {
            status: record.status(),
            reachable: record.reachable,
            marked_unstable: record.marked_unstable,
            enabled: record.enabled,
            product: self.products.acquire(&record.product),
            gateway: record.gateway.as_ref().map(|gateway| self.gateways.acquire(gateway)),
            tags: None,
        };
        if self.counts.len() <= row.product.index() {
            self.counts.resize(row.product.index() + 1, Counts::default());
        }
        self.counts[row.product.index()].0[row.status as usize] += 1;

        let at = self.chunk_for(device);
        match self.chunks[at].find(device) {
            Ok(position) => {
                row.tags = self.chunks[at].rows[position].tags.take();
                let old = self.chunks[at].replace(position, row);
                self.release(old);
            }
            Err(position) => {
                if let Some(upper) = self.chunks[at].insert(position, device, row) {
                    self.chunks.insert(at + 1, upper);
                }
            }
        }
    }

    pub(super) fn set_labels(&mut self, device: &str, Labels { tags, attributes, names }: Labels) {
        let at = self.chunk_for(device);
        let chunk = &mut self.chunks[at];
        let Ok(position) = chunk.find(device) else { return };
        let tags = (!tags.is_empty()).then(|| self.tag_sets.acquire(&tags));
        self.tag_sets.release(std::mem::replace(&mut chunk.rows[position].tags, tags));
        let intern = |(name, value): (&str, &str)| Attribute {
            name: self.attribute_names.acquire(&name.into()),
            value: self.attribute_values.acquire(&value.into()),
        };
        let attributes: Vec<_> = attributes.iter().map(intern).collect();
        for old in chunk.attributes.get(position) {
            self.attribute_names.release(Some(old.name));
            self.attribute_values.release(Some(old.value));
        }
        chunk.attributes.set(position, &attributes);
        chunk.names.set(position, names.as_bytes());
    }

    pub(super) fn remove(&mut self, device: &str) {
        self.set_labels(device, Labels::default());
        let at = self.chunk_for(device);
        let Ok(position) = self.chunks[at].find(device) else { return };
        let row = self.chunks[at].remove(position);
        self.release(row);
        if self.chunks[at].rows.is_empty() && self.chunks.len() > 1 {
            self.chunks.remove(at);
        }
    }

    fn release(&mut self, row: Row) {
        self.counts[row.product.index()].0[row.status as usize] -= 1;
        self.products.release(Some(row.product));
        self.gateways.release(row.gateway);
        self.tag_sets.release(row.tags);
    }

    fn chunk_for(&self, device: &str) -> usize {
        self.chunks[1..].partition_point(|chunk| chunk.key(0) <= device)
    }

    fn entry(&self, row: &Row) -> Entry<'_> {
        Entry {
            status: row.status,
            reachable: row.reachable,
            marked_unstable: row.marked_unstable,
            enabled: row.enabled,
            product: self.products.get(row.product),
            gateway: row.gateway.map(|gateway| self.gateways.get(gateway)),
        }
    }
}
