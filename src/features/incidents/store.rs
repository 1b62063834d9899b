//! Incidents in Redis, the reports that daemons forward, and what has been learned about devices' cadences.
//!
//! One revision covers all incidents, and every commit expects and replaces it. So two daemons that both take
//! themselves for the one to run the timer cannot open the same incident.

use super::record::Incident;
use crate::model::{DurationMs, Millis};
use crate::notify::key;
use crate::redis::{CLOCK, Priority, Redis, RedisKey, Script, StoreError, StoreResult, UnitOfWork, Value, script};

/// A hash with the field `revision`.
const STATE: RedisKey = key!("incidents:state");
/// A hash of ids to JSON.
const RECORDS: RedisKey = key!("incidents:records");
/// These two are sorted sets of ids, scored by when the incident opened or resolved.
const OPEN: RedisKey = key!("incidents:open");
const RESOLVED: RedisKey = key!("incidents:resolved");
/// A list of the reports that other daemons have forwarded.
const REPORTS: RedisKey = key!("incidents:reports");
/// A hash from the number of a bucket to the packed cadences of its devices.
const CADENCES: RedisKey = key!("incidents:cadences");

const MAX_RESOLVED: i64 = 2000;

static READ: Script = script!([CLOCK], "lua/read.lua");
static FORWARD: Script = script!([CLOCK], "lua/forward.lua");
static FORGET: Script = script!([CLOCK], "lua/forget.lua");

/// The open incidents at one moment of Redis's clock.
pub struct OpenIncidents {
    pub now: Millis,
    pub revision: String,
    /// Oldest first.
    pub incidents: Vec<Incident>,
}

impl UnitOfWork {
    pub(super) fn write_incident(&mut self, incident: &Incident) {
        self.set(RECORDS, &incident.id, serde_json::to_string(incident).unwrap_or_default());
        self.set_score(OPEN, &incident.id, incident.ended.is_none().then_some(incident.opened_at));
        self.set_score(RESOLVED, &incident.id, incident.ended.map(|(at, _)| at));
    }

    pub(super) fn replace_incident_revision(&mut self, old: &str) {
        self.expect(STATE, "revision", old);
        self.set(STATE, "revision", format!("{:x}", rand::random::<u64>()));
    }
}

#[derive(Clone)]
pub struct IncidentStore {
    redis: Redis,
}

impl IncidentStore {
    pub fn new(redis: Redis) -> Self {
        Self { redis }
    }

    pub async fn open(&self) -> StoreResult<OpenIncidents> {
        self.read(0).await.map(|(open, _)| open)
    }

    /// Also takes forwarded reports, each with the time at which it was posted.
    pub async fn open_and_forwarded(&self) -> StoreResult<(OpenIncidents, Vec<(Millis, String)>)> {
        self.read(1000).await
    }

    async fn read(&self, most_forwarded: i64) -> StoreResult<(OpenIncidents, Vec<(Millis, String)>)> {
        let keys = vec![STATE, OPEN, RECORDS, REPORTS];
        let (now, revision, records, forwarded): (_, _, String, String) =
            self.redis.eval(Priority::Bulk, &READ, keys, vec![most_forwarded.into()]).await?;
        let incidents = records.lines().map(decode).collect::<StoreResult<_>>()?;
        let posted = |line: &str| line.split_once(' ').and_then(|(at, text)| Some((at.parse().ok()?, text.to_owned())));
        Ok((OpenIncidents { now, revision, incidents }, forwarded.lines().filter_map(posted).collect()))
    }

    /// `text` is one line.
    pub async fn forward(&self, text: String) -> StoreResult<()> {
        self.redis.eval::<Value>(Priority::Bulk, &FORWARD, vec![REPORTS], vec![text.into()]).await.map(drop)
    }

    /// A page of the resolved incidents, the latest first, and their number.
    pub async fn resolved(&self, skip: usize, size: usize) -> StoreResult<(Vec<Incident>, usize)> {
        let (ids, total) = self.redis.newest(&[RESOLVED], skip, size).await?;
        Ok((self.find(&ids).await?, total))
    }

    pub async fn find(&self, ids: &[String]) -> StoreResult<Vec<Incident>> {
        let mut found = Vec::new();
        for ids in ids.chunks(100) {
            let ids = Vec::from_iter(ids.iter().map(Value::from));
            let records: Vec<Value> = self.redis.command(Priority::Bulk, "HMGET", RECORDS, ids).await?;
            for json in records.into_iter().filter_map(Value::into_string) {
                found.push(decode(&json)?);
            }
        }
        Ok(found)
    }

    pub async fn forget_old(&self, retention: DurationMs) -> StoreResult<()> {
        let arguments = vec![retention.millis().into(), MAX_RESOLVED.into()];
        self.redis.eval::<Value>(Priority::Bulk, &FORGET, vec![RESOLVED, RECORDS], arguments).await.map(drop)
    }

    pub async fn save_cadences(&self, bucket: usize, packed: Vec<u8>) -> StoreResult<()> {
        let arguments = [bucket.to_string().into(), Value::Bytes(packed.into())];
        self.redis.command::<i64>(Priority::Bulk, "HSET", CADENCES, arguments).await.map(drop)
    }

    pub async fn cadences(&self, bucket: usize) -> StoreResult<Vec<u8>> {
        let packed: Value = self.redis.command(Priority::Bulk, "HGET", CADENCES, [bucket.to_string().into()]).await?;
        Ok(packed.as_bytes().unwrap_or_default().to_vec())
    }
}

fn decode(json: &str) -> StoreResult<Incident> {
    serde_json::from_str(json).map_err(|_| StoreError::malformed("incident"))
}
