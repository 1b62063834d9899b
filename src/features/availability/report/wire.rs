//! The parameters and the JSON of a report. The server and the CLI both use these types.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::figures::Figures;
use crate::http::{Page, Problem};
use crate::model::{DurationMs, Key, Millis, Zone};

/// Without any of these, the period is this month so far.
#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct ReportPeriod {
    /// Such as `2026-11`.
    pub month: Option<String>,
    /// Where months and days begin, such as `Europe/Berlin`. UTC unless given.
    #[param(value_type = Option<String>)]
    pub time_zone: Option<Zone>,
    /// How far back from its end the period starts, in place of `from`.
    pub range: Option<DurationMs>,
    #[param(value_type = Option<i64>)]
    pub from: Option<Millis>,
    /// Now, if it is absent or later.
    #[param(value_type = Option<i64>)]
    pub to: Option<Millis>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReportQuery {
    /// A row for each value of this attribute, or for each `product`, `gateway` or `device`.
    pub by: Option<String>,
    /// The availability that was promised, as a share such as `0.995` or a percentage such as `99.5`.
    pub target: Option<f64>,
    /// Also give each day's figures, for up to 5,000 groups.
    #[serde(default)]
    pub daily: bool,
    /// `csv` and `html` have every row, whatever the page.
    #[param(inline)]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Csv,
    Html,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AvailabilityReport {
    /// No earlier than `availability.retention` reaches back.
    #[schema(value_type = i64)]
    pub from: Millis,
    #[schema(value_type = i64)]
    pub to: Millis,
    pub time_zone: String,
    pub by: Option<String>,
    /// As a share.
    pub target: Option<f64>,
    /// With `daily`, when each day starts.
    #[schema(value_type = Vec<i64>)]
    pub days: Vec<Millis>,
    /// All selected devices together.
    pub overall: ReportRow,
    /// The groups, the least available first.
    #[serde(flatten)]
    pub groups: Page<ReportRow>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ReportRow {
    /// Null for the devices that have no value.
    pub value: Option<String>,
    #[serde(flatten)]
    pub figures: Figures,
    /// With `daily`, the availability on each day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub daily: Vec<Option<f64>>,
}

/// The part of an outage that lies in the period, and in the time for which its device was selected.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    pub device_key: Key,
    #[schema(value_type = i64)]
    pub from: Millis,
    #[schema(value_type = i64)]
    pub to: Millis,
    /// Without the time that is left out, such as maintenance.
    pub offline_ms: i64,
    /// The device came back at `to`.
    pub recovered: bool,
}

impl ReportPeriod {
    pub fn zone(&self) -> TimeZone {
        self.time_zone.as_ref().map_or(TimeZone::UTC, |zone| zone.rules().clone())
    }

    /// The period, cut to the time that is `kept`, which ends now.
    pub fn resolve(&self, kept: Range<Millis>) -> Result<Range<Millis>, Problem> {
        let to = self.to.unwrap_or(kept.end).clamp(0, kept.end);
        let month = |first: Date| self.start_of(first)..self.start_of(first.saturating_add(1.month()));
        let asked = match (&self.month, self.from, self.range) {
            (Some(text), None, None) if self.to.is_none() => month(
                format!("{}-01", text.trim()).parse().map_err(|_| Problem::invalid("month: write it as 2026-11"))?,
            ),
            (None, Some(from), None) => from..to,
            (None, None, Some(range)) => to - range.millis()..to,
            (None, None, None) => month(self.date_at(to - 1).first_of_month()).start..to,
            _ => return Err(Problem::invalid("from: give a month alone, or else one of from and range")),
        };
        let (field, period) =
            (if self.month.is_some() { "month" } else { "from" }, asked.start.max(kept.start)..asked.end.min(kept.end));
        match period.is_empty() {
            false => Ok(period),
            true if asked.is_empty() || asked.start >= kept.end => {
                Err(Problem::invalid(format!("{field}: the period must start before its end, and before now")))
            }
            true => Err(Problem::invalid(format!(
                "{field}: the period is older than availability.retention; times are Unix milliseconds"
            ))),
        }
    }

    /// The period, cut at each midnight.
    pub fn days(&self, period: &Range<Millis>) -> Vec<Range<Millis>> {
        let midnights =
            self.date_at(period.start).series(1.day()).map(|date| self.start_of(date).clamp(period.start, period.end));
        let days = midnights.clone().zip(midnights.skip(1)).take_while(|&(start, _)| start < period.end);
        days.map(|(start, end)| start..end).filter(|day| !day.is_empty()).collect()
    }

    fn date_at(&self, at: Millis) -> Date {
        self.zone().to_datetime(Timestamp::from_millisecond(at).unwrap_or_default()).date()
    }

    fn start_of(&self, date: Date) -> Millis {
        self.zone().to_timestamp(date.into()).map_or(Millis::MAX, |time| time.as_millisecond())
    }
}
