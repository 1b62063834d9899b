//! Walks a hash of any size without holding Redis up.

use fred::prelude::{Key, Value};

use super::client::Lane;
use super::{Store, StoreResult};

const FIELDS_PER_CALL: i64 = 2000;

impl Store {
    /// A field that changes meanwhile may be seen in either state, or twice.
    pub(super) async fn scan(
        &self,
        hash: Key,
        mut visit: impl FnMut(&str, &str) -> StoreResult<()>,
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
    pub(super) async fn scan_step(
        &self,
        hash: Key,
        cursor: String,
        count: i64,
        mut visit: impl FnMut(&str, &str) -> StoreResult<()>,
    ) -> StoreResult<String> {
        let arguments = [cursor.into(), "COUNT".into(), count.into()];
        let (next, found): (String, Value) = self.0.redis.command(Lane::Bulk, "HSCAN", hash, arguments).await?;
        // Read from the end, since fred may have put an item in front: see `script.rs`.
        for pair in found.into_array().rchunks_exact(2) {
            visit(&pair[0].as_str().unwrap_or_default(), &pair[1].as_str().unwrap_or_default())?;
        }
        Ok(next)
    }

    pub(super) async fn scan_all(&self, hash: Key) -> StoreResult<Vec<(String, String)>> {
        let mut fields = Vec::new();
        let keep = |field: &str, value: &str| {
            fields.push((field.to_owned(), value.to_owned()));
            Ok(())
        };
        self.scan(hash, keep).await?;
        Ok(fields)
    }
}
