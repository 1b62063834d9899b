//! E-mail, through a real SMTP server.

use super::*;

fn sending(rig: &Rig, url: String) -> Launch {
    launch(rig).set("SMTP__URL", url).set("SMTP__FROM", "Presence <presenced@example.com>")
}

fn email_rule() -> Value {
    json!({"trigger": "offline", "level": "critical", "groupWait": "100ms", "notify": [{"email": "ops@example.com"}]})
}

fn test_error(launch: Launch) -> Value {
    let daemon = launch.start();
    daemon.put("/alarm-rules/down", email_rule());
    let error = daemon.post("/alarm-rules/down/test", Value::Null)["results"][0]["error"].take();
    assert!(!daemon.log().contains("p@ss"));
    error
}

#[test]
fn an_alarm_is_text_and_html_and_what_follows_is_in_its_thread() {
    let (rig, mailpit) = (Rig::start(), Mailpit::start(&[]));
    let daemon = sending(&rig, format!("smtp://{}", mailpit.smtp.address())).start();
    daemon.put("/alarm-rules/down", email_rule());
    let name = "锅炉 <b>x</b>\r\nBcc: thief@example.com";
    daemon.post(
        "/devices",
        json!([{"deviceKey": "m1", "productKey": PRODUCT, "name": name, "attributes": {"site": "s1"}}]),
    );
    fail(&daemon, &["m1"]);
    mailpit.until(1);
    daemon.post("/alarms/ack?device=m1", json!({"by": "Kim", "comment": "on my way"}));
    mailpit.until(2);
    set(&daemon, &["m1"], "online");

    let mails = mailpit.until(3);
    let [subject, text, html] = ["Subject", "Text", "HTML"].map(|part| mails[0][part].as_str().unwrap());
    assert_eq!(subject, "[critical] 锅炉 <b>x</b>  Bcc: thief@example.com (m1): offline");
    assert!(text.contains("site=s1") && text.contains("/#/devices/m1"), "{text}");
    assert!(html.contains("&lt;b&gt;x") && !html.contains("<b>"), "{html}");
    assert_eq!((&mails[0]["To"][0]["Address"], &mails[0]["Bcc"]), (&json!("ops@example.com"), &json!([])));
    assert!(["Kim", "on my way"].iter().all(|part| mails[1]["Text"].as_str().unwrap().contains(part)));
    assert_eq!(mails[2]["Subject"], subject.replace("critical", "resolved"));
    for reply in &mails[1..] {
        assert_eq!(reply["Headers"]["In-Reply-To"], mails[0]["Headers"]["Message-Id"]);
        assert_eq!(reply["Headers"]["References"], mails[0]["Headers"]["Message-Id"]);
    }
}

#[test]
fn it_logs_in_over_starttls_or_tls_and_names_what_is_wrong() {
    let (rig, certificates, users) = (Rig::start(), Certificates::new(), file("kim:p@ss\n"));
    let [cert, key, ca] = ["server.pem", "server.key", "ca.pem"].map(|name| certificates.path(name));
    let options =
        ["--smtp-tls-cert", &cert, "--smtp-tls-key", &key, "--smtp-auth-file", users.path().to_str().unwrap()];
    for (scheme, requirement) in [("smtp", "--smtp-require-starttls"), ("smtps", "--smtp-require-tls")] {
        let mailpit = Mailpit::start(&[&options[..], &[requirement]].concat());
        let with_login = |login: &str| sending(&rig, format!("{scheme}://{login}@{}", mailpit.smtp.address()));
        assert_eq!(test_error(with_login("kim:p%40ss").set("SMTP__CA_FILE", &ca)), Value::Null);
        let wrong = test_error(with_login("kim:wrong").set("SMTP__CA_FILE", &ca));
        assert!(wrong.as_str().unwrap().contains("another login"), "{wrong}");
        let untrusted = test_error(with_login("kim:p%40ss"));
        assert!(untrusted.as_str().unwrap().contains("certificate"), "{untrusted}");
        assert_eq!(mailpit.until(1)[0]["Username"], "kim");
    }
}

#[test]
fn a_password_is_not_sent_in_the_clear_and_an_address_needs_a_server() {
    let (rig, mailpit) = (Rig::start(), Mailpit::start(&["--smtp-auth-accept-any", "--smtp-auth-allow-insecure"]));
    let url = format!("smtp://kim:secret@{}", mailpit.smtp.address());
    let error = test_error(sending(&rig, url.clone()));
    assert!(error.as_str().unwrap().contains("STARTTLS"), "{error}");
    assert_eq!(test_error(sending(&rig, url).set("SMTP__STARTTLS", false)), Value::Null);
    let refusal = launch(&rig).start().call("PUT", "/alarm-rules/down", email_rule());
    assert!(refusal.json["detail"].as_str().unwrap().contains("set smtp.url"));
}
