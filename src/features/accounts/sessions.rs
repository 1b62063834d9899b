//! Sessions, and the counts of attempts to sign in. Both are Redis keys that expire, so all daemons share them.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::model::{User, fingerprint, new_token};
use crate::model::DurationMs;
use crate::redis::{Priority, Redis, RedisKey, Script, StoreResult, Value, script};

static ATTEMPT: Script = script!([], "lua/attempt.lua");
static OPEN: Script = script!([], "lua/open.lua");

const ATTEMPT_WINDOW: DurationMs = DurationMs::seconds(15 * 60);
/// One address alone cannot lock a user out, and many together still get few guesses.
const ATTEMPTS_AT_NAME_FROM_ADDRESS: i64 = 5;
const ATTEMPTS_AT_NAME: i64 = 50;
const ATTEMPTS_FROM_ADDRESS: i64 = 200;

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub user: String,
    /// A fingerprint of the user's password hash, so that a new password ends the session.
    password: String,
}

impl Session {
    pub fn belongs_to(&self, user: &User) -> bool {
        user.password.as_deref().map(fingerprint).as_ref() == Some(&self.password)
    }
}

#[derive(Clone)]
pub struct Sessions {
    redis: Redis,
}

impl Sessions {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    /// Returns the session's token.
    pub async fn open(&self, user: &str, password_hash: &str, lifetime: DurationMs) -> StoreResult<String> {
        let (token, session) = (new_token(), Session { user: user.into(), password: fingerprint(password_hash) });
        let arguments = vec![serde_json::json!(session).to_string().into(), lifetime.millis().into()];
        self.redis.eval::<Value>(Priority::High, &OPEN, vec![key("session", &token)], arguments).await.map(|_| token)
    }

    pub async fn find(&self, token: &str) -> StoreResult<Option<Session>> {
        let json: Option<String> = self.redis.command(Priority::High, "GET", key("session", token), []).await?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    pub async fn close(&self, token: &str) -> StoreResult<()> {
        self.redis.command::<Value>(Priority::High, "DEL", key("session", token), []).await.map(drop)
    }

    /// Counts an attempt before it is checked, so that many at once get no further. If there have been too many, it
    /// returns how long to wait.
    pub async fn count_attempt(&self, name: &str, address: IpAddr) -> StoreResult<Option<DurationMs>> {
        let wait = self.add_attempts(name, address, 1).await?;
        Ok((wait > 0).then(|| DurationMs::from_millis(wait)))
    }

    /// Takes back an attempt that has succeeded.
    pub async fn forgive_attempt(&self, name: &str, address: IpAddr) -> StoreResult<()> {
        self.add_attempts(name, address, -1).await.map(drop)
    }

    async fn add_attempts(&self, name: &str, address: IpAddr, count: i64) -> StoreResult<u64> {
        let keys =
            [format!("{address} {name}"), format!(" {name}"), address.to_string()].map(|it| key("attempts", &it));
        let arguments =
            [ATTEMPTS_AT_NAME_FROM_ADDRESS, ATTEMPTS_AT_NAME, ATTEMPTS_FROM_ADDRESS, count, ATTEMPT_WINDOW.millis()];
        self.redis.eval(Priority::High, &ATTEMPT, keys.into(), arguments.map(Value::from).into()).await
    }
}

fn key(kind: &str, subject: &str) -> RedisKey {
    format!("presenced:{{accounts}}:{kind}:{}", fingerprint(subject)).into()
}
