//! The Redis keys of alarms.

use crate::notify::key;
use crate::redis::RedisKey;

/// A hash of the timer's progress: the cutoff and unfinished notifications of its pass, and the revisions last applied.
/// It also counts the entries that have been added to [`ALARM_CHANGES`], and the packed alarms that are firing.
pub const ALARM_STATE: RedisKey = key!("alarms:state");
/// A hash of ids to alarms. It has those that are closed, and the open ones that are stored as JSON.
pub const ALARMS: RedisKey = key!("alarms:records");
/// A hash of each device to its open alarms, packed. Before format 3 it has a random version, which changes with every
/// write, followed by the ids of the alarms.
pub const ALARMS_OPEN: RedisKey = key!("alarms:open");
/// This and the next two are sorted sets of `<id>\t<device>`, scored by when the alarm was raised, resolved or is due.
/// Packed alarms are not in the first.
pub const ALARMS_FIRING: RedisKey = key!("alarms:firing");
pub const ALARMS_RESOLVED: RedisKey = key!("alarms:resolved");
pub const ALARMS_DUE: RedisKey = key!("alarms:due");
/// A sorted set like [`ALARMS_DUE`] whose members have many alarms that fall due together, one on each line. An alarm
/// stays in its member when its time changes, so it is due only if its record says so too.
pub const ALARMS_DUE_TOGETHER: RedisKey = key!("alarms:due-together");
/// The resolved alarms by device: `<device>\t<id>`, sorted lexically.
pub const ALARMS_PAST: RedisKey = key!("alarms:past");
/// `<id of a gateway's alarm>\t<id>\t<device>` for each alarm that a gateway's alarm covers, sorted lexically. The
/// id of an incident's hold can stand in the first place too.
pub const ALARMS_COVERED: RedisKey = key!("alarms:covered");
/// A set of gateways' alarms and holds that have ended and still have entries in [`ALARMS_COVERED`].
pub const ALARMS_LIFTED: RedisKey = key!("alarms:lifted");
/// A hash from the name of a rule to the JSON of its backfill's progress.
pub const ALARM_BACKFILLS: RedisKey = key!("alarms:backfills");
/// A sorted set of rules, scored by when each sends its next notification.
pub const ALARM_GROUPS: RedisKey = key!("alarms:groups");
/// A hash from the id of each incident's hold to its JSON.
pub const ALARM_HOLDS: RedisKey = key!("alarms:holds");
/// A list with an entry for each of the latest commits: on lines, `<id>\t<device>` of the alarms whose summaries it changed.
pub const ALARM_CHANGES: RedisKey = key!("alarms:changes");
/// A hash from each rule to the size and the length of its latest groups. See `lua/group.lua`.
pub const ALARM_STORMS: RedisKey = key!("alarms:storms");
/// A hash from each daemon's name to the JSON of what it needs to resolve its pages from memory after a restart.
pub const ALARMS_BLIND: RedisKey = key!("alarms:blind");
/// A hash from the id of each message that a receiver keeps open to the JSON of its counts.
pub const ALARM_MESSAGES: RedisKey = key!("alarms:messages");
