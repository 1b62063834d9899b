//! Reads and writes devices as CSV, in the variants that spreadsheet programs and other systems save. It opens no
//! files.
//!
//! An exported file imports to the same values. An error names its row by the number that a spreadsheet shows.

mod columns;
mod errors;
mod escape;
mod header;
mod records;
mod row;
mod secrets;
mod sources;
mod spreadsheet;
#[cfg(test)]
mod tests;
mod values;
mod write;

use foldhash::HashMap;

pub use columns::{ColumnMap, same_heading};
pub use errors::RowErrors;
pub use header::{DELIMITERS, MAX_HEADER_ROW};
pub use records::is_padding;
pub use row::Row;
pub use spreadsheet::spreadsheet;
pub use values::key as key_in_cell;
pub use write::Writer;

use super::entry::DeviceEntry;
use super::wire::{ColumnReport, ImportReport};
use crate::model::{Attributes, Key};
use columns::Target;
use header::Header;
use records::Record;

pub const MAX_COLUMNS: usize = 1000;

/// The valid rows of a file, one for each device.
pub struct CsvFile {
    header: Header,
    pub rows: Vec<Row>,
}

impl CsvFile {
    /// Fails with a list of the invalid rows.
    pub fn read(text: &str, map: &ColumnMap) -> Result<Self, String> {
        let mut header = Header::find(text, map)?;
        leave_out_long_columns(&mut header, text, map);
        let (mut rows, mut indexes, mut errors) =
            (Vec::<Row>::new(), HashMap::<Key, usize>::default(), RowErrors::default());
        for record in data_records(&header, text) {
            match Row::read(&header, &record) {
                Err(cause) => errors.add(record.number, cause),
                Ok(row) => match indexes.get(&row.device).map(|&index| &rows[index]) {
                    Some(first) if first.fields == row.fields => {}
                    Some(first) => errors.add(
                        row.number,
                        format!("{:?} is also in row {}, with other values", row.device.as_str(), first.number),
                    ),
                    None => {
                        indexes.insert(row.device.clone(), rows.len());
                        rows.push(row);
                    }
                },
            }
        }
        if let Some(last) = rows.last().filter(|row| row.looks_like_a_footer()) {
            let key = last.device.as_str();
            errors.add(last.number, format!("{key:?} looks like a footer; remove the row, or give it a productKey"));
        }
        errors.into_result()?;
        match rows.is_empty() {
            true => Err(format!("there are no devices below the header in row {}", header.row)),
            false => Ok(Self { header, rows }),
        }
    }

    /// Applies a row to its device's entry, or makes a new entry. `product` is used if the row names no product.
    pub fn entry(&self, row: &Row, before: Option<&DeviceEntry>, product: Option<&Key>) -> Result<DeviceEntry, String> {
        row.to_entry(&self.header, before, product)
    }

    pub fn report(&self, dry_run: bool, added: usize, changed: usize, preview: Vec<DeviceEntry>) -> ImportReport {
        let columns =
            || self.header.headings.iter().zip(&self.header.targets).filter(|(heading, _)| !heading.is_empty());
        let headings = |name: &str| columns().filter(|(_, it)| it.name() == name).map(|(it, _)| it.clone()).collect();
        let describe = |(heading, target): (&String, &Target)| ColumnReport {
            heading: heading.clone(),
            target: target.name(),
            cause: if let Target::Unusable(cause) = target { Some(cause.clone()) } else { None },
        };
        ImportReport {
            unchanged: self.rows.len() - added - changed,
            source: self.header.source.map(|source| source.name.to_owned()),
            columns: columns().map(describe).collect(),
            ignored_columns: headings("ignore"),
            secret_columns: headings("secret"),
            dry_run,
            added,
            changed,
            preview,
        }
    }
}

fn data_records<'a>(header: &'a Header, text: &'a str) -> impl Iterator<Item = Record> {
    let below_header = records::parse(text, header.delimiter).skip_while(|record| record.number <= header.row);
    below_header.filter(|record| !record.is_blank() && !header.is_repeated_by(record))
}

/// A column of long notes that nobody asked for as an attribute must not make the whole file invalid.
fn leave_out_long_columns(header: &mut Header, text: &str, map: &ColumnMap) {
    let unmapped = header.attributes().map(|(index, _)| index).filter(|&it| map.target(&header.headings[it]).is_none());
    let mut causes: Vec<(usize, Option<String>)> = unmapped.map(|index| (index, None)).collect();
    if causes.is_empty() {
        return;
    }
    for record in data_records(header, text).filter(|record| !record.has_open_quote) {
        for (index, cause) in causes.iter_mut().filter(|(_, cause)| cause.is_none()) {
            let checked = Attributes::check_value(escape::unescape(record.cell(*index)));
            *cause = checked.err().map(|cause| format!("row {}: {cause}", record.number));
        }
    }
    for (index, cause) in causes {
        if let Some(cause) = cause {
            header.targets[index] = Target::Unusable(cause);
        }
    }
}
