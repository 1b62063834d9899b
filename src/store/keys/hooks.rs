//! The keys of rules, alarms, scenes, upgrades and the outbox. They share a slot, so that a change
//! and the messages that tell of it are written in one step.

use fred::types::Key;

macro_rules! key {
    ($name:literal) => {
        Key::from_static_str(concat!("presenced:{hooks}:", $name))
    };
}

/// A hash of each kind of rule to its revision.
pub const RULE_REVISIONS: Key = key!("rule-revisions");
/// A hash of `<hook>:<partition>` to the last event that the hook acted on.
pub const MARKS: Key = key!("marks");

pub const OUTBOX_WAITING: Key = key!("outbox:waiting");
pub const OUTBOX_PARKED: Key = key!("outbox:parked");
/// In the order that `lua/lib/outbox.lua` takes them. It says what they hold.
pub const OUTBOX: [Key; 11] = [
    key!("outbox:state"),
    key!("outbox:deliveries"),
    key!("outbox:places"),
    key!("outbox:queues"),
    OUTBOX_WAITING,
    OUTBOX_PARKED,
    key!("outbox:errors"),
    key!("outbox:discarded"),
    key!("outbox:due"),
    key!("outbox:owners"),
    key!("outbox:troubles"),
];

/// A hash of what the timer of alarms is in the middle of.
pub const ALARM_STATE: Key = key!("alarms:state");
/// A hash of ids to JSON.
pub const ALARMS: Key = key!("alarms:records");
/// A hash of each device to a stamp, which changes with every write, and the ids of its unfinished alarms.
pub const ALARMS_OPEN: Key = key!("alarms:open");
/// Sorted sets of `<id>\t<device>`, by time.
pub const ALARMS_FIRING: Key = key!("alarms:firing");
pub const ALARMS_RESOLVED: Key = key!("alarms:resolved");
pub const ALARMS_DUE: Key = key!("alarms:due");
/// The resolved alarms again, as `<device>\t<id>` in the order of the text.
pub const ALARMS_PAST: Key = key!("alarms:past");
/// `<id of a gateway's alarm>\t<id>\t<device>` for each alarm that it covers, in the order of the text.
pub const ALARMS_COVERED: Key = key!("alarms:covered");
/// A set of gateways' alarms that have ended and still have entries in [`ALARMS_COVERED`].
pub const ALARMS_LIFTED: Key = key!("alarms:lifted");
/// A sorted set of rules, by when each sends what it is gathering.
pub const ALARM_GROUPS: Key = key!("alarms:groups");

/// A hash of each device to its waiting runs, as lines of JSON.
pub const RUNS: Key = key!("scenes:runs");
/// A sorted set of those devices, by when their first wait ends.
pub const RUNS_DUE: Key = key!("scenes:due");

/// A hash of each device that has told a version to JSON: its versions and its upgrades.
pub const FIRMWARE: Key = key!("ota:devices");
/// A hash of `<campaign's id>:<name>` to a count or a state of that campaign, and of `review` to how far that has got.
pub const OTA_BOARD: Key = key!("ota:board");

/// A hash of `[module, version]`, as JSON, to how many of a product's devices run it.
pub fn versions(product: &str) -> Key {
    format!("presenced:{{hooks}}:ota:versions:{product}").into()
}

/// A sorted set of `:<device>`, by time.
pub fn upgrades(campaign: &str, list: &str) -> Key {
    format!("presenced:{{hooks}}:ota:upgrades:{campaign}:{list}").into()
}

/// A hash of names to JSON.
pub fn rules(kind: &str) -> Key {
    format!("presenced:{{hooks}}:rules:{kind}").into()
}

/// Sorted sets of a scene's runs as JSON, by time: those that wait, and those that have ended.
pub fn runs(scene: &str) -> [Key; 2] {
    ["waiting", "ended"].map(|state| format!("presenced:{{hooks}}:scenes:{state}:{scene}").into())
}
