//! presenced knows which IoT devices are online.

mod config;
mod ingest;
mod local;
mod mqtt;
mod presence;
mod runtime;
mod simulate;
