//! One attribute's value for every device of the table, as numbers.

use compact_str::CompactString;
use foldhash::HashMap;

/// The number of a value within its column.
pub type ValueId = u32;
/// Stands for the devices that lack the attribute.
pub const NO_VALUE: ValueId = 0;

pub struct Column {
    pub name: String,
    /// Indexed by a device's slot.
    pub values: Vec<ValueId>,
    /// These two are indexed by a [`ValueId`].
    texts: Vec<CompactString>,
    sizes: Vec<u32>,
    ids: HashMap<CompactString, ValueId>,
}

impl Default for Column {
    fn default() -> Self {
        Self::new("")
    }
}

impl Column {
    pub fn new(name: &str) -> Self {
        let ids = HashMap::from_iter([(CompactString::default(), NO_VALUE)]);
        Self { name: name.into(), values: Vec::new(), texts: vec![CompactString::default()], sizes: vec![0], ids }
    }

    /// An empty text removes the device's value.
    pub fn set(&mut self, slot: usize, text: &str) {
        let id = self.find(text).unwrap_or_else(|| {
            let id = self.texts.len() as ValueId;
            self.texts.push(text.into());
            self.sizes.push(0);
            self.ids.insert(text.into(), id);
            id
        });
        self.values.resize(self.values.len().max(slot + 1), NO_VALUE);
        let old = std::mem::replace(&mut self.values[slot], id);
        self.sizes[old as usize] -= u32::from(old != NO_VALUE);
        self.sizes[id as usize] += u32::from(id != NO_VALUE);
    }

    pub fn find(&self, text: &str) -> Option<ValueId> {
        self.ids.get(text).copied()
    }

    pub fn text(&self, id: ValueId) -> &str {
        &self.texts[id as usize]
    }

    /// Every text that a device has had since the column was made, in the order of their numbers.
    pub fn texts(&self) -> &[CompactString] {
        &self.texts
    }

    /// How many devices have the value.
    pub fn size(&self, id: ValueId) -> u32 {
        self.sizes[id as usize]
    }
}
