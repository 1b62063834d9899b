//! The types that every other module shares. They are plain data and do no I/O.
//!
//! A message from or about a device is decoded into a [`Signal`]. The store applies the signal to the device's
//! [`Record`], and logs each resulting change as an [`Event`], on which the features act. Devices, products and rules
//! are named by a [`Key`].

mod activity;
mod alias;
mod attributes;
mod details;
mod digest;
mod duration;
mod event;
mod key;
mod key_hash;
mod language;
mod learner;
#[cfg(test)]
mod learner_tests;
mod product;
mod record;
mod rhythm;
mod schedule;
mod selector;
mod serde_helpers;
mod signal;
mod text;
mod timeout;
mod token;

pub use activity::Activity;
pub use alias::{Alias, fold_hex};
pub use attributes::Attributes;
pub use details::{Details, EntryVersion, Registration};
pub use digest::hex_digest;
pub use duration::{ConnectionLease, DurationMs};
pub use event::{Event, EventId, EventKind};
pub use key::{InvalidKey, Key, is_unprintable};
pub use key_hash::key_hash;
pub use language::Language;
pub use learner::{LEARNER, Learner};
pub use product::{DEFAULT_PRODUCT, Product, Property, PropertyType};
pub use record::{Presence, Reason, Record, Status, TimeoutSource};
pub use rhythm::{Basis, Learning, Rhythm, typical_timeout};
#[cfg(test)]
pub use schedule::tests as schedule_samples;
pub use schedule::{LocalDate, Schedule, Window, Zone};
pub use selector::{ATTRIBUTE_PREFIX, Candidate, Labels, Selector};
pub use serde_helpers::flattened;
pub use signal::{
    BATCH_ID_PREFIX, ConnectionDoubt, DEFAULT_MODULE, Evidence, MAX_NOTE_TEXT, Note, Payload, Refusal, RetainFlag,
    Signal,
};
pub use text::{affects_layout, fold_case};
pub use timeout::{AutoTimeout, Timeout};
pub use token::random_token;

/// Unix time in milliseconds.
pub type Millis = i64;

/// The time on this machine. Deadlines never use it: they run on Redis's clock.
pub fn now() -> Millis {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}
