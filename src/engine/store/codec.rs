//! Parses the tab-separated lines that the scripts write. `lua/lib/record.lua` describes a record's fields.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::StoredDevice;
use crate::model::{
    Basis, DurationMs, EntryVersion, Event, EventId, EventKind, Key, Learning, Millis, Presence, Record, Rhythm,
    Timeout, TimeoutSource,
};
use crate::redis::{StoreError, StoreResult};

/// Parses a value of the records hash, which may end in a rhythm. That is binary, and starts with a zero.
pub fn stored_record(stored: &[u8]) -> StoreResult<Record> {
    let line = &stored[..memchr::memchr(0, stored).unwrap_or(stored.len())];
    record(str::from_utf8(line).map_err(|_| StoreError::malformed("record"))?)
}

fn record(line: &str) -> StoreResult<Record> {
    let parse = || {
        let [flags, seq, since, reason, _seen, _span, product, _timeout, gateway, link, _rest] = fields(line)?;
        Some(Record {
            product: Key::trusted(product),
            reachable: flags.contains('r'),
            flapping: flags.contains('f'),
            marked_unstable: flags.contains('m'),
            enabled: !flags.contains('d'),
            connected: !link.is_empty(),
            seq: seq.parse().ok()?,
            since: since.parse().ok()?,
            reason: variant(reason)?,
            gateway: (!gateway.is_empty()).then(|| Key::trusted(gateway)),
            gateway_is_assigned: flags.contains('a'),
        })
    };
    parse().ok_or_else(|| StoreError::malformed("record"))
}

/// `id` gives the event's position in the log. Its checksum is computed here.
pub fn event(line: &str, id: EventId) -> StoreResult<Event> {
    let parse = || {
        let [kind, device, reason, due, extra, rest] = fields(line)?;
        let kind = variant(kind)?;
        let (note, details) = match kind {
            _ if extra.is_empty() => (None, None),
            EventKind::Note => (Some(serde_json::from_str(extra).ok()?), None),
            _ => (None, Some(serde_json::from_str(extra).ok()?)),
        };
        Some(Event {
            id: EventId { check: crc32fast::hash(line.as_bytes()), ..id },
            device: Key::trusted(device),
            reason: variant(reason)?,
            due: due.parse().ok(),
            record: record(rest).ok()?,
            kind,
            details,
            note,
        })
    };
    parse().ok_or_else(|| StoreError::malformed("event"))
}

/// Parses a line that `describe` in `lua/lib/entry.lua` wrote.
pub fn inspected(line: &str) -> StoreResult<StoredDevice> {
    inspected_at(line, 0, -1)
}

/// Parses a line from `lua/inspect.lua`, which ran at `now` and found `ttl` on the device's status key. If the line
/// starts with `?`, the script has left the last report's time and the deadline to be worked out here.
pub fn inspected_at(line: &str, now: Millis, ttl: Millis) -> StoreResult<StoredDevice> {
    let parse = || {
        let [last_seen, deadline, timeout, source, setting, summary, details, rest] = fields(line)?;
        let [_flags, _seq, _since, _reason, seen, span, product, own_timeout, gateway, _rest] = fields(rest)?;
        let record = record(rest).ok()?;
        let (last_seen, deadline) = match (last_seen, seen.parse().ok().map(|seen: Millis| record.since + seen)) {
            // This must equal what `catch_up` and `deadline_of` in `lua/lib/timing.lua` give for a plain device.
            ("?", Some(seen)) if record.reachable => {
                let span: Millis = span.parse().ok()?;
                let seen = seen.max(now + ttl - span).min(now);
                (Some(seen), Some(seen + span))
            }
            ("?", seen) => (seen, None),
            _ => (last_seen.parse().ok(), deadline.parse().ok()),
        };
        let (timeout_source, basis) = match source {
            "learned" => (TimeoutSource::Learned, Basis::Device),
            "peers" => (TimeoutSource::Learned, Basis::Product),
            fixed => (variant(fixed)?, Basis::Fixed),
        };
        let learning = Timeout::from_stored(setting).zip(Rhythm::from_summary(summary));
        let presence = Presence {
            record,
            last_seen,
            deadline,
            timeout: DurationMs::from_millis(timeout.parse().ok()?),
            own_timeout: Timeout::from_stored(own_timeout),
            learning: learning.map(|(setting, rhythm)| Box::new(Learning { setting, basis, rhythm })),
            timeout_source,
        };
        // This must equal what `entry_version` gives in that file.
        let Record { enabled, gateway_is_assigned, .. } = presence.record;
        let (disabled, gateway) = (if enabled { "" } else { "d" }, if gateway_is_assigned { gateway } else { "" });
        let version = EntryVersion([product, own_timeout, disabled, gateway, details].join("\t"));
        Some(StoredDevice { presence, details: serde_json::from_str(details).ok()?, version })
    };
    parse().ok_or_else(|| StoreError::malformed("record"))
}

/// Parses device keys, one on each line. Scripts return them this way because one string is far cheaper than an array
/// of strings.
pub fn keys(lines: &str) -> Vec<Key> {
    lines.split_terminator('\n').map(Key::trusted).collect()
}

/// Parses a variant of an enum from its serialized name.
pub fn variant<'de, T: Deserialize<'de>>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(name)).ok()
}

/// Splits a line at tabs into `N` fields. The last field holds the rest of the line.
pub fn fields<const N: usize>(line: &str) -> Option<[&str; N]> {
    // A plain loop is faster than `split` for fields this short.
    let (mut fields, mut rest) = ([""; N], line);
    for field in &mut fields[..N - 1] {
        let end = rest.bytes().position(|byte| byte == b'\t')?;
        (*field, rest) = (&rest[..end], &rest[end + 1..]);
    }
    fields[N - 1] = rest;
    Some(fields)
}
