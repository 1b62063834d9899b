//! Hashes and verifies passwords with Argon2id.

use std::ops::RangeInclusive;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use axum::http::StatusCode;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::http::Problem;

const LENGTH: RangeInclusive<usize> = 10..=256;
/// A hash takes 19 MiB and a whole core, which the fleet's reports need too. So only one is worked out at a time.
static RUNNING: Semaphore = Semaphore::const_new(1);
static WAITING: Semaphore = Semaphore::const_new(32);

pub async fn hash(password: &str) -> Result<String, Problem> {
    if !LENGTH.contains(&password.chars().count()) {
        return Err(Problem::invalid(format!("password: use {} to {} characters", LENGTH.start(), LENGTH.end())));
    }
    let hash = one_at_a_time(|| Argon2::default().hash_password(password.as_bytes())).await?;
    hash.map(|hash| hash.to_string())
        .map_err(|error| Problem::unavailable(format!("cannot hash the password: {error}")))
}

/// Takes as long without a hash as with one, so that the time does not tell which names exist.
pub async fn verify(password: &str, hash: Option<&str>) -> Result<bool, Problem> {
    one_at_a_time(|| match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => std::hint::black_box(Argon2::default().hash_password(password.as_bytes())).is_ok_and(|_| false),
    })
    .await
}

async fn one_at_a_time<T>(work: impl FnOnce() -> T) -> Result<T, Problem> {
    let busy = |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many people are signing in; try again");
    let _permits = (WAITING.try_acquire().map_err(busy)?, RUNNING.acquire().await);
    Ok(block_in_place(work))
}
