//! The devices of a run, and what is registered about them.

use serde_json::{Value, json};

use super::TIMEOUT;
use super::site::{Site, pages};
use crate::rig::{PRODUCT, fleet};

/// One device in this many never dies.
const STEADY: usize = 3;
const TOGETHER: usize = 12;
/// The tag of the devices that never die by chance. Among them, a site that fails stands out.
pub const MONITORED: &str = "monitored";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Qos0,
    Qos1,
    /// They send births and wills, and never report.
    Connected,
    /// They report at QoS 1 from one site, and all die and return at once.
    Together,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Qos0, Self::Qos1, Self::Connected, Self::Together];

    /// How their keys start.
    pub fn prefix(self) -> &'static str {
        ["qos0", "qos1", "connected", "together"][self as usize]
    }
}

pub struct Member {
    pub key: String,
    pub kind: Kind,
    pub mortal: bool,
    learns: bool,
    attributes: Value,
}

/// A third of `size` for each kind, and the one site that fails. Half of those that report learn their timeout.
pub fn roster(size: usize) -> Vec<Member> {
    let of_kind = |kind: Kind| {
        let is_together = kind == Kind::Together;
        let keys = fleet(kind.prefix(), if is_together { TOGETHER } else { size / 3 });
        keys.into_iter().enumerate().map(move |(index, key)| Member {
            kind,
            mortal: is_together || index % STEADY != 0,
            learns: kind != Kind::Connected && index % 2 == 0,
            attributes: json!({"site": if is_together { "failing".into() } else { format!("s{}", index % 5) }, "serial": key}),
            key,
        })
    };
    Kind::ALL.into_iter().flat_map(of_kind).collect()
}

pub fn register(site: &Site, roster: &[Member]) {
    // The lower bound is the fixed timeout, so one rule tells whether any offline event was early.
    let auto = format!("auto min={}s max={}s", TIMEOUT.as_secs(), 2 * TIMEOUT.as_secs());
    let entry = |member: &Member| {
        let tags = Vec::from_iter((!member.mortal || member.kind == Kind::Together).then_some(MONITORED));
        let Member { key, attributes, .. } = member;
        let timeout = member.learns.then_some(&auto);
        json!({"deviceKey": key, "productKey": PRODUCT, "tags": tags, "attributes": attributes, "timeout": timeout})
    };
    site.daemons[0].post("/devices", roster.iter().map(entry).collect());
}

/// Attributes that a daemon has lost, and timeouts of steady devices that are not learned or are out of bounds.
pub fn damage(site: &Site, roster: &[Member]) -> Vec<String> {
    let mut damage = Vec::new();
    for daemon in &site.daemons {
        let listed = pages(daemon, "/devices?").unwrap_or_default();
        let is_intact = |member: &&Member| {
            listed.iter().any(|device| device["deviceKey"] == *member.key && device["attributes"] == member.attributes)
        };
        damage.extend(roster.iter().filter(|m| !is_intact(m)).map(|m| format!("{} has lost its attributes", m.key)));
    }
    let bounds = TIMEOUT.as_secs_f64()..=2.0 * TIMEOUT.as_secs_f64();
    for member in roster.iter().filter(|member| member.learns && !member.mortal) {
        let device = site.daemons[0].device(&member.key);
        let is_within_bounds = device["timeout"].as_f64().is_some_and(|timeout| bounds.contains(&timeout));
        if device["learning"]["trained"] != true || !is_within_bounds {
            damage.push(format!("no timeout is learned: {device}"));
        }
    }
    damage
}
