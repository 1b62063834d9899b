//! The binary under test.

use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::NamedTempFile;

use super::{Http, Port, Process, Ran};

/// The binary, with none of the settings of whoever runs the tests.
pub fn presenced(arguments: &[&str]) -> Command {
    build_of_presenced(None, arguments)
}

/// The same for another build, if one is named.
fn build_of_presenced(program: Option<&Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program.unwrap_or(Path::new(env!("CARGO_BIN_EXE_presenced"))));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("PRESENCED_")) {
        command.env_remove(name);
    }
    command.env_remove("NOTIFY_SOCKET").args(arguments);
    command
}

/// How a daemon is to be started.
#[derive(Default)]
pub struct Launch {
    program: Option<PathBuf>,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
    file: Option<NamedTempFile>,
}

impl Launch {
    /// `name` is an environment name less the prefix, such as `HISTORY__REPORTS`. The last value holds.
    pub fn set(self, name: &str, value: impl ToString) -> Self {
        self.env(&format!("PRESENCED_{name}"), value)
    }

    pub fn timeout(self, default_timeout: &str) -> Self {
        self.set("PRESENCE__DEFAULT_TIMEOUT", default_timeout)
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.to_owned(), value.to_string()));
        self
    }

    /// Runs another build, such as a release, until [`Daemon::upgrade`].
    pub fn program(self, program: Option<&Path>) -> Self {
        Self { program: program.map(Into::into), ..self }
    }

    /// Adds words after `serve`.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    /// Gives the daemon a config file with this text.
    pub fn config(mut self, toml: &str) -> Self {
        self.file.insert(NamedTempFile::new().unwrap()).write_all(toml.as_bytes()).unwrap();
        self
    }

    /// Starts it and waits for `/readyz`.
    #[track_caller]
    pub fn start(self) -> Daemon {
        let mut daemon = self.spawn();
        daemon.until_ready();
        daemon
    }

    /// Starts it and waits for nothing.
    pub fn spawn(self) -> Daemon {
        let port = Port::free();
        let token = self.variables.iter().rfind(|(name, _)| name == "PRESENCED_HTTP__TOKEN");
        let http = Http::new(format!("http://{}", port.address()));
        let http = token.map_or(http.clone(), |(_, token)| http.with_token(token));
        Daemon { process: self.run(&port), http, port, launch: self }
    }

    /// Expects the start to fail, and gives what the daemon said.
    #[track_caller]
    pub fn refusal(self) -> String {
        let mut daemon = self.spawn();
        assert!(!daemon.process.wait().success(), "the daemon ended without an error");
        daemon.log()
    }

    /// Runs another command on these settings, such as `doctor`, to its end.
    #[track_caller]
    pub fn instead(&self, words: &[&str]) -> Ran {
        Ran::of(self.equip(&mut presenced(words)))
    }

    fn run(&self, port: &Port) -> Process {
        let mut command = build_of_presenced(self.program.as_deref(), &["serve"]);
        Process::spawn(self.equip(command.env("PRESENCED_HTTP__LISTEN", port.address().to_string())))
    }

    fn equip<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        if let Some(file) = &self.file {
            command.arg("--config").arg(file.path());
        }
        command.args(&self.arguments).envs(self.variables.iter().cloned())
    }
}

/// A running `presenced serve`. It has the methods of [`Http`], and sends `HTTP__TOKEN` if that is set.
pub struct Daemon {
    pub process: Process,
    pub http: Http,
    pub port: Port,
    launch: Launch,
}

impl Daemon {
    pub fn at(redis_url: &str, mqtt_url: &str) -> Launch {
        Launch::default().set("REDIS__URL", redis_url).set("MQTT__URL", mqtt_url)
    }

    #[track_caller]
    pub fn until_ready(&mut self) {
        self.process.until_up(|| self.http.is_ready());
    }

    /// `kill -9` unless it has ended, then the same start on the same port.
    #[track_caller]
    pub fn restart(&mut self) {
        self.respawn();
        self.until_ready();
    }

    /// Stops it in good order, and starts the binary under test in its place.
    #[track_caller]
    pub fn upgrade(&mut self) {
        assert!(self.process.terminate().success(), "the daemon did not stop in good order");
        self.launch.program = None;
        self.restart();
    }

    /// [`Daemon::restart`] with no wait.
    pub fn respawn(&mut self) {
        self.process.kill();
        self.process = self.launch.run(&self.port);
    }

    pub fn log(&self) -> String {
        self.process.log()
    }
}

impl Deref for Daemon {
    type Target = Http;

    fn deref(&self) -> &Http {
        &self.http
    }
}
