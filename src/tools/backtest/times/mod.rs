//! Reads times as databases, network servers and spreadsheets export them. What is ambiguous is refused.

mod calendar;
mod number;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;

use jiff::civil::DateTime;
use jiff::tz::AmbiguousOffset;

use crate::model::{Millis, Zone};
use calendar::CalendarTime;
use number::Number;

/// Says what the times of a file cannot show by themselves.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum TimeFormat {
    /// Numbers are seconds, however large or small
    Seconds,
    /// Numbers are milliseconds, however large or small
    Milliseconds,
    /// Numbers are days since 1900, as a spreadsheet counts them
    Spreadsheet,
    /// 01/02/2026 is in February
    DayFirst,
    /// 01/02/2026 is in January
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TimeError {
    Unreadable,
    NoTimeOfDay,
    NoDate,
    ZoneName,
    DigitsLost,
    MaybeDays,
    DateOrder,
}

impl TimeError {
    pub fn describe(self, text: &str) -> String {
        let cause = match self {
            Self::Unreadable => "is not a time; write Unix seconds, or a date and a time such as 2026-01-14 18:37:07",
            Self::NoTimeOfDay => "has no time of day",
            Self::NoDate => "has no date; if that is in another column, name it, as in --map Day=date",
            Self::ZoneName => {
                "has a word that is no month, such as the short name of a time zone, which is ambiguous; \
                 remove it, and give a zone as in --time-zone Europe/Berlin"
            }
            Self::DigitsLost => "has lost digits in a spreadsheet; format the column as a number, and export it again",
            Self::MaybeDays => "may be a spreadsheet's count of days; add --time-format spreadsheet or seconds",
            Self::DateOrder => "may start with the day or the month; add --time-format day-first or month-first",
        };
        format!("{text:.60?} {cause}")
    }
}

pub struct TimeReader {
    format: Option<TimeFormat>,
    /// For times that name no offset.
    zone: Zone,
    previous: Millis,
}

impl TimeReader {
    pub fn new(format: Option<TimeFormat>, zone: Zone) -> Self {
        Self { format, zone, previous: 0 }
    }

    pub fn read(&mut self, text: &str) -> Result<Millis, TimeError> {
        self.previous = match Number::parse(text)? {
            Some(days) if self.format == Some(TimeFormat::Spreadsheet) => self.local(days.as_spreadsheet_days()?)?,
            Some(number) => match number.as_calendar_digits().filter(|_| self.format.is_none()) {
                Some(time) => self.local(time)?,
                None => number.as_unix_time(self.format)?,
            },
            None => {
                let time = CalendarTime::parse(text)?;
                let clock = time.to_date_time(self.format)?;
                match time.offset {
                    Some(offset) => offset.to_timestamp(clock).map_err(|_| TimeError::Unreadable)?.as_millisecond(),
                    None => self.local(clock)?,
                }
            }
        };
        Ok(self.previous)
    }

    /// A time that the clock showed twice, when it was set back, is taken as the one nearer to the row before.
    fn local(&self, clock: DateTime) -> Result<Millis, TimeError> {
        let found = self.zone.rules().to_ambiguous_timestamp(clock);
        let millis = |at: Result<jiff::Timestamp, _>| at.map(|at| at.as_millisecond()).or(Err(TimeError::Unreadable));
        if !matches!(found.offset(), AmbiguousOffset::Fold { .. }) {
            return millis(found.compatible());
        }
        let (earlier, later) = (millis(found.earlier())?, millis(found.later())?);
        Ok(if self.previous.abs_diff(earlier) <= self.previous.abs_diff(later) { earlier } else { later })
    }
}

/// Looks through a file's times until it knows whether their dates start with the day or the month.
#[derive(Default)]
pub struct DateOrderSearch {
    found: Option<TimeFormat>,
    /// The first date that can be read in both ways, with its text.
    undecided: Option<([u32; 3], String)>,
    has_other_dates: bool,
}

impl DateOrderSearch {
    pub fn look_at(&mut self, text: &str) -> Result<ControlFlow<()>, TimeError> {
        let date = match Number::parse(text)? {
            Some(number) if number.may_be_spreadsheet_days() => return Err(TimeError::MaybeDays),
            Some(_) => None,
            None => CalendarTime::parse(text)?.date_of_unknown_order(),
        };
        match (date, &self.undecided) {
            (None, None) => return Ok(ControlFlow::Break(())),
            (None, Some(_)) => self.has_other_dates = true,
            (Some([(13..), _, _]), _) => self.found = Some(TimeFormat::DayFirst),
            (Some([_, (13..), _]), _) => self.found = Some(TimeFormat::MonthFirst),
            (Some(date), None) => self.undecided = Some((date, text.into())),
            (Some(date), Some((first, _))) => self.has_other_dates |= date != *first,
        }
        Ok(if self.found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// The error holds the text of an ambiguous time. Within a single day, either order gives the same gaps.
    pub fn finish(self) -> Result<Option<TimeFormat>, String> {
        match (self.found, self.undecided) {
            (None, Some((_, text))) if self.has_other_dates => Err(text),
            (None, Some(_)) => Ok(Some(TimeFormat::DayFirst)),
            (found, _) => Ok(found),
        }
    }
}
