//! The delay of a verdict when Redis is far away.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use rumqttc::mqttbytes::QoS;

use crate::Servers;
use crate::load::{Tap, Wire, key, packets};
use crate::measure::{quantile, row, wait};
use crate::rig::Port;

const ONE_WAY: Duration = Duration::from_millis(50);
const DEVICES: usize = 100;

pub fn run() {
    let (servers, port) = (Servers::start(), Port::free());
    delay_connections(port.listen(), servers.redis.port.address());
    let _daemon = servers.daemon().set("REDIS__URL", format!("redis://{}", port.address())).timeout("4s").start();
    let (tap, wire) = (Tap::new(&servers.broker.port), Wire::publisher(&servers.broker.port));
    // The first device takes the grace of the start, and has Redis load the scripts.
    tap.bring_online(&wire, &packets("meter", DEVICES..DEVICES + 1, QoS::AtMostOnce), 1);
    wait("the first device goes offline", || tap.offline() == 1);

    let mut deadlines = HashMap::new();
    for number in 0..DEVICES {
        wire.send(&packets("dying", number..number + 1, QoS::AtMostOnce));
        // The deadline is read from Redis, so the report's own way there is no part of the delay.
        let time_left = || servers.redis.call::<i64>(&["PTTL", &format!("deviceStatus:{}", key(number))]);
        wait("it has a key", || time_left() > 0);
        deadlines.insert(key(number), Instant::now() + Duration::from_millis(time_left() as u64));
    }
    wait("the devices go offline", || tap.offline() > DEVICES);
    let late = |(device, at): (String, Instant)| (at - deadlines[&device]).as_secs_f64() * 1000.0;
    let delays = Vec::from_iter(tap.take_deaths().into_iter().map(late));
    let [median, p99] = [0.5, 0.99].map(|share| quantile(delays.clone(), share));
    row(
        "Deadline to northbound event, with 100 ms to Redis and back",
        format!("median {median:.0} ms, p99 {p99:.0} ms"),
        "",
    );
}

fn delay_connections(listener: TcpListener, target: SocketAddr) {
    spawn(move || {
        for (client, server) in listener.incoming().map_while(|client| client.ok().zip(TcpStream::connect(target).ok()))
        {
            delay_bytes(client.try_clone().unwrap(), server.try_clone().unwrap());
            delay_bytes(server, client);
        }
    });
}

/// Unlike the rig's proxy, it goes on reading while earlier bytes wait, as a long cable does.
fn delay_bytes(mut from: TcpStream, mut to: TcpStream) {
    let (sender, receiver) = mpsc::channel();
    to.set_nodelay(true).unwrap();
    spawn(move || {
        let mut chunk = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut chunk) {
            sender.send((Instant::now() + ONE_WAY, chunk[..length].to_vec())).ok();
        }
    });
    spawn(move || {
        for (due, bytes) in receiver {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes).ok();
        }
    });
}
