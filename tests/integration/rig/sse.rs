//! Reads server-sent events as an iterator, which ends with the stream.

use std::io::{BufRead, BufReader, Lines};
use std::time::Instant;

use reqwest::blocking::Response;
use serde_json::Value;

use super::PATIENCE;

pub struct EventStream(Lines<BufReader<Response>>);

#[derive(Debug, Clone, Default)]
pub struct StreamEvent {
    pub id: String,
    pub name: String,
    pub json: Value,
}

impl EventStream {
    pub(super) fn new(response: Response) -> Self {
        Self(BufReader::new(response).lines())
    }
}

impl Iterator for EventStream {
    type Item = StreamEvent;

    fn next(&mut self) -> Option<StreamEvent> {
        let (mut event, mut data, start) = (StreamEvent::default(), String::new(), Instant::now());
        loop {
            let line = self.0.next();
            assert!(start.elapsed() < PATIENCE, "no server-sent event within {PATIENCE:?}");
            let line = line?.ok()?;
            match line.split_once(':').map(|(field, value)| (field, value.trim_start())) {
                Some(("id", id)) => event.id = id.to_owned(),
                Some(("event", name)) => event.name = name.to_owned(),
                Some(("data", part)) => data += part,
                None if !data.is_empty() => {
                    event.json = serde_json::from_str(&data).unwrap_or(Value::String(data));
                    return Some(event);
                }
                _ => {}
            }
        }
    }
}
