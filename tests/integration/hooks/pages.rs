//! The examples in the manual, applied as they stand but for their hosts.

use super::alertmanager::Alertmanager;
use super::*;

const ALARMS: &str = include_str!("../../../docs/alarms.md");
const CHANNELS: &str = include_str!("../../../docs/channels.md");
const GETTING_STARTED: &str = include_str!("../../../docs/getting-started.md");
const OTA: &str = include_str!("../../../docs/ota.md");
const SCENES: &str = include_str!("../../../docs/automation.md");

/// The first release's manual gave these, so they are in use.
const CHAT_TEMPLATES: &str = r#"
[alarm-rules.slack]
trigger = "offline"
level = "critical"

[[alarm-rules.slack.notify]]
webhook = "SERVER/services/T000/B000/YOUR-TOKEN"
body.text = "{level} alarm {state}: {rule} ({count})"
body.blocks = [{ type = "section", text = { type = "plain_text", text = "{summary}", emoji = false } }]

[[alarm-rules.slack.notify]]
webhook = "SERVER/robot/send?access_token=YOUR-TOKEN"
body = { msgtype = "text", text = { content = "presenced {level} alarm {state}: {summary}" } }
expect = { errcode = 0 }

[[alarm-rules.slack.notify]]
webhook = "SERVER/open-apis/bot/v2/hook/YOUR-TOKEN"
body.msg_type = "post"
body.content.post.zh_cn.title = "presenced {level} alarm {state}"
body.content.post.zh_cn.content = [[{ tag = "text", text = "{summary}" }]]
expect = { code = 0 }
"#;

/// The first block of code in `language` under a heading.
#[track_caller]
fn example<'a>(page: &'a str, heading: &str, language: &str) -> &'a str {
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

/// Applies the rules under a heading, with every URL pointed at `server` instead.
#[track_caller]
fn apply(daemon: &Daemon, page: &str, heading: &str, server: &str) {
    let point = |text: &str| match url::Url::parse(text) {
        Ok(url) if url.has_host() => text.replacen(&url.origin().ascii_serialization(), server, 1),
        _ => text.to_owned(),
    };
    let rules = example(page, heading, "toml").split('"').map(point).collect::<Vec<_>>().join("\"");
    assert_eq!(rules.matches("://").count(), rules.matches(server).count(), "{rules}");
    daemon.cli_on(&["apply"], &rules).prints(&[" created, 0 updated, 0 unchanged"]);
    daemon.cli_on(&["apply"], &rules).prints(&["0 created, 0 updated"]);
}

fn root(receiver: &Receiver) -> String {
    format!("http://{}", receiver.port.address())
}

#[test]
fn the_first_alarm_rule_sends_the_message_that_the_page_shows() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let (daemon, topic) = (launch(&rig).start(), rig.listen("alarms/critical"));
    apply(&daemon, ALARMS, "Alarms", &root(&receiver));
    fail(&daemon, &["m1", "m2"]);
    let shown: Value = serde_json::from_str(example(ALARMS, "Alarms", "json")).unwrap();
    let sent = receiver.until("alarm.raised", 1).remove(0);
    assert_eq!(topic.until_received(1)[0].json()["data"], sent);
    let link = shown["data"]["link"].as_str().unwrap().replace("http://127.0.0.1:8470", &daemon.url);
    let mut shown = with(shown["data"].clone(), json!({"since": sent["since"], "link": link}));
    (0..2).for_each(|index| shown["devices"][index]["lastSeen"] = sent["devices"][index]["lastSeen"].clone());
    assert_eq!(sent, shown);
}

#[test]
fn getting_started_leads_to_the_email_that_it_shows() {
    let (rig, mailpit) = (Rig::start(), Mailpit::start(&[]));
    let launch = launch(&rig).set("SMTP__URL", format!("smtp://{}", mailpit.smtp.address()));
    let daemon = launch.set("SMTP__FROM", "presenced@example.com").set("ALARMS__TIME_ZONE", "UTC").start();
    daemon.cli_on(&["apply"], example(GETTING_STARTED, "A first e-mail", "toml").replace("10s", "1s")).success();
    rig.report(&["m1"]);
    let without_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit() || c == '\r', "");
    let text = without_digits(mailpit.until(1)[0]["Text"].as_str().unwrap());
    assert_eq!(text.trim(), without_digits(example(GETTING_STARTED, "A first e-mail", "text")).trim());
    for heading in ["Escalation and reminders", "Shifts and quiet hours", "Alarms about the daemon itself"] {
        apply(&daemon, ALARMS, heading, "no server");
    }
    apply(&daemon, ALARMS, "Silences", "no server");
}

#[test]
fn the_chat_templates_give_each_service_its_format_and_keep_a_key_as_text() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    receiver.set_reply(r#"{"errcode": 0, "code": 0}"#);
    daemon.cli_on(&["apply"], CHAT_TEMPLATES.replace("SERVER", &root(&receiver))).success();
    let device = r#"<!channel>", "x": "{rule}\"#;
    fail(&daemon, &[device]);
    let body =
        |path: &str| eventually(path, || receiver.accepted().into_iter().find(|sent| sent.path.starts_with(path))).json;
    let summary = format!("1 device is offline: {device}");
    let section = json!({"type": "section", "text": {"type": "plain_text", "text": summary, "emoji": false}});
    assert_eq!(body("/services/"), json!({"text": "critical alarm raised: slack (1)", "blocks": [section]}));
    let content = format!("presenced critical alarm raised: {summary}");
    assert_eq!(body("/robot/send?access_token="), json!({"msgtype": "text", "text": {"content": content}}));
    let post = json!({"title": "presenced critical alarm raised", "content": [[{"tag": "text", "text": summary}]]});
    assert_eq!(body("/open-apis/bot/v2/hook/"), json!({"msg_type": "post", "content": {"post": {"zh_cn": post}}}));
    until_listed(&daemon, "/deliveries", 0);
}

#[test]
fn the_alertmanager_rule_raises_an_alert_for_each_device() {
    let (rig, pager) = (Rig::start(), Receiver::start());
    let (manager, daemon) = (Alertmanager::start(&pager), launch(&rig).start());
    apply(&daemon, CHANNELS, "Alertmanager", &manager.api.url);
    fail(&daemon, &fleet("m", 450));
    until_equal("the alerts", || manager.alerts().len(), 450);
}

#[test]
fn the_signed_webhook_passes_the_check_that_the_page_shows() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let daemon = launch(&rig).start();
    apply(&daemon, CHANNELS, "Webhooks", &root(&receiver));
    daemon.cli(&["alarms", "test", "signed"]).success();
    let request = receiver.accepted().remove(0);
    let header = |name: &str| request.headers[name].to_str().unwrap();
    let mut check = std::process::Command::new("sh");
    check.args(["-c", example(CHANNELS, "Webhooks", "sh")]).env("body", &request.body);
    check.env("id", header("webhook-id")).env("timestamp", header("webhook-timestamp"));
    assert_eq!(format!("v1,{}", Ran::of(&mut check).success().trim()), header("webhook-signature"));
}

#[test]
fn the_scene_starts_the_standby_pump() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let (daemon, status) = (launch(&rig).start(), rig.listen("plant/status/main"));
    let commands = rig.listen("/sys/meter/standby/thing/service/start");
    apply(&daemon, SCENES, "Scenes", &root(&receiver));
    daemon.put("/devices/main", json!({"productKey": PRODUCT, "tags": ["main-pump"]}));
    set(&daemon, &["standby"], "online");
    fail(&daemon, &["main"]);
    assert_eq!(status.until_received(1)[0].json(), json!({"lost": true, "why": "snapshot"}));
    assert_eq!(commands.until_received(1)[0].json()["params"], json!({"replacing": "main"}));
    assert_eq!(receiver.until("scene.triggered", 1)[0]["scene"], "start-standby");
}

#[test]
fn the_campaign_makes_the_offer_that_the_page_shows() {
    let rig = Rig::start();
    let (daemon, offers) = (launch(&rig).start(), rig.listen(ota::OFFERS));
    apply(&daemon, OTA, "Firmware upgrades", "https://firmware.example.com");
    ota::inform(&rig, &["m1"], "1.0.0");
    let offer = offers.until_received(1)[0].json();
    let shown = serde_json::from_str(example(OTA, "Messages", "json")).unwrap();
    assert!(offer["id"].is_u64());
    assert_eq!(offer, with(shown, json!({"id": offer["id"]})));
    daemon.cli(&["ota", "list"]).prints(&["meter-2", "active", "1 offered"]);
    daemon.cli(&["ota", "versions", "meter"]).prints(&["MCU", "1.0.0"]);
}
