//! Ports, processes, waiting and Redis.
//!
//! Nothing here refers to the rest of the rig, so a unit test can include this file with `#[path]`.

mod port;
mod process;
mod redis;
mod wait;

pub use self::port::Port;
pub use self::process::{Process, Signal};
pub use self::redis::Redis;
pub use self::wait::{PATIENCE, eventually, stays, until, until_equal, within};
