//! The daemon, private servers and a small failing fleet in one process, with nothing kept afterwards.
//!
//! It reads no settings, so it cannot touch a real installation. It uses the daemon as any client
//! would, over HTTP and MQTT.

mod sample_data;
mod transitions;

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::oneshot;

use crate::daemon;
use crate::http::Client;
use crate::model::{DurationMs, Key, Timeout};
use crate::mqtt::Broker;
use crate::runtime::settings::Settings;
use crate::tools::local::{LocalServers, Port, Ports};
use crate::tools::simulate::{self, SimulatedFleet, SimulationPlan};
use transitions::TransitionPrinter;

const START_LIMIT: Duration = Duration::from_secs(60);
const TIMEOUT: DurationMs = DurationMs::seconds(5);
/// Long enough for the flapping device to make the six transitions that mark it unstable, and too short for the devices
/// that merely drop out.
const FLAP_WINDOW: DurationMs = DurationMs::seconds(40);

fn plan() -> SimulationPlan {
    SimulationPlan {
        devices: 48,
        period: DurationMs::seconds(1),
        duration: None,
        qos: 0,
        seed: 1,
        product: Key::trusted("meter"),
        prefix: Key::trusted("demo"),
        firmware: Some("1.0.0".into()),
        gateways: 2,
        children: 5,
        deaths: 1,
        dropouts: 3,
        flappers: 1,
        together: 12,
        gateway_outages: 1,
        uptime: DurationMs::seconds(20),
        downtime: DurationMs::seconds(10),
        fail_rate: 0.08,
        ignore_rate: 0.02,
    }
}

pub async fn run(ports: &Ports, http_port: Option<u16>, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let mut settings = Settings::default();
    let http_port = Port::choose(http_port, settings.http.listen.port(), "--http-port")?;
    settings.http.listen = http_port.address;
    settings.presence.default_timeout = Timeout::Fixed(TIMEOUT);
    settings.presence.flap_window = FLAP_WINDOW;
    let folder = tempfile::Builder::new().prefix("presenced-demo-").tempdir()?;
    let servers = LocalServers::start(folder.path(), ports, &mut settings).await?;

    let (ended, mut outcome) = oneshot::channel();
    let simulation_settings = settings.clone();
    // The simulation is part of the daemon's stop signal, so the daemon shuts down cleanly even if the simulation
    // fails.
    let simulation_or_stop = async {
        tokio::select! {
            outcome = run_simulation(&simulation_settings) => drop(ended.send(outcome)),
            () = stop => {}
        }
    };
    servers.supervise_during(daemon::run(settings, None, simulation_or_stop)).await?;
    outcome.try_recv().unwrap_or(Ok(()))
}

async fn run_simulation(settings: &Settings) -> anyhow::Result<()> {
    let (api, broker) = (Client::plain(settings.http.listen)?, Broker::new(&settings.mqtt)?);
    let ready = async {
        while !api.is_ready().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(START_LIMIT, ready).await.context("the daemon did not become ready")?;
    let fleet = SimulatedFleet::new(plan())?;
    sample_data::before_reports(&api, &fleet).await?;
    let transitions = TransitionPrinter::subscribe(&broker).await?;
    print_welcome(settings)?;
    let simulation = simulate::run(&broker, &fleet, std::future::pending());
    tokio::try_join!(transitions.print(&fleet), simulation, sample_data::during_reports(&api))?;
    Ok(())
}

fn print_welcome(settings: &Settings) -> std::io::Result<()> {
    let (Settings { http, mqtt, redis, .. }, size) = (settings, plan().size());
    let port = mqtt.url.expose().port().unwrap_or_default();
    writeln!(
        std::io::stdout(),
        "presenced is watching {size} simulated devices, and calls one offline after {TIMEOUT} or more of silence.
Some drop out, one flaps, one dies, a gateway fails with its children, and a site loses power. Ctrl-C stops it all.

  Console  http://{}/
  Broker   {}
  Redis    {}

To report a device of your own, paste this into another terminal:

  mosquitto_pub -h 127.0.0.1 -p {port} -t /sys/meter/my-device/thing/event/property/post -m '{{\"params\":{{\"voltage\":230}}}}'
",
        http.listen,
        mqtt.url,
        redis.url
    )
}
