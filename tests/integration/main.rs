//! Black-box tests of the `presenced` binary against real servers, one file per behaviour.

#[allow(dead_code, unused_imports, reason = "each test uses only a part of the rig")]
mod rig;

mod faults;
mod rig_check;
