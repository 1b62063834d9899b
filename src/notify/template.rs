//! Fills in `{name}` in users' templates. A value is always escaped for its place: it cannot add a level to a topic, a
//! parameter to a URL, a header to a request or a field to JSON, and names within a value are not filled in.

use std::borrow::Cow;
use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::secrets::origin;
use crate::engine::ingest::TopicRouter;
use crate::mqtt::topic;

pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TemplateValues(BTreeMap<Cow<'static, str>, String>);

impl<const N: usize> From<[(&'static str, String); N]> for TemplateValues {
    fn from(values: [(&'static str, String); N]) -> Self {
        Self(values.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl TemplateValues {
    pub(super) fn none() -> &'static Self {
        static NONE: TemplateValues = TemplateValues(BTreeMap::new());
        &NONE
    }

    /// Empty if there is no such value.
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(super) fn extend<const N: usize>(&mut self, values: [(&'static str, String); N]) {
        self.0.extend(Self::from(values).0);
    }

    /// Fills in a message body. A string template gives that text, with the values escaped if the text is JSON. Any
    /// other template gives JSON.
    pub fn payload(&self, template: &Value) -> Result<String, String> {
        let is_json_with = |text: &str, placeholder: fn(&str) -> &str| {
            let filled = self.fill(text, |value| Ok(placeholder(value).to_owned())).unwrap_or_default();
            filled.trim_start().starts_with(['{', '[', '"']) && serde_json::from_str::<IgnoredAny>(&filled).is_ok()
        };
        let escaped = |value: &str| {
            let quoted = Value::from(value).to_string();
            Ok(quoted[1..quoted.len() - 1].to_owned())
        };
        match template {
            Value::String(text) if is_json_with(text, |_| "0") => {
                match is_json_with(text, |value| if value.parse::<i64>().is_ok() { "0" } else { "text" }) {
                    true => self.fill(text, escaped),
                    false => Err("in JSON, a name that stands for text must be within quotes".into()),
                }
            }
            Value::String(text) if text.trim_start().starts_with("{\"") => self.fill(text, escaped),
            Value::String(text) => self.text(text),
            _ => Ok(self.json(template)?.to_string()),
        }
    }

    pub fn json(&self, template: &Value) -> Result<Value, String> {
        let field = |(name, value): (&String, _)| Ok::<_, String>((self.text(name)?, self.json(value)?));
        Ok(match template {
            Value::String(text) => self.text(text)?.into(),
            Value::Array(items) => Value::Array(items.iter().map(|item| self.json(item)).collect::<Result<_, _>>()?),
            Value::Object(fields) => Value::Object(fields.iter().map(field).collect::<Result<_, _>>()?),
            other => other.clone(),
        })
    }

    pub fn topic(&self, template: &str, router: &TopicRouter) -> Result<String, String> {
        let level = |value: &str| match value.contains('/') {
            true => Err("a value with / in it cannot go in a topic".to_owned()),
            false => Ok(value.to_owned()),
        };
        let name = self.fill(template, level)?;
        if name.starts_with('$') && !template.starts_with('$') {
            return Err("a value cannot start a topic with $".into());
        }
        check_topic(&name, router).map(|()| name)
    }

    /// An error never quotes the URL, which may hold a secret.
    pub fn url(&self, template: &str) -> Result<Url, String> {
        let component = |value: &str| match value {
            "." | ".." => Err(format!("the value {value:?} would change the path of the URL")),
            _ => Ok(utf8_percent_encode(value, RESERVED).to_string()),
        };
        let url = parse_url(&self.fill(template, component)?)?;
        if origin(url.as_str()) != origin(template) {
            return Err("only the path and the query of a URL can be filled in".into());
        }
        Ok(url)
    }

    pub fn header(&self, template: &str) -> Result<String, String> {
        self.fill(template, |value| Ok(utf8_percent_encode(value, CONTROLS).to_string()))
    }

    pub fn text(&self, template: &str) -> Result<String, String> {
        self.fill(template, |value| Ok(value.to_owned()))
    }

    /// Only braces around letters and underscores mark a name; others are ordinary text. `{{name}}` gives `{name}`.
    fn fill(&self, template: &str, escape: impl Fn(&str) -> Result<String, String>) -> Result<String, String> {
        let (mut filled, mut rest) = (String::new(), template);
        while let Some(start) = rest.find('{') {
            filled.push_str(&rest[..start]);
            rest = &rest[start + 1..];
            if let Some((name, after)) = rest.strip_prefix('{').and_then(|inner| name_before(inner, "}}")) {
                filled.extend(["{", name, "}"]);
                rest = after;
            } else if let Some((name, after)) = name_before(rest, "}") {
                filled.push_str(&escape(self.0.get(name).ok_or_else(|| self.unknown(name))?)?);
                rest = after;
            } else {
                filled.push('{');
            }
        }
        Ok(filled + rest)
    }

    fn unknown(&self, name: &str) -> String {
        let known = self.0.keys().map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
        format!("there is no {{{name}}} to fill in; use one of {known}, or write {{{{{name}}}}} for the text itself")
    }
}

fn name_before<'a>(text: &'a str, end: &str) -> Option<(&'a str, &'a str)> {
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic() && c != '_')?);
    rest.strip_prefix(end).filter(|_| !name.is_empty()).map(|after| (name, after))
}

/// An error never quotes the URL, which may hold a secret.
pub(super) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("not a URL: {error}"))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err("the URL must start with http:// or https://".into()),
    }
}

/// Refuses an invalid topic, and one that the daemon would mistake for a message from a device.
pub(super) fn check_topic(name: &str, router: &TopicRouter) -> Result<(), String> {
    topic::check_name(name)?;
    match router.accepts_topic(name) {
        true => Err(format!("a message on {name} would be heard as a device's own; use another topic")),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn device(key: &str) -> TemplateValues {
        [("deviceKey", key.to_owned()), ("seq", "7".to_owned())].into()
    }

    #[test]
    fn a_value_stays_text_in_json_however_the_template_is_written() {
        let key = r#"a","admin":"{seq}\"#;
        for template in [json!({"id": "{deviceKey}"}), json!(r#"{ "id": "{deviceKey}" }"#)] {
            let payload = device(key).payload(&template).unwrap();
            assert_eq!(serde_json::from_str::<Value>(&payload).unwrap(), json!({"id": key}));
        }
        assert_eq!(device("a\"").payload(&json!(r#"{"n":{seq},"d":"{deviceKey}"}"#)).unwrap(), r#"{"n":7,"d":"a\""}"#);
        assert_eq!(device("a\"").payload(&json!(r#"[ {seq}, "{deviceKey}" ]"#)).unwrap(), r#"[ 7, "a\"" ]"#);
        assert_eq!(device("a\"").payload(&json!("{deviceKey}")).unwrap(), "a\"");
        assert!(device("a").payload(&json!(r#"{ "d": {deviceKey} }"#)).unwrap_err().contains("within quotes"));
    }

    #[test]
    fn a_value_stays_within_its_part_of_a_url() {
        let url = device("a?b&c=d %2e 电").url("http://localhost/{deviceKey}?d={deviceKey}").unwrap();
        assert_eq!(url.path(), "/a%3Fb%26c%3Dd%20%252e%20%E7%94%B5");
        assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("d".into(), "a?b&c=d %2e 电".into())]);
        assert!(device("..").url("http://localhost/a/{deviceKey}/b").is_err());
        assert!(device("a").url("http://{deviceKey}.localhost/").is_err());
    }

    #[test]
    fn other_braces_are_ordinary_and_an_unknown_name_is_refused() {
        assert_eq!(device("a").text("{} {1} {{seq}} {a b} {{seq} {").unwrap(), "{} {1} {seq} {a b} {7 {");
        assert!(device("a").text("{device_key}").unwrap_err().contains("use one of deviceKey, seq"));
    }
}
