//! An invalid rule is refused with the field and the reason, and a valid one keeps its secrets.

use super::*;

#[track_caller]
fn refused(daemon: &Http, method: &str, path: &str, body: Value, cause: &str) {
    let answer = daemon.call(method, path, body.clone());
    assert!(answer.status == 400 && answer.json["detail"].as_str().unwrap().contains(cause), "{body}: {}", answer.text);
    assert!(!answer.text.contains("hunter2"), "{}", answer.text);
}

#[test]
fn invalid_alarm_rules_and_silences_are_refused() {
    let (rig, receiver) = (Rig::start(), Receiver::start());
    let (daemon, url) = (launch(&rig).start(), &receiver.url);
    for (changes, cause) in [
        (json!({"trigger": "down"}), "trigger: unknown variant `down`"),
        (json!({"level": " "}), "level: "),
        (json!({"for": "soon"}), "for: soon is not a duration"),
        (json!({"groupWait": "2h"}), "groupWait: use at most 1h"),
        (json!({"productKey": "a/b"}), "productKey: "),
        (json!({"tags": [""]}), "tags: "),
        (json!({"tag": "north"}), "unknown field `tag`"),
        (json!({"notify": [{}]}), "notify[0].webhook: a channel has exactly one"),
        (json!({"notify": [{"webhook": "hunter2"}]}), "notify[0].webhook: not a URL"),
        (json!({"notify": [{"webhook": url.replace("http", "ftp")}]}), "must start with http"),
        (json!({"notify": [{"webhook": url, "secret": "hunter2!"}]}), "notify[0].secret: write whsec_"),
        (json!({"notify": [{"webhook": url, "secrets": "hunter2"}]}), "notify[0]: unknown field `secrets`"),
        (json!({"notify": [{"webhook": url, "headers": "hunter2"}]}), "notify[0].headers: use an object"),
        (json!({"notify": [{"webhook": url, "headers": {"A": "hunter2\nB: c"}}]}), "notify[0].headers.a: "),
        (json!({"notify": [{"webhook": url, "body": {"text": "{device}"}}]}), "notify[0].body: there is no {device}"),
        (json!({"notify": [{"webhook": url}, {"webhook": url}]}), "notify[1]: it has the same address"),
        (json!({"notify": [{"mqtt": "alarms/#"}]}), "notify[0].mqtt: "),
        (json!({"notify": [{"mqtt": report_topic("p", "{rule}")}]}), "would be heard as a device's own"),
        (json!({"notify": [{"alertmanager": url, "body": "x"}]}), "notify[0].alertmanager: "),
    ] {
        refused(&daemon, "PUT", "/alarm-rules/down", rule(&receiver, changes), cause);
    }
    for (silence, cause) in [
        (json!({"productKey": "p"}), "either endsAt or duration"),
        (json!({"endsAt": 1_900_000_000}), "Unix milliseconds"),
        (json!({"duration": "never"}), "must end within"),
        (json!({"duration": 60, "device": "a"}), "unknown field `device`"),
    ] {
        refused(&daemon, "POST", "/silences", silence, cause);
    }
    assert_eq!([&daemon.get("/alarm-rules")["total"], &daemon.get("/silences")["total"]], [0, 0]);
}

#[test]
fn secrets_never_come_back_and_a_rule_that_was_read_can_be_written_back() {
    let (rig, receiver, other) = (Rig::start(), Receiver::start(), Receiver::start());
    let daemon = launch(&rig).start();
    let channel = json!({"webhook": format!("{}/hunter2", receiver.url), "secret": "whsec_hunter2A", "headers": {"X-Key": "hunter2"}});
    let written = daemon.put("/alarm-rules/down", rule(&receiver, json!({"notify": [channel]})));
    let mut read = daemon.get("/alarm-rules/down");
    assert_eq!(read, written);
    assert!(!format!("{read}{}", daemon.get("/alarm-rules")).contains("hunter2"), "{read}");

    read["level"] = "warning".into();
    daemon.put("/alarm-rules/down", read.clone());
    assert_eq!(daemon.post("/alarm-rules/down/test", Value::Null)["results"][0]["delivered"], true);
    let request = receiver.accepted().remove(0);
    assert_eq!([request.path.as_str(), request.headers["x-key"].to_str().unwrap()], ["/hook/hunter2", "hunter2"]);
    read["notify"][0]["webhook"] = other.url.clone().into();
    refused(&daemon, "PUT", "/alarm-rules/down", read, "give the real value");
}

#[test]
fn a_silence_that_has_ended_makes_room_for_a_named_one() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    daemon.post("/silences", json!({"duration": "1s", "deviceKeys": ["m1"]}));
    until_listed(&daemon, "/silences", 0);
    let tomorrow = jiff::Timestamp::now().as_millisecond() + 86_400_000;
    daemon.put("/silences/planned", json!({"endsAt": tomorrow, "deviceKeys": ["m1"]}));
    assert_eq!(rig.redis.call::<Vec<String>>(&["HKEYS", "presenced:{hooks}:rules:silence"]), ["planned"]);
}
