//! presenced knows which IoT devices are online.

mod config;
mod ingest;
mod mqtt;
mod presence;
mod runtime;
