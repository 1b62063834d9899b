//! Signing in by password, and through a proxy.

use super::*;

const PASSWORD: &str = "correct horse 电池";

fn browser(daemon: &Http) -> Http {
    daemon.anonymous().with_header("X-Requested-With", "test")
}

fn sign_in(daemon: &Http, name: &str, password: &str) -> Answer {
    browser(daemon).call("POST", "/session", json!({"name": name, "password": password}))
}

fn cookie(answer: &Answer) -> &str {
    answer.header("set-cookie").split(';').next().unwrap()
}

#[test]
fn a_session_works_on_every_daemon_until_it_is_ended_on_the_server() {
    let rig = Rig::start();
    let (daemon, peer) = (launch(&rig).start(), launch(&rig).set("INSTANCE", "peer").start());
    let mut command = daemon.command(&["users", "set", "ana", "--role", "admin", "--token", ADMIN]);
    Ran::of(command.stdin(file(format!("{PASSWORD}\r\n")).reopen().unwrap())).prints(&["ana has the role admin"]);
    let stored: Vec<String> = rig.redis.call(&["HVALS", "presenced:{hooks}:rules:user"]);
    assert!(stored[0].contains("$argon2id$") && !daemon.get("/audit").to_string().contains("argon2"));

    let answer = sign_in(&daemon, "ana", PASSWORD);
    assert!(answer.header("set-cookie").ends_with("; HttpOnly; SameSite=Strict"));
    let (ana, other_site) = (
        browser(&peer).with_header("Cookie", cookie(&answer)),
        peer.anonymous().with_header("Cookie", cookie(&answer)),
    );
    assert_eq!(status(&other_site, "PUT", "/products/p", json!({})), 403);
    ana.put("/products/p", json!({}));
    assert_eq!(ana.get("/audit")["items"][0]["actor"], "ana");
    daemon.put("/users/ana", json!({"role": "viewer"}));
    assert_eq!(status(&ana, "PUT", "/products/p", json!({})), 403);
    ana.delete("/session");
    assert_eq!(status(&ana, "GET", "/stats", Value::Null), 401);

    let old = browser(&peer).with_header("Cookie", cookie(&sign_in(&peer, "ana", PASSWORD)));
    assert_eq!(
        status(&old, "PUT", "/password", json!({"current": "a wrong one", "password": "another password"})),
        400
    );
    let changed = old.call("PUT", "/password", json!({"current": PASSWORD, "password": "another password"}));
    assert_eq!(status(&old, "GET", "/stats", Value::Null), 401);
    assert_eq!(browser(&daemon).with_header("Cookie", cookie(&changed)).get("/access")["name"], "ana");
}

#[test]
fn attempts_are_limited_and_tell_nothing_of_who_exists() {
    let rig = Rig::start();
    let daemon = launch(&rig).start();
    assert_eq!(status(&daemon, "PUT", "/users/ana", json!({"role": "admin", "password": "short"})), 400);
    for name in ["ana", "bo"] {
        daemon.put(&format!("/users/{name}"), json!({"role": "admin", "password": PASSWORD}));
    }
    for _ in 0..5 {
        assert_eq!(sign_in(&daemon, "ana", "a guess").json, sign_in(&daemon, "nobody", "a guess").json);
    }
    assert_eq!(
        [("ana", PASSWORD), ("nobody", "x"), ("bo", PASSWORD)].map(|(name, it)| sign_in(&daemon, name, it).status),
        [429, 429, 204]
    );
    assert!(!daemon.log().contains("a guess") && !daemon.log().contains("nobody"));
}

#[test]
fn a_header_names_the_user_only_if_a_trusted_proxy_sent_it() {
    let rig = Rig::start();
    let behind =
        |proxy: &str| launch(&rig).set("HTTP__USER_HEADER", "X-User").set("HTTP__TRUSTED_PROXIES", proxy).start();
    let daemon = behind("127.0.0.1");
    daemon.put("/users/ana@example.com", json!({"role": "operator", "scope": acme()}));
    let named = |daemon: &Http, name| daemon.anonymous().with_header("X-User", name);
    assert_eq!(named(&daemon, "ana@example.com").get("/access")["scope"], acme());
    assert_eq!(status(&named(&daemon, "ana@example.com"), "POST", "/alarms/ack?all=true", json!({})), 403);
    assert_eq!(status(&named(&daemon, "stranger"), "GET", "/stats", Value::Null), 401);
    drop(daemon);
    assert_eq!(status(&named(&behind("127.0.0.2"), "ana@example.com"), "GET", "/stats", Value::Null), 401);
}
