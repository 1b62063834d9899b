//! Stores a burst of messages for the broker as a few entries of the outbox, so that a large outage does not cost
//! several writes for each device.
//!
//! A *bundle* waits in the queue like one delivery, and leaves it in one step if the broker takes all its members. As soon
//! as anything else happens to one of them, `unbundle` in `lua/lib/outbox.lua` replaces the bundle with ordinary entries.
//! Lists and counts show the members, so users never see a bundle.
//!
//! Its stored form is the number of members, and then the JSON of each on a line. A member's id is that of the bundle
//! with another prefix, followed by the member's index as three hex digits.

use foldhash::HashMap;

use super::channels::MQTT_ENDPOINT;
use super::delivery::Delivery;
use super::store::DELIVERIES_PER_CALL;
use crate::redis::UnitOfWork;

const PREFIX: &str = "bundle_";
const MEMBER_PREFIX: &str = "msg_";
const INDEX_DIGITS: usize = 3;
/// Fewer deliveries than this are stored one by one.
const MIN_MEMBERS: usize = 20;

/// Collects the messages for the broker that one unit of work posts.
#[derive(Default)]
pub struct Bundler(Vec<Bundle>);

struct Bundle {
    /// What its id and those of its members have after their prefixes.
    name: String,
    members: usize,
    /// A line break comes before each member.
    lines: Vec<u8>,
}

impl Bundler {
    /// The id that the next delivery must have.
    pub fn next_id(&mut self) -> String {
        let bundle = self.with_room();
        member_id(&bundle.name, bundle.members)
    }

    pub fn add(&mut self, delivery: &Delivery) {
        debug_assert_eq!((&delivery.id, &*delivery.request.endpoint()), (&self.next_id(), MQTT_ENDPOINT));
        let bundle = self.with_room();
        bundle.members += 1;
        bundle.lines.push(b'\n');
        serde_json::to_writer(&mut bundle.lines, delivery).expect("writing to memory cannot fail");
    }

    /// Whether there are enough deliveries to be worth a bundle.
    pub fn is_burst(&self) -> bool {
        self.0.first().is_some_and(|first| first.members >= MIN_MEMBERS)
    }

    pub fn post(self, may_bundle: bool, transaction: &mut UnitOfWork) {
        for Bundle { name, members, lines } in self.0 {
            if may_bundle && members >= MIN_MEMBERS {
                let stored = [members.to_string().as_bytes(), &lines].concat();
                transaction.post(&[PREFIX, &name].concat(), MQTT_ENDPOINT, &stored);
                continue;
            }
            for (index, json) in lines.split(|&byte| byte == b'\n').skip(1).enumerate() {
                transaction.post(&member_id(&name, index), MQTT_ENDPOINT, json);
            }
        }
    }

    fn with_room(&mut self) -> &mut Bundle {
        if self.0.last().is_none_or(|last| last.members == DELIVERIES_PER_CALL) {
            let name = format!("{:017x}", rand::random::<u128>() >> 60);
            self.0.push(Bundle { name, members: 0, lines: Vec::new() });
        }
        self.0.last_mut().expect("there is one now")
    }
}

fn member_id(name: &str, index: usize) -> String {
    format!("{MEMBER_PREFIX}{name}{index:0INDEX_DIGITS$x}")
}

pub(super) fn is_bundle(id: &str) -> bool {
    id.starts_with(PREFIX)
}

/// The id of the bundle that a delivery is in, if it is in any, and its index there.
pub(super) fn locate(id: &str) -> Option<(String, usize)> {
    let rest = id.strip_prefix(MEMBER_PREFIX)?;
    let (name, index) = rest.split_at_checked(rest.len().checked_sub(INDEX_DIGITS)?)?;
    Some(([PREFIX, name].concat(), usize::from_str_radix(index, 16).ok()?))
}

/// The ids of the deliveries that an entry of the outbox stands for. A bundle that is not in `sizes` gives none.
pub(super) fn ids_newest_first(entry: &str, sizes: &HashMap<String, usize>) -> Vec<String> {
    match entry.strip_prefix(PREFIX) {
        Some(name) => (0..sizes.get(entry).copied().unwrap_or(0)).rev().map(|index| member_id(name, index)).collect(),
        None => vec![entry.to_owned()],
    }
}

/// The JSON of each member of a stored bundle.
pub(super) fn members(stored: &str) -> impl Iterator<Item = &str> {
    stored.split('\n').skip(1)
}
