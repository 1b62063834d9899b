//! The packed form of alarms, which takes a quarter of the memory of their JSON and its indexes. It starts with a zero,
//! which tells it from the text that formats 1 and 2 have in the same places.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::record::{Alarm, AlarmLifecycle};
use super::route::Told;
use super::trigger::AlarmTrigger;
use crate::model::{Key, Millis, Reason};
use crate::redis::{StoreError, StoreResult};

const MARK: u8 = 0;

/// An alarm without its device. The order of these fields, and of the variants of the enums, is part of the stored
/// format. Times are counted from `since`.
#[derive(Serialize, Deserialize)]
struct Packed<'a> {
    id: &'a str,
    rule: &'a str,
    level: &'a str,
    trigger: AlarmTrigger,
    product: &'a str,
    reason: Reason,
    since: Millis,
    seq: u64,
    tags: Vec<&'a str>,
    gateway: Option<&'a str>,
    scene: Option<&'a str>,
    raised_at: Option<Millis>,
    due: Option<Millis>,
    notified: Option<(Millis, Vec<(&'a str, &'a str)>)>,
    /// The JSON of the rest of the lifecycle, which is blank for most alarms. New fields go there.
    rest: String,
}

pub fn is_packed(stored: &[u8]) -> bool {
    stored.first() == Some(&MARK)
}

/// The open alarms of one device. It is empty if there are none.
pub fn pack_open<'a>(alarms: impl Iterator<Item = &'a Alarm>) -> Vec<u8> {
    let packed = Vec::from_iter(alarms.map(Packed::of));
    if packed.is_empty() { Vec::new() } else { encode(&packed) }
}

pub fn unpack_open(device: &Key, stored: &[u8]) -> StoreResult<Vec<Alarm>> {
    let packed: Vec<Packed> = decode(stored)?;
    let mut alarms = Vec::with_capacity(packed.len());
    for alarm in packed {
        alarms.push(alarm.into_alarm(device)?);
    }
    Ok(alarms)
}

pub fn pack_closed(alarm: &Alarm) -> Vec<u8> {
    encode(&(alarm.device.as_str(), Packed::of(alarm)))
}

/// Reads one alarm that is stored under its id, in either form.
pub fn unpack_record(stored: &[u8]) -> StoreResult<Alarm> {
    if !is_packed(stored) {
        return serde_json::from_slice(stored).map_err(|_| StoreError::malformed("alarm"));
    }
    let (device, packed): (&str, Packed) = decode(stored)?;
    packed.into_alarm(&Key::trusted(device))
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.push(MARK);
    postcard::to_extend(value, bytes).expect("a vector has room")
}

fn decode<'a, T: Deserialize<'a>>(stored: &'a [u8]) -> StoreResult<T> {
    postcard::from_bytes(&stored[1..]).map_err(|_| StoreError::malformed("alarm"))
}

impl<'a> Packed<'a> {
    fn of(alarm: &'a Alarm) -> Self {
        let Alarm { id, rule, level, trigger, device: _, product, reason, since, seq, tags, gateway, scene, lifecycle } =
            alarm;
        let rest = AlarmLifecycle {
            raised_at: None,
            due: None,
            notified: None,
            ack: lifecycle.ack.clone(),
            paging: lifecycle.paging.clone(),
            cause: lifecycle.cause.clone(),
            silence: lifecycle.silence.clone(),
            covered_by: lifecycle.covered_by.clone(),
            ..*lifecycle
        };
        let told = |told: &'a Told| told.iter().map(|(recipient, delivery)| (&**recipient, &**delivery)).collect();
        Self {
            id,
            rule,
            level,
            trigger: *trigger,
            product,
            reason: *reason,
            since: *since,
            seq: *seq,
            tags: tags.iter().map(CompactString::as_str).collect(),
            gateway: gateway.as_deref(),
            scene: scene.as_deref(),
            raised_at: lifecycle.raised_at.map(|at| at - since),
            due: lifecycle.due.map(|at| at - since),
            notified: lifecycle.notified.as_ref().map(|(at, recipients)| (at - since, told(recipients))),
            rest: match rest == AlarmLifecycle::default() {
                true => String::new(),
                false => serde_json::to_string(&rest).expect("a lifecycle is plain JSON"),
            },
        }
    }

    fn into_alarm(self, device: &Key) -> StoreResult<Alarm> {
        let Self { trigger, reason, since, seq, .. } = self;
        let rest = match self.rest.as_str() {
            "" => AlarmLifecycle::default(),
            json => serde_json::from_str(json).map_err(|_| StoreError::malformed("alarm"))?,
        };
        let told =
            |told: Vec<(&str, &str)>| told.into_iter().map(|(who, delivery)| (who.into(), delivery.into())).collect();
        Ok(Alarm {
            id: self.id.into(),
            rule: Key::trusted(self.rule),
            level: self.level.into(),
            device: device.clone(),
            product: Key::trusted(self.product),
            tags: self.tags.into_iter().map(Into::into).collect(),
            gateway: self.gateway.map(Key::trusted),
            scene: self.scene.map(Key::trusted),
            lifecycle: AlarmLifecycle {
                raised_at: self.raised_at.map(|at| since + at),
                due: self.due.map(|at| since + at),
                notified: self.notified.map(|(at, recipients)| (since + at, told(recipients))),
                ..rest
            },
            trigger,
            reason,
            since,
            seq,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_with_every_field_survives_both_packed_forms() {
        let json = r#"{"id": "1", "rule": "r", "level": "危", "trigger": "neverSeen", "device": "d 1", "product": "p",
            "reason": "lease", "since": 1000, "seq": 7, "tags": ["a", "b"], "gateway": "g", "scene": "s", "raised_at": 900,
            "ended": [3000, "disabled"], "ack": {"at": 1, "by": "x\n", "comment": null}, "told": [1200, {"c": "msg_1"}],
            "paging": {"paged_at": 5}, "cause": "c", "silence": "q", "cover": "2", "covers": true, "grace": 1, "held": 2,
            "waits": 3, "due": 4000}"#;
        let alarm = unpack_record(json.as_bytes()).unwrap();
        assert_eq!(unpack_record(&pack_closed(&alarm)).unwrap(), alarm);
        let alarms = [Alarm { lifecycle: AlarmLifecycle::default(), ..alarm.clone() }, alarm];
        assert_eq!(unpack_open(&alarms[0].device, &pack_open(alarms.iter())).unwrap(), alarms);
    }

    #[test]
    fn the_variants_keep_their_stored_numbers() {
        use {AlarmTrigger as T, Reason::*};
        let triggers = [T::Online, T::Offline, T::Unstable, T::NeverSeen, T::Blind];
        let reasons = [
            Registered, Deleted, Disabled, Report, Connect, Retained, Snapshot, Timeout, Lease, Disconnect, Gateway,
            Flapping, Settled,
        ];
        assert_eq!(encode(&triggers)[1..], Vec::from_iter(0..5));
        assert_eq!(encode(&reasons)[1..], Vec::from_iter(0..13));
    }
}
