//! All output of subcommands. Results go to standard output, and notices to standard error.
//!
//! Control characters are escaped, so text that came from a device cannot control the terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::Page;
use crate::model::affects_layout;

/// The reader of standard output has closed the pipe, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct StdoutClosed;

/// Prints `answer` as JSON if `as_json` is set. Otherwise deserializes it, and lets `show` print it as text.
pub fn json_or_text<T: DeserializeOwned>(
    as_json: bool,
    answer: &Value,
    show: impl FnOnce(T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if as_json { json(answer) } else { show(T::deserialize(answer)?) }
}

/// Prints a page as JSON or as a table. A table comes with a notice if the list is empty or has more items.
pub fn list<T: DeserializeOwned, const N: usize>(
    as_json: bool,
    what: &str,
    page: Page<Value>,
    header: [&str; N],
    row: impl Fn(T) -> [String; N],
) -> anyhow::Result<()> {
    json_or_text(as_json, &serde_json::json!(page), |Page { items, total, .. }: Page<T>| {
        let shown = items.len();
        if shown > 0 {
            table(Some(header), items.into_iter().map(row))?;
        }
        match total {
            0 => notice(format!("No {what}.")),
            _ if shown < total => notice(format!("Showing {shown} of {total} {what}; --all shows the rest.")),
            _ => {}
        }
        Ok(())
    })
}

pub fn line(text: impl Display) -> anyhow::Result<()> {
    bytes(format!("{}\n", escape_controls(&text.to_string())).as_bytes())
}

/// One line of JSON.
pub fn json(value: &Value) -> anyhow::Result<()> {
    line(value)
}

pub fn table<const N: usize>(
    header: Option<[&str; N]>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    self::rows(header.map(|header| header.map(String::from)).into_iter().chain(rows))
}

/// Prints a table that may have any number of columns.
pub fn rows(rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> anyhow::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| Vec::from_iter(row.as_ref().iter().map(|cell| escape_controls(cell)))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    bytes(format!("{}\n", table.trim_fmt()).as_bytes())
}

/// Prints labels and their values in two columns, skipping labels that have no value.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> anyhow::Result<()> {
    table(None, fields.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?])))
}

/// Writes without escaping. Use it only if the output is not a terminal, or holds no unescaped text from outside.
pub fn bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => StdoutClosed.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    })
}

pub fn notice(text: impl Display) {
    for line in text.to_string().lines() {
        // A failure to write to standard error cannot be reported anywhere.
        writeln!(io::stderr(), "{}", escape_controls(line)).ok();
    }
}

/// A bar, or a spinner where the length is unknown. It shows only on a terminal, and until it is dropped.
pub fn progress(message: impl Into<String>, length: Option<u64>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length), "[{bar:30}] {human_pos}/{human_len} {msg}"),
        None => (ProgressBar::no_length(), "{spinner} {msg} ({elapsed})"),
    };
    let style = ProgressStyle::with_template(template).expect("a built-in template is valid").progress_chars("=> ");
    let bar = bar.with_style(style).with_message(message.into()).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// Replaces characters that could move the cursor or reorder a line with JSON-style `\uXXXX` escapes.
fn escape_controls(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match affects_layout(c) {
            true => safe += &format!("\\u{:04x}", c as u32),
            false => safe.push(c),
        }
    }
    safe
}
