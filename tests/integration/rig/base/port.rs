//! Loopback ports that no other test, in this process or another, can be given.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;

/// Below the ports that the kernel hands to outgoing connections, as is a cluster's bus at 10,000 more.
const RANGE: Range<u16> = 12_000..22_000;

/// A TCP port, ours until this is dropped. The UDP port of the same number is the lock.
pub struct Port {
    pub number: u16,
    lock: UdpSocket,
}

impl Port {
    pub fn free() -> Self {
        let claim = |number| {
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            // Not a trial bind: a child that another thread is starting would keep that socket open for a moment.
            let port = Self { number, lock };
            (!port.is_open()).then_some(port)
        };
        (0..1000).find_map(|_| claim(rand::random_range(RANGE))).expect("a free port")
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    /// Whether something accepts connections here.
    pub fn is_open(&self) -> bool {
        TcpStream::connect(self.address()).is_ok()
    }

    pub fn listen(&self) -> TcpListener {
        TcpListener::bind(self.address()).unwrap()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
