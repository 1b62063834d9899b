//! A subscription to the expiry events of every primary. It does not repair itself: its owner
//! watches it and opens a new one.

use fred::prelude::*;
use fred::types::config::Server;
use fred::types::{CustomCommand, KeyspaceEvent};
use futures::future::{select_all, try_join_all};
use tokio::sync::broadcast::{self, error::RecvError};

use super::client::Lane;
use super::keys::CANARY_PREFIX;
use super::line::Line;
use super::{Store, StoreError, StoreResult};
use crate::presence;

pub struct Expirations {
    store: Store,
    nodes: Vec<Node>,
}

struct Node {
    line: Line,
    events: broadcast::Receiver<KeyspaceEvent>,
}

#[derive(Debug)]
pub enum Expired {
    Device(presence::Key),
    /// A canary, or a key that is not ours. It shows that the subscription works.
    Other,
    Dropped(u64),
}

impl Store {
    pub async fn subscribe_to_expirations(&self) -> StoreResult<Expirations> {
        let primaries = self.0.redis.primaries();
        let nodes: Vec<_> =
            primaries.iter().map(|primary| Node::open(self.0.redis.config(), &primary.server)).collect();
        Ok(Expirations { store: self.clone(), nodes: try_join_all(nodes).await? })
    }

    /// Makes an expiry event now, so that silence means a broken subscription even in a quiet fleet.
    pub async fn release_canary(&self, instance: &str) -> StoreResult<()> {
        let (redis, key) = (&self.0.redis, Key::from(format!("{CANARY_PREFIX}{instance}")));
        redis.command::<()>(Lane::Quick, "SET", key.clone(), ["".into(), "PX".into(), 1.into()]).await?;
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        // Among many keys Redis would take minutes to come across it; a look expires it at once.
        redis.command(Lane::Quick, "PTTL", key, []).await.map(|_: i64| ())
    }
}

impl Expirations {
    /// Fails when a connection ends. Safe to cancel.
    pub async fn next(&mut self) -> StoreResult<Expired> {
        let (received, ..) = select_all(self.nodes.iter_mut().map(|node| Box::pin(node.next()))).await;
        match received {
            Ok(event) => {
                let device = event.key.as_str().and_then(|key| self.store.0.keys.device_of(key));
                Ok(device.and_then(|device| presence::Key::new(device).ok()).map_or(Expired::Other, Expired::Device))
            }
            Err(RecvError::Lagged(count)) => Ok(Expired::Dropped(count)),
            Err(RecvError::Closed) => Err(StoreError::Unreachable("the subscription's connection ended".into())),
        }
    }

    pub fn ping(&self) -> impl Future<Output = StoreResult<()>> + use<> {
        let clients: Vec<Client> = self.nodes.iter().map(|node| node.line.client.clone()).collect();
        async move {
            let pings: Vec<_> = clients.iter().map(ping).collect();
            try_join_all(pings).await.map(drop)
        }
    }
}

impl Node {
    async fn open(config: &Config, server: &Server) -> StoreResult<Self> {
        let line = Line::open(config, server, true).await?;
        let events = line.client.keyspace_event_rx();
        // `subscribe` returns before the server answers; the ping behind it shows that it has.
        line.client.subscribe(format!("__keyevent@{}__:expired", config.database.unwrap_or(0))).await?;
        ping(&line.client).await?;
        Ok(Self { line, events })
    }

    async fn next(&mut self) -> Result<KeyspaceEvent, RecvError> {
        tokio::select! {
            biased;
            event = self.events.recv() => event,
            () = self.line.closed.cancelled() => Err(RecvError::Closed),
        }
    }
}

/// A subscriber's answer to PING is an array, which fred's own `ping` does not expect.
async fn ping(client: &Client) -> StoreResult<()> {
    let command = CustomCommand::new_static("PING", None, false);
    client.custom::<Value, Value>(command, Vec::new()).await?;
    Ok(())
}
