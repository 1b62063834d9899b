//! Finds the header row of a file of arrival times, and from it the delimiter and the columns that matter.

use std::io::Read;
use std::str::FromStr;

use csv::{ReaderBuilder, StringRecord};

use crate::features::devices::{DELIMITERS, MAX_HEADER_ROW, same_heading};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Field {
    Device,
    Time,
    /// The day, for a file whose column of times holds only the time of day.
    Date,
    Product,
}

impl Field {
    const ALL: [Self; 4] = [Self::Device, Self::Time, Self::Date, Self::Product];

    /// The headings that name this field, in order of preference.
    fn headings(self) -> &'static str {
        match self {
            Self::Device => {
                "device deviceKey deviceId endDeviceId devEui deviceName clientId entityId entityName sensor sensorId \
                 serial serialNumber 设备 设备标识 设备ID 设备编号 设备名称"
            }
            Self::Time => {
                "time timestamp receivedAt rxTime ts at dateTime timeUtc timestampUtc createdAt 时间 上报时间 时间戳"
            }
            Self::Date => "date 日期",
            Self::Product => "product productKey 产品",
        }
    }
}

/// Says which field a column holds, as in `Serial=device`.
#[derive(Debug, Clone)]
pub struct ColumnChoice {
    heading: String,
    field: Field,
}

impl FromStr for ColumnChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (heading, name) = text.rsplit_once('=').ok_or("write a heading, = and a field, as in Serial=device")?;
        let is_named = |field: &Field| field.headings().split(' ').any(|known| same_heading(known, name));
        let field = Field::ALL.into_iter().find(is_named).ok_or("the fields are device, time, date and product")?;
        Ok(Self { heading: heading.trim().into(), field })
    }
}

pub struct Header {
    pub delimiter: u8,
    /// The offset of the first byte after it.
    pub end: u64,
    pub cells: StringRecord,
    pub device: usize,
    pub time: usize,
    pub date: Option<usize>,
    pub product: Option<usize>,
}

impl Header {
    /// Takes the first row that has a column of devices and one of times, under any delimiter.
    pub fn find(text: &str, choices: &[ColumnChoice]) -> Result<Self, String> {
        let search = |delimiter| {
            let (mut reader, mut cells) = (csv_reader(text.as_bytes(), delimiter), StringRecord::new());
            (0..MAX_HEADER_ROW).find_map(|_| {
                reader.read_record(&mut cells).ok()?;
                Self::read(&cells, delimiter, reader.position().byte(), choices)
            })
        };
        DELIMITERS.into_iter().filter_map(search).min_by_key(|header| header.end).ok_or_else(|| {
            let chosen = String::from_iter(choices.iter().map(|choice| format!(", and {:?}", choice.heading)));
            format!(
                "there is no header with a column of devices and one of times{chosen}; add a first row such as \
                 device,time, or name the columns, as in --map Serial=device,Received=time"
            )
        })
    }

    fn read(cells: &StringRecord, delimiter: u8, end: u64, choices: &[ColumnChoice]) -> Option<Self> {
        // A unit may follow, as in `Time (UTC)`.
        let is_headed = |cell: &str, heading| {
            same_heading(cell, heading)
                || cell.split(['(', '[', '（']).next().is_some_and(|it| same_heading(it, heading))
        };
        let column = |heading| cells.iter().position(|cell| is_headed(cell, heading));
        let chosen = Option::<Vec<_>>::from_iter(choices.iter().map(|it| Some((it.field, column(&it.heading)?))))?;
        let [device, time, date, product] = Field::ALL.map(|field| {
            let is_free = |index: &usize| chosen.iter().all(|(_, taken)| taken != index);
            let by_choice = chosen.iter().find(|(other, _)| *other == field).map(|&(_, index)| index);
            by_choice.or_else(|| field.headings().split(' ').filter_map(column).find(is_free))
        });
        let (device, time, date) = (device?, time.or(date)?, time.and(date));
        Some(Self { delimiter, end, cells: cells.clone(), device, time, date, product })
    }
}

pub fn csv_reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text)
}
