//! Runs the checks of Redis: logs in, runs a script that writes, and waits for the event of an expiring key.

use std::time::Duration;

use tokio::time::timeout;

use super::finding::{Finding, connection_fix};
use super::server;
use crate::daemon::Components;
use crate::engine::store::{CANARY_PREFIX, Store};
use crate::model;
use crate::redis::{Priority, Redis, RedisKey, Script, ServerInfo, StoreError, StoreResult, script};
use crate::runtime::settings::RedisSettings;
use crate::tools::local::USUAL_REDIS_PORT;

const EVENT_TIMEOUT: Duration = Duration::from_secs(3);
const MINIMAL_ACL: &str = include_str!("../../../deploy/redis-acl.conf");
const CLUSTER_FIX: &str = "start redis.url with redis-cluster://";

static TRIAL: Script = script!([], "lua/trial.lua");

/// Returns the findings and, if Redis can be read, the store. `name` is unique to this run.
pub async fn check(components: &Components, name: &str) -> (Vec<Finding>, Option<Store>) {
    let Components { settings, redis, .. } = components;
    let stored = match redis.connect().await {
        Ok(()) => redis.stored_partitions().await,
        Err(error) => Err(error),
    };
    let stored = match stored {
        Ok(stored) => stored,
        Err(error) => return (vec![diagnose(components, "redis", &error)], None),
    };
    let mut findings = vec![Finding::ok("redis", format!("logged in to {}", settings.redis.url))];
    let (wanted, partitions) = (settings.redis.partitions, stored.unwrap_or(settings.redis.partitions));
    if partitions != wanted {
        let detail = format!("the data has {partitions} partitions, so redis.partitions = {wanted} has no effect");
        findings.push(Finding::warning("partitions", detail, format!("set redis.partitions = {partitions}")));
    }
    let store = components.store(partitions);

    let asked = model::now();
    let servers = redis.server_info().await;
    let while_asked = asked..=model::now();
    match try_writing(redis, name).await.and(store.try_reporting().await) {
        Ok(()) => {
            findings.push(Finding::ok("scripts", "a script ran and wrote"));
            findings.push(expiry(components, &store, name, servers.as_deref().unwrap_or_default()).await);
        }
        Err(error) => findings.push(diagnose(components, "scripts", &error)),
    }
    let devices = store.count_devices().await.unwrap_or_default();
    match servers {
        Ok(servers) => {
            let share = devices.div_ceil(servers.len().max(1) as u64);
            findings.extend(servers.iter().flat_map(|one| server::evaluate(one, &while_asked, share)));
        }
        Err(error) => findings.push(Finding::warning(
            "redis settings",
            format!("eviction, persistence, memory and the clock cannot be checked: {error}"),
            format!("ACL SETUSER {} +info", user(components)),
        )),
    }
    (findings, Some(store))
}

/// Runs a script that writes every type of value, under a name that nobody else uses.
async fn try_writing(redis: &Redis, name: &str) -> StoreResult<()> {
    let key = RedisKey::from(format!("{CANARY_PREFIX}{name}"));
    redis.eval(Priority::High, &TRIAL, vec![key], Vec::new()).await.map(|_: i64| ())
}

/// Turns an error into a failure, with the fix for the most likely cause.
fn diagnose(components: &Components, check: &'static str, error: &StoreError) -> Finding {
    let (settings, text) = (&components.settings.redis, error.to_string());
    let mentions = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let fix = match error {
        _ if mentions(&["node of a cluster", "CLUSTERDOWN"]) && !components.redis.is_cluster() => CLUSTER_FIX.into(),
        StoreError::Incompatible(_) => "install the release that wrote the data, or a newer one".into(),
        StoreError::OutOfMemory => "in redis.conf, raise maxmemory".into(),
        _ if mentions(&["NOAUTH", "WRONGPASS"]) => {
            "set redis.password_file to Redis's password, and name any user in redis.url".into()
        }
        _ if mentions(&["NOPERM", "can't run this command", "can't access"]) => {
            let grants = MINIMAL_ACL.lines().filter(|line| line.starts_with("user ")).flat_map(str::split_whitespace);
            let grants: Vec<_> = grants.filter(|rule| rule.starts_with(['&', '~', '+'])).collect();
            format!("ACL SETUSER {} {}", user(components), grants.join(" "))
        }
        _ if mentions(&["is a replica"]) => {
            "point redis.url at the primary, or at its sentinels with redis-sentinel://".into()
        }
        _ if mentions(&["cluster support disabled"]) => "start redis.url with redis://".into(),
        _ if mentions(&["DB index"]) => "end redis.url with a database that exists, such as /0".into(),
        _ if mentions(&["MISCONF"]) => "free space in Redis's `dir`, and let Redis write there".into(),
        _ if mentions(&["LOADING"]) => "wait until Redis has loaded its data".into(),
        _ if mentions(&["unknown command"]) => "point redis.url at Redis 6.2 or later, with no command renamed".into(),
        _ => connection_fix("redis", &text, settings.uses_tls()),
    };
    Finding::failure(check, format!("{}: {text}", settings.url), fix).and(local_mode_hint(settings, &text))
}

/// `serve --local` runs its Redis on another port than the default one, which the settings do not show.
fn local_mode_hint(settings: &RedisSettings, cause: &str) -> Option<String> {
    let is_default = settings.url.expose() == RedisSettings::default().url.expose();
    (is_default && cause.to_lowercase().contains("connection refused")).then(|| {
        format!(
            "or, if `presenced serve --local` is running, use its Redis, which is usually on port {USUAL_REDIS_PORT}: \
             set PRESENCED_REDIS__URL=redis://127.0.0.1:{USUAL_REDIS_PORT}"
        )
    })
}

async fn expiry(components: &Components, store: &Store, name: &str, servers: &[ServerInfo]) -> Finding {
    const CHECK: &str = "expiry events";
    if !components.settings.expiry.subscribe {
        return Finding::ok(CHECK, "not used: expiry.subscribe is false, so the sweep works alone");
    }
    let arrival = async {
        let mut events = store.redis().subscribe_to_expirations().await?;
        store.expire_canary(name).await?;
        events.next().await
    };
    let arrived = matches!(timeout(EVENT_TIMEOUT, arrival).await, Ok(Ok(_)));
    // The test key exercises only one node of a cluster, so the other nodes are judged by their settings.
    let silent = servers.iter().find(|info| info.announces_expiry() == Some(false));
    let enable = |flags: &str| format!("in redis.conf: notify-keyspace-events {}Ex", flags.replace(['E', 'x'], ""));
    let allow =
        format!("ACL SETUSER {} +subscribe &__keyevent@{}__:expired", user(components), components.redis.database());
    let lost = "a key expired, and no event arrived";
    let finding = match silent {
        None if arrived => return Finding::ok(CHECK, "a key expired, and its event arrived"),
        Some(info) => {
            let flags = info.notify_keyspace_events.as_deref().unwrap_or_default();
            Finding::failure(CHECK, format!("{} sends none", info.address), enable(flags))
        }
        None if servers.iter().any(|info| info.announces_expiry().is_some()) => Finding::failure(CHECK, lost, allow),
        None => Finding::failure(CHECK, lost, enable("")).and([allow]),
    };
    finding.and(["or, to work by the sweep alone, set expiry.subscribe = false"])
}

fn user(components: &Components) -> String {
    components.settings.redis.url.username().unwrap_or_else(|| "default".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::settings::Settings;

    #[tokio::test]
    async fn local_mode_is_suggested_only_if_nothing_listens_at_the_default_url() {
        let fix = |settings, error| diagnose(&Components::new(settings).unwrap(), "redis", &error).fix;
        let closed = || StoreError::Unreachable("Connection refused".into());

        let lines = fix(Settings::default(), closed());
        assert!(lines[0].starts_with("start the server") && lines[1].contains("serve --local"), "{lines:?}");
        assert!(lines[1].ends_with("PRESENCED_REDIS__URL=redis://127.0.0.1:6380"), "{lines:?}");

        let mut elsewhere = Settings::default();
        elsewhere.redis.url = "redis://127.0.0.1:7000".to_owned().try_into().unwrap();
        assert_eq!(fix(elsewhere, closed()).len(), 1);
        assert_eq!(fix(Settings::default(), StoreError::Refused("NOAUTH".into())).len(), 1);
    }
}
