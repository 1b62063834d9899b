//! A private broker of any make, with its maker's defaults wherever the tests allow.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, kill_process_group};
use tempfile::TempDir;

use super::{Port, Process, Signal};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Make {
    Mosquitto,
    Nats,
    RabbitMq,
    Aedes,
    Rmqtt,
}

pub struct AnyBroker {
    pub port: Port,
    make: Make,
    /// The broker comes last, after anything that it needs.
    processes: Vec<Process>,
    /// For what the broker listens on besides MQTT.
    other_ports: [Port; 2],
    folder: TempDir,
}

impl AnyBroker {
    pub fn start(make: Make) -> Self {
        let (port, other_ports) = (Port::free(), [Port::free(), Port::free()]);
        let mut broker = Self { port, make, processes: Vec::new(), other_ports, folder: TempDir::new().unwrap() };
        broker.restart();
        broker
    }

    pub fn url(&self) -> String {
        format!("mqtt://{}", self.port.address())
    }

    /// `kill -9` for each process group, since some brokers start through a shell.
    pub fn kill(&mut self) {
        for mut process in self.processes.drain(..).rev() {
            if process.is_running() {
                kill_process_group(Pid::from_raw(process.id() as i32).unwrap(), Signal::KILL).ok();
            }
        }
    }

    pub fn restart(&mut self) {
        self.kill();
        for mut command in self.commands() {
            self.processes
                .push(Process::spawn(command.env("PATH", search_path()).current_dir(&self.folder).process_group(0)));
        }
        self.processes.last_mut().unwrap().until_up(|| self.port.is_open());
    }

    fn commands(&self) -> Vec<Command> {
        let (address, port, folder) = (self.port.address(), &self.port, self.folder.path());
        let [first, second] = &self.other_ports;
        let write = |name: &str, text: String| std::fs::write(folder.join(name), text).unwrap();
        let command = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments);
            command
        };
        match self.make {
            Make::Mosquitto => {
                write("broker.conf", format!("user root\nlistener {port} 127.0.0.1\nallow_anonymous true\n"));
                vec![command("mosquitto", &["-c", "broker.conf"])]
            }
            Make::Nats => {
                let core = format!("server_name: test\nlisten: {}\njetstream {{ store_dir: data }}", first.address());
                write("broker.conf", format!("{core}\nmqtt {{ listen: {address} }}\n"));
                vec![command("nats-server", &["-c", "broker.conf"])]
            }
            Make::RabbitMq => {
                write("rabbitmq.conf", format!("listeners.tcp = none\nmqtt.listeners.tcp.1 = {address}\n"));
                write("plugins", "[rabbitmq_mqtt].".into());
                let mut server = command("rabbitmq-server", &[]);
                server
                    .env("HOME", folder)
                    .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf"))
                    .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("plugins"))
                    .env("RABBITMQ_MNESIA_BASE", folder.join("data"))
                    .env("RABBITMQ_LOG_BASE", folder.join("log"))
                    .env("RABBITMQ_NODENAME", "test@localhost")
                    .env("RABBITMQ_DIST_PORT", first.to_string())
                    .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-kernel inet_dist_use_interface {127,0,0,1}")
                    .env("ERL_EPMD_PORT", second.to_string());
                // Erlang would otherwise start a name server of its own, which would outlive the test.
                vec![command("epmd", &["-port", &second.to_string(), "-address", "127.0.0.1"]), server]
            }
            Make::Aedes => {
                let script =
                    format!("require('net').createServer(require('aedes')().handle).listen({port}, '127.0.0.1')");
                vec![command("node", &["-e", &script])]
            }
            Make::Rmqtt => {
                let lines = [
                    format!("rpc.server_addr = \"{}\"", first.address()),
                    format!("listener.tcp.external.addr = \"{address}\""),
                    "listener.tcp.external.allow_anonymous = true".into(),
                    "log.to = \"console\"".into(),
                    "plugins.dir = \"./\"".into(),
                    "plugins.default_startups = [\"rmqtt-retainer\", \"rmqtt-shared-subscription\"]".into(),
                    "plugins.disabled_default_startups = [\"rmqtt-http-api\", \"rmqtt-acl\"]".into(),
                ];
                write("rmqtt.toml", lines.join("\n"));
                write("rmqtt-retainer.toml", "storage.type = \"ram\"".into());
                vec![command("rmqttd", &["-f", "rmqtt.toml"])]
            }
        }
    }
}

impl Drop for AnyBroker {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Packages put some brokers in sbin, which is not on every user's path.
pub(super) fn search_path() -> String {
    std::env::var("PATH").unwrap_or_default() + ":/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin"
}
