//! A subscription to the expiry events of every primary. It does not repair itself: its owner
//! watches it and opens a new one.

use fred::prelude::*;
use fred::types::config::Server;
use fred::types::{CustomCommand, KeyspaceEvent};
use futures::future::{select_all, try_join_all};
use tokio::sync::broadcast::{self, error::RecvError};

use super::client::{Lane, builder};
use super::keys::CANARY_PREFIX;
use super::{Store, StoreError, StoreResult};
use crate::presence;

/// Events beyond this are dropped, and the sweep finds their devices.
const BUFFERED_EVENTS: usize = 4096;

pub struct Expirations {
    store: Store,
    primaries: Vec<Server>,
    nodes: Vec<Node>,
}

struct Node {
    client: Client,
    events: broadcast::Receiver<KeyspaceEvent>,
    connection: fred::types::ConnectHandle,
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
        let nodes = try_join_all(primaries.iter().map(|server| Node::open(self.0.redis.config(), server))).await?;
        Ok(Expirations { store: self.clone(), primaries, nodes })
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
        let clients: Vec<Client> = self.nodes.iter().map(|node| node.client.clone()).collect();
        async move {
            let pings: Vec<_> = clients.iter().map(ping).collect();
            try_join_all(pings).await.map(drop)
        }
    }

    /// Whether a failover or a resharding has changed the primaries since it was opened.
    pub fn is_outdated(&self) -> bool {
        self.primaries != self.store.0.redis.primaries()
    }
}

impl Node {
    async fn open(config: &Config, server: &Server) -> StoreResult<Self> {
        let config = Config { server: ServerConfig::Centralized { server: server.clone() }, ..config.clone() };
        let channel = format!("__keyevent@{}__:expired", config.database.unwrap_or(0));
        let mut builder = builder(config);
        builder.with_performance_config(|performance| {
            performance.broadcast_channel_capacity = BUFFERED_EVENTS;
            performance.default_command_timeout = std::time::Duration::ZERO;
        });
        // Its owner decides how many unanswered pings are too many.
        let client = builder.with_connection_config(|connection| connection.unresponsive.max_timeout = None).build()?;
        let node = Self { events: client.keyspace_event_rx(), connection: client.init().await?, client };
        // `subscribe` returns before the server answers; the ping behind it shows that it has.
        node.client.subscribe(channel).await?;
        ping(&node.client).await?;
        Ok(node)
    }

    async fn next(&mut self) -> Result<KeyspaceEvent, RecvError> {
        tokio::select! {
            biased;
            event = self.events.recv() => event,
            _ = &mut self.connection => Err(RecvError::Closed),
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// A subscriber's answer to PING is an array, which fred's own `ping` does not expect.
async fn ping(client: &Client) -> StoreResult<()> {
    let command = CustomCommand::new_static("PING", None, false);
    client.custom::<Value, Value>(command, Vec::new()).await?;
    Ok(())
}
