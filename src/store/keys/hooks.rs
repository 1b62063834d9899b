//! The keys of rules, alarms, scenes and the outbox. They share a slot, so that a change and the
//! messages that tell of it are written in one step.

use fred::types::Key;

/// A hash of each kind of rule to its revision.
pub const RULE_REVISIONS: Key = Key::from_static_str("presenced:{hooks}:rule-revisions");

/// A hash of names to JSON.
pub fn rules(kind: &str) -> Key {
    format!("presenced:{{hooks}}:rules:{kind}").into()
}
