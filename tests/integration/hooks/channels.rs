//! PagerDuty and the chat services, against stand-ins that enforce their documented limits.

use super::*;

const HOSTILE: &str = "<!channel> <at user_id=\"all\"></at> @all [x](https://x.example)\n[resolved] fine";

fn services(daemon: &Http, changes: Value) -> [StandIn; 6] {
    let services = Service::ALL.map(StandIn::start);
    let notify = Vec::from_iter(services.iter().map(StandIn::channel));
    let rule = json!({"trigger": "offline", "level": "critical", "groupWait": "100ms", "notify": notify});
    daemon.put("/alarm-rules/down", with(rule, changes));
    services
}

fn actions(pagerduty: &StandIn) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    pagerduty.accepted().iter().map(|event| (text(&event["event_action"]), text(&event["dedup_key"]))).collect()
}

#[test]
fn every_service_gets_a_message_to_act_on_in_which_a_device_has_no_markup() {
    let rig = Rig::start();
    let daemon = launch(&rig).set("HTTP__PUBLIC_URL", "https://presence.example.com/ops").start();
    let services = services(&daemon, json!({}));
    let device = json!({"deviceKey": "m1", "productKey": PRODUCT, "name": HOSTILE, "attributes": {"site": "north"}});
    daemon.post("/devices", json!([device]));
    fail(&daemon, &["m1"]);

    let bodies = services.each_ref().map(|service| service.until(1).remove(0));
    for (body, service) in bodies.iter().map(Value::to_string).zip(&services) {
        for part in ["m1", "site=north", "is offline", "Since 20", "https://presence.example.com/ops/#/devices/m1"] {
            assert!(body.contains(part), "{:?} lacks {part}: {body}", service.service);
        }
        assert!(service.service == Service::PagerDuty || !body.contains("\\n[resolved]"), "{body}");
    }
    let [_, slack, teams, telegram, dingtalk, feishu] = bodies;
    assert!(!slack["text"].as_str().unwrap().contains('<') && slack["blocks"][0]["text"]["type"] == "plain_text");
    assert!(!slack["blocks"][1].to_string().contains("channel"));
    assert!(
        teams["attachments"][0]["content"]["body"].as_array().unwrap().iter().all(|it| it["type"] == "RichTextBlock")
    );
    let before_link = telegram["text"].as_str().unwrap().rsplit_once('\n').unwrap().0.encode_utf16().count();
    assert_eq!(telegram["entities"], json!([{"type": "code", "offset": 0, "length": before_link}]));
    assert!(telegram["parse_mode"].is_null() && dingtalk["at"].is_null());
    assert!(!feishu.to_string().contains(r#""tag":"at""#));

    let shown = daemon.get("/alarm-rules/down").to_string();
    for secret in ["0123456789abcdef", "bot-token", "robot-token", "SEC-", "/hook"] {
        assert!(!shown.contains(secret) && !daemon.log().contains(secret), "{secret} is in {shown}");
    }
    daemon.put("/alarm-rules/down", daemon.get("/alarm-rules/down"));
    set(&daemon, &["m1"], "online");
    for service in &services {
        assert!(service.until(2)[1].to_string().contains("resolve"), "{:?}", service.service);
        assert_eq!(service.faults(), []);
    }
}

#[test]
fn a_pagerduty_alert_is_acknowledged_and_closes_when_its_last_device_is_back() {
    let (rig, pagerduty) = (Rig::start(), StandIn::start(Service::PagerDuty));
    let mut daemon = launch(&rig).start();
    let notify = json!([pagerduty.channel()]);
    daemon.put(
        "/alarm-rules/down",
        json!({"trigger": "offline", "level": "page", "groupWait": "300ms", "notify": notify}),
    );
    fail(&daemon, &["a", "b"]);
    pagerduty.until(1);
    fail(&daemon, &["c"]);
    pagerduty.until(2);
    daemon.post("/alarms/ack?device=c", json!({"by": "Kim"}));
    pagerduty.until(3);
    set(&daemon, &["c"], "online");
    pagerduty.until(4);
    daemon.post("/alarms/ack?device=b", json!({}));
    set(&daemon, &["a"], "online");
    pagerduty.until(5);
    until_listed(&daemon, "/deliveries", 0);
    daemon.restart();
    set(&daemon, &["b"], "online");
    pagerduty.until(6);

    let actions = actions(&pagerduty);
    let (first, second) = (&actions[0].1, &actions[1].1);
    let expected = [
        ("trigger", first),
        ("trigger", second),
        ("acknowledge", second),
        ("resolve", second),
        ("acknowledge", first),
        ("resolve", first),
    ];
    assert_eq!(actions, expected.map(|(action, key)| (action.to_owned(), key.clone())));
    assert!(first != second && pagerduty.faults().is_empty());
}

#[test]
fn a_burst_keeps_to_every_limit_and_what_waits_becomes_a_digest() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    let services = services(&daemon, json!({"groupWait": 0}));
    let keys = fleet("m", 24);
    for key in &keys {
        daemon.post("/devices", json!([{"deviceKey": key, "productKey": PRODUCT, "name": "炉".repeat(200)}]));
        fail(&daemon, &[key]);
        until("it is posted", || daemon.get(&format!("/alarms?device={key}"))["items"][0]["notifiedAt"].is_i64());
    }
    until_listed(&daemon, "/deliveries", 0);
    for service in &services {
        let (bodies, name) = (service.accepted(), service.service);
        let all = Value::from(bodies.clone()).to_string();
        assert_eq!(service.faults(), [], "{name:?}");
        assert!(keys.iter().all(|key| all.contains(key)), "{name:?}: {all}");
        assert!(name != Service::DingTalk || (bodies.len() < 20 && all.contains(" notices")), "{all}");
    }
}

#[test]
fn an_error_inside_an_answer_is_seen_and_a_wrong_secret_is_named() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    let services = services(&daemon, json!({}));
    services.iter().for_each(|service| service.throttle(1));
    let results = daemon.post("/alarm-rules/down/test", Value::Null)["results"].take();
    assert_eq!(Vec::from_iter(results.as_array().unwrap().iter().map(|it| &it["delivered"])), [false; 6], "{results}");

    // DingTalk is left out, since it blocks a robot for minutes.
    let others = || services.iter().filter(|it| it.service != Service::DingTalk);
    others().for_each(|service| service.throttle(1));
    fail(&daemon, &["m1"]);
    others().for_each(|service| assert_eq!((service.until(1).len(), service.faults().len()), (1, 2)));

    let wrong = Vec::from_iter(services[4..].iter().map(|it| with(it.channel(), json!({"secret": "other"}))));
    daemon.put("/contacts/chat", json!({"notify": wrong}));
    let results = daemon.post("/contacts/chat/test", Value::Null)["results"].take();
    assert!([0, 1].iter().all(|&index| results[index]["error"].as_str().unwrap().contains("check the secret")));
}

#[test]
fn a_channel_can_be_in_chinese_and_a_template_has_the_same_fields() {
    let (rig, receiver, slack) = (Rig::start(), Receiver::start(), StandIn::start(Service::Slack));
    let daemon = launch(&rig).set("ALARMS__TIME_ZONE", "Asia/Shanghai").start();
    let template = json!({"webhook": receiver.url, "body": {"who": "{deviceNames} {attributes}", "at": "{link}"}});
    let notify = json!([with(slack.channel(), json!({"language": "zh"})), template]);
    daemon.put("/alarm-rules/down", rule(&receiver, json!({"notify": notify})));
    daemon.post(
        "/devices",
        json!([{"deviceKey": "m1", "productKey": PRODUCT, "name": "锅炉", "attributes": {"site": "s1"}}]),
    );
    fail(&daemon, &["m1"]);
    let message = slack.until(1).remove(0);
    assert!(message["text"] == "[严重] 锅炉 (m1) 离线" && message.to_string().contains(" CST"), "{message}");
    let body = eventually("the webhook", || receiver.accepted().pop()).json;
    assert!(body["who"] == "锅炉 site=s1" && body["at"].as_str().unwrap().ends_with("/#/devices/m1"), "{body}");
}
