//! Waiting on conditions, with limits that only a real failure reaches.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Waits for `probe` to give a value.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = within(PATIENCE, probe) else { panic!("not within {PATIENCE:?}: {what}") };
    value
}

/// Like [`until`], but a failure shows the last value seen.
#[track_caller]
pub fn until_equal<T: PartialEq<U> + Debug, U: Debug>(what: &str, mut probe: impl FnMut() -> T, expected: U) {
    if within(PATIENCE, || (probe() == expected).then_some(())).is_none() {
        assert_eq!(probe(), expected, "not within {PATIENCE:?}: {what}");
    }
}

/// Fails if `holds` is false at any time in the next `seconds`.
#[track_caller]
pub fn stays(what: &str, seconds: f64, mut holds: impl FnMut() -> bool) {
    let broken = within(Duration::from_secs_f64(seconds), || (!holds()).then_some(()));
    assert!(broken.is_none(), "did not stay true: {what}");
}

pub fn within<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let end = Instant::now() + limit;
    loop {
        let value = probe();
        if value.is_some() || Instant::now() >= end {
            return value;
        }
        sleep(POLL);
    }
}
