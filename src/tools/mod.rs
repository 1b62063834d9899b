//! Programs beside the daemon: the demo, private servers, a simulated fleet, the doctor, backups and the backtest.

pub mod backtest;
pub mod backup;
pub mod demo;
pub mod doctor;
pub mod local;
pub mod simulate;
