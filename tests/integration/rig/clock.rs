//! A wall clock that a test can step, for the processes that are started on it.
//!
//! libfaketime adds an offset from a file to each reading. Monotonic clocks and the machine's own clock stay as they
//! are. `LIBFAKETIME` names the library if it is not in a usual place.

use std::path::PathBuf;

use tempfile::TempDir;

pub struct Clock {
    folder: TempDir,
    /// How far it is ahead of the machine's clock, in seconds.
    pub offset: f64,
}

impl Clock {
    pub fn start() -> Self {
        let mut clock = Self { folder: TempDir::new().unwrap(), offset: 0.0 };
        clock.step(0.0);
        clock
    }

    /// Moves it forward, or back if `seconds` is negative. Processes follow within a second.
    pub fn step(&mut self, seconds: f64) {
        self.offset += seconds;
        // The rename keeps a process from reading half a file.
        let draft = self.folder.path().join("draft");
        std::fs::write(&draft, format!("{:+.3}\n", self.offset)).unwrap();
        std::fs::rename(draft, self.file()).unwrap();
    }

    /// The environment that puts a process on this clock.
    pub fn variables(&self) -> [(&'static str, String); 5] {
        [
            // With libc next, its malloc is used. The jemalloc of Debian's Redis reads the clock while libfaketime
            // is still starting, which libfaketime cannot handle.
            ("LD_PRELOAD", format!("{} libc.so.6", library().display())),
            ("FAKETIME_TIMESTAMP_FILE", self.file().display().to_string()),
            // The file is read again whenever a new second begins.
            ("FAKETIME_CACHE_DURATION", "0".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
        ]
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("offset")
    }
}

fn library() -> PathBuf {
    let debian = format!("/usr/lib/{}-linux-gnu/faketime", std::env::consts::ARCH);
    let folders = [&debian, "/usr/lib64/faketime", "/usr/lib64", "/usr/lib/faketime", "/usr/local/lib/faketime"];
    let usual = folders.map(|folder| PathBuf::from(folder).join("libfaketimeMT.so.1"));
    let named = std::env::var_os("LIBFAKETIME").map(PathBuf::from);
    named.into_iter().chain(usual).find(|path| path.exists()).expect("libfaketime, which scripts/test installs")
}
