//! Black-box tests of the `presenced` binary against real servers, one file per behaviour.

#[allow(dead_code, unused_imports, reason = "each test uses only a part of the rig")]
mod rig;

mod demo;
mod faults;
mod local_mode;
mod rig_check;
mod shipped_configs;
mod simulate;
mod systemd;
