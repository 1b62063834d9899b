//! Copies the Redis keys that a backup holds besides the devices, as they are.

use anyhow::bail;
use serde::{Deserialize, Serialize};

use super::file::{Binary, Line, Writer};
use crate::redis::{Priority, Redis, Value};

/// The prefixes of the keys' names, after `presenced:` and the hash tag.
///
/// Alarms, incidents, scene runs, batches and deliveries are left out. They are work in progress, whose many keys could
/// not be read consistently beside a running daemon.
const COPIED: [&str; 9] =
    ["rules:", "rule-revisions", "product", "ota:", "availability", "gaps", "series:", "timelines", "trail"];
const ITEMS_PER_CALL: i64 = 1000;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    String,
    List,
    Hash,
    Zset,
}

/// Some of the content of one key.
#[derive(Serialize, Deserialize)]
pub struct KeyPart {
    name: String,
    kind: Kind,
    /// For a hash, each field and its value in turn. For a sorted set, each member and its score.
    items: Vec<Binary>,
}

pub async fn copy_out(redis: &Redis, file: &mut Writer) -> anyhow::Result<()> {
    let is_copied =
        |name: &str| name.split_once("}:").is_some_and(|(_, rest)| COPIED.iter().any(|it| rest.starts_with(it)));
    for name in redis.key_names("presenced:{*", is_copied).await? {
        let call = |command, arguments: Vec<Value>| {
            redis.command::<Value>(Priority::Bulk, command, name.as_str().into(), arguments)
        };
        let mut write = |kind, items: Vec<Value>| {
            let items = Vec::from_iter(items.into_iter().filter_map(Value::into_bytes).map(Binary));
            if items.is_empty() { Ok(()) } else { file.write(&Line::Key(KeyPart { name: name.clone(), kind, items })) }
        };
        let (kind, scan) = match call("TYPE", Vec::new()).await?.as_str().as_deref() {
            Some("hash") => (Kind::Hash, "HSCAN"),
            Some("zset") => (Kind::Zset, "ZSCAN"),
            Some("string") => {
                write(Kind::String, vec![call("GET", Vec::new()).await?])?;
                continue;
            }
            Some("list") => {
                write(Kind::List, call("LRANGE", vec![0.into(), (-1).into()]).await?.into_array())?;
                continue;
            }
            Some("none") => continue,
            _ => bail!("cannot copy {name}, which is of an unexpected type"),
        };
        let mut cursor = String::from("0");
        loop {
            let found: Value;
            (cursor, found) =
                call(scan, vec![cursor.into(), "COUNT".into(), ITEMS_PER_CALL.into()]).await?.convert()?;
            // fred may have inserted an item at the front: see `Redis::scan_step`.
            let mut items = found.into_array();
            write(kind, items.split_off(items.len() % 2))?;
            if cursor == "0" {
                break;
            }
        }
    }
    Ok(())
}

/// It is idempotent, so a restore that was cut short can be run again.
pub async fn copy_in(redis: &Redis, KeyPart { name, kind, items }: KeyPart) -> anyhow::Result<()> {
    let mut items = Vec::from_iter(items.into_iter().map(|Binary(bytes)| Value::from(bytes)));
    let command = match kind {
        Kind::String => "SET",
        Kind::Hash => "HSET",
        Kind::Zset => {
            items.reverse();
            "ZADD"
        }
        Kind::List => {
            redis.command::<Value>(Priority::Bulk, "DEL", name.as_str().into(), []).await?;
            "RPUSH"
        }
    };
    Ok(redis.command::<Value>(Priority::Bulk, command, name.into(), items).await.map(drop)?)
}
