//! Briefly keeps a socket from waking the process, by raising its `SO_RCVLOWAT`.
//!
//! The kernel wakes tokio's poller for every segment that arrives, whether or not a task is reading, and a broker
//! sends one segment per message. Those wake-ups cost more than all other work on a report.

use std::os::fd::{AsRawFd, BorrowedFd};

/// The socket becomes readable only once it has this many bytes. When the guard is dropped, it does so at once if
/// anything has arrived.
pub struct RecvLowWaterGuard<'a>(BorrowedFd<'a>);

impl<'a> RecvLowWaterGuard<'a> {
    pub fn new(socket: BorrowedFd<'a>, bytes: usize) -> Self {
        set_low_water_mark(socket, bytes as libc::c_int);
        Self(socket)
    }
}

impl Drop for RecvLowWaterGuard<'_> {
    fn drop(&mut self) {
        set_low_water_mark(self.0, 1);
    }
}

/// An error is ignored: without the option the process is only woken more often.
#[expect(unsafe_code, reason = "neither std, socket2 nor rustix offers SO_RCVLOWAT")]
fn set_low_water_mark(socket: BorrowedFd<'_>, bytes: libc::c_int) {
    let (value, length) = ((&raw const bytes).cast(), size_of_val(&bytes) as libc::socklen_t);
    // SAFETY: the descriptor is borrowed, and `value` points to `length` bytes that outlive the call.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, length) };
}
