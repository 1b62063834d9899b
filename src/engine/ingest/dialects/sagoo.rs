//! The topics of SagooIoT. Any message on an uplink is a sign of life, whatever its payload.

use super::Dialect;
use super::context::DecodeContext;
use super::json::Json;
use super::pattern::first_level;
use super::routes::Route;
use crate::model::{BATCH_ID_PREFIX, DEFAULT_MODULE, Evidence, MAX_NOTE_TEXT, Note, Signal};

const FILTERS: [&str; 8] = [
    "/sys/+/+/thing/event/+/post",
    "/sys/+/+/thing/event/property/pack/post",
    // An MQTT filter cannot tell `{name}_reply` from the command `{name}`, so this one receives both.
    "/sys/+/+/thing/service/+",
    "/sys/+/+/thing/service/property/set_reply",
    "/sys/+/+/thing/config/get",
    "/sys/+/+/thing/config/push/reply",
    "/ota/device/inform/+/+",
    "/ota/device/progress/+/+",
];

pub struct Sagoo;

/// What an uplink's payload may contain, besides being a sign of life.
enum Uplink {
    Plain,
    Pack,
    WithNote(fn(Json<'_>) -> Option<Note>),
}

impl Dialect for Sagoo {
    fn routes(&self) -> Vec<Route> {
        FILTERS.map(Route::shared).into()
    }

    fn accepts_topic(&self, topic: &str) -> bool {
        uplink(topic).is_some()
    }

    fn decode(&self, context: &mut DecodeContext<'_>) -> Option<()> {
        let (product, device, uplink) = uplink(context.topic)?;
        let sender = context.sender(device, product)?;
        match uplink {
            Uplink::Plain => context.emit_report(sender),
            Uplink::Pack => {
                context.emit_report(sender.clone());
                children(context, &sender);
            }
            Uplink::WithNote(note) => {
                context.emit_report(sender.clone());
                if let Some(note) = context.text().and_then(|text| note(Json::parse(&text)?)) {
                    context.emit_evidence(sender, Evidence::Note(Box::new(note)));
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
        "service/property/set_reply" => Uplink::WithNote(reply),
        rest if is_named(rest, "event/", "/post") => Uplink::Plain,
        rest if is_named(rest, "service/", "_reply") => Uplink::WithNote(reply),
        _ => return None,
    };
    Some((product, device, uplink))
}

fn ota_uplink(topic: &str) -> Option<(&str, &str, Uplink)> {
    let (kind, rest) = first_level(topic.strip_prefix("/ota/device/")?)?;
    let (product, device) = first_level(rest).filter(|(_, device)| !device.contains('/'))?;
    match kind {
        "inform" => Some((product, device, Uplink::WithNote(version))),
        "progress" => Some((product, device, Uplink::WithNote(progress))),
        _ => None,
    }
}

fn is_named(text: &str, before: &str, after: &str) -> bool {
    text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).is_some_and(|name| !name.contains('/'))
}

fn children(context: &mut DecodeContext<'_>, gateway: &Signal) -> Option<()> {
    let text = context.text()?;
    for entry in Json::parse(&text)?.at("params.subDevices")?.items() {
        child(context, gateway, entry);
    }
    Some(())
}

fn child(context: &mut DecodeContext<'_>, gateway: &Signal, entry: Json<'_>) -> Option<()> {
    let identity = |name| entry.get("identity")?.get(name);
    // A gateway that lists itself would otherwise become its own child.
    let device = context.json_key(identity("deviceKey")).filter(|device| *device != gateway.device)?;
    let product = match identity("productKey") {
        None => gateway.product.clone(),
        given => context.json_key(given)?,
    };
    let payload = format!(r#"{{"params":{}}}"#, entry.get("properties").map_or("{}", Json::raw));
    let via = Some(gateway.device.clone());
    context.emit_signal(Signal { via, ..Signal::new(device, product, Evidence::Report) }, Some(payload.into()));
    Some(())
}

fn reply(body: Json<'_>) -> Option<Note> {
    let id = text(body, "id").filter(|id| id.starts_with(BATCH_ID_PREFIX))?;
    // A reply without a code still counts as a reply, but not as a success.
    let code = body.get("code").and_then(Json::integer);
    // A code that is not a number, such as `E42`, goes in front of the message.
    let words = [text(body, "code").filter(|_| code.is_none()), text(body, "message")];
    let mut message = Vec::from_iter(words.into_iter().flatten()).join(": ");
    message.truncate(message.floor_char_boundary(MAX_NOTE_TEXT));
    Some(Note::Reply { id, code: code.unwrap_or(0), message })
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
    let text = object.get(name)?.text().filter(|text| !text.is_empty())?;
    Some(text[..text.floor_char_boundary(MAX_NOTE_TEXT)].to_owned())
}

#[cfg(test)]
mod tests {
    use crate::engine::ingest::dialects::Decoded;
    use crate::engine::ingest::dialects::testing::router;
    use crate::model::InvalidKey;

    const PACK: &str = "/sys/p/d/thing/event/property/pack/post";

    #[test]
    fn any_payload_on_an_uplink_is_a_sign_of_life_unless_retained() {
        let router = router("");
        let deep = "[".repeat(100_000);
        for filter in super::FILTERS {
            let topic = filter.replacen('+', "p", 1).replacen('+', "d", 1).replace('+', "x_reply");
            for payload in [&b""[..], b"\xff\0", b"{\"params\":", deep.as_bytes()] {
                assert_eq!(router.decode_live(&topic, payload), ["p/d report"], "{topic}");
            }
            assert!(router.decode_retained(&topic, r#"{"id":"batch-1"}"#).is_empty());
            assert!(!router.is_ordered(&topic));
        }
        assert_eq!(router.invalid("/sys/p//thing/config/get", ""), Some(InvalidKey::Empty));
    }

    #[test]
    fn downlinks_are_not_heard() {
        let router = router("");
        for rest in ["service/reboot", "service/property/set", "event/a/post_reply", "config/push", "config/get_reply"]
        {
            assert!(!router.accepts_topic(&format!("/sys/p/d/thing/{rest}")), "{rest}");
        }
        assert!(
            !router.accepts_topic("/ota/device/upgrade/p/d") && !router.accepts_topic("sys/p/d/thing/event/a/post")
        );
    }

    #[test]
    fn a_bad_child_does_not_spoil_its_siblings() {
        let pack = b"{\"params\":{\"subDevices\":[
            {\"identity\":{\"productKey\":\"q\",\"deviceKey\":\"x\"},\"properties\":{\"t\":21.50}},
            7, {\"identity\":null}, {\"identity\":{\"deviceKey\":\"\xff\"}}, {\"identity\":{\"deviceKey\":\"d\"}},
            {\"identity\":{\"deviceKey\":\"a/b\"}}, {\"identity\":{\"deviceKey\":42},\"events\":\"\xff\"}]}}\0";
        let router = router("");
        assert_eq!(router.decode_live(PACK, pack), ["p/d report", "q/x via d report", "p/42 via d report"]);
        let (decoded, info) = router.deliver(PACK, pack, false);
        assert!(
            matches!(&decoded[1], Decoded::Signal { payload: Some(body), .. } if body == r#"{"params":{"t":21.50}}"#)
        );
        assert_eq!(info.invalid, Some(InvalidKey::Forbidden('/')));
    }

    #[test]
    fn a_pack_over_4_mib_speaks_for_the_gateway_alone() {
        let mut pack = br#"{"params":{"subDevices":[{"identity":{"deviceKey":"x"}}]}}"#.to_vec();
        pack.resize(4 << 20, b' ');
        assert_eq!(router("").decode_live(PACK, &pack).len(), 2);
        pack.push(b' ');
        assert_eq!(router("").decode_live(PACK, &pack), ["p/d report"]);
    }

    #[test]
    fn a_note_follows_its_report() {
        let router = router("");
        let notes = |topic, payload: &str| router.decode_live(topic, payload)[1..].concat();
        assert_eq!(
            notes("/ota/device/inform/p/d", r#"{"params":{"version":1.10}}"#),
            r#"p/d Version { module: "default", version: "1.10" }"#
        );
        let progress = format!(r#"{{"params":{{"step":"-2","module":"mcu","desc":"{}"}}}}"#, "电".repeat(99));
        assert_eq!(
            notes("/ota/device/progress/p/d", &progress),
            format!(r#"p/d Progress {{ module: "mcu", step: -2, desc: "{}" }}"#, "电".repeat(85))
        );
        let reply = "/sys/p/d/thing/service/reboot_reply";
        assert_eq!(
            notes(reply, r#"{"id":"batch-1","code":"200","message":null}"#),
            r#"p/d Reply { id: "batch-1", code: 200, message: "" }"#
        );
        assert_eq!(notes(reply, r#"{"id":"17","code":200}"#), "");
    }
}
