//! A private Redis, with expiry events on. `REDIS_SERVER` names another binary, such as Valkey's.

use std::process::Command;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::{PATIENCE, Port, Process};

pub struct Redis {
    pub process: Process,
    pub port: Port,
    pub folder: TempDir,
    wrapper: Vec<String>,
    options: Vec<String>,
}

impl Redis {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// `options` are words such as `["--maxmemory", "5mb"]`. The first may be the path of a config file.
    pub fn with(options: &[&str]) -> Self {
        Self::under(&[], options)
    }

    /// `wrapper` is a command that replaces itself with the server, such as `["env", "TZ=UTC"]`.
    pub fn under(wrapper: &[String], options: &[&str]) -> Self {
        let (port, folder) = (Port::free(), TempDir::new().unwrap());
        let options: Vec<_> = options.iter().map(ToString::to_string).collect();
        Self { process: launch(&port, &folder, wrapper, &options), port, folder, wrapper: wrapper.to_vec(), options }
    }

    pub fn url(&self) -> String {
        format!("redis://{}/0", self.port.address())
    }

    /// Saves the data and ends the server.
    pub fn stop(&mut self) {
        self.call::<()>(&["SAVE"]);
        self.process.terminate();
    }

    /// Starts again on the same port. A server that has been killed comes back with what it had saved.
    pub fn restart(&mut self) {
        if self.process.is_running() {
            self.stop();
        }
        self.process = launch(&self.port, &self.folder, &self.wrapper, &self.options);
    }

    pub fn restart_empty(&mut self) {
        self.process.kill();
        self.folder = TempDir::new().unwrap();
        self.restart();
    }

    /// Runs one command, as in `redis.call::<i64>(&["PTTL", key])`.
    #[track_caller]
    pub fn call<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_call(words).unwrap()
    }

    pub fn try_call<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connection()?)
    }

    /// In bytes.
    pub fn used_memory(&self) -> u64 {
        let info: String = self.call(&["INFO", "memory"]);
        info.lines().find_map(|line| line.strip_prefix("used_memory:")?.parse().ok()).unwrap()
    }

    pub fn expiry_subscribers(&self) -> usize {
        self.call::<(String, usize)>(&["PUBSUB", "NUMSUB", "__keyevent@0__:expired"]).1
    }

    /// For pipelines and subscriptions. It logs in if the options hold `--requirepass`.
    pub fn connection(&self) -> RedisResult<redis::Connection> {
        let mut connection = connect(&self.port)?;
        if let Some(pair) = self.options.windows(2).find(|pair| pair[0] == "--requirepass") {
            redis::cmd("AUTH").arg(&pair[1]).exec(&mut connection)?;
        }
        Ok(connection)
    }
}

fn connect(port: &Port) -> RedisResult<redis::Connection> {
    let connection = redis::Client::open(("127.0.0.1", port.number))?.get_connection_with_timeout(PATIENCE)?;
    connection.set_read_timeout(Some(PATIENCE))?;
    Ok(connection)
}

fn launch(port: &Port, folder: &TempDir, wrapper: &[String], options: &[String]) -> Process {
    let installed = || which::which("redis-server").or(which::which("valkey-server")).unwrap_or("redis-server".into());
    let server = std::env::var_os("REDIS_SERVER").map_or_else(installed, Into::into);
    let mut words = wrapper.iter().map(Into::into).chain([server]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    let has_file = options.first().is_some_and(|first| !first.starts_with("--"));
    let (file, options) = options.split_at(has_file.into());
    command.args(file).args(["--port", &port.to_string(), "--bind", "127.0.0.1", "--dir"]).arg(folder.path());
    if !has_file {
        command.args(["--save", "", "--notify-keyspace-events", "Ex"]);
    }
    let mut process = Process::spawn(command.args(options).current_dir(folder));
    // Any answer but LOADING will do, since a test may have asked for a password or for TLS.
    process.until_up(|| match connect(port).and_then(|mut link| redis::cmd("PING").exec(&mut link)) {
        Ok(()) => true,
        Err(error) => error.code() != Some("LOADING") && !error.is_connection_refusal(),
    });
    process
}
