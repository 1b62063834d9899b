//! `presenced batch`, and the example in the docs.

use super::*;

#[test]
fn the_example_in_the_docs_runs() {
    let rig = Rig::start();
    let (daemon, commands) = (rig.daemon().start(), rig.listen(COMMANDS));
    register(&daemon, "m4");
    rig.bring_online(&["m1", "m2", "m3"]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let id = commands.until_received(3)[0].json()["id"].clone();
            for (device, code, message) in [("m1", 200, "ok"), ("m2", 503, "busy")] {
                let topic = format!("/sys/{PRODUCT}/{device}/thing/service/reboot_reply");
                rig.devices.publish(&topic, json!({"id": id, "code": code, "message": message}).to_string());
            }
        });
        daemon.follow_page("docs/automation.md", None);
    });
}

#[test]
fn the_exit_status_says_how_the_batch_stands() {
    let rig = Rig::start();
    let daemon = rig.daemon().start();
    rig.bring_online(&["007", "b"]);
    let send = ["batch", "send", "reboot", "--timeout", "1h", "--no-wait", "--keys-from"];
    let id = daemon.cli_on(&send, "\u{feff}007\r\n\r\n b \r\n007\r\n").success().trim().to_owned();
    let batch = format!("/batches/{id}");
    until("both are sent", || daemon.get(&batch)["sent"] == 2);
    assert_eq!(daemon.cli(&["batch", "show", &id]).code, 4);
    reply(&rig.devices, &batch, "007", 200);
    until_counts(&daemon, &batch, [1, 0, 0, 1]);
    daemon.cli(&["batch", "cancel", &id]).prints(&["is cancelled: 1 succeeded, 1 failed"]);
    assert_eq!(daemon.cli(&["batch", "show", &id, "--json"]).code, 3);
    daemon.cli(&["batch", "results", &id, "--status", "failed"]).prints(&["cancelled after it was sent"]);

    let retry = daemon.cli(&["batch", "retry", &id, "--no-wait"]).success().trim().to_owned();
    let batch = format!("/batches/{retry}");
    until("it is sent", || daemon.get(&batch)["sent"] == 1);
    reply(&rig.devices, &batch, "b", 200);
    daemon.cli(&["batch", "show", &retry, "--wait"]).prints(&["1 device, is completed: 1 succeeded"]);
    daemon.cli(&["batch", "list"]).prints(&[&id, &retry]);

    daemon.cli_on(&send, "a\nb/c\n").fails_with(&["line 2", "'/'"]);
    daemon.cli(&["batch", "show", "0123456789abcdef"]).fails_with(&["there is no batch"]);
    for arguments in [&["batch", "send", "reboot"][..], &["batch", "send", "reboot", "b", "--product", PRODUCT]] {
        assert_eq!(daemon.cli(arguments).code, 2);
    }
}
