//! A TCP proxy that can cut, refuse, stall and slow a link.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::watch;

use super::Port;
use super::background::Background;

pub struct Proxy {
    pub port: Port,
    faults: watch::Sender<Faults>,
    server: Background,
}

/// Links are numbered from 0 in the order that they were accepted.
#[derive(Default)]
struct Faults {
    accepted: usize,
    cut_below: usize,
    stalled_below: usize,
    /// The text at which every link is to stall.
    stall_at: Option<&'static str>,
    refusing: bool,
    delay: Duration,
    /// What the client calls something, and what the server does.
    names: Option<[&'static str; 2]>,
}

impl Proxy {
    pub fn to(target: &Port) -> Self {
        let (port, target, faults) = (Port::free(), target.address(), watch::Sender::new(Faults::default()));
        let shared = faults.clone();
        let server = Background::serve(&port, async move |listener| {
            while let Ok((client, _)) = listener.accept().await {
                if !shared.borrow().refusing {
                    tokio::spawn(relay(client, target, shared.borrow().accepted, shared.clone()));
                    shared.send_modify(|faults| faults.accepted += 1);
                }
            }
        });
        Self { port, faults, server }
    }

    /// As in `proxy.url("mqtt")`.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.port.address())
    }

    /// How many links have been let in so far.
    pub fn accepted(&self) -> usize {
        self.faults.borrow().accepted
    }

    /// Closes the open links. New ones work.
    pub fn cut(&self) {
        self.faults.send_modify(|faults| faults.cut_below = faults.accepted);
    }

    /// Closes the open links, and each new one at once.
    pub fn refuse(&self) {
        self.faults.send_modify(|faults| (faults.refusing, faults.cut_below) = (true, faults.accepted));
    }

    /// Holds back the bytes of every link, open or new, and closes none.
    pub fn stall(&self) {
        self.faults.send_modify(|faults| faults.stalled_below = usize::MAX);
    }

    /// Stalls every link as soon as `text` lies whole within a read, and holds that read back too.
    pub fn stall_at(&self, text: &'static str) {
        self.faults.send_modify(|faults| faults.stall_at = Some(text));
    }

    pub fn is_stalled(&self) -> bool {
        self.faults.borrow().stalled_below > 0
    }

    /// Stalls only the open links, as a firewall does that has forgotten them.
    pub fn stall_open(&self) {
        self.faults.send_modify(|faults| faults.stalled_below = faults.accepted);
    }

    /// Holds each read of up to 16 KiB for `delay`, in both directions.
    pub fn slow(&self, delay: Duration) {
        self.faults.send_modify(|faults| faults.delay = delay);
    }

    /// Swaps two texts of one length wherever one lies whole within a read.
    pub fn rename(&self, for_client: &'static str, for_server: &'static str) {
        self.faults.send_modify(|faults| faults.names = Some([for_client, for_server]));
    }

    /// Ends refusing, stalling and slowing. Bytes that were held back move on.
    pub fn restore(&self) {
        self.faults.send_modify(|faults| {
            let Faults { accepted, cut_below, .. } = *faults;
            *faults = Faults { accepted, cut_below, ..Faults::default() };
        });
    }
}

async fn relay(mut client: TcpStream, target: SocketAddr, number: usize, faults: watch::Sender<Faults>) {
    let Ok(mut server) = TcpStream::connect(target).await else { return };
    client.set_nodelay(true).and(server.set_nodelay(true)).ok();
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let up = pump(from_client, to_server, number, faults.clone());
    let down = pump(from_server, to_client, number, faults.clone());
    let mut changes = faults.subscribe();
    tokio::select! {
        biased;
        _ = changes.wait_for(|faults| number < faults.cut_below) => {}
        _ = up => {}
        _ = down => {}
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    number: usize,
    faults: watch::Sender<Faults>,
) -> Option<()> {
    let (mut chunk, mut changes) = (vec![0; 16 * 1024], faults.subscribe());
    loop {
        let length = from.read(&mut chunk).await.unwrap_or(0);
        if faults
            .borrow()
            .stall_at
            .is_some_and(|text| memchr::memmem::find(&chunk[..length], text.as_bytes()).is_some())
        {
            faults.send_modify(|faults| faults.stalled_below = usize::MAX);
        }
        let delay = changes.wait_for(|faults| number >= faults.stalled_below).await.ok()?.delay;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        if let Some([one, other]) = faults.borrow().names.map(|names| names.map(str::as_bytes)) {
            let places = |text| memchr::memmem::find_iter(&chunk[..length], text);
            let swaps: Vec<_> = places(one).map(|at| (at, other)).chain(places(other).map(|at| (at, one))).collect();
            swaps.into_iter().for_each(|(at, text)| chunk[at..at + text.len()].copy_from_slice(text));
        }
        to.write_all(&chunk[..length]).await.ok().filter(|()| length > 0)?;
    }
}
