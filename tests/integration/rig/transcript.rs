//! Runs the terminal session that a page of the docs shows, and holds the program to what it says.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Daemon, Ran, until_equal};

impl Daemon {
    /// Runs the first `console` block of the page in a shell. `cat FILE` makes the file instead. A command
    /// that starts with `settling` is repeated until it prints what the page says.
    #[track_caller]
    pub fn follow_page(&self, page: &str, settling: Option<&str>) {
        let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
        let block = text.split_once("```console").unwrap().1.split_once("\n```").unwrap().0;
        let folder = TempDir::new().unwrap();
        let programs = Path::new(env!("CARGO_BIN_EXE_presenced")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        for step in block.split("\n$ ").skip(1) {
            let (line, printed) = step.split_once('\n').unwrap_or((step, ""));
            let run = || {
                let mut shell = Command::new("sh");
                shell.env_clear().env("PATH", &path).env("PRESENCED_URL", &self.url).current_dir(&folder);
                without_ids(&Ran::of(shell.args(["-c", &format!("exec 2>&1; {line}")])).out)
            };
            match line.strip_prefix("cat ") {
                Some(file) => std::fs::write(folder.path().join(file), printed).unwrap(),
                None if settling.is_some_and(|start| line.starts_with(start)) => {
                    until_equal(line, run, without_ids(printed));
                }
                None => assert_eq!(run(), without_ids(printed), "{line}"),
            }
        }
    }
}

fn without_ids(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_hexdigit()).filter(|word| word.len() == 16);
    words.fold(text.trim_end().to_owned(), |text, id| text.replace(id, "<id>"))
}
