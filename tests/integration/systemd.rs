//! The daemon tells systemd when it is ready, that it is alive, and when it is stopping.

use std::os::unix::net::UnixDatagram;

use tempfile::TempDir;

use crate::rig::{Rig, Signal, stays, until};

struct Notices {
    socket: UnixDatagram,
    lines: Vec<String>,
}

impl Notices {
    fn count(&mut self, notice: &str) -> usize {
        let mut datagram = [0; 4096];
        while let Ok(length) = self.socket.recv(&mut datagram) {
            self.lines.extend(String::from_utf8_lossy(&datagram[..length]).lines().map(str::to_owned));
        }
        self.lines.iter().filter(|line| *line == notice).count()
    }
}

#[test]
fn it_is_ready_only_with_its_servers_then_feeds_the_watchdog_and_says_when_it_stops() {
    let (mut rig, folder) = (Rig::start(), TempDir::new().unwrap());
    let path = folder.path().join("notify");
    let mut notices = Notices { socket: UnixDatagram::bind(&path).unwrap(), lines: Vec::new() };
    notices.socket.set_nonblocking(true).unwrap();
    rig.broker.stop();
    let mut daemon = rig.daemon().env("NOTIFY_SOCKET", path.display()).env("WATCHDOG_USEC", 400_000).spawn();
    until("the daemon listens", || daemon.port.is_open());
    stays("it is not ready without a broker", 1.0, || notices.count("READY=1") == 0);

    rig.broker.restart();
    until("READY", || notices.count("READY=1") == 1);
    assert!(daemon.is_ready());

    // Restarting the daemon would not bring Redis back, so the watchdog is still fed.
    rig.redis.stop();
    let fed = notices.count("WATCHDOG=1");
    until("WATCHDOG", || notices.count("WATCHDOG=1") >= fed + 3);
    rig.redis.restart();
    until("the daemon recovers", || notices.count("STOPPING=1") == 0 && daemon.is_ready());

    daemon.process.signal(Signal::TERM);
    until("STOPPING", || notices.count("STOPPING=1") == 1);
    assert!(daemon.process.wait().success());
}
