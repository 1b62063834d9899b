//! TLS with a private authority and certificates on both sides, and never plain text in its place.

use std::io::Read;

use super::daemon_on;
use crate::rig::*;

fn expect_a_life_and_death(rig: &Rig, launch: Launch) {
    let daemon = launch.timeout("1s").start();
    until("it listens to expiry events", || daemon.metric("presenced_expiry_subscribed") == 1.0);
    rig.bring_online(&fleet("d", 50));
    rig.north.until("offline", 50);
}

fn expect_no_link(launch: Launch, cause: &str) {
    let daemon = launch.spawn();
    daemon.process.until_logged(cause);
    assert!(!daemon.is_ready());
}

/// The rig's own clients use the plain port.
fn broker_with_tls(files: &Certificates, port: &Port) -> Mosquitto {
    let [ca, cert, key] = ["ca.pem", "server.pem", "server.key"].map(|file| files.path(file));
    let listener = format!("listener {port} 127.0.0.1\ncafile {ca}\ncertfile {cert}\nkeyfile {key}");
    Mosquitto::with(&[&listener, "require_certificate true"])
}

#[test]
fn redis_and_the_broker() {
    let (files, port) = (Certificates::new(), Port::free());
    let rig = Rig::with(Redis::start(), broker_with_tls(&files, &port));
    let redis = Node::start(Setup { tls: Some(&files), ..Setup::default() }, "");
    let urls = [format!("rediss://localhost:{}", redis.service_port()), format!("mqtts://{}", port.address())];
    let launch = || files.equip(files.equip(Daemon::at(&urls[0], &urls[1]), "REDIS"), "MQTT");
    expect_a_life_and_death(&rig, launch());

    let stranger = Certificates::new();
    for section in ["REDIS", "MQTT"] {
        expect_no_link(
            launch().set(&format!("{section}__CA_FILE"), stranger.path("ca.pem")),
            "invalid peer certificate",
        );
    }
}

#[test]
fn a_certificate_for_another_host_is_refused() {
    let (files, port) = (Certificates::naming(&["elsewhere.example"]), Port::free());
    let rig = Rig::with(Redis::start(), broker_with_tls(&files, &port));
    let redis = Node::start(Setup { tls: Some(&files), ..Setup::default() }, "");
    for (section, scheme, port) in [("REDIS", "rediss", redis.service_port()), ("MQTT", "mqtts", &port)] {
        let launch = rig.daemon().set(&format!("{section}__URL"), format!("{scheme}://{}", port.address()));
        expect_no_link(files.equip(launch, section), "elsewhere.example");
    }
}

#[test]
fn sentinel() {
    let (rig, files) = (Rig::start(), Certificates::new());
    let servers = Sentinels::with(Setup { tls: Some(&files), ..Setup::default() });
    expect_a_life_and_death(&rig, files.equip(daemon_on(&rig, &servers.url()), "REDIS"));
}

#[test]
fn cluster() {
    let (rig, files) = (Rig::start(), Certificates::new());
    let cluster = Cluster::with(Setup { tls: Some(&files), ..Setup::default() }, false);
    expect_a_life_and_death(&rig, files.equip(daemon_on(&rig, &cluster.url()), "REDIS"));
}

#[test]
fn a_cluster_that_announces_addresses_is_reached_under_a_server_name() {
    let (rig, files) = (Rig::start(), Certificates::naming(&["redis.example"]));
    let cluster = Cluster::with(Setup { tls: Some(&files), ..Setup::default() }, false);
    let launch = || files.equip(daemon_on(&rig, &cluster.url()), "REDIS");
    expect_no_link(launch(), "redis.server_name");
    expect_no_link(launch().set("REDIS__SERVER_NAME", "other.example"), "invalid peer certificate");
    expect_a_life_and_death(&rig, launch().set("REDIS__SERVER_NAME", "redis.example"));
}

#[test]
fn a_tls_url_opens_with_a_handshake_however_often_that_fails() {
    const HANDSHAKE: [u8; 2] = [0x16, 0x03];
    let rig = Rig::start();
    for (setting, scheme, query) in [
        ("REDIS__URL", "rediss", ""),
        ("REDIS__URL", "rediss-cluster", ""),
        ("REDIS__URL", "rediss-sentinel", "?sentinelServiceName=fleet"),
        ("MQTT__URL", "mqtts", ""),
    ] {
        let port = Port::free();
        let listener = port.listen();
        listener.set_nonblocking(true).unwrap();
        let _daemon = rig.daemon().set(setting, format!("{scheme}://me:secret@{}{query}", port.address())).spawn();
        for _ in 0..3 {
            let (mut socket, _) = eventually("the daemon connects", || listener.accept().ok());
            socket.set_nonblocking(false).and(socket.set_read_timeout(Some(PATIENCE))).unwrap();
            let mut opening = [0; 2];
            socket.read_exact(&mut opening).unwrap();
            assert_eq!(opening, HANDSHAKE, "{scheme}");
        }
    }
}

#[test]
fn https_lets_in_only_clients_with_a_certificate() {
    let (rig, files, stranger) = (Rig::start(), Certificates::new(), Certificates::new());
    let settings = [("CERT", "server.pem"), ("KEY", "server.key"), ("CLIENT_CA", "ca.pem")];
    let set = |launch: Launch, (kind, file)| launch.set(&format!("HTTP__{kind}_FILE"), files.path(file));
    let daemon = settings.into_iter().fold(rig.daemon(), set).spawn();
    let list = |trusted: &Certificates, shown: Option<&Certificates>| {
        let url = format!("https://localhost:{}", daemon.port);
        let mut command = presenced(&["devices", "list", "--url", &url, "--ca-file", &trusted.path("ca.pem")]);
        if let Some(shown) = shown {
            command.args(["--cert-file", &shown.path("client.pem"), "--key-file", &shown.path("client.key")]);
        }
        Ran::of(&mut command).code
    };
    until("a client with a certificate gets in", || list(&files, Some(&files)) == 0);
    assert_eq!([list(&files, None), list(&files, Some(&stranger)), list(&stranger, Some(&files))], [1; 3]);
    assert!(daemon.request("GET", "/healthz").send().is_err(), "it answered in plain text");
}
