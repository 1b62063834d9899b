//! A subscription to the key expiry events of every primary. It does not reconnect: its owner must notice a failure
//! and open a new one.

use fred::prelude::*;
use fred::types::config::Server;
use fred::types::{CustomCommand, KeyspaceEvent};
use futures::future::{select_all, try_join_all};
use tokio::sync::broadcast::{self, error::RecvError};

use super::client::Redis;
use super::connection::{ConnectOptions, Connection};
use super::error::{StoreError, StoreResult};

pub struct Expirations {
    nodes: Vec<Node>,
}

struct Node {
    connection: Connection,
    events: broadcast::Receiver<KeyspaceEvent>,
}

#[derive(Debug)]
pub enum Expired {
    Key(Key),
    /// This many events were lost because they were not read in time.
    Dropped(u64),
}

impl Redis {
    pub async fn subscribe_to_expirations(&self) -> StoreResult<Expirations> {
        let primaries = self.primaries();
        let nodes: Vec<_> = primaries.iter().map(|primary| Node::open(self.config(), &primary.server)).collect();
        Ok(Expirations { nodes: try_join_all(nodes).await? })
    }
}

impl Expirations {
    /// Fails when a connection ends. Safe to cancel.
    pub async fn next(&mut self) -> StoreResult<Expired> {
        let (received, ..) = select_all(self.nodes.iter_mut().map(|node| Box::pin(node.next()))).await;
        match received {
            Ok(event) => Ok(Expired::Key(event.key)),
            Err(RecvError::Lagged(count)) => Ok(Expired::Dropped(count)),
            Err(RecvError::Closed) => Err(StoreError::Unreachable("the subscription's connection ended".into())),
        }
    }

    pub fn ping(&self) -> impl Future<Output = StoreResult<()>> + use<> {
        let clients: Vec<Client> = self.nodes.iter().map(|node| node.connection.client.clone()).collect();
        async move {
            let pings: Vec<_> = clients.iter().map(ping).collect();
            try_join_all(pings).await.map(drop)
        }
    }
}

impl Node {
    async fn open(config: &ConnectOptions, server: &Server) -> StoreResult<Self> {
        let connection = Connection::open(config, server, true).await?;
        let events = connection.client.keyspace_event_rx();
        // `subscribe` returns before the server answers; the ping behind it shows that it has.
        connection.client.subscribe(format!("__keyevent@{}__:expired", config.database.unwrap_or(0))).await?;
        ping(&connection.client).await?;
        Ok(Self { connection, events })
    }

    async fn next(&mut self) -> Result<KeyspaceEvent, RecvError> {
        tokio::select! {
            biased;
            event = self.events.recv() => event,
            () = self.connection.closed.cancelled() => Err(RecvError::Closed),
        }
    }
}

/// A subscriber's answer to PING is an array, which fred's own `ping` does not expect.
async fn ping(client: &Client) -> StoreResult<()> {
    let command = CustomCommand::new_static("PING", None, false);
    client.custom::<Value, Value>(command, Vec::new()).await?;
    Ok(())
}
