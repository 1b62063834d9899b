//! A network that can be split in two, made of a proxy in front of each server.
//!
//! Each server announces its proxy's port as its own, so every client comes that way. Linux's `/proc` tells which
//! process a connection is from.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::background::Background;
use super::{Node, Port, Process};

#[derive(Default)]
pub struct Network(watch::Sender<Split>);

/// The proxy in front of one server.
pub(super) struct Front {
    pub port: Port,
    server: Background,
}

/// The ports of a connection: the client's, then the proxy's.
type Ends = (u16, u16);

/// What is cut off from the rest. While the network is whole, nothing is.
#[derive(Clone, Default)]
struct Split {
    /// Rises with each change.
    number: usize,
    processes: Vec<u32>,
    fronts: Vec<u16>,
    /// Processes that reach both sides.
    exempt: Vec<u32>,
    /// The connections that `processes` and `exempt` had when the split began.
    connections: [HashSet<Ends>; 2],
}

impl Split {
    fn connections_now(&self) -> [HashSet<Ends>; 2] {
        [connections_of(&self.processes), connections_of(&self.exempt)]
    }

    fn cuts(&self, ends: Ends, [inside, exempt]: &[HashSet<Ends>; 2]) -> bool {
        !exempt.contains(&ends) && inside.contains(&ends) != self.fronts.contains(&ends.1)
    }
}

impl Network {
    /// Cuts these servers and clients off from all others. They still reach each other. Open connections across the
    /// split carry nothing until it heals, and new ones never do.
    pub fn split(&self, servers: &[&Node], clients: &[&Process]) {
        self.split_except(servers, clients, &[]);
    }

    /// The same, but `exempt` reach both sides.
    pub fn split_except(&self, servers: &[&Node], clients: &[&Process], exempt: &[&Process]) {
        let processes = servers.iter().map(|node| &node.process).chain(clients.iter().copied());
        let processes = processes.map(Process::id).collect();
        let exempt = exempt.iter().map(|process| process.id()).collect();
        let fronts = servers.iter().map(|node| node.service_port().number).collect();
        self.0.send_modify(|split| {
            *split = Split { number: split.number + 1, processes, fronts, exempt, ..Split::default() };
            split.connections = split.connections_now();
        });
    }

    pub fn heal(&self) {
        self.split(&[], &[]);
    }

    pub(super) fn front(&self, port: Port, target: &Port) -> Front {
        let (splits, number, target) = (self.0.subscribe(), port.number, target.address());
        let server = Background::serve(&port, async move |listener| {
            while let Ok((client, address)) = listener.accept().await {
                tokio::spawn(relay(client, (address.port(), number), target, splits.clone()));
            }
        });
        Front { port, server }
    }
}

async fn relay(mut client: TcpStream, ends: Ends, target: SocketAddr, mut splits: watch::Receiver<Split>) {
    let split = splits.borrow_and_update().clone();
    let opened_in = split.number;
    // Reading `/proc` on this thread would hold up the proxy's other connections.
    if spawn_blocking(move || split.cuts(ends, &split.connections_now())).await.unwrap() {
        splits.changed().await.ok();
        return;
    }
    let Ok(mut server) = TcpStream::connect(target).await else { return };
    client.set_nodelay(true).and(server.set_nodelay(true)).ok();
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let is_open = |split: &Split| split.number == opened_in || !split.cuts(ends, &split.connections);
    tokio::select! {
        _ = pump(from_client, to_server, splits.clone(), is_open) => {}
        _ = pump(from_server, to_client, splits.clone(), is_open) => {}
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut splits: watch::Receiver<Split>,
    is_open: impl Fn(&Split) -> bool,
) -> Option<()> {
    let mut chunk = vec![0; 16 * 1024];
    loop {
        let length = from.read(&mut chunk).await.unwrap_or(0);
        splits.wait_for(&is_open).await.ok()?;
        to.write_all(&chunk[..length]).await.ok().filter(|()| length > 0)?;
    }
}

/// The local and the remote port of each TCP connection that these processes have.
fn connections_of(processes: &[u32]) -> HashSet<Ends> {
    let descriptors = processes.iter().flat_map(|id| std::fs::read_dir(format!("/proc/{id}/fd"))).flatten().flatten();
    let inode = |target: &str| Some(target.strip_prefix("socket:[")?.strip_suffix(']')?.to_owned());
    let inodes: HashSet<_> = descriptors.filter_map(|entry| inode(entry.path().read_link().ok()?.to_str()?)).collect();
    if inodes.is_empty() {
        return HashSet::new();
    }
    let port = |address: &str| u16::from_str_radix(address.split_once(':')?.1, 16).ok();
    let ends = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let (local, remote, inode) = (fields.nth(1)?, fields.next()?, fields.nth(6)?);
        inodes.contains(inode).then(|| port(local).zip(port(remote)))?
    };
    socket_table().lines().filter_map(ends).collect()
}

/// The machine's TCP sockets, as read after this call began. Beside other tests they are tens of thousands, and a read
/// takes tenths of a second, so callers that wait together share one read.
fn socket_table() -> Arc<str> {
    static LATEST: Mutex<Option<(Instant, Arc<str>)>> = Mutex::new(None);
    let asked = Instant::now();
    let mut latest = LATEST.lock().unwrap();
    latest.take_if(|(began, _)| *began <= asked);
    let read = || (Instant::now(), std::fs::read_to_string("/proc/net/tcp").unwrap().into());
    latest.get_or_insert_with(read).1.clone()
}
