//! Finds devices in the index, always in the order of their keys.

use compact_str::CompactString;
use foldhash::HashSet;
use memchr::memmem::Finder;

use super::chunk::{Chunk, Row, fold};
use super::names::{Names, Number};
use super::{Entry, Index};
use crate::presence::{Key, Status};

/// A device matches if it meets every part that is given.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Filter {
    pub status: Option<Status>,
    pub product: Option<Key>,
    pub gateway: Option<Key>,
    pub tags: Vec<CompactString>,
    /// Anywhere in the key, in any case.
    pub keyword: Option<String>,
}

impl Index {
    pub fn each<'a>(&'a self, filter: &Filter, mut visit: impl FnMut(&'a str, Entry<'a>)) {
        self.scan(filter, |chunk, place| visit(chunk.key(place), self.entry(&chunk.rows[place])));
    }

    pub fn keys(&self, filter: &Filter) -> Vec<Key> {
        self.page(filter, 0, usize::MAX).0
    }

    /// Up to `size` matches after the first `skip`, and the number of all matches.
    pub fn page(&self, filter: &Filter, skip: usize, size: usize) -> (Vec<Key>, usize) {
        let (mut keys, mut total) = (Vec::new(), 0);
        self.scan(filter, |chunk, place| {
            if total >= skip && keys.len() < size {
                keys.push(Key::trusted(chunk.key(place)));
            }
            total += 1;
        });
        (keys, total)
    }

    /// Up to `size` keys of the whole fleet that come after `after`.
    pub fn keys_after(&self, after: &str, size: usize) -> Vec<Key> {
        self.statuses_after(after).take(size).map(|(key, _)| Key::trusted(key)).collect()
    }

    /// The devices whose keys come after `after`.
    pub fn statuses_after<'a>(&'a self, after: &str) -> impl Iterator<Item = (&'a str, Status)> {
        let rows = |chunk: &'a Chunk| chunk.rows.iter().enumerate().map(|(place, row)| (chunk.key(place), row.status));
        self.chunks[self.chunk_for(after)..].iter().flat_map(rows).skip_while(move |&(key, _)| key <= after)
    }

    /// Visits the devices behind any of `gateways`. It costs nothing if none of them is a gateway.
    pub fn children_of<'a, 'g>(
        &'a self,
        gateways: impl Iterator<Item = &'g str>,
        mut visit: impl FnMut(&'a str, Entry<'a>),
    ) {
        let gateways: HashSet<Number> = gateways.filter_map(|gateway| self.gateways.find(gateway)).collect();
        if !gateways.is_empty() {
            self.scan(&Filter::default(), |chunk, place| {
                if chunk.rows[place].gateway.is_some_and(|gateway| gateways.contains(&gateway)) {
                    visit(chunk.key(place), self.entry(&chunk.rows[place]));
                }
            });
        }
    }

    fn scan<'a>(&'a self, filter: &Filter, mut visit: impl FnMut(&'a Chunk, usize)) {
        let (Some(product), Some(gateway)) =
            (wanted(&self.products, &filter.product), wanted(&self.gateways, &filter.gateway))
        else {
            return;
        };
        let has_all = |tags: &Vec<CompactString>| filter.tags.iter().all(|tag| tags.contains(tag));
        let tagged = (!filter.tags.is_empty()).then(|| self.tag_sets.select(has_all));
        let matches = |row: &Row| {
            filter.status.is_none_or(|status| row.status == status)
                && product.is_none_or(|product| row.product == product)
                && (gateway.is_none() || row.gateway == gateway)
                && tagged.as_ref().is_none_or(|tagged| row.tags.is_some_and(|tags| tagged[tags.index()]))
        };
        let keyword = filter.keyword.as_deref().map(fold).unwrap_or_default();
        // A newline would match across two keys.
        if keyword.contains('\n') {
            return;
        }
        let finder = Finder::new(&keyword);
        for chunk in &self.chunks {
            let mut check = |place: usize| {
                if matches(&chunk.rows[place]) {
                    visit(chunk, place);
                }
            };
            if keyword.is_empty() { (0..chunk.rows.len()).for_each(check) } else { chunk.search(&finder, &mut check) }
        }
    }
}

/// The number that a row must have, if any; `None` if no device can match.
fn wanted(names: &Names<Key>, name: &Option<Key>) -> Option<Option<Number>> {
    name.as_ref().map_or(Some(None), |name| names.find(name).map(Some))
}
