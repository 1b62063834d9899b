//! How many messages each channel gets when a large fleet fails and returns.

use std::time::Duration;

use itertools::Itertools;
use rumqttc::mqttbytes::QoS;
use serde_json::json;

use crate::Servers;
use crate::load::{Wire, packets};
use crate::measure::{row, wait};
use crate::rig::{Mailpit, Receiver, Service, StandIn};

const DEVICES: usize = 100_000;
const TICK: Duration = Duration::from_millis(100);

/// The devices report once, evenly over `spread`, and so they time out over as long. Then they return in the same way.
pub fn run() {
    for spread in [5, 60].map(Duration::from_secs) {
        let (servers, mailpit, webhook) = (Servers::start(), Mailpit::start(&[]), Receiver::start());
        let launch = servers.daemon().set("SMTP__URL", format!("smtp://{}", mailpit.smtp.address()));
        let daemon = launch.set("SMTP__FROM", "presenced@example.com").timeout("5s").start();
        let services = Service::ALL.map(StandIn::start);
        let others = [json!({"webhook": webhook.url}), json!({"email": "ops@example.com"})];
        let notify = Vec::from_iter(services.iter().map(StandIn::channel).chain(others));
        daemon.put("/alarm-rules/down", json!({"trigger": "offline", "level": "critical", "notify": notify}));

        let (wire, round) = (Wire::publisher(&servers.broker.port), packets("meter", 0..DEVICES, QoS::AtMostOnce));
        let slice = round.len() / DEVICES * DEVICES.div_ceil(spread.div_duration_f64(TICK) as usize);
        let count_after = |kind: &str| {
            for reports in round.chunks(slice) {
                wire.send(reports);
                std::thread::sleep(TICK);
            }
            wait(kind, || webhook.alarms_in(kind) == DEVICES as u64 && daemon.get("/deliveries")["total"] == 0);
            Vec::from_iter(
                services.iter().map(|it| it.accepted().len()).chain([webhook.accepted().len(), mailpit.count()]),
            )
        };
        let failure = count_after("alarm.raised");
        daemon.put("/products/meter", json!({"timeout": "1h"}));
        let recovery =
            Vec::from_iter(count_after("alarm.resolved").iter().zip(&failure).map(|(all, first)| all - first));
        assert!(services.iter().all(|service| service.faults().is_empty()));
        let range =
            |counts: &[usize]| counts.iter().minmax().into_option().map(|(low, high)| format!("{low} to {high}"));
        let figure = [failure, recovery].iter().filter_map(|counts| range(counts)).join(", and on their return ");
        row(&format!("Messages on each channel when {DEVICES} devices time out over {spread:?}"), figure, "");
    }
}
