//! Reads the rows of a CSV file as arrivals, without keeping them. An error names its line.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::ControlFlow;

use anyhow::{anyhow, ensure};
use compact_str::CompactString;
use csv::StringRecord;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashMap;

use super::header::{ColumnChoice, Header, csv_reader};
use super::simulation::Arrival;
use super::times::{DateOrderSearch, TimeError, TimeFormat, TimeReader};
use crate::features::devices::{is_padding, key_in_cell};
use crate::model::{DEFAULT_PRODUCT, Key, Zone};

/// The header must end within this many bytes.
const MAX_HEADER_BYTES: u64 = 1 << 18;
/// A row that is appended to the file. If it is not read as a row of its own, a quote was left open.
const LAST_ROW: &str = "\n\0";

/// What the user has said about the file.
pub struct FileFormat {
    pub columns: Vec<ColumnChoice>,
    pub encoding: &'static Encoding,
    pub time_format: Option<TimeFormat>,
    pub time_zone: Zone,
}

pub struct Rows<'a> {
    source: Source<'a>,
    times: TimeReader,
    devices: Numbering,
    products: Numbering,
}

struct Source<'a> {
    file: &'a File,
    encoding: &'static Encoding,
    header: Header,
    rows_without_time: Cell<u64>,
}

/// The cells of a row that matter.
struct Cells<'a> {
    device: &'a str,
    time: &'a str,
    product: Option<&'a str>,
}

impl<'a> Rows<'a> {
    pub fn new(file: &'a File, format: &FileFormat) -> anyhow::Result<Self> {
        let mut start = Vec::new();
        text(file, format.encoding)?.take(MAX_HEADER_BYTES).read_to_end(&mut start)?;
        let start = String::from_utf8_lossy(&start);
        let header = Header::find(&start, &format.columns).map_err(|cause| {
            match start.contains(char::REPLACEMENT_CHARACTER) {
                true => anyhow!(wrong_encoding(format.encoding)),
                false => anyhow!(cause),
            }
        })?;
        let source = Source { file, encoding: format.encoding, header, rows_without_time: Cell::new(0) };
        let time_format = format.time_format.map_or_else(|| source.find_time_format(), |given| Ok(Some(given)))?;
        let times = TimeReader::new(time_format, format.time_zone.clone());
        Ok(Self { source, times, devices: Numbering::default(), products: Numbering::default() })
    }

    pub fn has_products(&self) -> bool {
        self.source.header.product.is_some()
    }

    /// The keys of the devices read so far, by their numbers.
    pub fn devices(&self) -> &[Key] {
        &self.devices.keys
    }

    /// How many rows the last reading left out because they have no time, as a row of totals or of units has none.
    pub fn rows_without_time(&self) -> u64 {
        self.source.rows_without_time.get()
    }

    /// Reads from the first row on, until `take` breaks.
    pub fn for_each(&mut self, mut take: impl FnMut(Arrival) -> ControlFlow<()>) -> anyhow::Result<ControlFlow<()>> {
        let Self { source, times, devices, products } = self;
        let mut product_number = |cell: &str| {
            let number = products.number(if cell.is_empty() { DEFAULT_PRODUCT } else { cell }, source.encoding)?;
            u16::try_from(number).map_err(|_| "a file has at most 65,536 products".to_owned())
        };
        source.for_each(|Cells { device, time, product }| {
            Ok(take(Arrival {
                device: devices.number(device, source.encoding).map_err(|cause| format!("the device: {cause}"))?,
                at: times.read(time).map_err(|error| error.describe(time))?,
                product: product.map(&mut product_number).transpose().map_err(|it| format!("the product: {it}"))?,
            }))
        })
    }
}

impl Source<'_> {
    /// Looks ahead for what a single time cannot show: whether `01/02/2026` is in January or in February.
    fn find_time_format(&self) -> anyhow::Result<Option<TimeFormat>> {
        let mut search = DateOrderSearch::default();
        let _stopped = self.for_each(|cells| search.look_at(cells.time).map_err(|error| error.describe(cells.time)))?;
        search.finish().map_err(|time| anyhow!(TimeError::DateOrder.describe(&time)))
    }

    fn for_each(
        &self,
        mut take: impl FnMut(Cells) -> Result<ControlFlow<()>, String>,
    ) -> anyhow::Result<ControlFlow<()>> {
        let Header { delimiter, end, device, time, date, product, .. } = self.header;
        let mut text = text(self.file, self.encoding)?;
        io::copy(&mut text.by_ref().take(end), &mut io::sink())?;
        let mut reader = csv_reader(text.chain(LAST_ROW.as_bytes()), delimiter);
        self.rows_without_time.set(0);
        let (mut row, mut joined) = (StringRecord::new(), String::new());
        loop {
            let start = end + reader.position().byte();
            reader.read_record(&mut row)?;
            if row.as_slice().ends_with('\0') {
                let is_last = !reader.read_record(&mut StringRecord::new())?;
                ensure!(is_last, "line {}: {}", self.line_at(start)?, wrong_encoding(self.encoding));
                ensure!(row.as_slice() == "\0", "line {}: a quote is not closed", self.line_at(start)?);
                return Ok(ControlFlow::Continue(()));
            }
            let cell = |index| row.get(index).map_or("", |cell| cell.trim_matches(is_padding));
            let mut cells = Cells { device: cell(device), time: cell(time), product: product.map(cell) };
            if cells.time.is_empty() {
                let is_blank = (0..row.len()).all(|index| cell(index).is_empty());
                self.rows_without_time.update(|count| count + u64::from(!is_blank));
                continue;
            }
            // Files that were joined have the header more than once.
            if cells.time == self.header.cells[time].trim_matches(is_padding) {
                continue;
            }
            if let Some(date) = date.filter(|_| matches!(cells.time.find(':'), Some(1 | 2))) {
                joined.clear();
                joined.extend([cell(date), " ", cells.time]);
                cells.time = &joined;
            }
            match take(cells) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(stop) => return Ok(stop),
                Err(cause) => return Err(anyhow!("line {}: {cause}", self.line_at(start)?)),
            }
        }
    }

    /// The line of the first character from `offset` on that is no line break.
    fn line_at(&self, offset: u64) -> io::Result<u64> {
        let (mut line, mut previous) = (1, 0);
        for (at, byte) in (0..).zip(BufReader::new(text(self.file, self.encoding)?).bytes()) {
            let byte = byte?;
            if at >= offset && !matches!(byte, b'\r' | b'\n') {
                break;
            }
            line += u64::from(byte == b'\r' || (byte == b'\n' && previous != b'\r'));
            previous = byte;
        }
        Ok(line)
    }
}

/// The file from its start, as UTF-8.
fn text(mut file: &File, encoding: &'static Encoding) -> io::Result<impl Read> {
    file.rewind()?;
    Ok(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).strip_bom(true).build(file))
}

fn wrong_encoding(encoding: &'static Encoding) -> String {
    let name = encoding.name();
    format!("the file is not {name} text; unpack it if it is compressed, or name its encoding, as in --encoding gbk")
}

/// Gives each key a number, in the order in which they first occur.
#[derive(Default)]
struct Numbering {
    keys: Vec<Key>,
    /// By the key, and by every other way in which a cell has spelled it.
    numbers: HashMap<CompactString, u32>,
}

impl Numbering {
    fn number(&mut self, cell: &str, encoding: &'static Encoding) -> Result<u32, String> {
        if let Some(&number) = self.numbers.get(cell) {
            return Ok(number);
        } else if cell.contains(char::REPLACEMENT_CHARACTER) {
            return Err(wrong_encoding(encoding));
        }
        let key = key_in_cell(cell)?.ok_or("it is empty")?;
        let number = *self.numbers.entry(key.as_str().into()).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32 - 1
        });
        self.numbers.insert(cell.into(), number);
        Ok(number)
    }
}
