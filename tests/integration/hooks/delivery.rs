//! What is sent is signed, tried again, parked and replayed, and no endpoint waits for another.

use std::io::{Read, Write};

use super::*;

const SECRET: &str = "whsec_c2l4dGVlbiBieXRlIGtleSE=";

#[test]
fn a_failed_webhook_is_sent_again_after_a_kill_with_the_same_id_and_a_good_signature() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let mut daemon = launch(&rig).start();
    let notify = json!([{"webhook": receiver.url, "secret": SECRET, "headers": {"Authorization": "Bearer abc"}}]);
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"notify": notify})));
    receiver.set_status(503);
    fail(&daemon, &["m1"]);
    until("it is tried again", || receiver.requests().len() >= 3);
    set(&daemon, &["m1"], "online");
    let waiting = until_listed(&daemon, "/deliveries?state=waiting", 2);
    assert_eq!(waiting[1]["error"], "the endpoint answered 503 Service Unavailable");
    assert!(until_noted(&daemon, "m1", "sending").contains("503"));
    daemon.process.kill();
    receiver.set_status(200);
    daemon.restart();
    until_told(&receiver, &["raised m1", "resolved m1"]);

    let (first, sent) = (receiver.requests().remove(0), receiver.accepted().remove(0));
    assert_eq!((&first.headers["webhook-id"], &first.body), (&sent.headers["webhook-id"], &sent.body));
    assert_eq!(sent.headers["authorization"], "Bearer abc");
    standardwebhooks::Webhook::new(SECRET).unwrap().verify(sent.body.as_bytes(), &sent.headers).unwrap();
    until_listed(&daemon, "/deliveries", 0);
}

#[test]
fn an_endpoint_that_hangs_delays_no_other() {
    let (rig, receiver, port) = (Rig::start(), Receiver::start(), Port::free());
    let (daemon, _never_answers) = (launch(&rig).set("DELIVERY__TIMEOUT", "60s").start(), port.listen());
    let notify = json!([{"webhook": format!("http://{}/", port.address())}, {"webhook": receiver.url}]);
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"notify": notify})));
    fail(&daemon, &["m1"]);
    until_told(&receiver, &["raised m1"]);
    set(&daemon, &["m1"], "online");
    until_told(&receiver, &["raised m1", "resolved m1"]);
    until_equal("northbound", || rig.north.story("m1"), ["online", "offline", "online"]);
    assert_eq!(until_listed(&daemon, "/deliveries", 2)[1]["attempts"], 0, "its first attempt is still under way");
}

#[test]
fn what_keeps_failing_is_parked_and_goes_in_order_once_the_secret_is_corrected() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).set("DELIVERY__PARK_AFTER", "1s").start();
    let with_token = |token: &str| {
        let notify = json!([{"webhook": format!("{}?key=hunter2", receiver.url), "headers": {"X-Token": token}}]);
        daemon.put("/alarm-rules/down", rule(&receiver, json!({"notify": notify})))
    };
    with_token("wrong");
    receiver.respond_with(|request| (if request.headers["x-token"] == "right" { 200 } else { 401 }, String::new()));
    fail(&daemon, &["m1"]);
    let id = until_listed(&daemon, "/deliveries?state=parked", 1)[0]["id"].as_str().unwrap().to_owned();
    daemon.cli(&["deliveries", "list"]).prints(&[&id, "parked", "rule down", "401 Unauthorized"]);
    daemon.cli(&["why", "m1"]).prints(&["failed", &id, "is parked"]);
    until_equal("the gauge", || daemon.metric("presenced_deliveries_parked"), 1.0);
    assert_eq!(daemon.metric("presenced_deliveries_given_up_total"), 1.0);

    set(&daemon, &["m1"], "online");
    assert_eq!(until_listed(&daemon, "/deliveries?state=parked", 2)[1]["retrying"], true);
    let seen =
        [daemon.get("/deliveries").to_string(), daemon.cli(&["deliveries", "show", &id]).success(), daemon.log()];
    assert!(seen.iter().all(|text| !text.contains("hunter2")), "{seen:?}");
    with_token("right");
    until_told(&receiver, &["raised m1", "resolved m1"]);
    until_equal("the gauge", || daemon.metric("presenced_deliveries_parked"), 0.0);
}

#[test]
fn one_refused_message_is_set_aside_with_its_resolution_until_a_replay() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).set("DELIVERY__PARK_AFTER", "1s").start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({})));
    receiver.respond_with(|request| (if request.body.contains("odd") { 422 } else { 200 }, String::new()));
    fail(&daemon, &["odd"]);
    let id = until_listed(&daemon, "/deliveries?state=parked", 1)[0]["id"].as_str().unwrap().to_owned();
    fail(&daemon, &["m1"]);
    until_told(&receiver, &["raised m1"]);
    until_equal("it is set aside", || daemon.get(&format!("/deliveries/{id}"))["retrying"].take(), false);

    receiver.respond_with(|_| (200, String::new()));
    set(&daemon, &["odd"], "online");
    assert!(until_listed(&daemon, "/deliveries?state=parked", 2)[0]["error"].as_str().unwrap().contains(&id));
    daemon.cli(&["deliveries", "replay", "--all"]).prints(&["2 deliveries replayed"]);
    until_told(&receiver, &["raised m1", "raised odd", "resolved odd"]);
}

#[test]
fn the_limits_park_and_drop_the_oldest_and_a_discarded_alarm_gets_no_resolution() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).set("DELIVERY__QUEUE_LIMIT", 2).set("DELIVERY__PARKED_LIMIT", 1).start();
    daemon.put("/alarm-rules/down", rule(&receiver, json!({})));
    receiver.set_status(500);
    for device in ["a", "b", "c", "d"] {
        fail(&daemon, &[device]);
        until_noted(&daemon, device, "sending");
    }
    until_equal("one is dropped", || daemon.metric("presenced_deliveries_dropped_total"), 1.0);
    let parked = until_listed(&daemon, "/deliveries?state=parked", 1).remove(0);
    assert!(parked["error"].as_str().unwrap().contains("delivery.queue_limit"), "{parked}");
    daemon.cli(&["deliveries", "discard", parked["id"].as_str().unwrap()]).prints(&["1 delivery discarded"]);
    receiver.set_status(200);
    until_told(&receiver, &["raised c", "raised d"]);
    set(&daemon, &["a", "b"], "online");
    set(&daemon, &["c"], "online");
    until_told(&receiver, &["raised c", "raised d", "resolved c"]);
}

#[test]
fn a_test_shows_each_channels_answer_and_follows_no_redirect() {
    let (rig, receiver, port, closed) = (Rig::start(), Receiver::start(), Port::free(), Port::free());
    let (daemon, listener) = (launch(&rig).start(), port.listen());
    let redirect = format!("HTTP/1.1 307 Moved\r\nLocation: {}/moved\r\nContent-Length: 0\r\n\r\n", receiver.url);
    let redirecting = std::thread::spawn(move || {
        listener.set_nonblocking(false).unwrap();
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(redirect.as_bytes()).unwrap();
        stream
    });
    receiver.set_reply(r#"{"errcode": 310000}"#);
    let notify = json!([
        {"webhook": receiver.url},
        {"webhook": format!("http://{}/", port.address())},
        {"webhook": format!("http://{}/hunter2", closed.address())},
        {"webhook": format!("{}/chat", receiver.url), "expect": {"errcode": 0}},
    ]);
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"notify": notify})));
    let ran = daemon.cli(&["alarms", "test", "down"]);
    let results = ["delivered", "redirects are not followed", "Connection refused", "errcode is 310000, not 0"];
    assert!(
        ran.out.lines().skip(1).zip(results).filter(|(line, result)| line.contains(result)).count() == 4,
        "{ran:?}"
    );
    assert_eq!((ran.code, ran.out.contains("hunter2")), (3, false));
    assert_eq!((receiver.requests().len(), receiver.of("alarm.test").len()), (2, 2));
    assert_eq!(daemon.get("/alarms")["total"], 0);
    redirecting.join().unwrap();
}
