//! Faults of the disk that holds a Redis's append-only file.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use super::{Node, Ran, until};

/// Words for `Setup::wrapper`. Without them, a write past the file size limit kills Redis instead of failing.
pub const SURVIVES_A_FULL_DISK: [&str; 2] = ["env", "--ignore-signal=XFSZ"];
/// A full disk still has room for files of this size, since a cluster's node exits if it cannot save its config.
const SMALL_FILE: u64 = 16 * 1024;

/// How far the append-only file had been written at some moment.
pub struct SyncPoint {
    file: PathBuf,
    length: u64,
}

impl Node {
    /// A point in the append-only file that is after every write made before this call.
    pub fn sync_point(&self) -> SyncPoint {
        until("Redis has written its buffer", || self.says("persistence", "aof_buffer_length:0"));
        let file = self.append_only_file();
        SyncPoint { length: file.metadata().unwrap().len(), file }
    }

    /// Kills Redis and drops what it has appended since `synced`, as if that had never reached the disk.
    pub fn cut_power(&mut self, synced: SyncPoint) {
        self.process.kill();
        let file = self.append_only_file();
        // Redis syncs a file before it starts the next one.
        let length = if file == synced.file { synced.length } else { 0 };
        File::options().write(true).open(file).unwrap().set_len(length).unwrap();
    }

    /// Keeps the append-only file from growing, and waits for a write to fail.
    pub fn fill_disk(&self) {
        self.limit_file_size(&self.sync_point().length.max(SMALL_FILE).to_string());
        until("a write to the disk fails", || self.says("persistence", "aof_last_write_status:err"));
    }

    /// A replica may exit when its disk is full, and is then started again.
    pub fn free_disk(&mut self) {
        let is_writing = |node: &Self| node.says("persistence", "aof_last_write_status:ok");
        if self.process.is_running() {
            self.limit_file_size("unlimited");
        }
        until("Redis writes again or has exited", || is_writing(self) || !self.process.is_running());
        if !self.process.is_running() {
            self.restart();
        }
    }

    fn limit_file_size(&self, bytes: &str) {
        let arguments = [format!("--pid={}", self.process.id()), format!("--fsize={bytes}:")];
        Ran::of(Command::new("prlimit").args(arguments)).success();
    }

    /// The file that Redis appends to. Since Redis 7 it is the last one in a manifest.
    fn append_only_file(&self) -> PathBuf {
        let folder = self.folder.path().join("appendonlydir");
        match std::fs::read_to_string(folder.join("appendonly.aof.manifest")) {
            Ok(manifest) => folder.join(manifest.lines().last().unwrap().split(' ').nth(1).unwrap()),
            Err(_) => self.folder.path().join("appendonly.aof"),
        }
    }
}
