//! Runs the command line.

use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Daemon, presenced};

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    /// Insists on success, and gives standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }

    #[track_caller]
    pub fn prints(self, parts: &[&str]) {
        let out = self.success();
        parts.iter().for_each(|part| assert!(out.contains(part), "no {part:?} in\n{out}"));
    }

    #[track_caller]
    pub fn fails_with(&self, parts: &[&str]) {
        assert_eq!(self.code, 1, "{}{}", self.out, self.err);
        parts.iter().for_each(|part| assert!(self.err.contains(part), "no {part:?} in\n{}", self.err));
    }
}

impl Daemon {
    /// The binary, pointed at this daemon, with no token.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = presenced(arguments);
        command.env("PRESENCED_URL", &self.url);
        command
    }

    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs with a file of this content as the last argument.
    #[track_caller]
    pub fn cli_on(&self, arguments: &[&str], content: impl AsRef<[u8]>) -> Ran {
        Ran::of(self.command(arguments).arg(file(content).path()))
    }
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}
