//! presenced knows which IoT devices are online.

mod config;
mod mqtt;
mod presence;
mod runtime;
