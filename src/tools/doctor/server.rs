//! Checks what one Redis server reports about itself: its version, eviction policy, persistence, memory and clock.

use std::ops::RangeInclusive;

use indicatif::{BinaryBytes, HumanCount};

use super::finding::Finding;
use crate::model::{DurationMs, Millis};
use crate::redis::ServerInfo;

const OLDEST_VERSION: [u32; 2] = [6, 2];
const TOLERATED_SKEW: Millis = 1000;
/// The most that a device takes in an outage with an alarm and a scene. `docs/performance.md` has the measurement.
const OUTAGE_BYTES: u64 = 500;
const MIB: u64 = 1 << 20;

/// `while_asked` spans this machine's time from sending the query to getting `info`, for comparing the clocks.
/// `devices` is this server's share of the fleet.
pub fn evaluate(info: &ServerInfo, while_asked: &RangeInclusive<Millis>, devices: u64) -> Vec<Finding> {
    let skew = clock(info.number("server_time_usec").map(|micros| (micros / 1000) as Millis), while_asked);
    let findings = version(info).into_iter().chain([eviction(info), persistence(info), memory(info, devices), skew]);
    let is_cluster_node = info.number("cluster_enabled") == Some(1);
    let named = |finding: Finding| Finding { detail: format!("{}: {}", info.address, finding.detail), ..finding };
    findings.map(|finding| if is_cluster_node { named(finding) } else { finding }).collect()
}

fn version(info: &ServerInfo) -> Option<Finding> {
    let version = info.get("redis_version")?;
    let is_old = version.split('.').filter_map(|part| part.parse::<u32>().ok()).lt(OLDEST_VERSION);
    is_old.then(|| {
        Finding::failure("version", format!("Redis {version} is too old"), "install Redis 6.2 or later, or Valkey")
    })
}

fn eviction(info: &ServerInfo) -> Finding {
    const CHECK: &str = "eviction";
    match info.eviction_policy() {
        Some(policy) => Finding::failure(
            CHECK,
            format!("with {policy}, a full Redis drops keys, and live devices are called offline"),
            "in redis.conf: maxmemory-policy noeviction",
        ),
        None if info.get("maxmemory_policy").is_some() => Finding::ok(CHECK, "no key is ever evicted"),
        None => Finding::unknown(CHECK, "the server does not tell its policy, which must be noeviction"),
    }
}

fn persistence(info: &ServerInfo) -> Finding {
    const CHECK: &str = "persistence";
    if ["aof_last_write_status", "rdb_last_bgsave_status"].iter().any(|field| info.get(field) == Some("err")) {
        return Finding::failure(
            CHECK,
            "the last write to disk failed",
            "free space in Redis's `dir`, and let Redis write there",
        );
    }
    match info.number("aof_enabled") {
        Some(0) => Finding::warning(
            CHECK,
            "a crash of Redis loses devices, rules and undelivered events, back to its last snapshot if it has one",
            "run CONFIG SET appendonly yes, and then add to redis.conf: appendonly yes",
        ),
        Some(_) => Finding::ok(CHECK, "writes go to the append-only file"),
        None => Finding::unknown(CHECK, "the server does not tell"),
    }
}

fn memory(info: &ServerInfo, devices: u64) -> Finding {
    const CHECK: &str = "memory";
    let cap = info.number("maxmemory").filter(|&bytes| bytes > 0);
    let limit = cap.or(info.number("total_system_memory")).filter(|&bytes| bytes > 0);
    let Some((used, limit)) = info.number("used_memory").zip(limit) else {
        return Finding::unknown(CHECK, "the server does not tell its limit");
    };
    let whose = if cap.is_some() { "maxmemory" } else { "the machine's memory" };
    let detail = format!("{} used of {} ({whose})", BinaryBytes(used), BinaryBytes(limit));
    let outage = devices * OUTAGE_BYTES;
    let headroom = format!("an outage of all {} devices needs about {} more", HumanCount(devices), BinaryBytes(outage));
    let fix = match cap {
        Some(_) => format!("in redis.conf: maxmemory {}mb", (2 * (used + outage)).div_ceil(MIB)),
        None => "give Redis more memory, or lower history.memory_budget_mb".into(),
    };
    match used * 100 / limit {
        95.. => Finding::failure(CHECK, format!("{detail}; a full Redis takes no new device or event"), fix),
        80.. => Finding::warning(CHECK, format!("{detail}, which leaves little for a mass outage"), fix),
        _ if used + outage > limit / 4 * 3 && devices > 0 => {
            Finding::warning(CHECK, format!("{detail}, and {headroom}"), fix)
        }
        _ if devices > 0 => Finding::ok(CHECK, format!("{detail}; {headroom}")),
        _ => Finding::ok(CHECK, detail),
    }
}

fn clock(theirs: Option<Millis>, ours: &RangeInclusive<Millis>) -> Finding {
    const CHECK: &str = "clock";
    let Some(theirs) = theirs else { return Finding::unknown(CHECK, "the server does not tell its time") };
    let skew = theirs - theirs.max(*ours.start()).min(*ours.end());
    if skew.abs() <= TOLERATED_SKEW {
        return Finding::ok(CHECK, "Redis and this machine agree within a second");
    }
    let (by, way) =
        (DurationMs::seconds((skew.unsigned_abs() + 500) / 1000), if skew > 0 { "ahead of" } else { "behind" });
    let detail = format!("Redis is {by} {way} this machine; events carry its time, and deadlines move if it is reset");
    Finding::warning(CHECK, detail, "on both machines: timedatectl set-ntp true")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::doctor::finding::Verdict;

    #[test]
    fn a_slow_answer_is_no_skew() {
        let asked = 100_000..=105_000;
        assert_eq!(clock(Some(104_000), &asked).verdict, Verdict::Ok);
        assert!(clock(Some(135_000), &asked).detail.contains("30s ahead"));
        assert!(clock(Some(98_000), &asked).detail.contains("2s behind"));
    }
}
