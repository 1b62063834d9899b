//! What `doctor` finds in Redis.

use super::{Report, SECRET};
use crate::rig::{Certificates, Cluster, Daemon, Launch, Node, Port, Proxy, Redis, Rig, Setup};

/// With no broker to try, a run takes a moment.
fn at(url: &str, nobody: &Port) -> Launch {
    Daemon::at(url, &format!("mqtt://{}", nobody.address()))
}

/// Does what the first line of a fix says.
fn follow(redis: &Redis, fix: &[String]) {
    let line = fix[0].replace("in redis.conf:", "CONFIG SET");
    redis.call::<()>(&line.split(' ').collect::<Vec<_>>());
}

#[test]
fn wrong_settings_of_the_server_are_found_and_their_fixes_work() {
    let (redis, nobody) = (Redis::with(&["--notify-keyspace-events", "Kg"]), Port::free());
    redis.call::<()>(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
    let launch = at(&redis.url(), &nobody);
    let report = Report::on(&launch);
    report.finds("persistence", "warning", "appendonly yes");
    follow(&redis, &report.finds("expiry events", "failure", "sends none"));
    follow(&redis, &report.finds("eviction", "failure", "volatile-lru"));

    let report = Report::on(&launch);
    report.finds("expiry events", "ok", "arrived");
    report.finds("eviction", "ok", "");
    let (_, flags): (String, String) = redis.call(&["CONFIG", "GET", "notify-keyspace-events"]);
    assert!(flags.contains('K') && flags.contains('g'), "other programs' events were switched off: {flags}");
}

#[test]
fn little_memory_is_a_warning_and_none_a_failure() {
    let (redis, nobody) = (Redis::start(), Port::free());
    redis.call::<()>(&["SETRANGE", "ballast", "42000000", "x"]);
    let launch = at(&redis.url(), &nobody);
    redis.call::<()>(&["CONFIG", "SET", "maxmemory", &(redis.used_memory() * 100 / 85).to_string()]);
    Report::on(&launch).finds("memory", "warning", "mass outage");

    redis.call::<()>(&["CONFIG", "SET", "maxmemory", "20mb"]);
    let report = Report::on(&launch);
    report.finds("scripts", "failure", "maxmemory");
    follow(&redis, &report.finds("memory", "failure", "takes no new device"));
    Report::on(&launch).finds("memory", "ok", "");
}

#[test]
fn a_missing_or_wrong_password_is_named_and_never_shown() {
    let (locked, nobody) = (Redis::with(&["--requirepass", SECRET]), Port::free());
    let with = |password: &str| Report::on(&at(&locked.url(), &nobody).set("REDIS__PASSWORD", password));
    Report::on(&at(&locked.url(), &nobody)).finds("redis", "failure", "set redis.password_file");
    with(&format!("not-{SECRET}")).finds("redis", "failure", "set redis.password_file");
    with(SECRET).finds("redis", "ok", "logged in");
}

#[test]
fn following_its_lines_turns_a_user_with_no_rights_into_one_that_the_daemon_runs_on() {
    let rig = Rig::start();
    rig.redis.call::<()>(&["ACL", "SETUSER", "ours", "on", &format!(">{SECRET}"), "resetchannels", "+ping"]);
    let url = format!("redis://ours:{SECRET}@{}/0", rig.redis.port.address());
    let launch = rig.daemon().set("REDIS__URL", url).timeout("1s");
    follow(&rig.redis, &Report::on(&launch).finds("redis", "failure", "ACL SETUSER ours"));
    assert_eq!(Report::on(&launch).code, 0);
    rig.redis.call::<()>(&["ACL", "SETUSER", "ours", "resetchannels"]);
    follow(&rig.redis, &Report::on(&launch).finds("expiry events", "failure", "ACL SETUSER ours"));
    assert_eq!(Report::on(&launch).code, 0);

    let daemon = launch.start();
    rig.bring_online(&["a"]);
    rig.north.until("offline", 1);
    daemon.delete("/devices/a");
    assert_eq!(daemon.metric("presenced_redis_errors_total"), 0.0, "{}", daemon.log());
}

#[test]
fn the_wrong_kind_of_server_is_named() {
    let (redis, nobody) = (Redis::start(), Port::free());
    let address = redis.port.address();
    for (url, fix) in [
        (format!("redis://{address}/99"), "a database that exists"),
        (format!("redis-cluster://{address}"), "start redis.url with redis://"),
    ] {
        Report::on(&at(&url, &nobody)).finds("redis", "failure", fix);
    }
    redis.call::<()>(&["REPLICAOF", "127.0.0.1", &nobody.to_string()]);
    Report::on(&at(&redis.url(), &nobody)).finds("scripts", "failure", "at the primary");
}

#[test]
fn each_node_of_a_cluster_is_judged() {
    let (cluster, nobody) = (Cluster::start(), Port::free());
    let (launch, node) = (at(&cluster.url(), &nobody), &cluster.nodes[1]);
    Report::on(&launch).finds("expiry events", "ok", "arrived");
    node.call::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    node.call::<()>(&["CONFIG", "SET", "notify-keyspace-events", ""]);
    let report = Report::on(&launch);
    report.finds("eviction", "failure", &node.port.address().to_string());
    report.finds("expiry events", "failure", &node.port.address().to_string());
    Report::on(&at(&node.url(), &nobody)).finds("redis", "failure", "start redis.url with redis-cluster://");
}

#[test]
fn each_step_towards_tls_is_named() {
    let (files, nobody) = (Certificates::new(), Port::free());
    let node = Node::start(Setup { tls: Some(&files), ..Setup::default() }, "");
    let launch = |scheme: &str| at(&format!("{scheme}://{}", node.service_port().address()), &nobody);
    Report::on(&launch("redis")).finds("redis", "failure", "use rediss://");
    let stranger = Certificates::new();
    Report::on(&stranger.equip(launch("rediss"), "REDIS")).finds("redis", "failure", "set redis.ca_file");
    Report::on(&launch("rediss").set("REDIS__CA_FILE", files.path("ca.pem"))).finds("redis", "failure", "cert_file");
    Report::on(&files.equip(launch("rediss"), "REDIS")).finds("expiry events", "ok", "arrived");
}

#[test]
fn data_that_does_not_fit_the_settings_or_the_release_is_reported() {
    let (redis, nobody) = (Redis::start(), Port::free());
    redis.call::<()>(&["HSET", "presenced:{fleet}:state", "format", "1", "partitions", "4"]);
    Report::on(&at(&redis.url(), &nobody)).finds("partitions", "warning", "redis.partitions = 4");
    redis.call::<()>(&["HSET", "presenced:{fleet}:state", "format", "99"]);
    Report::on(&at(&redis.url(), &nobody)).finds("redis", "failure", "format 99");
}

#[test]
fn a_clock_that_is_far_ahead_is_a_warning() {
    let (redis, nobody) = (Redis::start(), Port::free());
    let proxy = Proxy::to(&redis.port);
    proxy.rename("server_time_usec:9", "server_time_usec:1");
    Report::on(&at(&proxy.url("redis"), &nobody)).finds("clock", "warning", "ahead of this machine");
}
