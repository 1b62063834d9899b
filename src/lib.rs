//! presenced knows which IoT devices are online, and tells whatever depends on that when it changes.
//!
//! A module imports only from those listed above it.
//!
//! | Module | Owns |
//! | --- | --- |
//! | `presence` | Keys, signals, records and events, as plain types |
//! | `config` | Settings |
//! | `runtime` | Supervision, retries, logs, metrics and TLS |
//! | `store` | Redis and its scripts |
//! | `mqtt` | Connections to the broker |
//! | `hearing` | The watermark, and the daemons that share a fleet |
//! | `leases` | Which partitions this daemon works on |
//! | `ingest` | From messages to signals in Redis |
//! | `fleet` | The index, the caches, the registry and snapshots |
//! | `dispatch` | Feeding the log to hooks |
//! | `expiry` | Taking silent devices offline |
//! | `hooks` | What happens when a device changes |
//! | `batch` | One command to many devices |
//! | `api` | HTTP |
//! | `daemon` | Starting and stopping all of the above |
//! | `local` | A private Redis and broker, as child processes |
//! | `simulate` | A fleet of made-up devices |
//! | `demo` | The daemon, private servers and a made-up fleet together |
//! | `doctor` | Trying out the servers that the daemon needs |
//! | `client` | Asking a running daemon |
//! | `sheet` | Devices as CSV |
//! | `cli` | The command line |

// The future of a request holds those of the caches, the store and fred, one inside the other.
#![recursion_limit = "256"]

mod api;
mod batch;
mod cli;
mod client;
mod config;
mod daemon;
mod demo;
mod dispatch;
mod doctor;
mod expiry;
mod fleet;
mod hearing;
mod hooks;
mod ingest;
mod leases;
mod local;
mod mqtt;
mod presence;
mod runtime;
mod sheet;
mod simulate;
mod store;
#[cfg(test)]
mod testing;

pub use cli::main;
