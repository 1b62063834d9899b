//! The time and the memory of availability reports for a large fleet with a past.

use rumqttc::mqttbytes::QoS;

use crate::Servers;
use crate::load::{Tap, Wire, five_attributes, packets, register};
use crate::measure::{megabytes, quantile, row, seconds};

const DAY: u64 = 86_400_000;
const PAST: u64 = 400 * DAY;
const OUTAGE: u64 = 600_000;

/// The fields of a stored profile, in order.
type Profile<'a> = (i64, &'a str, Option<&'a str>, Option<&'a str>, &'a str, Vec<&'a str>, Vec<(&'a str, &'a str)>);

pub fn run(devices: usize) {
    let servers = Servers::start();
    let daemon = servers.daemon().start();
    register(&daemon, devices, five_attributes);
    let round = packets("meter", 0..devices, QoS::AtMostOnce);
    Tap::new(&servers.broker.port).bring_online(&Wire::publisher(&servers.broker.port), &round, devices);
    daemon.get("/availability");

    let hashes: Vec<String> = servers.redis.call(&["KEYS", "presenced:{[^f]*}:availability"]);
    for (name, interval) in
        [("no outage", PAST), ("an outage a month", 30 * DAY), ("an outage a week", 7 * DAY), ("an outage a day", DAY)]
    {
        hashes.iter().for_each(|hash| add_past(&servers, hash, interval));
        let time = |query: &str| {
            let report =
                || assert_eq!(daemon.get(&format!("/availability?range=30d&{query}"))["overall"]["devices"], devices);
            quantile(Vec::from_iter((0..3).map(|_| seconds(report))), 0.5)
        };
        let bytes: usize =
            hashes.iter().map(|hash| servers.redis.call::<usize>(&["MEMORY", "USAGE", hash, "SAMPLES", "0"])).sum();
        let before = megabytes(&daemon.process, "VmRSS");
        let [plain, daily] = ["by=customer", "by=customer&daily=true"].map(time);
        let more = megabytes(&daemon.process, "VmRSS") - before;
        let figures = format!(
            "{plain:.2} s, with days {daily:.2} s, {more:.0} MB more in the daemon, by device {:.2} s",
            time("by=device")
        );
        row(
            &format!("A month's report, with {name} for 13 months"),
            figures,
            format!("{} B a device in Redis", bytes / devices),
        );
    }
}

/// Redis's clock cannot be set, so this rewrites the stored timelines, in which each device is online at the end.
fn add_past(servers: &Servers, hash: &str, interval: u64) {
    let (online, offline) = (|distance: u64| distance << 3 | 2, |distance: u64| distance << 3 | 3);
    let timelines: Vec<(String, Vec<u8>)> = servers.redis.call(&["HGETALL", hash]);
    let mut connection = servers.redis.connection().unwrap();
    for slice in timelines.chunks(1000) {
        let mut write = redis::cmd("HSET");
        write.arg(hash);
        for (device, stored) in slice {
            let (version, rest) = stored.split_at(10);
            let ((mut profiles, latest), _) = postcard::take_from_bytes::<(Vec<Profile>, i64)>(rest).unwrap();
            profiles[0].0 = latest - 2 * PAST as i64;
            let outages = (1..PAST / interval).flat_map(|_| [offline(OUTAGE), online(interval - OUTAGE)]);
            let changes = [online(if interval == PAST { PAST } else { crate::key_hash(device) % interval })]
                .into_iter()
                .chain(outages);
            let head = postcard::to_extend(&(profiles, latest), version.to_vec()).unwrap();
            write.arg(device).arg(changes.fold(head, |bytes, change| postcard::to_extend(&change, bytes).unwrap()));
        }
        write.exec(&mut connection).unwrap();
    }
}
