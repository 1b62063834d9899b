//! Reads what processes have used, and prints rows.

use std::time::{Duration, Instant};

use crate::Servers;
use crate::rig::{Daemon, Process, Redis, within};

/// Long enough for a fleet of millions.
pub const PATIENCE: Duration = Duration::from_secs(1800);

pub fn row(measure: &str, figure: impl AsRef<str>, floor: impl AsRef<str>) {
    println!("| {measure} | {} | {} |", figure.as_ref(), floor.as_ref());
}

/// Seconds of CPU, user and system, over all threads.
pub fn cpu(process: &Process) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
    threads.flatten().map(|thread| cpu_of(&thread.path())).sum()
}

/// Coarser than [`cpu`], which misses the threads that have ended. Linux gives it in hundredths of a second.
fn cpu_with_ended_threads(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

pub fn cpu_of_both(servers: &Servers, daemon: &Daemon) -> f64 {
    cpu_with_ended_threads(&daemon.process) + cpu_with_ended_threads(&servers.redis.process)
}

pub fn cpu_of_this_thread() -> f64 {
    cpu_of("/proc/thread-self".as_ref())
}

fn cpu_of(thread: &std::path::Path) -> f64 {
    let text = std::fs::read_to_string(thread.join("schedstat")).unwrap_or_default();
    text.split(' ').next().and_then(|nanos| nanos.parse::<f64>().ok()).unwrap_or(0.0) / 1e9
}

/// `VmRSS` is the memory now, and `VmHWM` its peak.
pub fn megabytes(process: &Process, field: &str) -> f64 {
    number_after(&std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap(), field) / 1024.0
}

pub fn redis_bytes(redis: &Redis) -> f64 {
    redis.used_memory() as f64
}

fn number_after(text: &str, field: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

/// In milliseconds, the commands so far that took 2 or more, and a 2 in case there is none.
/// It empties the slow log, whose copies of arguments would count as memory of the fleet. Emptying it
/// is slow too, and is left out.
pub fn take_slow_commands(redis: &Redis) -> Vec<f64> {
    let entries: Vec<Vec<redis::Value>> = redis.call(&["SLOWLOG", "GET", "100000"]);
    redis.call::<()>(&["SLOWLOG", "RESET"]);
    let is_emptying =
        |entry: &&Vec<redis::Value>| entry[3].as_sequence().unwrap()[0] == redis::Value::BulkString(b"SLOWLOG".into());
    let micros = entries
        .iter()
        .filter(|entry| !is_emptying(entry))
        .map(|entry| redis::from_redis_value::<f64>(entry[2].clone()).unwrap());
    micros.map(|micros| micros / 1000.0).chain([2.0]).collect()
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// In milliseconds; `request` is given the number of the run.
pub fn median_time(mut request: impl FnMut(usize)) -> f64 {
    quantile((0..101).map(|run| seconds(|| request(run)) * 1000.0).collect(), 0.5)
}

pub fn wait(what: &str, mut holds: impl FnMut() -> bool) {
    within(PATIENCE, || holds().then_some(())).unwrap_or_else(|| panic!("not in time: {what}"));
}
