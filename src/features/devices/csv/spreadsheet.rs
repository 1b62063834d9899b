//! Answers with a table as CSV that a spreadsheet opens safely.

use axum::http::header;
use axum::response::{IntoResponse, Response};

use super::escape::escape;

/// Each row is its texts, which may be anybody's and are escaped, and then its figures, which are written as they are.
pub fn spreadsheet(heading: &[&str], rows: impl Iterator<Item = (Vec<String>, Vec<String>)>) -> Response {
    let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
    let heading = (heading.iter().map(ToString::to_string).collect(), Vec::new());
    for (texts, figures) in std::iter::once(heading).chain(rows) {
        let cells = texts.iter().map(|text| escape(text).into_owned()).chain(figures);
        writer.write_record(cells).expect("every row is as wide as the heading");
    }
    ([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], writer.into_inner().unwrap_or_default()).into_response()
}
