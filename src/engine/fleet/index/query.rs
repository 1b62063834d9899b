//! Finds the devices in the index that match a selector. Results are always in key order.

use foldhash::HashSet;
use memchr::memmem::Finder;

use super::chunk::{Chunk, MAX_ROWS, Row};
use super::interner::{Interner, Symbol};
use super::{Counts, Entry, Index};
use crate::model::{Candidate, Key, Selector, Status, fold_case};

impl Index {
    pub fn for_each_match<'a>(&'a self, selector: &Selector, mut visit: impl FnMut(&'a str, Entry<'a>)) {
        self.scan(selector, |chunk, position| visit(chunk.key(position), self.entry(&chunk.rows[position])));
    }

    /// Whether the device exists and matches.
    pub fn matches(&self, selector: &Selector, key: &str) -> bool {
        self.get(key).is_some_and(|Entry { status, enabled, product, gateway, .. }| {
            selector.matches(Candidate {
                key,
                product,
                status: Some(status),
                enabled,
                gateway,
                labels: &self.labels(key),
            })
        })
    }

    pub fn keys(&self, selector: &Selector) -> Vec<Key> {
        self.page(selector, 0, usize::MAX).0
    }

    /// Up to `size` matches after the first `skip`, and the number of all matches.
    pub fn page(&self, selector: &Selector, skip: usize, size: usize) -> (Vec<Key>, usize) {
        let (mut keys, mut total) = (Vec::new(), 0);
        let Some(compiled) = CompiledSelector::new(self, selector) else { return (keys, total) };
        for chunk in compiled.candidates(&self.chunks) {
            let count = compiled.count(chunk);
            if count > 0 && total + count > skip && keys.len() < size {
                let mut number = total;
                compiled.for_each_match(chunk, |position| {
                    if number >= skip && keys.len() < size {
                        keys.push(Key::trusted(chunk.key(position)));
                    }
                    number += 1;
                });
            }
            total += count;
        }
        (keys, total)
    }

    /// Up to `size` matches whose keys come after `after`.
    pub fn keys_after(&self, selector: &Selector, after: &str, size: usize) -> Vec<Key> {
        let mut keys = Vec::new();
        let Some(compiled) = CompiledSelector::new(self, selector) else { return keys };
        for chunk in self.chunks[self.chunk_for(after)..].iter().filter(|chunk| compiled.may_match(chunk)) {
            compiled.for_each_match(chunk, |position| {
                keys.extend(Some(chunk.key(position)).filter(|key| *key > after).map(Key::trusted));
            });
            if keys.len() >= size {
                keys.truncate(size);
                break;
            }
        }
        keys
    }

    /// The number of matches in each status.
    pub fn count(&self, selector: &Selector) -> Counts {
        if *selector == (Selector { product_key: selector.product_key.clone(), ..Selector::default() }) {
            return self.counts(selector.product_key.as_ref());
        }
        let mut counts = Counts::default();
        self.scan(selector, |chunk, position| counts.0[chunk.rows[position].status as usize] += 1);
        counts
    }

    /// The devices whose keys come after `after`.
    pub fn statuses_after<'a>(&'a self, after: &str) -> impl Iterator<Item = (&'a str, Status)> {
        let rows =
            |chunk: &'a Chunk| chunk.rows.iter().enumerate().map(|(position, row)| (chunk.key(position), row.status));
        self.chunks[self.chunk_for(after)..].iter().flat_map(rows).skip_while(move |&(key, _)| key <= after)
    }

    /// Visits the devices behind any of `gateways`. It costs nothing if none of them is a gateway.
    pub fn children_of<'a, 'g>(
        &'a self,
        gateways: impl Iterator<Item = &'g str>,
        mut visit: impl FnMut(&'a str, Entry<'a>),
    ) {
        let gateways: HashSet<Symbol> = gateways.filter_map(|gateway| self.gateways.find(gateway)).collect();
        if !gateways.is_empty() {
            self.scan(&Selector::default(), |chunk, position| {
                if chunk.rows[position].gateway.is_some_and(|gateway| gateways.contains(&gateway)) {
                    visit(chunk.key(position), self.entry(&chunk.rows[position]));
                }
            });
        }
    }

    pub(super) fn scan<'a>(&'a self, selector: &Selector, mut visit: impl FnMut(&'a Chunk, usize)) {
        if let Some(compiled) = CompiledSelector::new(self, selector) {
            compiled
                .candidates(&self.chunks)
                .for_each(|chunk| compiled.for_each_match(chunk, |position| visit(chunk, position)));
        }
    }
}

/// A [`Selector`] translated to the symbols of one index. It must agree with [`Selector::matches`].
struct CompiledSelector {
    status: Option<Status>,
    enabled: Option<bool>,
    product: Option<Symbol>,
    gateway: Option<Symbol>,
    /// Whether each set of tags matches, indexed by its symbol.
    tagged: Option<Vec<bool>>,
    /// Names of attributes, each with the value that it must have. `None` means that it must be absent.
    attributes: Vec<(Symbol, Option<Symbol>)>,
    /// Texts that must be in the key or, if the flag is set, in the key or the names.
    searches: Vec<(Finder<'static>, bool)>,
}

impl CompiledSelector {
    /// `None` if no device can match.
    fn new(index: &Index, selector: &Selector) -> Option<Self> {
        let mut attributes = Vec::new();
        for (name, value) in selector.attributes.iter() {
            match (index.attribute_names.find(name), value) {
                (None, "") => {}
                (name, "") => attributes.push((name?, None)),
                (name, value) => attributes.push((name?, Some(index.attribute_values.find(value)?))),
            }
        }
        let searches = [(&selector.keyword, false), (&selector.q, true)];
        // Control characters separate one key or name from the next.
        if searches.iter().any(|(text, _)| text.contains(char::is_control)) {
            return None;
        }
        let searches = searches.into_iter().filter(|(text, _)| !text.is_empty());
        let tagged = || index.tag_sets.slots().map(|tags| selector.tags.iter().all(|tag| tags.contains(tag))).collect();
        Some(Self {
            status: selector.status,
            enabled: selector.enabled,
            product: required_symbol(&index.products, &selector.product_key)?,
            gateway: required_symbol(&index.gateways, &selector.gateway)?,
            tagged: (!selector.tags.is_empty()).then(tagged),
            searches: searches.map(|(text, in_names)| (Finder::new(&fold_case(text)).into_owned(), in_names)).collect(),
            attributes,
        })
    }

    /// False only if the selector has a keyword, and the chunk's filter shows that none of its keys contains it.
    fn may_match(&self, chunk: &Chunk) -> bool {
        self.searches.iter().all(|(text, in_names)| *in_names || chunk.may_have_key_with(text))
    }

    /// The chunks that may match. All are tested in one pass, so that the processor can fetch their filters from memory
    /// at the same time.
    fn candidates<'a>(&self, chunks: &'a [Chunk]) -> impl Iterator<Item = &'a Chunk> + use<'a> {
        let wanted = Vec::from_iter(chunks.iter().map(|chunk| self.may_match(chunk)));
        chunks.iter().zip(wanted).filter_map(|(chunk, is_wanted)| is_wanted.then_some(chunk))
    }

    /// Uses `&` rather than `&&` to avoid branches, since statuses follow no pattern that a processor could predict.
    fn matches_row(&self, row: &Row) -> bool {
        self.status.is_none_or(|status| row.status == status)
            & self.enabled.is_none_or(|enabled| row.enabled == enabled)
            & self.product.is_none_or(|product| row.product == product)
            & (self.gateway.is_none() | (row.gateway == self.gateway))
            & self.tagged.as_ref().is_none_or(|tagged| row.tags.is_some_and(|tags| tagged[tags.index()]))
    }

    fn for_each_match(&self, chunk: &Chunk, mut visit: impl FnMut(usize)) {
        let check = |position: usize| {
            let has = |&(name, value): &(Symbol, _)| chunk.attribute(position, name) == value;
            if self.attributes.iter().all(has) && self.matches_row(&chunk.rows[position]) {
                visit(position);
            }
        };
        match &self.searches[..] {
            [] => (0..chunk.rows.len()).for_each(check),
            [(text, false)] => chunk.search_keys(text, check),
            searches => {
                // For each row, how many of the searches it has passed.
                let mut passed = [0; MAX_ROWS];
                for (number, (text, in_names)) in (0u8..).zip(searches) {
                    let mut pass = |position: usize| passed[position] += u8::from(passed[position] == number);
                    if chunk.may_have_key_with(text) {
                        chunk.search_keys(text, &mut pass);
                    }
                    if *in_names {
                        chunk.names.search(text, pass);
                    }
                }
                (0..chunk.rows.len()).filter(|&row| usize::from(passed[row]) == searches.len()).for_each(check);
            }
        }
    }

    fn count(&self, chunk: &Chunk) -> usize {
        let mut count = 0;
        match (&self.tagged, self.product.or(self.gateway), self.enabled, self.status) {
            _ if !self.searches.is_empty() || !self.attributes.is_empty() => self.for_each_match(chunk, |_| count += 1),
            (None, None, None, None) => count = chunk.rows.len(),
            (None, None, None, Some(status)) => count = chunk.count(status),
            _ => count = chunk.rows.iter().filter(|row| self.matches_row(row)).count(),
        }
        count
    }
}

/// The symbol that a row must have: `Some(None)` if the selector does not ask for one, and `None` if no device can
/// match.
fn required_symbol(interner: &Interner<Key>, name: &Option<Key>) -> Option<Option<Symbol>> {
    name.as_ref().map_or(Some(None), |name| interner.find(name).map(Some))
}
