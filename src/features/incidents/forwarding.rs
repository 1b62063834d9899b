//! Brings all reports to the daemon that runs the incident timer. With shared subscriptions, each daemon receives only
//! a part of every device's reports, so the others post theirs to a list in Redis, as 8 bytes each.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Incidents;
use crate::engine::leases::Leases;
use crate::engine::store::{Partition, Store, TappedReports};
use crate::engine::watermark::{IngestMonitor, IngestStatus};
use crate::model::{Key, Millis};
use crate::redis::StoreResult;
use crate::runtime::Task;

const INTERVAL: Duration = Duration::from_millis(250);
/// A peer that has posted nothing for this long is not waited for.
const PEER_TIMEOUT: Millis = 5000;

/// The hashes of the keys of devices that reported, with the time.
pub type Reports = Vec<(Millis, Vec<u64>)>;

#[derive(Serialize, Deserialize)]
struct Post {
    instance: Key,
    /// Rises by one with each post, which shows when one is lost.
    number: u64,
    /// The daemon has now posted every report up to this time.
    watermark: Millis,
    /// The age of each batch in milliseconds, and its hashes in base64.
    batches: Vec<(Millis, String)>,
}

pub struct Forwarder {
    pub incidents: Incidents,
    pub store: Store,
    pub monitor: IngestMonitor,
    pub leases: Leases,
}

impl Forwarder {
    pub async fn run(self, task: Task) -> anyhow::Result<()> {
        let (mut status, mut number) = (self.monitor.watch(), 0);
        while task.wait(status.wait_for(|status| status.live.len() > 1)).await.is_some() && task.sleep(INTERVAL).await {
            if !self.leases.holds(Partition::FIRST) {
                number += 1;
                if let Err(error) = self.post(&mut number).await {
                    tracing::debug!("cannot forward reports: {error}");
                }
            }
        }
        Ok(())
    }

    async fn post(&self, number: &mut u64) -> StoreResult<()> {
        let is_wanted = self.incidents.alarms.rules.current().await?.iter().any(|(_, rule)| !rule.group_by.is_empty());
        self.store.report_tap().set_active(is_wanted);
        if !is_wanted {
            return Ok(());
        }
        let (watermark, tapped) = (self.monitor.watermarks().watermark, self.store.report_tap().take());
        *number += u64::from(tapped.is_incomplete);
        let encode = |(at, hashes): &(Instant, Vec<u64>)| {
            let bytes = Vec::from_iter(hashes.iter().flat_map(|hash| hash.to_be_bytes()));
            (at.elapsed().as_millis() as Millis, BASE64_STANDARD.encode(bytes))
        };
        let (instance, batches) =
            (self.leases.identity().instance.clone(), tapped.batches.iter().map(encode).collect());
        let post = Post { instance, number: *number, watermark, batches };
        self.incidents.store.forward(serde_json::to_string(&post).unwrap_or_default()).await
    }
}

/// Puts this daemon's reports and those of its peers together.
pub struct ReportCollector {
    own_instance: Key,
    peers: HashMap<Key, Peer>,
    /// Reports that are later than the time up to which all are known.
    ahead: Reports,
}

struct Peer {
    posted_at: Millis,
    number: Option<u64>,
    watermark: Millis,
}

pub struct Collected {
    /// In the order of their times.
    pub reports: Reports,
    /// Every report up to this time has now been collected.
    pub until: Millis,
    /// Or else some have been lost on the way.
    pub is_complete: bool,
}

impl ReportCollector {
    pub fn new(own_instance: Key) -> Self {
        Self { own_instance, peers: HashMap::default(), ahead: Vec::new() }
    }

    /// `status` must have been read before `own` was taken, and `now` is Redis's time at `read_at`.
    pub fn collect(
        &mut self,
        status: &IngestStatus,
        own: TappedReports,
        posts: Vec<(Millis, String)>,
        (now, read_at): (Millis, Instant),
    ) -> Collected {
        let mut is_complete = !own.is_incomplete;
        let dated =
            |(at, hashes): (Instant, _)| (now - read_at.saturating_duration_since(at).as_millis() as Millis, hashes);
        self.ahead.extend(own.batches.into_iter().map(dated));
        // A daemon that has left may not have posted its last reports.
        is_complete &= self.peers.extract_if(|name, _| !status.live.contains(name)).count() == 0;
        for name in status.live.iter().filter(|name| **name != self.own_instance) {
            self.peers.entry(name.clone()).or_insert(Peer {
                posted_at: now,
                number: None,
                watermark: status.watermarks.watermark,
            });
        }
        for (posted_at, post) in
            posts.iter().filter_map(|(at, text)| Some((*at, serde_json::from_str::<Post>(text).ok()?)))
        {
            if let Some(peer) = self.peers.get_mut(&post.instance) {
                is_complete &= peer.number.is_none_or(|number| number + 1 == post.number);
                *peer = Peer { posted_at, number: Some(post.number), watermark: post.watermark };
            }
            for (age, text) in post.batches {
                let bytes = BASE64_STANDARD.decode(text).unwrap_or_default();
                self.ahead
                    .push((posted_at - age, bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect()));
            }
        }
        let posting = Vec::from_iter(self.peers.values().filter(|peer| now - peer.posted_at < PEER_TIMEOUT));
        is_complete &= posting.len() == self.peers.len();
        let until = posting.iter().map(|peer| peer.watermark).fold(status.watermarks.watermark, Millis::min);
        // Two daemons may have received consecutive reports of one device, so they are held back until their order is
        // known. A watermark that is far behind does not hold them, or they would fill the memory.
        self.ahead.sort_by_key(|&(at, _)| at);
        let known = if self.peers.is_empty() { Millis::MAX } else { until.max(now - PEER_TIMEOUT) };
        let reports = self.ahead.drain(..self.ahead.partition_point(|&(at, _)| at <= known)).collect();
        Collected { reports, until, is_complete }
    }
}
