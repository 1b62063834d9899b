//! The rig itself loses nothing, so a missing message in another test is the daemon's doing.

use serde_json::json;

use crate::rig::{Http, Mqtt, Proxy, Receiver, Redis, Rig, fleet, reports};

#[test]
fn a_listener_misses_nothing_across_a_refused_link_and_a_broker_restart() {
    let mut rig = Rig::start();
    let proxy = Proxy::to(&rig.broker.port);
    let listener = Mqtt::to(&proxy.port).persistent().subscribe("/sys/#").connect();
    proxy.refuse();
    rig.devices.burst(1, reports("meter", &fleet("a", 12_000)));
    rig.broker.restart();
    proxy.restore();
    listener.until_received(12_000);
    rig.report(&fleet("b", 12_000));
    assert_eq!(listener.until_received(24_000).len(), 24_000);
}

#[test]
fn redis_restarts_with_or_without_its_data() {
    let mut redis = Redis::with(&["--requirepass", "secret"]);
    redis.call::<()>(&["SET", "a", "1"]);
    redis.restart();
    assert!(redis.call::<bool>(&["EXISTS", "a"]));
    redis.restart_empty();
    assert!(!redis.call::<bool>(&["EXISTS", "a"]));
}

#[test]
fn a_receiver_tells_accepted_requests_from_refused_ones() {
    let receiver = Receiver::start();
    for status in [503, 200] {
        receiver.set_status(status);
        assert_eq!(
            Http::new(receiver.url.clone()).call("POST", "", json!({"type": "a", "data": status})).status,
            status
        );
    }
    assert_eq!((receiver.requests().len(), receiver.of("a")), (2, vec![json!(200)]));
}
