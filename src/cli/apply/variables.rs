//! Replaces `${NAME}` in a file's text values with an environment variable, so that the file need hold no secret.
//!
//! A name has capitals, digits and underscores, so a template such as `${count}` is left alone. `$${NAME}` gives `${NAME}`.

use anyhow::Context;

pub fn expand(text: &str, look_up: impl Fn(&str) -> Option<String>) -> anyhow::Result<String> {
    rewrite(text, |name, is_escaped| match is_escaped {
        true => Ok(format!("${{{name}}}")),
        false => look_up(name)
            .filter(|it| !it.is_empty())
            .with_context(|| format!("the environment variable {name} is not set, or is empty")),
    })
}

/// The text that expands to this one.
pub fn escape(text: &str) -> String {
    rewrite(text, |name, has_dollar| Ok(format!("{}$${{{name}}}", if has_dollar { "$" } else { "" })))
        .unwrap_or_default()
}

/// `replace` gets each name, and whether a further `$` comes before it, which is then dropped.
fn rewrite(text: &str, replace: impl Fn(&str, bool) -> anyhow::Result<String>) -> anyhow::Result<String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        match after.split_once('}').filter(|(name, _)| is_name(name)) {
            Some((name, after)) => {
                result += before.strip_suffix('$').unwrap_or(before);
                result += &replace(name, before.ends_with('$'))?;
                rest = after;
            }
            None => {
                result.extend([before, "${"]);
                rest = after;
            }
        }
    }
    Ok(result + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_capitals_is_replaced_and_any_text_can_be_escaped() {
        let expand = |text: &str| expand(text, |name| (name == "KEY_1").then(|| "${KEY_1}!".into()));
        assert_eq!(expand("a ${KEY_1} ${count} $${KEY_1} ${").unwrap(), "a ${KEY_1}! ${count} ${KEY_1} ${");
        assert!(expand("${OTHER}").unwrap_err().to_string().contains("OTHER"));
        for text in ["${OTHER}", "$${OTHER} $ ${x}"] {
            assert_eq!(expand(&escape(text)).unwrap(), text);
        }
    }
}
