//! A block of devices with consecutive keys. It is kept small enough that inserting into it is cheap.

use std::sync::OnceLock;

use memchr::memmem::Finder;

use super::column::Column;
use super::interner::Symbol;
use super::trigrams::Trigrams;
use crate::model::{Status, fold_case};

pub const MAX_ROWS: usize = 256;

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub status: Status,
    pub reachable: bool,
    pub marked_unstable: bool,
    pub enabled: bool,
    pub product: Symbol,
    pub gateway: Option<Symbol>,
    pub tags: Option<Symbol>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attribute {
    pub name: Symbol,
    pub value: Symbol,
}

#[derive(Default)]
pub struct Chunk {
    /// The keys in order, each followed by a newline. No key contains a newline.
    text: String,
    /// Where each key's newline is.
    ends: Vec<u32>,
    pub rows: Vec<Row>,
    /// The number of rows in each status.
    counts: [u16; Status::ALL.len()],
    /// Of the keys in lower case.
    trigrams: Trigrams,
    pub attributes: Column<Attribute>,
    /// Each device's [`Labels::names`](crate::model::Labels::names).
    pub names: Column<u8>,
    /// `text` in lower case, or `None` if that is the same. It is computed at the first search after a change.
    folded: OnceLock<Option<String>>,
}

impl Chunk {
    pub fn key(&self, position: usize) -> &str {
        &self.text[self.start(position)..self.ends[position] as usize]
    }

    pub fn count(&self, status: Status) -> usize {
        self.counts[status as usize].into()
    }

    /// Returns the row that was there.
    pub fn replace(&mut self, position: usize, row: Row) -> Row {
        self.counts[row.status as usize] += 1;
        self.counts[self.rows[position].status as usize] -= 1;
        std::mem::replace(&mut self.rows[position], row)
    }

    /// The value of one of a device's attributes.
    pub fn attribute(&self, position: usize, name: Symbol) -> Option<Symbol> {
        self.attributes.get(position).iter().find(|attribute| attribute.name == name).map(|attribute| attribute.value)
    }

    /// Binary search: the key's position, or else the position at which to insert it.
    pub fn find(&self, key: &str) -> Result<usize, usize> {
        let (mut low, mut high) = (0, self.rows.len());
        while low < high {
            let middle = (low + high) / 2;
            match self.key(middle).cmp(key) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Ok(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    /// If this fills the chunk, it is split and the upper half is returned.
    pub fn insert(&mut self, position: usize, key: &str, row: Row) -> Option<Self> {
        let start = self.start(position);
        self.text.insert(start, '\n');
        self.text.insert_str(start, key);
        self.ends[position..].iter_mut().for_each(|end| *end += key.len() as u32 + 1);
        self.ends.insert(position, (start + key.len()) as u32);
        self.rows.insert(position, row);
        self.counts[row.status as usize] += 1;
        self.trigrams.add(fold_case(key).as_bytes());
        self.attributes.insert_empty(position);
        self.names.insert_empty(position);
        self.folded.take();
        (self.rows.len() == MAX_ROWS).then(|| self.split())
    }

    pub fn remove(&mut self, position: usize) -> Row {
        let removed = self.text.drain(self.start(position)..=self.ends[position] as usize).as_str().len();
        self.ends.remove(position);
        self.ends[position..].iter_mut().for_each(|end| *end -= removed as u32);
        self.folded.take();
        self.attributes.remove(position);
        self.names.remove(position);
        self.counts[self.rows[position].status as usize] -= 1;
        self.rows.remove(position)
    }

    /// False only if no key's lower-case form contains `keyword`.
    pub fn may_have_key_with(&self, keyword: &Finder<'_>) -> bool {
        self.trigrams.may_contain(keyword.needle())
    }

    /// Visits, in order, the position of each key whose lower-case form contains `keyword`.
    pub fn search_keys(&self, keyword: &Finder<'_>, mut visit: impl FnMut(usize)) {
        let folded = self.folded.get_or_init(|| Some(fold_case(&self.text)).filter(|folded| *folded != self.text));
        let mut rest = folded.as_ref().unwrap_or(&self.text).as_bytes();
        let mut position = 0;
        while let Some(hit) = keyword.find(rest) {
            let Some(end) = memchr::memchr(b'\n', &rest[hit..]) else { return };
            position += memchr::memchr_iter(b'\n', &rest[..hit]).count();
            visit(position);
            (position, rest) = (position + 1, &rest[hit + end + 1..]);
        }
    }

    fn start(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |before| self.ends[before] as usize + 1)
    }

    fn split(&mut self) -> Self {
        let (middle, start) = (MAX_ROWS / 2, self.start(MAX_ROWS / 2));
        let mut upper = Self {
            text: self.text.split_off(start),
            ends: self.ends.drain(middle..).map(|end| end - start as u32).collect(),
            rows: self.rows.split_off(middle),
            attributes: self.attributes.split_off(middle),
            names: self.names.split_off(middle),
            ..Self::default()
        };
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
        self.rows.shrink_to_fit();
        self.summarize();
        upper.summarize();
        upper
    }

    fn summarize(&mut self) {
        (self.counts, self.trigrams) = Default::default();
        self.rows.iter().for_each(|row| self.counts[row.status as usize] += 1);
        self.trigrams.add(fold_case(&self.text).as_bytes());
    }
}
