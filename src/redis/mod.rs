//! Connections to Redis, its topology, Lua scripts and units of work.
//!
//! No other module names the fred crate, and this one knows nothing about what is stored.

mod client;
mod connection;
mod discovery;
mod error;
mod expirations;
mod packed;
mod replicas;
mod scan;
mod script;
mod server_info;
mod topology;
mod unit_of_work;

pub use client::{BULK_CALLS, Priority, Redis};
pub use error::{StoreError, StoreResult};
pub use expirations::{Expirations, Expired};
pub use fred::prelude::{FredResult as ConversionResult, FromValue, Key as RedisKey, Value};
pub use packed::Packed;
pub(crate) use script::script;
pub use script::{CLOCK, LuaScript, Script};
pub use server_info::ServerInfo;
pub use unit_of_work::{UNIT_OF_WORK, UnitOfWork, Wakeup, script_delay};
