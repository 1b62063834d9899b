//! The contents of Redis as commands, which any version can take, unlike an RDB file.

use serde::{Deserialize, Serialize};

use crate::rig::Redis;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Word {
    Text(String),
    Bytes(Vec<u8>),
}

type Bytes = Vec<u8>;

/// One command on each line. A TTL is kept as the time that was left.
pub fn take(redis: &Redis) -> String {
    let mut keys: Vec<String> = redis.call(&["KEYS", "*"]);
    keys.sort();
    let mut lines = String::new();
    for key in &keys {
        let mut add = |verb: &str, arguments: Vec<Bytes>| {
            let words = [verb.into(), key.clone().into()].into_iter().chain(arguments);
            let word =
                |bytes| String::from_utf8(bytes).map_or_else(|error| Word::Bytes(error.into_bytes()), Word::Text);
            lines += &(serde_json::to_string(&words.map(word).collect::<Vec<_>>()).unwrap() + "\n");
        };
        match redis.call::<String>(&["TYPE", key]).as_str() {
            "string" => add("SET", vec![redis.call(&["GET", key])]),
            "hash" => add("HSET", redis.call(&["HGETALL", key])),
            "list" => add("RPUSH", redis.call(&["LRANGE", key, "0", "-1"])),
            "set" => add("SADD", redis.call(&["SMEMBERS", key])),
            "zset" => add(
                "ZADD",
                redis.call::<Vec<_>>(&["ZREVRANGE", key, "0", "-1", "WITHSCORES"]).into_iter().rev().collect(),
            ),
            "stream" => {
                for entry in redis.call::<Vec<redis::Value>>(&["XRANGE", key, "-", "+"]) {
                    let (id, fields): (Bytes, Vec<Bytes>) = redis::from_redis_value(entry).unwrap();
                    add("XADD", [vec![id], fields].concat());
                }
            }
            other => assert_eq!(other, "none"),
        }
        if let left @ 1.. = redis.call::<i64>(&["PTTL", key]) {
            add("PEXPIRE", vec![left.to_string().into()]);
        }
    }
    lines
}

pub fn restore(redis: &Redis, lines: &str) {
    let mut pipeline = redis::pipe();
    for line in lines.lines() {
        let mut command = redis::Cmd::new();
        for word in serde_json::from_str::<Vec<Word>>(line).unwrap() {
            match word {
                Word::Text(text) => command.arg(text),
                Word::Bytes(bytes) => command.arg(bytes),
            };
        }
        pipeline.add_command(command);
    }
    pipeline.exec(&mut redis.connection().unwrap()).unwrap();
}
