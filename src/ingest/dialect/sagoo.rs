//! The topics of SagooIoT. Any message on an uplink is a sign of life, whatever its payload.

use super::json::Json;
use super::{Dialect, Letter, Route};
use crate::presence::{BATCH_ID_PREFIX, Evidence, Note, Signal};

const MAX_TEXT_BYTES: usize = 256;
const DEFAULT_MODULE: &str = "default";

const FILTERS: [&str; 8] = [
    "/sys/+/+/thing/event/+/post",
    "/sys/+/+/thing/event/property/pack/post",
    // No filter can tell `{name}_reply` from the command `{name}`.
    "/sys/+/+/thing/service/+",
    "/sys/+/+/thing/service/property/set_reply",
    "/sys/+/+/thing/config/get",
    "/sys/+/+/thing/config/push/reply",
    "/ota/device/inform/+/+",
    "/ota/device/progress/+/+",
];

pub struct Sagoo;

/// What an uplink's payload may say beyond "I am here".
enum Uplink {
    Plain,
    Pack,
    Noted(fn(Json<'_>) -> Option<Note>),
}

impl Dialect for Sagoo {
    fn routes(&self) -> Vec<Route> {
        FILTERS.map(Route::shared).into()
    }

    fn hears(&self, topic: &str) -> bool {
        uplink(topic).is_some()
    }

    fn read(&self, letter: &mut Letter<'_>) -> Option<()> {
        let (product, device, uplink) = uplink(letter.topic)?;
        let sender = letter.sender(device, product)?;
        match uplink {
            Uplink::Plain => letter.report(sender),
            Uplink::Pack => {
                letter.report(sender.clone());
                children(letter, &sender);
            }
            Uplink::Noted(note) => {
                letter.report(sender.clone());
                if let Some(note) = letter.text().and_then(|text| note(Json::parse(&text)?)) {
                    letter.tell(sender, Evidence::Note(Box::new(note)));
                }
            }
        }
        Some(())
    }
}

/// The product, the device and the kind of an uplink topic.
fn uplink(topic: &str) -> Option<(&str, &str, Uplink)> {
    let Some(rest) = topic.strip_prefix("/sys/") else { return ota_uplink(topic) };
    let (product, rest) = first_level(rest)?;
    let (device, rest) = first_level(rest)?;
    let uplink = match rest.strip_prefix("thing/")? {
        "event/property/post" | "config/get" | "config/push/reply" => Uplink::Plain,
        "event/property/pack/post" => Uplink::Pack,
        "service/property/set_reply" => Uplink::Noted(reply),
        rest if is_named(rest, "event/", "/post") => Uplink::Plain,
        rest if is_named(rest, "service/", "_reply") => Uplink::Noted(reply),
        _ => return None,
    };
    Some((product, device, uplink))
}

fn ota_uplink(topic: &str) -> Option<(&str, &str, Uplink)> {
    let (kind, rest) = first_level(topic.strip_prefix("/ota/device/")?)?;
    let (product, device) = first_level(rest).filter(|(_, device)| !device.contains('/'))?;
    match kind {
        "inform" => Some((product, device, Uplink::Noted(version))),
        "progress" => Some((product, device, Uplink::Noted(progress))),
        _ => None,
    }
}

/// Levels are short, so a plain scan beats the searcher behind `split_once`.
fn first_level(topic: &str) -> Option<(&str, &str)> {
    let end = topic.bytes().position(|byte| byte == b'/')?;
    Some((&topic[..end], &topic[end + 1..]))
}

fn is_named(text: &str, before: &str, after: &str) -> bool {
    text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).is_some_and(|name| !name.contains('/'))
}

fn children(letter: &mut Letter<'_>, gateway: &Signal) -> Option<()> {
    let text = letter.text()?;
    for entry in Json::parse(&text)?.get("params")?.get("subDevices")?.items() {
        child(letter, gateway, entry);
    }
    Some(())
}

fn child(letter: &mut Letter<'_>, gateway: &Signal, entry: Json<'_>) -> Option<()> {
    let identity = |name| entry.get("identity")?.get(name);
    // A gateway that lists itself would otherwise become its own child.
    let device = letter.json_key(identity("deviceKey")).filter(|device| *device != gateway.device)?;
    let product = match identity("productKey") {
        None => gateway.product.clone(),
        given => letter.json_key(given)?,
    };
    let payload = format!(r#"{{"params":{}}}"#, entry.get("properties").map_or("{}", Json::raw));
    let via = Some(gateway.device.clone());
    letter.push(Signal { device, product, via, evidence: Evidence::Report }, Some(payload.into()));
    Some(())
}

fn reply(body: Json<'_>) -> Option<Note> {
    let id = text(body, "id").filter(|id| id.starts_with(BATCH_ID_PREFIX))?;
    // An answer without a code is an answer, though no success.
    let code = body.get("code").and_then(Json::integer).unwrap_or(0);
    Some(Note::Reply { id, code, message: text(body, "message").unwrap_or_default() })
}

fn version(body: Json<'_>) -> Option<Note> {
    let params = body.get("params")?;
    Some(Note::Version { module: module(params), version: text(params, "version")? })
}

fn progress(body: Json<'_>) -> Option<Note> {
    let params = body.get("params")?;
    let step = params.get("step")?.integer()?.try_into().ok()?;
    Some(Note::Progress { module: module(params), step, desc: text(params, "desc").unwrap_or_default() })
}

fn module(params: Json<'_>) -> String {
    text(params, "module").unwrap_or_else(|| DEFAULT_MODULE.into())
}

/// A member's text, cut to what a note may carry. An empty one counts as absent.
fn text(object: Json<'_>, name: &str) -> Option<String> {
    let text = object.get(name)?.text()?;
    (1..=MAX_TEXT_BYTES).rev().find_map(|end| text.get(..end)).map(String::from)
}
