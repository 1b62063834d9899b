//! Brokers that lack something: Mosquitto with limits of its own, or behind a proxy that enforces another's.

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{Packet, SubAck, SubscribeReasonCode};

use crate::rig::*;

/// A proxy that sees MQTT 5 packets.
fn proxy(rig: &Rig, judge: impl Fn(Packet) -> Action + Send + Sync + 'static) -> PacketProxy {
    PacketProxy::to(&rig.broker.port, move |bytes| Packet::read(&mut bytes.into(), None).map_or(Action::Pass, &judge))
}

fn replace(packet: Packet) -> Action {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, None).unwrap();
    Action::Replace(bytes.to_vec())
}

fn lifecycle(rig: &Rig, launch: Launch) -> Daemon {
    let daemon = launch.timeout("1s").start();
    rig.bring_online(&["m1"]);
    assert_eq!(rig.north.until("offline", 1)[0].device, "m1");
    daemon
}

fn doctor(launch: Launch) -> Ran {
    launch.instead(&["doctor", "--listen", "100ms"])
}

#[test]
fn without_qos_1_or_retained_messages_the_watermark_and_announcements_still_work() {
    let rig = Rig::with(Redis::start(), Mosquitto::with(&["max_qos 0", "retain_available false"]));
    let daemon =
        lifecycle(&rig, rig.daemon().set("INGEST__PRESETS", "sagoo,tasmota").set("INGEST__TRUST_RETAINED", "tasmota"));
    until("both are confirmed", || daemon.metric("presenced_announcements_total{type=\"offline\"}") == 1.0);
    let log = daemon.log();
    assert!(log.contains("grants only QoS 0") && !log.contains("cannot") && !log.contains("ERROR"), "{log}");
    let ran = doctor(rig.daemon());
    assert!(ran.code == 0 && ran.out.contains("only QoS 0") && ran.out.contains("no retained messages"), "{ran:?}");
}

#[test]
fn a_message_over_the_packet_limit_is_refused_without_being_sent() {
    let rig = Rig::with(Redis::start(), Mosquitto::with(&["max_packet_size 200"]));
    let daemon = rig.daemon().start();
    rig.report(&["m1"]);
    daemon.process.until_logged("the broker refused a message to /message/device/");
    assert!(!rig.broker.process.log().contains("oversize"), "{}", rig.broker.process.log());
}

#[test]
fn without_wildcards_the_daemon_says_why_it_is_not_ready() {
    let rig = Rig::start();
    let proxy = proxy(&rig, |packet| match packet {
        Packet::ConnAck(mut ack) => {
            ack.properties.as_mut().unwrap().wildcard_subscription_available = Some(0);
            replace(Packet::ConnAck(ack))
        }
        _ => Action::Pass,
    });
    let daemon = rig.daemon().set("MQTT__URL", proxy.url()).spawn();
    daemon.process.until_logged("no wildcard subscriptions");
    until("the cause is given", || daemon.fetch("/readyz").text.contains("no wildcard subscriptions"));
    let ran = doctor(rig.daemon().set("MQTT__URL", proxy.url()));
    assert!(ran.code == 3 && ran.out.contains("no wildcard subscriptions"), "{ran:?}");
}

#[test]
fn within_the_limits_of_aws_iot_core_everything_but_packs_is_heard() {
    let rig = Rig::start();
    let proxy = proxy(&rig, |packet| {
        let topics: Vec<String> = match packet {
            Packet::Subscribe(all) => all.filters.into_iter().map(|one| one.path).collect(),
            Packet::Unsubscribe(all) => all.filters,
            Packet::Publish(one) => vec![String::from_utf8_lossy(&one.topic).into_owned()],
            _ => Vec::new(),
        };
        let is_over = topics.len() > 8 || topics.iter().any(|topic| topic.matches('/').count() > 7);
        if is_over { Action::Close(b"\xe0\x01\x97".into()) } else { Action::Pass }
    });
    let launch = || rig.daemon().set("MQTT__URL", proxy.url()).set("INGEST__PRESETS", "sagoo,tasmota,homie");
    launch().spawn().process.until_logged("the broker ended the connection: QuotaExceeded");

    let launch = || launch().set("MQTT__MAX_TOPIC_SLASHES", 7).set("INSTANCE", "limited");
    let daemon = lifecycle(&rig, launch());
    let pack = "nothing can be sent or heard on /sys/+/+/thing/event/property/pack/post";
    assert!(daemon.log().contains(pack) && !daemon.log().contains("cannot listen"), "{}", daemon.log());
    let ran = doctor(launch());
    assert!(ran.code == 0 && ran.out.contains(pack), "{ran:?}");
}

#[test]
fn shared_subscriptions_that_deliver_nothing_are_replaced_whether_or_not_the_watermark_is_allowed() {
    let others = "topic readwrite /sys/#\ntopic readwrite /message/#\n";
    for own in ["topic readwrite presenced/#\n", "topic readwrite presenced/watermark/a\n", ""] {
        let rig = Rig::with(Redis::start(), Mosquitto::with_acl(&format!("{others}{own}"), &[]));
        let proxy = Proxy::to(&rig.broker.port);
        proxy.rename("$share/", "$spare/");
        let daemon = lifecycle(&rig, rig.daemon().set("MQTT__URL", proxy.url("mqtt")).set("INSTANCE", "a"));
        assert_eq!(daemon.log().contains("DOES NOT RETURN OUR WATERMARK"), own.is_empty());
    }
}

#[test]
fn a_refused_shared_subscription_is_replaced() {
    let (rig, shared) = (Rig::start(), std::sync::Mutex::new(Vec::new()));
    // Only the devices' topics are refused, so the trial on the watermark topic does not show it.
    let proxy = proxy(&rig, move |packet| match packet {
        Packet::Connect(hello, ..) if hello.client_id.ends_with("-in") => {
            shared.lock().unwrap().clear();
            Action::Pass
        }
        Packet::Subscribe(mut all) if all.filters[0].path.starts_with("$share/presenced//") => {
            shared.lock().unwrap().push(all.pkid);
            all.filters[0].path = "nothing".into();
            replace(Packet::Subscribe(all))
        }
        Packet::SubAck(ack) if shared.lock().unwrap().contains(&ack.pkid) => {
            replace(Packet::SubAck(SubAck { return_codes: vec![SubscribeReasonCode::NotAuthorized], ..ack }))
        }
        _ => Action::Pass,
    });
    let daemon = lifecycle(&rig, rig.daemon().set("MQTT__URL", proxy.url()));
    assert!(daemon.log().contains("without shared subscriptions (the broker refused $share/"), "{}", daemon.log());
}
