//! Makes and takes in MQTT traffic as cheaply as possible, since it shares the cores with what is measured.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use rumqttc::mqttbytes::QoS;
use rumqttc::mqttbytes::v4::{Connect, Packet, Publish, Subscribe};
use serde_json::{Value, json};

use crate::measure::wait;
use crate::rig::{Daemon, Port, REPORT, report_topic};

/// As long as an IMEI with a suffix.
pub fn key(number: usize) -> String {
    format!("{}-1", 869_300_050_000_000 + number * 7)
}

/// Registers devices of the product `meter` through the API.
pub fn register(daemon: &Daemon, devices: usize, attributes: impl Fn(usize) -> Value) {
    let device = |number| json!({"deviceKey": key(number), "productKey": "meter", "attributes": attributes(number)});
    for first in (0..devices).step_by(10_000) {
        daemon.post("/devices", (first..devices.min(first + 10_000)).map(device).collect());
    }
}

pub fn five_attributes(number: usize) -> Value {
    let [site, customer, carrier, model, firmware] = [2503, 40, 3, 19, 11].map(|values| (number % values).to_string());
    json!({"site": site, "customer": customer, "carrier": carrier, "model": model, "firmware": firmware})
}

/// One report from each device, ready to send. Those of one product are all of one length.
pub fn packets(product: &str, devices: Range<usize>, qos: QoS) -> BytesMut {
    let mut packets = BytesMut::new();
    for number in devices {
        let pkid = (number % 65_535 + 1) as u16;
        Publish { pkid, ..Publish::new(report_topic(product, &key(number)), qos, REPORT) }.write(&mut packets).unwrap();
    }
    packets
}

/// An MQTT 3.1.1 connection, which has no window to wait for.
pub struct Wire(TcpStream);

impl Wire {
    pub fn publisher(port: &Port) -> Self {
        Self::open(port, None, |_| {})
    }

    /// Subscribes at QoS 0, and hands each message to `take` on a thread of its own.
    pub fn open(port: &Port, filter: Option<&str>, mut take: impl FnMut(Publish) + Send + 'static) -> Self {
        let mut socket = TcpStream::connect(port.address()).unwrap();
        socket.set_nodelay(true).unwrap();
        let mut hello = BytesMut::new();
        Connect { keep_alive: 3600, ..Connect::new(format!("bench-{}", rand::random::<u32>())) }
            .write(&mut hello)
            .unwrap();
        Subscribe { pkid: 1, ..Subscribe::new(filter.unwrap_or("nothing"), QoS::AtMostOnce) }
            .write(&mut hello)
            .unwrap();
        socket.write_all(&hello).unwrap();
        // A CONNACK and a SUBACK.
        socket.read_exact(&mut [0; 4 + 5]).unwrap();

        let mut reader = socket.try_clone().unwrap();
        std::thread::spawn(move || {
            let (mut chunk, mut inbound) = (vec![0; 1 << 20], BytesMut::new());
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                inbound.extend_from_slice(&chunk[..length]);
                while let Ok(packet) = Packet::read(&mut inbound, usize::MAX) {
                    if let Packet::Publish(message) = packet {
                        take(message);
                    }
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        Self(socket)
    }

    pub fn send(&self, packets: &[u8]) {
        (&self.0).write_all(packets).unwrap();
    }

    /// Sends the reports of `devices` in turn at 10,000 a second, and calls `tick` every 10 ms until it says no.
    pub fn stream(&self, packets: &[u8], devices: usize, mut tick: impl FnMut(usize) -> bool) {
        let start = Instant::now();
        for (number, slice) in packets.chunks(packets.len() / devices * 100).cycle().enumerate() {
            std::thread::sleep(Duration::from_millis(10 * number as u64).saturating_sub(start.elapsed()));
            self.send(slice);
            if !tick(number) {
                return;
            }
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.0.shutdown(Shutdown::Both).ok();
    }
}

/// Counts the northbound messages, and notes when devices of the product `dying` go offline.
pub struct Tap {
    seen: Arc<Seen>,
    _wire: Wire,
}

#[derive(Default)]
struct Seen {
    online: AtomicUsize,
    offline: AtomicUsize,
    deaths: Mutex<Vec<(String, Instant)>>,
}

impl Tap {
    pub fn new(port: &Port) -> Self {
        let seen = Arc::new(Seen::default());
        let (noted, dying) = (seen.clone(), memchr::memmem::Finder::new("\"dying\""));
        let wire = Wire::open(port, Some("/message/device/+"), move |message| {
            if message.topic.ends_with("/online") {
                noted.online.fetch_add(1, Ordering::Relaxed);
            } else if message.topic.ends_with("/offline") {
                if dying.find(&message.payload).is_some() {
                    let body: serde_json::Value = serde_json::from_slice(&message.payload).unwrap();
                    noted.deaths.lock().unwrap().push((body["deviceKey"].as_str().unwrap().into(), Instant::now()));
                }
                noted.offline.fetch_add(1, Ordering::Relaxed);
            }
        });
        Self { seen, _wire: wire }
    }

    pub fn online(&self) -> usize {
        self.seen.online.load(Ordering::Relaxed)
    }

    pub fn offline(&self) -> usize {
        self.seen.offline.load(Ordering::Relaxed)
    }

    pub fn take_deaths(&self) -> Vec<(String, Instant)> {
        std::mem::take(&mut self.seen.deaths.lock().unwrap())
    }

    /// Sends reports of devices that are not online, and waits until all are announced.
    pub fn bring_online(&self, wire: &Wire, packets: &[u8], devices: usize) {
        let expected = self.online() + devices;
        wire.send(packets);
        wait("the devices come online", || self.online() >= expected);
    }
}
