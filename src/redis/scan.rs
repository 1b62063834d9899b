//! Reads hashes and sorted sets of any size in steps, so that no single call blocks Redis for long.

use std::collections::BTreeSet;

use fred::prelude::{Key, Value};

use super::client::{Priority, Redis};
use super::error::{StoreError, StoreResult};
use super::script::{Script, script};

static NEWEST: Script = script!([], "lua/newest.lua");

const FIELDS_PER_CALL: i64 = 2000;

impl Redis {
    /// Visits every field of a hash. A field that changes during the scan may be seen with either value, or twice.
    pub async fn scan(&self, hash: Key, mut visit: impl FnMut(&str, &str) -> StoreResult<()>) -> StoreResult<()> {
        self.scan_bytes(hash, |field, value| visit(field, str::from_utf8(value).unwrap_or_default())).await
    }

    /// Like [`Redis::scan`], for a hash whose values need not be text.
    pub async fn scan_bytes(
        &self,
        hash: Key,
        mut visit: impl FnMut(&str, &[u8]) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let mut cursor = "0".to_owned();
        loop {
            cursor = self.scan_step(hash.clone(), cursor, FIELDS_PER_CALL, &mut visit).await?;
            if cursor == "0" {
                return Ok(());
            }
        }
    }

    /// Visits about `count` fields, and gives the next cursor.
    pub async fn scan_step(
        &self,
        hash: Key,
        cursor: String,
        count: i64,
        mut visit: impl FnMut(&str, &[u8]) -> StoreResult<()>,
    ) -> StoreResult<String> {
        let arguments = [cursor.into(), "COUNT".into(), count.into()];
        let (next, found): (String, Value) = self.command(Priority::Bulk, "HSCAN", hash, arguments).await?;
        // Pairs are taken from the end, because fred may have inserted an item at the front. `script.rs` says when
        // fred alters an array.
        for pair in found.into_array().rchunks_exact(2) {
            visit(&pair[0].as_str().unwrap_or_default(), pair[1].as_bytes().unwrap_or_default())?;
        }
        Ok(next)
    }

    /// The names on all primaries that match a pattern and are `wanted`.
    pub async fn key_names(&self, pattern: &str, wanted: impl Fn(&str) -> bool) -> StoreResult<BTreeSet<String>> {
        let (mut names, count) = (BTreeSet::new(), FIELDS_PER_CALL.to_string());
        for primary in self.primaries() {
            let mut cursor = "0".to_owned();
            loop {
                let found: Vec<String>;
                (cursor, found) = primary.bulk.query("SCAN", &[&cursor, "MATCH", pattern, "COUNT", &count]).await?;
                names.extend(found.into_iter().filter(|name| wanted(name)));
                if cursor == "0" {
                    break;
                }
            }
        }
        Ok(names)
    }

    pub async fn scan_all(&self, hash: Key) -> StoreResult<Vec<(String, String)>> {
        let mut fields = Vec::new();
        let keep = |field: &str, value: &str| {
            fields.push((field.to_owned(), value.to_owned()));
            Ok(())
        };
        self.scan(hash, keep).await?;
        Ok(fields)
    }

    /// Treats `sets` as one list, with each sorted set in descending order of score. Returns one page of that list,
    /// and its total length.
    pub async fn newest(&self, sets: &[Key], skip: usize, size: usize) -> StoreResult<(Vec<String>, usize)> {
        if sets.is_empty() {
            return Ok((Vec::new(), 0));
        }
        let bounds = [skip, size].map(|number| number.to_string().into());
        let mut members: Vec<String> = self.eval(Priority::Bulk, &NEWEST, sets.to_vec(), bounds.into()).await?;
        let total = members.remove(0).parse().map_err(|_| StoreError::malformed("list"))?;
        Ok((members, total))
    }
}
